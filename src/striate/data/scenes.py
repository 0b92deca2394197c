"""Samples of any size, which stay in the decoded cache and are read a window at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from striate.data.cache import release
from striate.data.samples import row_blocks
from striate.graph import Array, Shape


@dataclass(frozen=True, eq=False)
class Scene:
    """One loaded sample of any size, for segmentation or detection. It is upright, and not yet scaled.

    Attributes:
        pixels: Its values, with the channels last. They may be memory-mapped.
        source_shape: The size of the upright sample in its file, before any resampling.
        spacing: The millimetres from one of the file's pixels to the next along each axis, if it says.
        item: The path, picture or array that it came from.
    """

    pixels: Array
    source_shape: Shape
    spacing: tuple[float, ...] | None = None
    item: Any = None

    @property
    def shape(self) -> Shape:
        """The size of `pixels`, without the channels."""
        return self.pixels.shape[:-1]

    @property
    def scale(self) -> Array:
        """For each axis, the factor that takes a position in the file to one in `pixels`."""
        return np.divide(self.shape, self.source_shape)

    def window(self, start: Sequence[int], shape: Shape, fill: Any = None) -> Array:
        """A copy of the box of `shape` at `start`. Past the edges it holds `fill`, or the nearest pixel."""
        return window(self.pixels, start, shape, fill)

    def thinned(self, most: int) -> Array:
        """A copy of every n-th pixel along each axis, with n chosen to leave about `most` pixels or fewer."""
        step = math.ceil((math.prod(self.shape) / most) ** (1 / len(self.shape)))
        some = self.pixels[tuple(slice(None, None, step) for _ in self.shape)]
        thin = np.empty_like(some, order="C")
        for rows in row_blocks(self.pixels, len(some)):
            thin[rows] = some[rows]
            release(self.pixels)
        return thin


def content_hash(values: Array) -> int:
    """Of a contiguous array's shape and values."""
    digest = xxhash.xxh3_64(repr(values.shape).encode())
    for rows in row_blocks(values):
        digest.update(values[rows].data)
        release(values)
    return digest.intdigest()


def window(values: Array, start: Sequence[int], shape: Shape, fill: Any = None) -> Array:
    """A box of an array's first axes. It may reach past the edges, but must overlap the array."""
    inside, margins = [], [(0, 0)] * values.ndim
    for axis, (first, length) in enumerate(zip(start, shape, strict=True)):
        inside.append(slice(max(first, 0), first + length))
        margins[axis] = max(-first, 0), max(first + length - values.shape[axis], 0)
    part = values[tuple(inside)]
    if not any(map(any, margins)):
        copy = part.copy()
    elif fill is None:
        copy = np.pad(part, margins, "edge")
    else:
        copy = np.full((*shape, *values.shape[len(shape) :]), fill, values.dtype)
        places = zip(margins, part.shape, strict=True)
        copy[tuple(slice(before, before + length) for (before, _), length in places)] = part
    release(values)
    return copy
