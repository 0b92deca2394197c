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
    """One sample, upright and not yet scaled.

    Its geometry is `scale`: a point of the source, in pixels from the corner, times that is a point here.
    """

    pixels: Array  # (*space, channels), perhaps memory-mapped
    source_shape: Shape  # the size of the upright sample in its file
    spacing: tuple[float, ...] | None = None  # of the source's pixels, in millimetres
    item: Any = None  # the path, picture or array that it came from

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[:-1]

    @property
    def scale(self) -> Array:
        return np.divide(self.shape, self.source_shape)

    def window(self, start: Sequence[int], shape: Shape, fill: Any = None) -> Array:
        """A copy of these pixels. Past the scene's edges it holds `fill`, or else the nearest pixel."""
        return window(self.pixels, start, shape, fill)

    def thinned(self, most: int) -> Array:
        """A copy of evenly spread pixels: about so many, or all."""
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
