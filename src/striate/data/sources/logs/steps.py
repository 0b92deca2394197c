"""A run's rows as evenly spaced steps. What is missing for a short time is drawn in as a straight line."""

import math
from collections.abc import Iterator

import numpy as np

from striate.data import cache
from striate.data.samples import Array, row_blocks
from striate.data.sources.logs.timing import LONGEST_FILLED, Run
from striate.data.units import ABSURD

SPARSEST = 64  # rows for each value of a slow channel
_BLOCK_VALUES = 1 << 19


def is_present(values: Array) -> Array:
    """An infinity or an absurdly large number marks a missing value, as NaN does."""
    return np.abs(values) < ABSURD


def rows_a_value(values: Array) -> Array:
    """For each channel: 1 if no value is missing, and infinite if all are."""
    present = np.zeros(values.shape[1], np.int64)
    for rows in row_blocks(values):
        present += is_present(values[rows]).sum(0)
        cache.release(values)
    with np.errstate(divide="ignore"):
        return len(values) / present


def step_blocks(run: Run, count: int, values: Array, spacings: Array) -> Iterator[Array]:
    """The first `count` steps, with NaN in what cannot be filled. `spacings` are those of `rows_a_value`."""
    # A channel that is only written now and then is filled for twice its usual wait.
    limits = np.maximum(LONGEST_FILLED, 2 * np.minimum(spacings, SPARSEST))
    margin, size = math.ceil(limits.max()) + 1, 1 + _BLOCK_VALUES // values.shape[1]
    for start in range(0, count, size):
        places = run.places(np.arange(start, min(start + size, count)))
        first = max(0, int(places[0]) - margin)
        block = values[run.rows[first : math.ceil(places[-1]) + margin + 1]]
        cache.release(values)
        present = is_present(block)
        for channel in np.flatnonzero(~present.all(0)):
            block[:, channel] = _filled(block[:, channel], present[:, channel], limits[channel])
        yield _interpolated(block, places - first)


def _filled(values: Array, present: Array, limit: float) -> Array:
    """At either end, the nearest value is held."""
    known, everywhere = np.flatnonzero(present), np.arange(len(values))
    if not len(known):
        return np.full_like(values, np.nan)
    gap_lengths = np.diff(known, prepend=-1, append=len(values)) - 1  # before, among and after them
    gap_of_row = np.searchsorted(known, everywhere)
    is_fillable = present | (gap_lengths[gap_of_row] <= limit)
    return np.where(is_fillable, np.interp(everywhere, known, values[known]), np.nan)


def _interpolated(block: Array, places: Array) -> Array:
    befores = places.astype(np.int64)
    steps = block[befores]
    between = np.flatnonzero(places > befores)
    fractions = (places - befores)[between, None]
    steps[between] += fractions * (block[befores[between] + 1] - steps[between])
    return steps
