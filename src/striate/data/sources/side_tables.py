"""What tables beside class folders add to them: labels for a split that has none, and groups."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.sources.data_files import ReadFile, names_files, read_data_files
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables.headings import LABELS, bare
from striate.errors import StriateError

_MOST_TABLES = 6  # a table of labels and one of other facts for each split


def with_side_tables(
    folders: Dataset, root: Path, entries: list[Entry], hints: Hints, read_file: ReadFile
) -> Dataset:
    splits, notes = dict(folders.splits), list(folders.notes)
    for entry in entries[:_MOST_TABLES]:
        table = _list_of_files(root, entry, hints, read_file)
        if table is None:
            continue
        for name, part in splits.items():
            labels, groups = _looked_up(part, table, "labels"), _looked_up(part, table, "groups")
            if labels is not None and part.labels is None:
                splits[name] = replace(splits[name], labels=labels.astype(str))
                notes.append(f"{name}: labels are from {shown(entry)}")
            elif labels is not None and part.labels is not None and not (hints.labels or hints.schema):
                _check_agreement(part.labels, labels, table, entry)
            if groups is not None:
                splits[name] = replace(splits[name], groups=groups)
    return replace(folders, splits=splits, notes=notes)


def _list_of_files(root: Path, entry: Entry, hints: Hints, read_file: ReadFile) -> Dataset | None:
    """Such tables are mostly by-products, so one that is no such list is passed over."""
    if not names_files(root, entry):
        return None
    # Where several columns could be its labels, it may still have groups.
    plain = Hints(group=hints.group, wanted="classes")
    for attempt in (plain, replace(plain, labels_given=True)):
        try:
            table = read_data_files(root, [entry], attempt, read_file)
        except StriateError:
            continue
        return None if table.schema.shape else table
    return None


def _looked_up(samples: Samples, table: Dataset, field: str) -> Array | None:
    """The table's label or group for each of the samples, if it has one for them all."""
    found: dict[object, object] = {}
    for part in table.splits.values():
        values = getattr(part, field)
        if values is not None and values.ndim == 1 and values.dtype != object:
            found.update(zip(part.items, values.tolist(), strict=True))
    if not all(item in found for item in samples.items):
        return None
    return np.array([found[item] for item in samples.items])


def _check_agreement(by_folder: Array, by_table: Array, table: Dataset, entry: Entry) -> None:
    """A table of labels may spell the classes otherwise than the folders, but not divide them otherwise."""
    column = next(iter(table.schema.labels), "")
    if bare(column) not in LABELS and bare(stem(entry[-1])) not in LABELS:
        return
    pairs = set(zip(by_folder.tolist(), by_table.tolist(), strict=True))
    if len(pairs) > min(len(set(by_folder.tolist())), len(set(by_table.tolist()))):
        raise StriateError(
            f"the folders and {shown(entry)} give different labels; "
            "give that table in place of the folder, or keep to the folders with --label 1"
        )
