"""Rows of text to numbers.

NumPy's reader does the work, since it is quicker and smaller than pandas's or DuckDB's. A batch of rows that
it refuses is read again row by row, which takes missing values and can name a faulty line.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from striate.data.narrowing import narrowed
from striate.data.samples import Array
from striate.data.sources.tables.cells import SWAPPED_MARKS, numbers
from striate.data.sources.tables.dialect import Row
from striate.data.sources.tables.table import Block
from striate.errors import StriateError


@dataclass
class Parser:
    separator: str
    decimal: str
    width: int
    cells_a_row: int  # with any empty ones past the last column
    text: Sequence[int]  # the columns to keep as text
    values: Sequence[int]  # and those to read as numbers
    has_margin: bool  # whether cells past the last column are remarks, and not a sign of a shifted row
    tries_bytes: bool = True  # they parse almost twice as fast as floats

    def parse(self, rows: list[Row]) -> Block:
        if self.values and self.tries_bytes:
            if block := self._together(rows, np.uint8):
                return block
            self.tries_bytes = False
        if self.values and (block := self._together(rows, np.float64)):
            return block._replace(values=narrowed(block.values))
        return self._singly(rows)

    def _together(self, rows: list[Row], dtype: type) -> Block | None:
        """None if any row is irregular. NumPy knows no decimal comma, so commas and points change places."""
        marks = SWAPPED_MARKS if self.decimal == "," else {}
        lines = [row.text.translate(marks) if marks else row.text for row in rows]
        delimiter = None if self.separator == " " else self.separator.translate(marks)
        record = np.dtype(self._fields(dtype))
        try:
            with warnings.catch_warnings(), np.errstate(over="ignore"):
                warnings.simplefilter("error")  # before 2.3, NumPy only warns as it reads 0.5 as a byte
                records = np.loadtxt(
                    lines, record, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
                )
        except (ValueError, Warning):
            return None

        def cells(column: int) -> list[str]:
            return [cell.translate(marks).strip() for cell in records[f"text{column}"]]

        text = {column: cells(column) for column in self.text}
        has_long_rows = any(any(cells(column)) for column in range(self.width, self.cells_a_row))
        has_stray_quotes = any('"' in "".join(column) for column in text.values())  # as after `, `
        if len(records) != len(rows) or has_long_rows or has_stray_quotes:
            return None
        runs = [records[f"values{run[0]}"] for are_values, run in self._runs if are_values]
        values = np.concatenate(runs, axis=1).take(self._places, axis=1)
        return Block([row.line for row in rows], text, values, {})

    def _fields(self, dtype: type) -> list[tuple[str, type, tuple[int, ...]]]:
        """A row as NumPy's record: an array for each run of values, and text for each other column."""
        fields: list[tuple[str, type, tuple[int, ...]]] = []
        for are_values, run in self._runs:
            if are_values:
                fields.append((f"values{run[0]}", dtype, (len(run),)))
            else:
                fields += [(f"text{column}", object, ()) for column in run]
        return fields

    @cached_property
    def _runs(self) -> list[tuple[bool, list[int]]]:
        is_value = set(self.values).__contains__
        return [(are_values, list(run)) for are_values, run in groupby(range(self.cells_a_row), is_value)]

    @cached_property
    def _places(self) -> Array:
        """Where each of the wanted values comes in the file's order."""
        return np.argsort(np.argsort(self.values))

    def _singly(self, rows: list[Row]) -> Block:
        text: dict[int, list[str]] = {column: [] for column in self.text}
        values = np.zeros((len(rows), len(self.values)))
        problems = {}
        for place, row in enumerate(rows):
            cells = row.cells(self.separator)
            for column in text:
                text[column].append(cells[column] if column < len(cells) else "")
            try:
                is_long = any(cells[self.width :]) and not self.has_margin
                if is_long or (self.values and len(cells) < self.width):
                    raise StriateError(
                        f"line {row.line} has {len(cells):,} cells, but the table has {self.width:,} columns"
                    )
                if self.values:
                    values[place] = numbers([cells[column] for column in self.values], row.line, self.decimal)
            except StriateError as error:
                problems[row.line] = str(error)
        return Block([row.line for row in rows], text, narrowed(values), problems)
