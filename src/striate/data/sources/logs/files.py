"""A log in many files: one a subject, a day or a recording, perhaps in folders of splits or of classes."""

import re
from dataclasses import replace
from pathlib import Path

from striate.data.names import TABLE_SUFFIXES, is_media, split_of, suffix
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.sources.class_folders import read_class_folders
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.levels import are_people
from striate.data.sources.logs.columns import assign_columns, is_label_heading, with_names
from striate.data.sources.logs.reading import read_logs
from striate.data.sources.logs.recognition import is_log
from striate.data.sources.logs.recordings import Source
from striate.data.sources.split_folders import divide
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.label_columns import labels_by_heading, labels_left_over, named_labels
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

LOG_SUFFIXES = {*TABLE_SUFFIXES, ".dat", ".log"}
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
    names = {_key(entry[-1]) for entry in entries}
    lists = [entry for entry, each in tables.items() if _file_column(each, names) is not None]
    logs = {entry: each for entry, each in tables.items() if entry not in lists and _is_like(each, table)}
    if not logs:
        return None
    if hints.predicting or has_labels:
        dataset = read_logs(_by_split(logs, hints), hints)
    elif lists:
        sources = _from_lists([tables[entry] for entry in lists], _by_split(logs, hints), names, hints)
        dataset = read_logs(sources, replace(hints, label=None, group=None))
    else:
        dataset = _from_folders(root, logs, hints)
    if others := [shown(entry) for entry in tables if entry not in logs and entry not in lists]:
        return replace(
            dataset, notes=[*dataset.notes, f"left out, having other columns: {listed(others, 3)}"]
        )
    return dataset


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
    return (
        2 * len(set(map(headings.key, table.header)) & set(map(headings.key, largest.header))) > largest.width
    )


def _by_split(tables: dict[Entry, Table], hints: Hints) -> list[Source]:
    """By their folders, or else by their own names. Training files come first, as they set the columns."""
    if hints.predicting:
        return [Source(table, shown(entry)) for entry, table in tables.items()]
    placed = {file.entry: split for split, files in divide(list(tables)).items() for file in files}
    named = {entry: split_of(stem(entry[-1])) for entry in tables}
    if not any(named.values()):
        endings = {entry: _SPLIT_ENDING.search(stem(entry[-1])) for entry in tables}
        if all(endings.values()):
            named = {entry: split_of(ending[1]) for entry, ending in endings.items() if ending}
    # `test1.csv` and `test2.csv` alone are experiments.
    if set(placed.values()) == {"train"} and any(split in (None, "train") for split in named.values()):
        placed = {entry: split or "train" for entry, split in named.items()}
    sources = [Source(tables[entry], shown(entry), split) for entry, split in placed.items()]
    return sorted(sources, key=lambda source: source.split != "train")


def _from_folders(root: Path, tables: dict[Entry, Table], hints: Hints) -> Dataset:
    """The folders, or the files' names, label them as they would pictures."""
    folders = read_class_folders(root, list(tables), hints, is_sample=lambda name: True)
    if all(part.labels is None for part in folders.splits.values()):
        return read_logs(_by_split(tables, hints), hints)
    sources = [
        source for split, part in folders.splits.items() for source in _sources(part, split, root, tables)
    ]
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


def _file_column(table: Table, names: set[str]) -> int | None:
    """The column in which a table lists the other files, if it does."""
    for column in range(table.width):
        cells = table.column(column)
        if len(set(cells)) == len(cells) and not is_number(cells[0]) and names >= set(map(_key, cells[:2])):
            return column
    return None


def _key(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2].casefold()
    return stem(name) if suffix(name) in LOG_SUFFIXES else name


def _from_lists(lists: list[Table], sources: list[Source], names: set[str], hints: Hints) -> list[Source]:
    """The label, and perhaps the subject, that a table beside them gives each file."""
    found: dict[str, tuple[str, str | None]] = {}
    for table in lists:
        free = FreeColumns(table)
        file = free.take(_file_column(table, names))
        people = (n for n in free.columns if headings.group_rank(table.heading(n)) is not None)
        group = free.take(free.chosen(hints.group) if hints.group else next(people, None))
        labels = named_labels(free, hints) or labels_by_heading(free) or labels_left_over(free, hints)
        if len(labels) != 1 or file is None or labels[0] is None:
            raise StriateError(
                "the table that lists the logs needs one column of labels; name it with --label"
            )
        for block in table.blocks([n for n in (file, labels[0], group) if n is not None], [], "."):
            groups = [None] * len(block.lines) if group is None else block.text[group]
            pairs = zip(block.text[labels[0]], groups, strict=True)
            found.update(zip(map(_key, block.text[file]), pairs, strict=True))
    if len({_key(source.name) for source in sources}) < len(sources):
        raise StriateError("logs that a table lists need names that differ, whatever their folders")
    return [
        source._replace(label=label, group=group)
        for source in sources
        for label, group in [found.get(_key(source.name), ("", None))]
    ]
