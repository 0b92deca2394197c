"""Objects as runs of pixels along the last axis, which take a fraction of a mask's memory."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from striate.data.identity import connected
from striate.data.samples import row_blocks
from striate.errors import StriateError
from striate.graph import Array, Shape

SLAB_PIXELS = 1 << 22
MOST_RUNS = 10_000_000  # joining them takes about 150 bytes each


class TooManyRuns(StriateError):
    """A mask is so speckled that its objects cannot be listed."""


class Runs(NamedTuple):
    """In the order of the pixels, whose places are counted through the flattened array."""

    shape: Shape
    starts: Array
    ends: Array  # the place after the last
    values: Array  # never 0

    @classmethod
    def of(cls, values: Array) -> "Runs":
        return cls.of_slabs(values.shape, (values[rows] for rows in slabs(values)))

    @classmethod
    def of_slabs(cls, shape: Shape, slabs: Iterable[Array]) -> "Runs":
        """From one part of the first axis after another."""
        parts, done, count = [], 0, 0
        for slab in slabs:
            flat = slab.ravel()
            is_first = np.ones(flat.size, bool)
            np.not_equal(flat[1:], flat[:-1], out=is_first[1:])
            is_first[:: shape[-1]] = True
            starts = np.flatnonzero(is_first)
            ends, is_kept = np.append(starts[1:], flat.size), flat[starts] != 0
            parts.append((starts[is_kept] + done, ends[is_kept] + done, flat[starts[is_kept]]))
            done, count = done + flat.size, count + len(parts[-1][0])
            if count > MOST_RUNS:
                raise TooManyRuns(
                    f"its mask has more than {MOST_RUNS:,} runs, too many to tell objects apart"
                )
        return cls(shape, *map(np.concatenate, zip(*parts, strict=True)))

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    @property
    def sizes(self) -> Array:
        """The pixels of each value from 0 on."""
        return np.bincount(self.values, self.lengths, minlength=1).astype(np.int64)

    def components(self) -> "Runs":
        """Numbered from 1. Runs of one value are one object where they share a side."""
        pairs = [self._neighbours(axis) for axis in range(len(self.shape) - 1)]
        return self._replace(values=connected(len(self.starts), pairs)).renumbered()

    def renumbered(self) -> "Runs":
        """From 1, in the order in which the values first come."""
        _, firsts, places = np.unique(self.values, return_index=True, return_inverse=True)
        ranks = np.argsort(np.argsort(firsts))
        return self._replace(values=1 + ranks[places])

    def without_small(self, least: int) -> "Runs":
        is_kept = self.sizes[self.values] >= least
        return Runs(self.shape, self.starts[is_kept], self.ends[is_kept], self.values[is_kept]).renumbered()

    def painted(self, rows: slice = slice(None), dtype: type = np.int32) -> Array:
        """These rows of the array that the runs stand for."""
        first, last, _ = rows.indices(self.shape[0])
        row = math.prod(self.shape[1:])
        chosen = slice(
            np.searchsorted(self.ends, first * row, "right"), np.searchsorted(self.starts, last * row)
        )
        edges = np.stack([self.starts[chosen], self.ends[chosen]], 1).ravel().clip(first * row, last * row)
        values: Array = np.zeros(len(edges) + 1, dtype)
        values[1::2] = self.values[chosen]  # gaps and runs come by turns
        lengths = np.diff(edges, prepend=first * row, append=last * row)
        return values.repeat(lengths).reshape(-1, *self.shape[1:])

    def at(self, places: Array) -> Array:
        """The values there."""
        runs = np.searchsorted(self.ends, places, "right")
        starts, values = np.append(self.starts, math.prod(self.shape)), np.append(self.values, 0)
        return np.where(starts[runs] <= places, values[runs], 0)

    def _neighbours(self, axis: int) -> Array:
        """`(2, pairs)`: each run, and those of its value that it meets one step along the axis."""
        step = math.prod(self.shape[axis + 1 :])
        firsts = np.searchsorted(self.ends, self.starts + step, "right")
        counts = np.searchsorted(self.starts, self.ends + step) - firsts
        is_at_far_edge = self.starts // step % self.shape[axis] == self.shape[axis] - 1
        counts[is_at_far_edge] = 0
        ours = np.arange(len(counts)).repeat(counts)
        earlier_pairs = counts.cumsum() - counts
        theirs = firsts[ours] + np.arange(len(ours)) - earlier_pairs[ours]
        return np.stack([ours, theirs]).compress(self.values[ours] == self.values[theirs], axis=1)


def slabs(values: Array) -> list[slice]:
    """Parts of the first axis, of a few million pixels each. A signal is one, so that no run is cut."""
    if values.ndim == 1:
        return [slice(0, len(values))]
    return list(row_blocks(values, block_bytes=SLAB_PIXELS * values.itemsize))
