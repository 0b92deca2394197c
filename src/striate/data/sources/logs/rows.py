"""A log's rows as arrays: a few bytes a row in memory, and the channels wherever `cache` puts them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from striate.data.narrowing import joined
from striate.data.samples import Array
from striate.data.sources.logs.clocks import ClockReader
from striate.data.sources.logs.columns import LogColumns
from striate.data.sources.tables.table import Block, Table
from striate.errors import StriateError

MOST_ROWS = 200_000_000


@dataclass
class Vocabulary:
    """Numbers the different rows that some columns of text hold."""

    cells: list[tuple[str, ...]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # where each was first seen
    _numbers: dict[tuple[str, ...], int] = field(default_factory=dict)

    def numbered(self, columns: Sequence[Sequence[str]], lines: Sequence[int]) -> Array:
        rows = list(zip(*columns, strict=True)) if columns else [()] * len(lines)
        if not self._numbers.keys() >= set(rows):
            for cells, line in zip(rows, lines, strict=True):
                if cells not in self._numbers:
                    self._numbers[cells] = len(self.cells)
                    self.cells.append(cells)
                    self.lines.append(line)
        return np.fromiter(map(self._numbers.__getitem__, rows), np.int32, len(rows))


@dataclass(frozen=True, eq=False)
class Rows:
    """In the file's order. A missing value or time is NaN."""

    values: Array  # (rows, channels)
    times: Array | None
    keys: Array  # each row's number in `key_cells`
    key_cells: list[tuple[str, ...]]
    labels: Array | None  # each row's number in the vocabulary of labels
    notes: list[str]


def read_rows(table: Table, columns: LogColumns, label_cells: Vocabulary) -> Rows:
    """A faulty row is an error, unless it is the last, which a logger that is stopped leaves cut off."""
    parts = columns.clock.parts if columns.clock else []
    decimal = table.decimal_mark([*columns.channels, *(part.columns[0] for part in parts if part.scale)])
    clock = ClockReader(columns.clock, decimal) if columns.clock else None
    key_cells, notes = Vocabulary(), []
    keys, labels = [], []

    def channel_blocks() -> Iterator[Array]:
        text, count = sorted({*columns.clock_columns, *columns.keys, *columns.labels}), 0
        cut_off = None
        for block in table.blocks(text, columns.channels, decimal):
            if cut_off or block.problems.keys() - {block.lines[-1]}:
                raise StriateError(cut_off or block.problems[min(block.problems)])
            if block.problems:
                cut_off, block = block.problems[block.lines[-1]], _without_last_row(block)
            count += len(block.lines)
            if count > MOST_ROWS:
                raise StriateError(f"the log is longer than the limit of {MOST_ROWS:,} rows; split it")
            if not block.lines:
                continue
            if clock:
                clock.add(block)
            keys.append(key_cells.numbered([block.text[n] for n in columns.keys], block.lines))
            if columns.labels:
                labels.append(label_cells.numbered([block.text[n] for n in columns.labels], block.lines))
            yield block.values.astype(np.result_type(block.values, np.float32), copy=False)
        if cut_off and not count:
            raise StriateError(cut_off)
        if cut_off:
            notes.append(f"left out the last row: {cut_off}")

    values = joined(channel_blocks()).reshape(-1, len(columns.channels))
    times = clock.times() if clock else None
    return Rows(values, times, np.concatenate(keys), key_cells.cells, _joined(labels), notes)


def _without_last_row(block: Block) -> Block:
    return Block(block.lines[:-1], {n: cells[:-1] for n, cells in block.text.items()}, block.values[:-1], {})


def _joined(blocks: list[Any]) -> Array | None:
    return np.concatenate(blocks) if blocks else None
