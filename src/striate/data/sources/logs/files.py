"""A log in many files: one a subject, a day or a recording, perhaps in folders of splits or of classes."""

import re
from dataclasses import replace
from pathlib import Path

from striate.data.names import is_media, split_of, suffix
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.sources.class_folders import read_class_folders
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.levels import are_people
from striate.data.sources.logs import lists
from striate.data.sources.logs.columns import assign_columns, is_label_heading, with_names
from striate.data.sources.logs.lists import LOG_SUFFIXES
from striate.data.sources.logs.reading import read_logs
from striate.data.sources.logs.recognition import is_log
from striate.data.sources.logs.recordings import Source
from striate.data.sources.split_folders import Placed, divide
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_SPLIT_ENDING = re.compile(r"(train|training|test|testing)\d*$", re.IGNORECASE)  # as in `datatest2`
_FEW_FIGURES = 3  # pictures beside a log; among more, the tables are about them
_NO_DATA = ("submission", "readme", "license", "licence", "predictions")


def read_log_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    """None if the folder's largest table is no log."""
    entries = [entry for entry in files if _may_be_log(entry)]
    if not entries or sum(is_media(entry[-1]) for entry in files) > max(_FEW_FIGURES, len(entries) // 4):
        return None
    largest = max(entries, key=lambda entry: root.joinpath(*entry).stat().st_size)
    try:
        table = DelimitedTable(root.joinpath(*largest))
    except (StriateError, UnicodeError):
        return None
    entries = [entry for entry in entries if suffix(entry[-1]) == suffix(largest[-1])]
    with naming_errors(shown(largest)):
        if not (_are_samples(entries, table, hints) or is_log(table, hints)):
            return None
        has_labels = _has_labels(table, hints, is_in_classes=len(_inner_folders(entries)) > 1)
    tables: dict[Entry, Table] = {}
    for entry in entries:
        with naming_errors(shown(entry)):
            tables[entry] = DelimitedTable(root.joinpath(*entry))
    keys = {lists.key(entry[-1]) for entry in entries}
    listing = {entry: each for entry, each in tables.items() if lists.file_column(each, keys) is not None}
    logs = {entry: each for entry, each in tables.items() if entry not in listing and _is_like(each, table)}
    if not logs:
        return None
    if hints.predicting or has_labels:
        dataset = read_logs(_placed(logs, hints), hints)
    elif listing:
        sources = lists.labelled(_placed(logs, hints), list(listing.values()), keys, hints)
        dataset = read_logs(sources, replace(hints, label=None, group=None))
    else:
        dataset = _from_folders(root, logs, hints)
    others = [shown(entry) for entry in tables if entry not in logs and entry not in listing]
    notes = [f"left out, having other columns: {listed(others, 3)}"] if others else []
    return replace(dataset, notes=dataset.notes + notes)


def _may_be_log(entry: Entry) -> bool:
    return suffix(entry[-1]) in LOG_SUFFIXES and not any(word in entry[-1].lower() for word in _NO_DATA)


def _inner_folders(entries: list[Entry]) -> set[str]:
    """Those that may be classes."""
    folders = {folder for entry in entries for folder in entry[:-1] if not split_of(folder)}
    return set() if are_people(folders) else folders


def _are_samples(entries: list[Entry], table: Table, hints: Hints) -> bool:
    """Long, narrow tables in class folders can only be recordings, with a clock or without."""
    folders = _inner_folders(entries)
    is_signal = 2 * table.width < len(table.head) and all(map(is_number, table.head[0]))
    return is_signal and len(entries) >= len(folders) > 1 and not (hints.shape or hints.schema)


def _has_labels(table: Table, hints: Hints, *, is_in_classes: bool) -> bool:
    """Whether the rows have their own. A column of zeros does not outweigh a folder's name."""
    if hints.schema:
        return bool(hints.schema.labels)
    named = with_names(table, hints)
    if hints.labels:
        return FreeColumns(named).chosen(hints.labels[0]) is not None
    labels = assign_columns(named, replace(hints, group=None), wants_labels=True).labels
    return bool(labels) and (not is_in_classes or is_label_heading(table.heading(labels[0])))


def _is_like(table: Table, largest: Table) -> bool:
    """Whether it has most of the same columns. It is then an error to lack a channel."""
    if table.header is None or largest.header is None:
        return table.header == largest.header and 2 * table.width > largest.width
    shared = set(map(headings.key, table.header)) & set(map(headings.key, largest.header))
    return 2 * len(shared) > largest.width


def _placed(tables: dict[Entry, Table], hints: Hints) -> list[Source]:
    """Each with its split and its group. Training files come first, as they set the columns."""
    if hints.predicting:
        return [Source(table, shown(entry)) for entry, table in tables.items()]
    divided = divide(list(tables))
    splits = {file.entry: split for split, files in divided.items() for file in files}
    if strays := [shown(entry) for entry in tables if entry not in splits]:
        raise StriateError(f"these logs lie beside the folders of the splits: {listed(strays, 3)}")
    if list(divided) == ["train"]:
        splits = _splits_by_name(list(tables)) or splits
    groups = _groups([file for files in divided.values() for file in files], is_divided=len(divided) > 1)
    sources = [Source(tables[x], shown(x), split, group=groups.get(x)) for x, split in splits.items()]
    return sorted(sources, key=lambda source: source.split != "train")


def _splits_by_name(entries: list[Entry]) -> dict[Entry, str]:
    """Empty if none would train: `test1.csv` and `test2.csv` alone are experiments."""
    names = [stem(entry[-1]) for entry in entries]
    endings = [ending[1] for ending in map(_SPLIT_ENDING.search, names) if ending]
    if len(endings) == len(names):
        names = endings
    splits = [split_of(name) or "train" for name in names]
    return dict(zip(entries, splits, strict=True)) if "train" in splits else {}


def _groups(files: list[Placed], *, is_divided: bool) -> dict[Entry, str]:
    """The outermost folders that differ. Within splits those may be kinds, unless named like people."""
    for level in range(min(len(file.folders) for file in files)):
        folders = {file.entry: file.folders[level] for file in files}
        if len(names := set(folders.values())) > 1:
            return folders if are_people(names) or not is_divided else {}
    return {}


def _from_folders(root: Path, tables: dict[Entry, Table], hints: Hints) -> Dataset:
    """The folders, or the files' names, label them as they would pictures."""
    folders = read_class_folders(root, list(tables), hints, is_sample=lambda name: True)
    if all(part.labels is None for part in folders.splits.values()):
        return read_logs(_placed(tables, hints), hints)
    sources = []
    for split, files in folders.splits.items():
        sources += _sources(files, split, root, tables)
    dataset, found = read_logs(sources, replace(hints, label=None)), folders.schema
    schema = replace(
        dataset.schema,
        class_folders=found.class_folders,
        class_level=found.class_level,
        group_level=found.group_level,
    )
    return replace(dataset, schema=schema, notes=dataset.notes + folders.notes, label_kind="classes")


def _sources(files: Samples, split: str, root: Path, tables: dict[Entry, Table]) -> list[Source]:
    labels, groups = ([None] * len(files) if x is None else x.tolist() for x in (files.labels, files.groups))
    return [
        Source(tables[path.relative_to(root).parts], files.name(row), split, labels[row], groups[row])
        for row, path in enumerate(files.items)
    ]
