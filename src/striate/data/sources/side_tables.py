"""Folders whose labels or samples are in tables or archives: which of those to read, and as which split."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.data.names import SPLITS, TABLE_SUFFIXES, split_of, split_of_folder, suffix
from striate.data.samples import Dataset, Hints, Samples
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables.columns import assign_columns
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.file_column import Finder
from striate.errors import StriateError
from striate.text import listed

# Where a folder holds one set in several formats, as UCR's do, the first of these is read.
DATA_SUFFIXES = (".npz", ".ts", ".tsv", ".csv", ".tab", ".xlsx", ".txt")
_TABLE_FOLDERS = {"annotations", "annotation", "labels", "meta", "metadata", "csv", "splits", "lists"}
_NO_DATA = ("submission", "readme", "license", "licence", "predictions")
_MOST_SIDE_TABLES = 6

ReadFile = Callable[
    [Path, Hints, Path], Dataset
]  # a file, and the folder in which to look for those it names


def data_files(files: list[Entry]) -> list[Entry]:
    """The tables or archives of one format: at the top, or in a folder such as `train` or `annotations`."""
    candidates: list[Entry] = [
        entry
        for entry in files
        if suffix(entry[-1]) in DATA_SUFFIXES
        and (len(entry) == 1 or (len(entry) == 2 and _may_hold_tables(entry[0])))
        and not any(word in entry[-1].lower() for word in _NO_DATA)
        # Any other .txt is a read-me or a list of classes.
        and (suffix(entry[-1]) != ".txt" or split_of(stem(entry[-1])) or stem(entry[-1]).lower() == "labels")
    ]
    candidates = [
        entry for entry in candidates if len(entry) == 1 and suffix(entry[-1]) != ".txt"
    ] or candidates
    of_splits = [entry for entry in candidates if split_of_file(entry)]
    for kind in DATA_SUFFIXES:
        if chosen := [entry for entry in of_splits or candidates if suffix(entry[-1]) == kind]:
            if any(split_of_file(entry) == "train" for entry in chosen):
                return chosen
            # Kaggle pairs labels.csv with test.csv.
            return [
                entry for entry in candidates if suffix(entry[-1]) == kind and entry not in chosen
            ] + chosen
    return []


def split_of_file(entry: Entry) -> str | None:
    return split_of(stem(entry[-1])) or (split_of_folder(entry[0]) if len(entry) > 1 else None)


def _may_hold_tables(folder: str) -> bool:
    return folder.lower() in _TABLE_FOLDERS or split_of_folder(folder) is not None


def read_data_files(root: Path, entries: list[Entry], hints: Hints, read_file: ReadFile) -> Dataset:
    """Each file is a split. The later ones are read as the first was."""

    def read(entry: Entry) -> Dataset:
        is_in_split = len(entry) > 1 and split_of_folder(entry[0])
        return read_file(root.joinpath(*entry), hints, root / entry[0] if is_in_split else root)

    if len(entries) == 1 and len(entries[0]) == 1:
        dataset = read(entries[0])
        return replace(dataset, notes=[f"read {shown(entries[0])}", *dataset.notes])
    if len({split_of_file(entry) or "train" for entry in entries}) < len(entries):
        # Of several tables, those that name pictures win over those made from them.
        entries = [entry for entry in entries if _names_files(root, entry)] or entries
    by_split = {split_of_file(entry) or "train": entry for entry in entries}
    if len(by_split) < len(entries):
        raise StriateError(f"the folder holds {listed(list(map(shown, entries)))}; give the one to read")
    datasets: dict[str, Dataset] = {}
    for split in filter(by_split.__contains__, SPLITS):
        datasets[split] = dataset = read(by_split[split])
        if len(dataset.splits) > 1:
            if len(entries) == 1:
                return dataset
            raise StriateError(
                f"{shown(by_split[split])} has splits of its own; give that file, not its folder"
            )
        hints = replace(hints, schema=hints.schema or dataset.schema)
    return combined(datasets, {split: shown(entry) for split, entry in by_split.items()})


def _names_files(root: Path, entry: Entry) -> bool:
    if suffix(entry[-1]) not in TABLE_SUFFIXES:
        return False
    try:
        table = DelimitedTable(root.joinpath(*entry))
        return (
            assign_columns(table, Finder(root, split_of_file(entry)), Hints(labels_given=True)).file
            is not None
        )
    except (StriateError, UnicodeError, OSError):
        return False


def combined(datasets: dict[str, Dataset], sources: dict[str, str]) -> Dataset:
    """Undivided sets as the splits of one, which has the first one's schema."""
    splits = {split: next(iter(dataset.splits.values())) for split, dataset in datasets.items()}
    notes = [f"{sources[split]}: {note}" for split, dataset in datasets.items() for note in dataset.notes]
    return replace(next(iter(datasets.values())), splits=splits, notes=notes)


def completed(
    folders: Dataset, root: Path, entries: list[Entry], hints: Hints, read_file: ReadFile
) -> Dataset:
    """Class folders, with what tables beside them add: labels for a split that has none, and groups.

    Such tables are mostly by-products, so one that cannot be read as a list of these files is passed over.
    """
    splits, notes = dict(folders.splits), list(folders.notes)
    plain = Hints(group=hints.group)
    for entry in entries[:_MOST_SIDE_TABLES]:
        if not _names_files(root, entry):
            continue
        try:
            table = read_data_files(root, [entry], plain, read_file)
        except StriateError:
            try:  # several columns could be its labels, but it may still have groups
                table = read_data_files(root, [entry], replace(plain, labels_given=True), read_file)
            except StriateError:
                continue
        for name, part in splits.items():
            if part.labels is None and (labels := _looked_up(part, table, "labels")) is not None:
                splits[name] = part = replace(part, labels=labels.astype(str))
                notes.append(f"{name}: labels are from {shown(entry)}")
            if part.groups is None and (groups := _looked_up(part, table, "groups")) is not None:
                splits[name] = replace(part, groups=groups)
                notes.append(f"{name}: groups are from {shown(entry)}")
    return replace(folders, splits=splits, notes=notes)


def _looked_up(samples: Samples, table: Dataset, column: str) -> np.ndarray | None:
    """The table's label or group for each of the samples, if it has one for them all."""
    found: dict[Path, object] = {}
    for part in table.splits.values():
        values = getattr(part, column)
        if (
            values is not None
            and values.ndim == 1
            and values.dtype.kind != "O"
            and isinstance(part.items, list)
        ):
            found |= {
                item: value
                for item, value in zip(part.items, values.tolist(), strict=True)
                if isinstance(item, Path)
            }
    return (
        np.array([found[item] for item in samples.items])
        if all(item in found for item in samples.items)
        else None
    )
