"""Which samples are held out together while the threshold is set.

A part that was photographed again, under another lamp, is no new part. Held out apart from its other
pictures, it would score far lower than new ones do, and the threshold would raise several times the alarms.
"""

from typing import NamedTuple

import numpy as np

from striate import data
from striate.data.identity import connected, equal_pairs
from striate.graph import Array
from striate.tasks.anomaly.coreset import squared_gaps

FOLDS = 10  # with fewer, a fold is judged by a much smaller memory than new samples are, and scores too high
_CROWD = 24  # a sample's neighbour of this rank is taken to be another thing altogether
_LIKENESS = 0.8  # two look alike if they lie within this fraction of the distance from either to the crowd
_MOST_ALIKE = 12  # more than so many pictures are a kind of thing, not one thing
_ROWS_AT_ONCE = 512
_LARGEST_UNIT = 0.8  # of the good samples; if more must stay together, too few are left to judge them by


class Folds(NamedTuple):
    numbers: Array  # each sample's fold
    look_alikes: int  # how many samples were tied to another for their looks
    is_leaky: bool  # whether groups or copies had to be parted


def divide(are_faulty: Array, ties: list[Array], outlines: Array | None, seed: int) -> Folds:
    """Samples with equal keys in any of `ties` stay together, and so do those whose outlines are alike."""
    count, good = len(are_faulty), np.flatnonzero(~are_faulty)
    given = [equal_pairs(keys) for keys in ties]
    alike = np.empty((2, 0), np.int64) if outlines is None else good[_look_alikes(outlines[good])]
    for pairs, tied in ([*given, alike], len(np.unique(alike))), (given, 0):
        units = connected(count, pairs)
        if np.bincount(units[good]).max() <= _LARGEST_UNIT * len(good):
            return Folds(_dealt(are_faulty, units, seed), tied, is_leaky=False)
    numbers = np.arange(count) % FOLDS
    numbers[good] = np.arange(len(good)) * FOLDS // len(good)  # neighbours in order are the likeliest twins
    return Folds(numbers, 0, is_leaky=True)


def _dealt(are_faulty: Array, units: Array, seed: int) -> Array:
    count = min(FOLDS, len(np.unique(units[~are_faulty])))
    numbers = np.empty(len(units), np.int64)
    for number, (_, held) in enumerate(data.folds(are_faulty, count, seed, groups=units)):
        numbers[held] = number
    return numbers


def _look_alikes(outlines: Array) -> Array:
    """`(2, pairs)` rows. The likest are joined first, for as long as no set grows too large."""
    count = len(outlines)
    gaps, neighbours = _nearest(outlines, min(_CROWD, count // 2))
    crowd = np.minimum(gaps[:, -1:], gaps[neighbours, -1])
    rows, ranks = np.nonzero(gaps < _LIKENESS**2 * crowd)
    order = np.argsort(gaps[rows, ranks] / crowd[rows, ranks], kind="stable")
    most, sets, pairs = min(_MOST_ALIKE, count // 2), [{row} for row in range(count)], []
    for row, other in zip(rows[order].tolist(), neighbours[rows, ranks][order].tolist(), strict=True):
        if sets[row] is not sets[other] and len(joined := sets[row] | sets[other]) <= most:
            for member in joined:
                sets[member] = joined
            pairs.append((row, other))
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _nearest(outlines: Array, count: int) -> tuple[Array, Array]:
    """The squared distances to each one's nearest others, and their rows, the nearest first."""
    gaps, neighbours = [], []
    for start in range(0, len(outlines), _ROWS_AT_ONCE):
        table = squared_gaps(outlines[start : start + _ROWS_AT_ONCE], outlines)
        np.fill_diagonal(table[:, start:], np.inf)
        nearest = np.argpartition(table, count - 1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(table, nearest, 1).argsort(kind="stable"), 1)
        gaps.append(np.take_along_axis(table, nearest, 1))
        neighbours.append(nearest)
    return np.concatenate(gaps), np.concatenate(neighbours)
