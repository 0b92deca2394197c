"""Logs that a Python caller holds: a DataFrame, an array of `(steps, channels)`, or a list of logs."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.annotation import are_annotations
from striate.data.names import TABLE_SUFFIXES, suffix
from striate.data.samples import Array, Dataset, Hints, naming_errors, row_blocks
from striate.data.sources.logs.reading import read_logs
from striate.data.sources.logs.recognition import is_log
from striate.data.sources.logs.recordings import Source
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.frames import FrameTable, is_frame
from striate.data.sources.tables.table import HEAD_ROWS, Block, Table


class ArrayTable(Table):
    """Each column is a channel."""

    def __init__(self, array: Array, names: Sequence[str]) -> None:
        self._array = array.reshape(len(array), -1)
        self.path, self.notes = None, []
        self.head = [list(map(str, row)) for row in self._array[:HEAD_ROWS].astype(float).tolist()]
        numbered = [f"channel {column + 1}" for column in range(self.width)]
        self.header = list(names) if len(names) == self.width else numbered

    def decimal_mark(self, columns: Sequence[int]) -> str:
        return "."

    def blocks(self, text: Sequence[int], values: Sequence[int], decimal: str) -> Iterator[Block]:
        for rows in row_blocks(self._array):
            part = self._array[rows]
            cells = {column: list(map(str, part[:, column].tolist())) for column in text}
            lines = list(range(rows.start + 1, rows.start + 1 + len(part)))
            yield Block(lines, cells, part[:, values], {})


def read_held_logs(source: Any, hints: Hints) -> Dataset | None:
    """None for anything else. A bare array needs `window`, a model of logs, or rows to segment."""
    if is_frame(source) and any(isinstance(name, str) for name in source.columns):
        table = _frame_table(source, hints)
        return read_logs([Source(table, "the log")], hints) if is_log(table, hints) else None
    labels_rows = hints.wanted == "masks" and hints.labels_given and not are_annotations(hints.row_labels)
    is_asked = hints.schema.is_log if hints.schema else (hints.window is not None or labels_rows)
    if _is_array_of_steps(source):
        return read_logs([Source(_table(source, hints), "the log")], hints) if is_asked else None
    if not isinstance(source, list | tuple) or not source or hints.shape:
        return None
    are_frames = all(map(is_frame, source)) and not hints.labels_given
    are_held = all(is_frame(each) or _is_array_of_steps(each) for each in source)
    if not (all(map(_is_table_file, source)) or are_frames or (are_held and is_asked)):
        return None
    names = [os.fspath(each) if _is_table_file(each) else f"log {n}" for n, each in enumerate(source, 1)]
    if len({Path(name).name for name in names}) == len(names):  # reports must not show where files are kept
        names = [Path(name).name for name in names]
    sources = [Source(_table(each, hints), name) for each, name in zip(source, names, strict=True)]
    return read_logs(sources, hints) if is_asked or is_log(sources[0].table, hints) else None


def _is_array_of_steps(source: Any) -> bool:
    is_array = isinstance(source, np.ndarray) or is_frame(source)
    return is_array and source.ndim <= 2 and source.size > 0 and np.asarray(source).dtype.kind in "biuf"


def _is_table_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and suffix(Path(source).name) in TABLE_SUFFIXES


def _table(source: Any, hints: Hints) -> Table:
    if _is_table_file(source):
        with naming_errors(Path(source).name):
            return DelimitedTable(Path(source).expanduser())
    if is_frame(source) and any(isinstance(name, str) for name in source.columns):
        return _frame_table(source, hints)
    steps = np.ma.filled(source.astype(np.float64), np.nan) if np.ma.isMA(source) else np.asarray(source)
    return ArrayTable(steps, hints.known_values)


def _frame_table(frame: Any, hints: Hints) -> Table:
    """An index of times, or one with names, holds columns too.

    Beside separate labels it may only date whole samples, so the columns alone must then show a log.
    """
    is_timed = frame.index.dtype.kind in "mM"
    if not (is_timed or any(frame.index.names)) or not set(frame.index.names).isdisjoint(frame.columns):
        return FrameTable(frame)
    if hints.labels_given and not is_log(FrameTable(frame), hints):
        return FrameTable(frame)
    return FrameTable(frame.reset_index(names=(frame.index.name or "time") if is_timed else None))
