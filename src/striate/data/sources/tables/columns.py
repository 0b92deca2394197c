"""The part that each column of a table plays: file, label, id, group, split or value."""

import math
from dataclasses import dataclass

from striate.data.names import is_media
from striate.data.samples import Hints
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import are_flags, rises
from striate.data.sources.tables.file_column import Finder, find_file_column
from striate.data.sources.tables.free_columns import FreeColumns, no_column
from striate.data.sources.tables.header import counts_up
from striate.data.sources.tables.label_columns import (
    label_at_an_end,
    labels_by_heading,
    labels_left_over,
    last_resort,
    named_labels,
)
from striate.data.sources.tables.split_column import find_split_column
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import counted, listed

_NEVER_VALUES = {*headings.LABELS, *headings.RARER_LABELS, "fold", "kfold"} - {"y"}
_MOST_CONDITIONS = 12  # good, and kinds of fault


@dataclass(frozen=True)
class Columns:
    file: int | None
    labels: list[int | None]  # None for a column of 0 and 1 that this table lacks, since no row has a 1
    id: int | None
    group: int | None
    split: int | None
    values: list[int]
    unused: list[int]


def assign_columns(table: Table, finder: Finder, hints: Hints) -> Columns:
    """What the user named comes first, then what a model's schema names, and last what the headings say."""
    free = FreeColumns(table)
    schema = hints.schema or Schema()
    labels = named_labels(free, hints)
    group = named_group(free, hints)
    values = _saved_values(free, schema)
    is_guessing = not (hints.labels or hints.labels_given or schema.labels or schema.label_positions)
    if is_guessing:
        labels = labels_by_heading(free)
    split = free.take(find_split_column(free))
    file = None
    if not values:
        named = free.named(schema.file) if schema.file else free.headed(headings.FILES)
        file = free.take(find_file_column(table, free.columns, free.numeric, named, finder))
    id = free.take(free.headed(headings.IDS))
    if schema.id is not None and schema.id == schema.group and hints.group is None:
        id = group
    groups = free.take_all(_group_columns(free))
    ids = free.take_all(_identifiers(free)) if table.header else []
    if file is None and not values:
        values = free.take_all(_value_columns(free, hints, has_labels=bool(labels)))
    is_unheaded = is_guessing and not labels
    if is_unheaded and not hints.predicting:
        spare = [*ids, id] if file is not None and id is not None else ids
        labels = labels_left_over(free, hints) or last_resort(free, [*spare, *groups])
    if is_guessing and not labels:
        labels = label_at_an_end(table, values, hints)
    if is_unheaded and hints.wanted == "faults" and not _could_be_conditions(table, labels):
        labels = []
    values = [column for column in values if column not in labels]
    if not schema.values:
        values = _without_recoded_labels(free, values, labels)
    if hints.group is None and schema.group != NO_GROUPS and group is None:
        if file is None and id is not None and _names_replicates(table, id):
            groups = [*groups, id]
        group = next((column for column in groups if column not in labels), None)
    used = {file, id, group, split, *labels, *values}
    unused = [column for column in range(table.width) if column not in used]
    return Columns(file, labels, id, group, split, values, unused)


def _could_be_conditions(table: Table, labels: list[int | None]) -> bool:
    """Good samples need no labels, so a guess must look like one: a single column of a few values."""
    if len(labels) != 1 or labels[0] is None:
        return False
    return len(set(table.column(labels[0]))) <= _MOST_CONDITIONS


def named_group(free: FreeColumns, hints: Hints) -> int | None:
    saved = hints.schema.group if hints.schema else None
    name = hints.group or saved
    if name in (None, NO_GROUPS):
        return None
    column = free.chosen(name)
    if column is None and name != saved and not hints.predicting:
        raise no_column(free.table, name)
    return free.take(column)


def _saved_values(free: FreeColumns, schema: Schema) -> list[int]:
    """The columns that a model was trained on, by name. Those of a table with no names go by place."""
    table = free.table
    if not schema.values or table.header is None:
        return []
    found = free.all_named(schema.values)
    missing = [name for name, column in zip(schema.values, found, strict=True) if column is None]
    if len(missing) == len(found):
        has_no_names = counts_up([table.heading(column) for column in sorted(free.series)])
        if has_no_names or any(map(is_media, table.head[0])):
            return []
    if missing:
        raise StriateError(
            f"the table lacks {counted(len(missing), 'column')} of the training data: {listed(missing)}"
        )
    values = free.take_all([column for column in found if column is not None])
    extra = [table.heading(column) for column in free.columns if column in free.series]
    if extra and headings.series([schema.values[0], extra[0]]):
        raise StriateError(f"the rows are longer than the training data's, which had no {listed(extra)}")
    return values


def _without_recoded_labels(free: FreeColumns, values: list[int], labels: list[int | None]) -> list[int]:
    """`label_encoded` beside `label` would give the answer away."""
    heading = free.table.heading
    names = [heading(column) for column in labels if column is not None]
    return [
        column
        for column in values
        if column in free.series or not any(headings.recodes(heading(column), name) for name in names)
    ]


def _group_columns(free: FreeColumns) -> list[int]:
    """The columns headed like a patient, the widest kind of group first."""
    ranks = {column: headings.group_rank(free.table.heading(column)) for column in free.singles}
    return [column for _, column in sorted((rank, n) for n, rank in ranks.items() if rank is not None)]


def _names_replicates(table: Table, id: int) -> bool:
    """An id that mostly recurs names a thing that was measured several times."""
    cells = table.column(id)
    return bool(table.heading(id)) and 2 * len(set(cells)) <= len(cells)


def _identifiers(free: FreeColumns) -> list[int]:
    return [column for column in free.singles if headings.is_identifier(free.table.heading(column))]


def _value_columns(free: FreeColumns, hints: Hints, *, has_labels: bool) -> list[int]:
    """Columns of numbers. Among `pixel0, pixel1...`, one called `age` is not part of the sample."""
    table, numeric = free.table, free.numeric
    series = [column for column in numeric if column in free.series]
    if shape := hints.shape or hints.model_shape:
        for columns in (series, numeric):
            if len(columns) == math.prod(shape):
                return columns
    if table.header is None:
        # Unless it is the only label that there could be, a first column of 0, 1, 2... numbers the rows.
        is_labelled = has_labels or len(numeric) < len(free.columns)
        return numeric[1:] if is_labelled and numeric[:1] == [0] and counts_up(table.column(0)) else numeric
    others = [column for column in numeric if column not in free.series]
    measurements = [column for column in others if not series or not are_flags(table.column(column))]
    if len(series) > len(measurements) and not hints.labels_given:
        return series
    never = {column for column in others if _is_no_value(table, column, hints)}
    return [column for column in numeric if column not in never]


def _is_no_value(table: Table, column: int, hints: Hints) -> bool:
    """Clocks and row numbers give the class away in a table that is sorted by it."""
    heading = table.heading(column)
    if headings.is_clock(heading) or headings.bare(heading) in _NEVER_VALUES:
        return True
    cells = table.column(column)
    # Further in, a rising column of decimals may be a measurement that the table was sorted by.
    could_number_rows = column == 0 or all(map(str.isdecimal, cells))
    is_rising = could_number_rows and rises(cells) and not hints.labels_given
    return is_rising or (column == 0 and counts_up(cells))
