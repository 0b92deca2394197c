"""Fill values and glitches among training samples. One 65535 among values near 1 would set the scale of all.

They are told from loud signals by a gap: a loud signal passes through the sizes in between, and they do not.
"""

import math
from typing import NamedTuple

import numpy as np

from striate.data.samples import Array, row_blocks

_GAP = 16  # times further from the median than any ordinary value lies
_ORDINARY = 0.75  # at least this fraction of the values that differ from the median
_ROOM = 2  # clipped values stay this many times further out than ordinary ones, so that they still show
_RARE = 0.05  # of the samples. If more hold outliers of many sizes, those sizes may be what is to be learned.
_ENOUGH_VALUES = 1 << 15  # of each channel, beside every sample's least and greatest
NO_LIMIT = float(np.finfo(np.float32).max)


class Outliers(NamedTuple):
    low: tuple[float, ...]  # for each channel, the limits to clip it to
    high: tuple[float, ...]
    rows: Array  # the samples that pass a limit
    example: float


def find(loaded: Array, rows: Array) -> Outliers | None:
    some, least, greatest = _looked_at(loaded, rows)
    channels = range(loaded.shape[-1])
    low, high = np.array([_limits(some[:, n], least[:, n], greatest[:, n]) for n in channels]).T
    are_past = ((least < low) | (greatest > high)).any(1)
    if not are_past.any():
        return None
    example = np.concatenate([greatest[greatest > high], least[least < low]])[0]
    return Outliers(tuple(low.tolist()), tuple(high.tolist()), rows[are_past], float(example))


def _looked_at(loaded: Array, rows: Array) -> tuple[Array, ...]:
    """Some values from all over, and each sample's least and greatest. Each has a column a channel."""
    stride = (len(rows) * loaded[rows[0]][..., 0].size // _ENOUGH_VALUES) | 1  # odd, to miss no column
    some, least, greatest = [], [], []
    for block in row_blocks(loaded, len(rows)):
        samples = loaded[rows[block]]
        planes = np.ascontiguousarray(samples.reshape(len(samples), -1, samples.shape[-1]).swapaxes(1, 2))
        some.append(samples.reshape(-1, samples.shape[-1])[::stride].copy())
        least.append(planes.min(2))
        greatest.append(planes.max(2))
    return tuple(np.concatenate(each).astype(np.float64) for each in (some, least, greatest))


def _limits(some: Array, least: Array, greatest: Array) -> tuple[float, float]:
    """Those of one channel."""
    median = np.sort(some)[len(some) // 2]
    distances = np.sort(abs(some[some != median] - median))
    if not len(distances):
        return -NO_LIMIT, NO_LIMIT
    ordinary = distances[int(_ORDINARY * (len(distances) - 1))]
    distances = np.concatenate([distances, median - least, greatest - median])
    distances = np.sort(distances[distances >= ordinary])
    gaps = np.flatnonzero(distances[1:] > _GAP * distances[:-1])
    if not len(gaps):
        return -NO_LIMIT, NO_LIMIT
    low, high = median - _ROOM * distances[gaps[0]], median + _ROOM * distances[gaps[0]]
    values = np.concatenate([some, least, greatest])
    are_fill_values = len(set(values[values < low])) <= 1 and len(set(values[values > high])) <= 1
    are_rare = ((least < low) | (greatest > high)).sum() <= math.ceil(_RARE * len(least))
    return (low, high) if are_fill_values or are_rare else (-NO_LIMIT, NO_LIMIT)
