"""Tables with a sample on each row: a file's name, or pixels, or a signal."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from striate.data import cache
from striate.data.labels import from_text
from striate.data.names import SPLIT_WORDS, SPLITS
from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.sources.columns import Columns, assign_columns, is_heading
from striate.data.sources.file_column import Finder
from striate.data.sources.grid import Grid, read_grid
from striate.data.sources.layouts import channels_last
from striate.data.sources.text import is_missing, is_number, numbers
from striate.data.units import Extent
from striate.errors import StriateError
from striate.text import listed

_SMALLEST_SIDE = 8


def read_table(path: Path, hints: Hints) -> Dataset:
    grid = read_grid(path, partial(is_heading, hints=hints))
    finder = Finder(path)
    columns = assign_columns(grid, finder, hints)
    if columns.file is None and len(columns.values) < 2:
        raise StriateError(
            "no column names files that lie beside the table, and the rows are not rows of numbers"
        )
    lines, text, values, problems = _scan(grid, columns, hints)
    notes = [f"skipped the title {grid.title!r}"] if grid.title else []
    if grid.header and any(cell and is_number(cell) for cell in grid.header[:3]):
        notes.append(f"took the row that starts {listed(grid.header, 3)} for the header")

    def filled(column: int | None, what: str) -> list[str] | None:
        if column is None or hints.predicting or not any(text[column]):
            return None
        # Among words, `NA` or `none` may well be a class. Among numbers it is a gap.
        distinct = set(text[column])
        gaps = set(filter(is_missing, distinct)) if all(map(is_number, distinct)) else {""}
        for line, cell in zip(lines, text[column], strict=True):
            if cell in gaps:
                raise StriateError(f"line {line} has no {what} in {grid.name(column)}")
        notes.append(f"{what}s are from {grid.name(column)}")
        return text[column]

    labels, groups = filled(columns.label, "label"), filled(columns.group, "group")
    items: Array | list[Any]
    names: list[str] | None
    if columns.file is not None:
        cells = text[columns.file]
        items = [finder.find(cell) or StriateError("No such file") for cell in cells]
        names = [PureWindowsPath(cell).name if PureWindowsPath(cell).root else cell for cell in cells]
        names = [
            name or f"line {line}"
            for name, line in zip(cells if hints.predicting else names, lines, strict=True)
        ]
    else:
        items = _shaped(values.reshape(len(lines), -1), grid, columns, hints, notes)
        names = None if columns.id is None else text[columns.id]
    if problems:
        items = [problems.get(row, item) for row, item in enumerate(items)]
    if columns.unused:
        notes.append(f"not used: {listed([grid.name(column) for column in columns.unused])}")
    samples = Samples(items, _labels(labels), names, None if groups is None else from_text(groups))
    return Dataset(_divided(samples, filled(columns.split, "split"), lines), notes)


def _scan(
    grid: Grid, columns: Columns, hints: Hints
) -> tuple[list[int], dict[int, list[str]], Array, dict[int, StriateError]]:
    """One pass: each row's line, the cells of the columns that are text, all values, and the bad rows."""
    lines: list[int] = []
    text: dict[int, list[str]] = defaultdict(list)
    problems = {}
    kept = {columns.file, columns.label, columns.id, columns.group, columns.split}
    pick = itemgetter(*columns.values) if columns.values else lambda cells: ()
    decimal_comma = grid.separator != "," and _has_decimal_commas(
        [c for row in grid.head for c in pick(row)], grid
    )

    def parse(line: int, cells: list[str]) -> Array:
        if len(cells) > grid.width or (len(cells) < grid.width and columns.values):
            raise StriateError(
                f"line {line} has {len(cells):,} cells, but the table has {grid.width:,} columns"
            )
        chosen = pick(cells)
        if decimal_comma:
            if dotted := [cell for cell in chosen if "." in cell]:
                raise StriateError(
                    f"line {line}: {dotted[0][:40]!r} has a point, but other numbers have commas"
                )
            chosen = [cell.replace(",", ".") for cell in chosen]
        return numbers(chosen, line)

    def rows() -> Iterator[Array]:
        for line, cells in grid.rows():
            try:
                yield parse(line, cells)
            except StriateError as error:
                if not hints.predicting:
                    raise
                problems[len(lines)] = error
                yield np.zeros(len(columns.values), np.float32)
            lines.append(line)
            for column in kept:
                if column is not None:
                    text[column].append(cells[column].strip() if column < len(cells) else "")

    return lines, text, cache.collect(rows()).view(np.float32), problems


def _has_decimal_commas(cells: list[str], grid: Grid) -> bool:
    """`1,234` alone could be a thousand and more, except where semicolons show that commas are decimal."""
    with_commas = [cell for cell in cells if "," in cell]
    if grid.separator == ";":
        return bool(with_commas)
    return any(not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell) for cell in with_commas)


def _labels(cells: list[str] | None) -> Array | None:
    if cells is None:
        return None
    # A spreadsheet that writes decimal commas writes the class 1 as `1,00`.
    return from_text([re.sub(r"^(-?\d+),0{1,2}$", r"\1", cell) for cell in cells])


def _shaped(rows: Array, grid: Grid, columns: Columns, hints: Hints, notes: list[str]) -> Array | list[Array]:
    """Rows as square grey images where they look like pixels, and otherwise as signals."""
    count = rows.shape[1]
    side = math.isqrt(count)
    if hints.shape or (hints.expected and math.prod(hints.expected) == count):
        return channels_last(rows, hints)
    called_pixels = bool(grid.header and re.match(r"pix|px|\d+x\d+$", grid.header[columns.values[0]].lower()))
    if hints.expected:
        pixels = len(hints.expected) == 3
    else:
        pixels = called_pixels or (
            side**2 == count and side >= _SMALLEST_SIDE and Extent.of([rows]).fits_bytes
        )
    if pixels and side**2 != count:
        raise StriateError(
            f"{count:,} pixels make no square image; give their shape with --shape, as in 32x32x3"
        )
    if pixels:
        notes.append(f"each row is a {side}x{side} image; --shape {count}x1 would make it a signal")
        return channels_last(rows, replace(hints, shape=(side, side, 1)))
    # UCR fills short signals out with NaN. A single row that ends so is taken for a mistake.
    if np.isnan(rows[:, -1]).sum() > 1:
        notes.append("the signals differ in length: missing values at the end of a row were dropped")
        return [row[: count - np.isnan(row[::-1]).argmin(), None] for row in rows]
    return channels_last(rows, hints)


def _divided(samples: Samples, cells: list[str] | None, lines: list[int]) -> dict[str, Samples]:
    if cells is None:
        return {"train": samples}
    for line, cell in zip(lines, cells, strict=True):
        if cell.lower() not in SPLIT_WORDS:
            raise StriateError(f"line {line}: the split {cell[:40]!r} is not train, validation or test")
    splits = np.array([SPLIT_WORDS[cell.lower()] for cell in cells])
    return {split: samples.take(np.flatnonzero(splits == split)) for split in SPLITS if split in splits}
