"""Values go to float32, but not before an offset that would swamp them is taken off.

Around a million, float32 moves in steps of 0.06, so nothing would be left of 1e6 plus or minus 0.001.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from striate.data import cache
from striate.data.samples import Array, row_blocks

_FAINT = 2.0**-11  # of a value's size; float32 cuts such a range into only a few thousand levels
_ENOUGH_VALUES = 1 << 16  # of each channel, to tell where most of them lie
_ENOUGH_SAMPLES = 64
_BULK = 5, 50, 95  # percentiles, which a few fill values do not move


def narrowed(block: Array) -> Array:
    """A matrix of float64 as float32, unless that would blur what varies along some row or column."""
    if len(block) == 1:  # its columns cannot be judged
        return block
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in (0, 1) if block.size else ():
            low, high = np.fmin.reduce(block, axis), np.fmax.reduce(block, axis)
            if ((high > low) & (high - low < _FAINT * abs(high))).any():
                return block
        return block.astype(np.float32)


def joined(blocks: Iterable[Array]) -> Array:
    """The blocks' values, flat, in the narrowest type that holds them all: uint8, float32 or float64."""
    blocks = iter(blocks)
    wider: list[Array] = []

    def while_they_fit(some: Iterable[Array], dtype: np.dtype[np.generic]) -> Iterator[Array]:
        for block in some:
            if not np.can_cast(block.dtype, dtype):
                wider.append(block)
                return
            yield block.astype(dtype, copy=False)

    values = cache.collect(while_they_fit(blocks, np.dtype(np.uint8)))
    while wider:
        first = wider.pop()
        everything = chain([values[rows] for rows in row_blocks(values)], [first], blocks)
        values = cache.collect(while_they_fit(everything, first.dtype)).view(first.dtype)
    return values


def origin_of(samples: Array | list[Array]) -> tuple[float, ...]:
    """What to take off each channel before it goes to float32. It is empty if there is no need."""
    some = [samples[row] for row in range(0, len(samples), -(-len(samples) // _ENOUGH_SAMPLES))]
    channels = some[0].shape[-1]
    if all(np.can_cast(sample.dtype, np.float32) for sample in some):
        return ()
    pieces = [sample.reshape(-1, channels) for sample in some if sample.shape[-1] == channels]
    values = np.concatenate([piece[:: 1 + len(piece) * len(pieces) // _ENOUGH_VALUES] for piece in pieces])
    values = np.sort(values[np.isfinite(values).all(1)].astype(np.float64), axis=0)
    if not len(values):
        return ()
    low, middle, high = (values[len(values) * percent // 100] for percent in _BULK)
    is_faint = (high - low < _FAINT * abs(middle)) & (values[-1] > values[0])
    return tuple(np.where(is_faint, middle, 0.0).tolist()) if is_faint.any() else ()
