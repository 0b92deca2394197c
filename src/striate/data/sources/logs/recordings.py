"""Log files as recordings: the rows of one subject or trial in one file, in time order and at one rate."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from striate.data.samples import Array, Hints, naming_errors
from striate.data.schema import Schema
from striate.data.sources.logs import timing
from striate.data.sources.logs.columns import LogColumns, assign_columns, with_names
from striate.data.sources.logs.rows import Rows, Vocabulary, read_rows
from striate.data.sources.logs.timing import Run
from striate.data.sources.tables.split_column import split_of_cell
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import counted, number

_SAME_RATE = 0.05  # clocks are rounded and sensors drift, so rates that differ by less count as one
_MOST_SLOWER, _MOST_FASTER = 2, 10  # a slower log lacks frequencies that the model may rely on
_STRIDE_DECIMALS = 3  # so that twice the rate is exactly every other row
_FEWEST_ROWS = 8  # to tell a rate from
_LARGEST_FRACTION = 0.9  # of a count; a clock that moves by less is taken to count seconds
_DAY = 86400


class Source(NamedTuple):
    """A table of a log, and what its place among the folders says about it."""

    table: Table
    name: str
    split: str = "train"
    label: str | None = None
    group: str | None = None


@dataclass(frozen=True, eq=False)
class Log:
    source: Source
    columns: LogColumns
    rows: Rows
    is_alone: bool  # if so, the caller names it in errors

    def naming_errors(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_alone else naming_errors(self.source.name)

    def cell(self, key: int, column: int | None) -> str | None:
        return None if column is None else self.rows.key_cells[key][self.columns.keys.index(column)]


@dataclass(frozen=True, eq=False)
class Recording:
    log: Log
    rows: Array  # of the log, in time order
    split: str
    group: Any
    interval: float | None  # by its own clock

    @property
    def unit(self) -> float | None:
        return self.log.columns.clock.unit if self.log.columns.clock else None


def read_files(sources: list[Source], hints: Hints, label_cells: Vocabulary) -> list[Log]:
    """The first file's columns are looked for in the others."""
    logs, is_alone = [], len(sources) == 1
    for source in sources:
        with nullcontext() if is_alone else naming_errors(source.name):
            table = with_names(source.table, hints)
            wants_labels = not hints.predicting and source.label is None and hints.row_labels is None
            columns = assign_columns(table, hints, wants_labels=wants_labels)
            rows = read_rows(table, columns, label_cells)
        logs.append(Log(source._replace(table=table), columns, rows, is_alone))
        if not (hints.schema and hints.schema.values):
            hints = replace(hints, schema=schema_of(logs[0], hints))
    return logs


def schema_of(log: Log, hints: Hints) -> Schema:
    heading, columns = log.source.table.heading, log.columns
    return Schema(
        labels=tuple(map(heading, columns.labels)),
        values=tuple(map(heading, columns.channels)),
        group=hints.group if columns.group is None else heading(columns.group),
        clock=tuple(map(heading, columns.clock_columns)),
        recordings=tuple(heading(column) for column in columns.keys if column != columns.split),
    )


def recordings_of(log: Log, groups: Array | None, notes: list[str]) -> Iterator[Recording]:
    """`groups` has one for each row, if the caller gave them."""
    keys, times, values = log.rows.keys, log.rows.times, log.rows.values
    if groups is not None:  # a number for each pair of key and group
        keys = keys + len(log.rows.key_cells) * np.unique(groups, return_inverse=True)[1]
    order = np.argsort(keys, kind="stable").astype(np.int32)
    if times is not None and not (has_time := np.isfinite(times)).all():
        notes.append(f"left out {counted(int((~has_time).sum()), 'row')} with no time")
        order = order[has_time[order]]
    if not len(order):
        return
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        key = log.rows.keys[rows[0]]
        named_group = log.cell(key, log.columns.group) or log.source.group
        group = named_group if groups is None else groups[rows[0]]
        split = _split(log, key)
        if times is None:
            for block in timing.unbroken(rows):
                yield Recording(log, block, split, group, None)
            continue
        for one_pass in timing.in_time_order(rows, times):
            kept = timing.without_twins(one_pass, times, values)
            if len(kept) < len(one_pass):
                notes.append("rows that repeat the one before, with its time, count once")
            interval = timing.interval_of(times[kept]) if len(kept) >= _FEWEST_ROWS else None
            yield Recording(log, kept, split, group, interval)


def _split(log: Log, key: int) -> str:
    column = log.columns.split
    if column is None:
        return log.source.split
    cell = log.cell(key, column) or ""
    if split := split_of_cell(cell, log.source.table.heading(column)):
        return split
    raise StriateError(f"the split {cell[:40]!r} is not train, validation or test")


def usual_rate(recordings: list[Recording]) -> tuple[float | None, float | None]:
    """The interval that most rows have, in its clock's counts, and the seconds in one of those."""
    timed = [each for each in recordings if each.interval]
    if not timed:
        return None, None
    timed.sort(key=lambda each: (each.interval or 0) * (each.unit or 1))
    sizes = np.cumsum([len(each.rows) for each in timed])
    middle = timed[np.searchsorted(sizes, sizes[-1] / 2)]
    return middle.interval, middle.unit


def runs_of(recording: Recording, schema: Schema, notes: list[str]) -> list[Run]:
    """At the schema's rate."""
    rows, times, own = recording.rows, recording.log.rows.times, recording.interval
    if times is None or own is None:
        if schema.interval and times is None:
            usual = pace(schema.interval, schema.clock_unit)
            notes.append(f"with no time column, the rows are taken to come {usual}")
        return [Run.plain(rows)]
    return timing.runs_of(rows, times[rows], own, _stride(own, recording.unit, schema, notes))


def _stride(interval: float, unit: float | None, schema: Schema, notes: list[str]) -> float:
    """How many of a recording's rows make one step at the schema's rate."""
    if not schema.interval:
        return 1.0
    stride = schema.interval / interval
    if unit and schema.clock_unit:
        stride *= schema.clock_unit / unit
    else:  # one clock may count in thousandths or millionths of the other
        stride /= 1000.0 ** round(math.log(stride, 1000))
    if abs(stride - 1) <= _SAME_RATE:
        return 1.0
    own, trained = pace(interval, unit or schema.clock_unit), pace(schema.interval, schema.clock_unit)
    rates = f"{own}, and those of training {trained}"
    if not 1 / _MOST_SLOWER / (1 + _SAME_RATE) <= stride <= _MOST_FASTER * (1 + _SAME_RATE):
        raise StriateError(
            f"its rows come {rates}; a log can be converted only from half that rate to ten times it"
        )
    notes.append(f"converted the rate: some rows come {rates}")
    return round(stride, _STRIDE_DECIMALS)


def in_seconds(interval: float | None, unit: float | None) -> float | None:
    """A clock of no known unit that moves by fractions is taken to count seconds."""
    if interval is None or (unit is None and interval > _LARGEST_FRACTION):
        return None
    return interval * (unit or 1)


def pace(interval: float, unit: float | None) -> str:
    """`at 50 Hz`, `every 60 s`."""
    seconds = in_seconds(interval, unit)
    if seconds is None:
        return f"every {interval:.3g} by the clock"
    if seconds < 1:
        return f"at {float(f'{1 / seconds:.3g}'):,g} Hz"
    if seconds < _DAY:
        return f"every {number(seconds)} s"
    return f"every {counted(round(seconds / _DAY), 'day')}"
