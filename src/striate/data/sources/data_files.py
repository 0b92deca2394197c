"""Folders whose labels or samples are in tables or archives: which of those to read, and as which split."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from striate.data.names import (
    JSON_SUFFIXES,
    SPLIT_WORDS,
    SPLITS,
    TABLE_SUFFIXES,
    is_media,
    split_of,
    split_of_folder,
    suffix,
)
from striate.data.samples import Dataset, Hints
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables.columns import assign_columns
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.file_column import Finder
from striate.errors import StriateError
from striate.text import listed

# Where a folder holds one set in several formats, as UCR's do, the first of these is read.
DATA_SUFFIXES = (".npz", ".ts", ".tsv", ".csv", ".tab", ".xlsx", ".txt", *JSON_SUFFIXES)
_TABLE_FOLDERS = {"annotations", "annotation", "labels", "meta", "metadata", "csv", "splits", "lists"}
_NO_DATA = ("submission", "readme", "license", "licence", "predictions")

# Takes a file, and the folder in which to look for the files that it names.
ReadFile = Callable[[Path, Hints, Path], Dataset]


def find_data_files(files: list[Entry]) -> list[Entry]:
    """The tables or archives of one format: at the top, or in a folder such as `train` or `annotations`."""
    candidates = list(filter(_may_hold_data, files))
    if not any(is_media(entry[-1]) for entry in files):  # JSON only ever labels pictures
        candidates = [entry for entry in candidates if suffix(entry[-1]) not in JSON_SUFFIXES]
    doubtful = ".txt", *JSON_SUFFIXES  # at the top, these are often something else
    at_top = [entry for entry in candidates if len(entry) < 2 and suffix(entry[-1]) not in doubtful]
    candidates = at_top or candidates
    of_splits = list(filter(split_of_file, candidates))
    for kind in DATA_SUFFIXES:
        chosen = [entry for entry in of_splits or candidates if suffix(entry[-1]) == kind]
        if "train" in map(split_of_file, chosen):
            return chosen
        if chosen:  # Kaggle pairs labels.csv with test.csv
            return [entry for entry in candidates if suffix(entry[-1]) == kind]
    return []


def _may_hold_data(entry: Entry) -> bool:
    *folders, name = entry
    if suffix(name) not in DATA_SUFFIXES or any(word in name.lower() for word in _NO_DATA):
        return False
    if suffix(name) == ".txt" and not split_of(stem(name)) and stem(name).lower() != "labels":
        return False  # a read-me, or a list of classes
    if suffix(name) == ".json" and stem(name).lower() not in ("labels", *SPLIT_WORDS):
        return False  # settings, or facts about the set
    if len(folders) == 1:
        return folders[0].lower() in _TABLE_FOLDERS or split_of_folder(folders[0]) is not None
    return not folders


def split_of_file(entry: Entry) -> str | None:
    return split_of(stem(entry[-1])) or (split_of_folder(entry[0]) if len(entry) > 1 else None)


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
        entries = [entry for entry in entries if names_files(root, entry)] or entries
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


def names_files(root: Path, entry: Entry) -> bool:
    """Whether it is a table with a column of pictures. Only its first rows are read."""
    if suffix(entry[-1]) not in TABLE_SUFFIXES:
        return suffix(entry[-1]) in (".xlsx", *JSON_SUFFIXES)
    try:
        table = DelimitedTable(root.joinpath(*entry))
        columns = assign_columns(table, Finder(root, split_of_file(entry)), Hints(labels_given=True))
    except (StriateError, UnicodeError, OSError):
        return False
    return columns.file is not None


def combined(datasets: dict[str, Dataset], sources: dict[str, str]) -> Dataset:
    """Undivided sets as the splits of one, which has the first one's schema."""
    splits = {split: next(iter(dataset.splits.values())) for split, dataset in datasets.items()}
    notes = [f"{sources[split]}: {note}" for split, dataset in datasets.items() for note in dataset.notes]
    return replace(next(iter(datasets.values())), splits=splits, notes=notes)
