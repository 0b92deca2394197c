"""A table's rows as samples: each names a file, or holds pixels or a signal."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from striate.data.labels import as_tuples
from striate.data.names import SPLITS, split_of, split_of_folder
from striate.data.narrowing import joined
from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.schema import Schema
from striate.data.sources.boxes import reading as boxes
from striate.data.sources.groups import from_cells
from striate.data.sources.logs.reading import read_logs
from striate.data.sources.logs.recognition import is_log
from striate.data.sources.logs.recordings import Source
from striate.data.sources.masks import reading as masks
from striate.data.sources.tables import targets
from striate.data.sources.tables.columns import Columns, assign_columns
from striate.data.sources.tables.file_column import Finder
from striate.data.sources.tables.header import counts_up
from striate.data.sources.tables.shapes import in_reading_order, shaped, without_paddings
from striate.data.sources.tables.split_column import split_of_cell
from striate.data.sources.tables.table import Block, Table
from striate.errors import StriateError
from striate.text import listed


def read_table(table: Table, hints: Hints, *, root: Path) -> Dataset:
    """The files that the table names are looked for below `root`."""
    if marked := boxes.read_table(table, hints, root) or masks.read_table(table, hints, root):
        return marked
    finder = Finder(root, split_of(table.path.stem) if table.path else None)
    if is_log(table, hints):
        return read_logs([Source(table, table.path.name if table.path else "the log")], hints)
    columns = assign_columns(table, finder, hints)
    if columns.file is None and len(columns.values) < 2:
        raise StriateError(
            "no column names files that lie beside the table, and the rows are not rows of numbers"
        )
    values, hints = in_reading_order(table, columns.values, hints)
    columns = replace(columns, values=values)
    decimal = table.decimal_mark([*values, *_numeric_labels(table, columns)])
    body = _read_body(table, columns, decimal, hints)

    notes = [*table.notes, *_roles(table, columns)]
    schema = _schema(table, columns, hints)
    if columns.file is None:
        array = shaped(body.values, table.heading(values[0]), hints, notes)
        schema = replace(schema, shape=array.shape[1:], layout=hints.layout)
        items: Array | list[Any] = without_paddings(array, hints, notes)
        names = None if columns.id is None else body.text[columns.id]
    else:
        items, names = _files(body.text[columns.file], body.lines, finder, hints)
    if body.problems:
        items = [
            StriateError(body.problems[line]) if line in body.problems else item
            for line, item in zip(body.lines, items, strict=True)
        ]
    samples = Samples(items, names=names)
    if hints.predicting:
        return Dataset({"train": samples}, notes, schema)
    return Dataset(_labelled_splits(samples, table, columns, body, finder, decimal, hints), notes, schema)


def _labelled_splits(
    samples: Samples, table: Table, columns: Columns, body: Block, finder: Finder, decimal: str, hints: Hints
) -> dict[str, Samples]:
    if columns.group is not None:
        samples = replace(samples, groups=from_cells(body.text[columns.group]))
    rows_by_split = {"train": np.arange(len(samples))}
    if not hints.labels_given:
        rows_by_split = _splits(samples, table, columns, body, finder) or rows_by_split
    labelled = [rows for rows in rows_by_split.values() if _has_labels(columns, body, rows)]
    labels = _labels(table, columns, body, np.concatenate(labelled), decimal, hints) if labelled else None
    splits = {}
    for split, rows in rows_by_split.items():
        part = samples if len(rows_by_split) == 1 else samples.take(rows)
        if labels is not None and _has_labels(columns, body, rows):
            part, labels = replace(part, labels=labels[: len(rows)]), labels[len(rows) :]
        splits[split] = part if columns.file is None else _one_row_a_file(part)
    return splits


def _numeric_labels(table: Table, columns: Columns) -> list[int]:
    present = [column for column in columns.labels if column is not None]
    return [n for n in present if targets.are_numbers(set(table.column(n)), table.heading(n), Hints())]


def _read_body(table: Table, columns: Columns, decimal: str, hints: Hints) -> Block:
    """All rows, in one pass. A bad one is an error, except among rows to predict."""
    wanted = {columns.file, columns.id, columns.group, columns.split, *columns.labels}
    text = [column for column in wanted if column is not None]
    lines: list[int] = []
    cells: dict[int, list[str]] = {column: [] for column in text}
    problems: dict[int, str] = {}

    def values() -> Iterator[Array]:
        for block in table.blocks(text, columns.values, decimal):
            if block.problems and not hints.predicting:
                raise StriateError(block.problems[min(block.problems)])
            lines.extend(block.lines)
            problems.update(block.problems)
            for column in text:
                cells[column] += block.text[column]
            yield block.values

    flat = joined(values())
    return Block(lines, cells, flat.reshape(len(lines), len(columns.values)), problems)


def _files(cells: list[str], lines: list[int], finder: Finder, hints: Hints) -> tuple[list[Any], list[str]]:
    items = [finder.find(cell) or StriateError("No such file") for cell in cells]
    names = cells
    if not hints.predicting:  # reports must not show where the user keeps things
        names = [PureWindowsPath(cell).name if PureWindowsPath(cell).root else cell for cell in cells]
    return items, [name or f"line {line}" for name, line in zip(names, lines, strict=True)]


def _has_labels(columns: Columns, body: Block, rows: Array) -> bool:
    """The rows of a test split may all be left blank."""
    return any(body.text[column][row] for column in columns.labels if column is not None for row in rows)


def _labels(table: Table, columns: Columns, body: Block, rows: Array, decimal: str, hints: Hints) -> Array:
    lines = [body.lines[row] for row in rows]

    def cells_of(column: int | None) -> list[str]:
        if column is None:  # a column of 0 and 1 that this table lacks
            return ["0"] * len(rows)
        return [body.text[column][row] for row in rows]

    cells = list(map(cells_of, columns.labels))
    names = ["" if column is None else table.heading(column) for column in columns.labels]
    if len(cells) > 1:
        return targets.several_columns(cells, lines, names, decimal)
    return targets.one_column(cells[0], lines, names[0], decimal, hints)


def _splits(
    samples: Samples, table: Table, columns: Columns, body: Block, finder: Finder
) -> dict[str, Array] | None:
    """The rows of each split, by the split column, or else by the folders that the files lie in."""
    if columns.split is not None:
        cells = body.text[columns.split]
        meanings = {cell: split_of_cell(cell, table.heading(columns.split)) for cell in set(cells)}
        for line, cell in zip(body.lines, cells, strict=True):
            if meanings[cell] is None:
                raise StriateError(f"line {line}: the split {cell[:40]!r} is not train, validation or test")
        splits = [meanings[cell] for cell in cells]
    elif columns.file is not None:
        found = {item: _split_of_file(item, finder.root) for item in samples.items if isinstance(item, Path)}
        if None in found.values() or "train" not in found.values():
            return None
        splits = [found.get(item) or "train" for item in samples.items]
    else:
        return None
    return {split: np.flatnonzero(np.array(splits) == split) for split in SPLITS if split in splits}


def _split_of_file(path: Path, root: Path) -> str | None:
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next(filter(None, map(split_of_folder, folders)), None)


def _one_row_a_file(samples: Samples) -> Samples:
    """A file that is listed in several rows is one sample, with all their labels. Measurements stay apart."""
    labels = samples.labels
    if labels is None or labels.ndim > 1 or labels.dtype.kind == "f":
        return samples
    rows_by_file = defaultdict(list)
    for row, item in enumerate(samples.items):
        rows_by_file[item].append(row)
    if len(rows_by_file) == len(samples):
        return samples
    merged = samples.take(np.array([rows[0] for rows in rows_by_file.values()]))
    tags = [set(labels[rows].tolist()) - {""} for rows in rows_by_file.values()]
    return replace(merged, labels=as_tuples(tags)) if max(map(len, tags)) > 1 else merged


def _roles(table: Table, columns: Columns) -> list[str]:
    roles: dict[str, list[int | None]] = {
        "labels are from": columns.labels,
        "splits are from": [columns.split],
        "not used:": list(columns.unused),
    }
    names = {role: [table.name(n) for n in chosen if n is not None] for role, chosen in roles.items()}
    return [f"{role} {listed(found)}" for role, found in names.items() if found]


def _schema(table: Table, columns: Columns, hints: Hints) -> Schema:
    def heading(column: int | None) -> str | None:
        if column is None:
            return None
        return table.heading(column) or None

    labels = [column for column in columns.labels if column is not None]
    values = [table.heading(column) for column in columns.values]
    has_names = table.header is not None and not counts_up(table.header)
    return Schema(
        labels=tuple(map(table.heading, labels)) if has_names else (),
        label_positions=() if has_names else tuple(labels),
        values=tuple(values) if has_names else (),
        file=heading(columns.file),
        id=heading(columns.id),
        group=heading(columns.group) or hints.group,
    )
