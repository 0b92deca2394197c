"""From the times of one recording's rows to runs: rows in time order, with no long gap among them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from striate.data import cache
from striate.data.samples import Array

LONGEST_FILLED = 5  # missing steps in a row

_MOST_SWITCHES = 10  # for each backward jump; rows that were only misplaced cause two or three
_MOSTLY = 0.9
_LAG = 64  # times, over which jitter and bursts average out
_LONGEST_BURST = 24  # rows that a sensor may send at once
_LOOKED_AT = 1 << 20  # rows, for the interval and the jitter
_BLOCK_ROWS = 1 << 20
_JITTER_QUANTILE, _JITTER_ROOM = 0.01, 1.25  # rows come up to a little later than the earliest come early
_LONGEST_TURN = 64  # rows
_FEWEST_USUAL = 0.6  # the share of waits within half of the median; chance gives a third
_AT_ONCE = 0.25  # of an interval
_NEAR = 0.8  # of the usual wait, either way: short of the double that a missing row makes
_LEAST_GAP = 1.5  # intervals; a shorter wait rounds to no missing row


@dataclass(frozen=True, eq=False)
class Run:
    """Steps on an even grid, as places among `rows`: at the knots exactly, and between them in proportion."""

    rows: Array  # of the file
    knot_steps: Array
    knot_places: Array
    first_step: float  # since the recording's start, as if the gaps before it had steps too

    @classmethod
    def plain(cls, rows: Array) -> "Run":
        ends = np.array([0, len(rows) - 1])
        return cls(rows, ends, ends, 0.0)

    def __len__(self) -> int:
        return int(self.knot_steps[-1]) + 1

    def places(self, steps: Array) -> Array:
        """Where among `rows` each step lies. A fraction means between two of them."""
        return np.interp(steps, self.knot_steps, self.knot_places)

    def rows_of_steps(self) -> Array:
        """The row of the file that is nearest to each step."""
        return self.rows[np.rint(self.places(np.arange(len(self)))).astype(np.int64)]

    def steps_of_rows(self) -> Array:
        """The step nearest to each row."""
        steps = np.interp(np.arange(len(self.rows)), self.knot_places, self.knot_steps)
        return np.minimum(np.rint(steps).astype(np.int64), len(self) - 1)

    def row_ranges(self, starts: Array, length: int) -> Array:
        """`(2, windows)`: the first row of the file that each window has, and the row after its last."""
        first = np.floor(self.places(starts)).astype(np.int64)
        last = np.ceil(self.places(starts + length - 1)).astype(np.int64)
        # The file may be unsorted, so a window's ends need not be its lowest and highest rows.
        lowest = _over_ranges(np.minimum, self.rows, first, last)
        highest = _over_ranges(np.maximum, self.rows, first, last)
        return np.stack([lowest, highest + 1]).astype(np.int64)


def _over_ranges(extreme: np.ufunc, values: Array, first: Array, last: Array) -> Array:
    """The extreme of `values[first : last + 1]`, for each pair."""
    edges = np.column_stack([first, last]).ravel()
    # `reduceat` also reduces from each `last` to the next `first`, and stops short of `last` itself.
    return extreme(extreme.reduceat(values, edges)[::2], values[last])


def unbroken(rows: Array) -> list[Array]:
    """With no clock, a recording ends where others' rows come between for longer than taking turns needs."""
    jumps = np.diff(rows)
    longest = max(_LONGEST_TURN, LONGEST_FILLED * np.median(jumps)) if len(jumps) else 0
    return np.split(rows, 1 + np.flatnonzero(jumps > longest))


def is_haphazard(times: Array) -> bool:
    """Whether sorted times are spaced as those of chance events are, and not as a sensor's."""
    waits = np.diff(np.unique(times[:_LOOKED_AT]))
    return len(waits) > 0 and bool(np.mean(np.abs(waits / np.median(waits) - 1) < 0.5) < _FEWEST_USUAL)


def in_time_order(rows: Array, times: Array) -> list[Array]:
    """The rows, sorted. Where the clock starts again and so would shuffle them, each pass is sorted apart."""
    own = times[rows]
    is_backward = own[1:] < own[:-1]
    if not is_backward.any():
        return [rows]
    if is_backward.sum() > _MOSTLY * np.count_nonzero(own[1:] != own[:-1]):  # the newest row comes first
        return in_time_order(rows[::-1], times)
    order = np.argsort(own, kind="stable")
    jumps = np.flatnonzero(is_backward)
    usual = np.median(np.abs(np.diff(own[:_LOOKED_AT])))
    restarts = 1 + jumps[own[jumps] - own[jumps + 1] > LONGEST_FILLED * usual]
    del own, jumps  # of a long log, each is large
    if _switches(order, restarts) <= _MOST_SWITCHES * len(restarts):
        return [rows[order]]
    return [each[np.argsort(times[each], kind="stable")] for each in np.split(rows, restarts)]


def _switches(order: Array, restarts: Array) -> int:
    """How often the sorted rows go from one pass of the clock to another."""
    passes = np.zeros(len(order), np.int32)
    passes[restarts] = 1
    passes = np.cumsum(passes, out=passes)[order]
    return int(np.count_nonzero(passes[1:] != passes[:-1]))


def without_twins(rows: Array, times: Array, values: Array) -> Array:
    """Rows that were written twice count once. Under a coarse clock, equal rows are a sensor at rest."""
    own = times[rows]
    repeated = 1 + np.flatnonzero(own[1:] == own[:-1])
    twins = []
    for start in range(0, len(repeated), _BLOCK_ROWS):
        places = repeated[start : start + _BLOCK_ROWS]
        later, earlier = values[rows[places]], values[rows[places - 1]]
        cache.release(values)
        is_twin = ((later == earlier) | (np.isnan(later) & np.isnan(earlier))).all(1)
        twins.append(places[is_twin])
    count = sum(map(len, twins))
    is_clock_fine = len(repeated) - count < (1 - _MOSTLY) * len(rows) and count <= len(rows) // 2
    return np.delete(rows, np.concatenate(twins)) if count and is_clock_fine else rows


def interval_of(times: Array) -> float | None:
    """The usual time from row to row, of sorted times. None if the clock stands still."""
    times = times[:_LOOKED_AT]
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))  # of the rows at each time
    if len(firsts) < 2:
        return None

    def intervals_over(lag: int) -> Array:
        return (times[firsts[lag:]] - times[firsts[:-lag]]) / (firsts[lag:] - firsts[:-lag])

    each = intervals_over(1)
    usual = np.median(each)
    is_near = np.abs(each - usual) < _NEAR * usual
    comes_in_bursts = np.mean(each > LONGEST_FILLED * usual) > 1 / _LONGEST_BURST
    is_regular = np.mean(is_near | (each > usual)) > _MOSTLY and not comes_in_bursts
    if is_near.any() and (is_regular or len(firsts) <= _LAG):
        return float(np.average(each[is_near], weights=np.diff(firsts)[is_near]))
    return float(np.median(intervals_over(min(_LAG, len(firsts) - 1))))


def runs_of(rows: Array, times: Array, interval: float, stride: float) -> list[Run]:
    """`times` are those of `rows`. Each step of the grid is `stride` intervals after the last."""
    after, missing = _gaps(times, interval)
    is_long = missing > LONGEST_FILLED
    edges = [0, *(after[is_long] + 1).tolist(), len(rows)]
    after, missing = after[~is_long], missing[~is_long]
    runs = []
    for first, end in pairwise(edges):
        inside = slice(*np.searchsorted(after, [first, end]))
        before_gaps = after[inside] - first
        # A knot lies at each end of the run, and on either side of each short gap.
        places = np.hstack([0, np.column_stack([before_gaps, before_gaps + 1]).ravel(), end - first - 1])
        missing_so_far = np.repeat(np.cumsum([0, *missing[inside]]), 2)
        steps = (places + missing_so_far) / stride
        runs.append(Run(rows[first:end], steps, places, (times[first] - times[0]) / (interval * stride)))
    return runs


def _gaps(times: Array, interval: float) -> tuple[Array, Array]:
    """The rows after which steps are missing, and how many. Jitter, bursts and a coarse clock make none."""
    waits = np.diff(times)
    waits /= interval
    if not len(waits):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    earliness = 1 - np.quantile(waits[:_LOOKED_AT], _JITTER_QUANTILE)
    after = np.flatnonzero(waits > max(_LEAST_GAP, 1 + _JITTER_ROOM * earliness))
    # Rows that come at once account for the wait before them, or for that after them.
    burst_edges = np.flatnonzero(np.hstack([True, waits >= _AT_ONCE, True]))
    burst_sizes, following = np.diff(burst_edges), np.searchsorted(burst_edges, after + 1)
    at_once = np.maximum(burst_sizes[following - 1], burst_sizes[following])
    is_gap = waits[after] > _LEAST_GAP * at_once
    missing = np.minimum(np.rint(waits[after] - at_once), LONGEST_FILLED + 1).astype(np.int64)
    return after[is_gap], missing[is_gap]
