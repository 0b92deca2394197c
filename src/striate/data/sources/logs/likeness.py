"""Whether each row of a table resembles the next, as the steps of a signal do, whatever the headings say."""

import numpy as np

from striate.data.samples import Array
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

_FEWEST_ROWS, _FEWEST_LEVELS = 50, 8
_NEAR_LAGS, _FAR_LAGS = (1, 2, 3), (4, 6, 8, 12, 16)
_ALIKE = 0.6  # of the change over several rows; independent rows give nearly 1
_FEWEST_PAIRS = 30
_SHORTEST_CLASS = 5  # rows; a column that changes sooner is none that the table was sorted by
_WIDE = 16  # columns


def are_neighbours_alike(table: Table) -> bool:
    """Whether most columns change less from one row to the next than over several.

    In a table that is only sorted, by its class or by a measurement, the noise is the same at each distance.
    """
    free = FreeColumns(table)
    is_archive = table.header is None and table.width > _WIDE  # UCR's signals come in any order
    if len(table.head) < _FEWEST_ROWS or is_archive or _has_small_groups(table, free):
        return False
    varied = [n for n in free.numeric if len(set(table.column(n))) >= _FEWEST_LEVELS]
    columns = [n for n in varied if all(map(is_number, table.column(n)))]
    if not columns:
        return False
    others = sorted(set(range(table.width)) - set(columns))
    try:
        block = next(table.blocks(others, columns, table.decimal_mark(columns)))
    except StriateError:
        return False
    values = block.values.astype(np.float64)
    classes = _classes(list(block.text.values()), len(values))
    ratios = [_nearness(column, classes) for column in values.T if _goes_both_ways(column)]
    if not ratios or np.median(ratios) > _ALIKE:
        return False
    # A spectrum is smooth along its row, and may well be like the next one too.
    is_wide = len(columns) > _WIDE and bool(free.series)
    return not is_wide or _spread(np.diff(values, axis=0)) < _spread(np.diff(values, axis=1))


def follow_on(columns: list[Array], period: int) -> bool:
    """Whether each value is much nearer to the one before it than to that a `period` before."""
    pairs = [(_spread(np.diff(each)), _spread(each[period:] - each[:-period])) for each in columns]
    ratios = [near / far for near, far in pairs if far > 0]
    return bool(ratios) and bool(np.median(ratios) < _ALIKE)


def _has_small_groups(table: Table, free: FreeColumns) -> bool:
    """Repeated measurements of one specimen are alike too, but a column of groups keeps them together."""
    for column in free.singles:
        heading, cells = table.heading(column), table.column(column)
        is_headed = headings.group_rank(heading) is not None or (heading and headings.is_identifier(heading))
        if is_headed and 2 < len(set(cells)) < len(cells) and cells[0] == cells[1]:
            return True
    return False


def _classes(columns: list[list[str]], count: int) -> Array:
    """A number for each row, which rises wherever a column that mostly holds steady changes."""
    changes = np.zeros(count - 1, bool)
    for cells in map(np.array, columns):
        own = cells[1:] != cells[:-1]
        if _SHORTEST_CLASS * own.sum() < count:
            changes |= own
    return np.cumsum([False, *changes])


def _goes_both_ways(values: Array) -> bool:
    changes = np.diff(values[np.isfinite(values)])
    return bool((changes < 0).any() and (changes > 0).any())


def _nearness(values: Array, classes: Array) -> float:
    """A fast oscillation may be least changed after two or three rows."""
    spreads = {}
    for lag in _NEAR_LAGS + _FAR_LAGS:
        is_pair = classes[lag:] == classes[:-lag]
        if is_pair.sum() >= _FEWEST_PAIRS:
            spreads[lag] = _spread((values[lag:] - values[:-lag])[is_pair])
    far = max(spreads.values(), default=0)
    return min(spreads[lag] for lag in _NEAR_LAGS if lag in spreads) / far if far > 0 else 1.0


def _spread(changes: Array) -> float:
    """Their mean distance from their median, less the largest tenth: neither a trend nor a jump counts."""
    changes = changes[np.isfinite(changes)]
    if not len(changes):
        return 0.0
    distances = np.sort(np.abs(changes - np.median(changes)))
    return float(distances[: 1 + 9 * len(distances) // 10].mean())
