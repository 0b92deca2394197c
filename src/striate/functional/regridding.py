"""Pooling to a given size, and trading channels for space."""

from __future__ import annotations

import math

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import PerAxis, per_axis, spatial
from striate.functional.pooling import avg_pool, global_avg_pool, max_pool
from striate.functional.resizing import blend, pick
from striate.graph import Array, Node, Shape, Value, as_node
from striate.graph.memory import require_room_for
from striate.ops import PixelShuffle, PixelUnshuffle


def _pooled_space(x: Node, size: PerAxis) -> Shape:
    lengths = per_axis("size", size, x.ndim - 2)
    if 0 in x.shape[1:-1]:
        raise ShapeError("an empty axis cannot be pooled")
    require_room_for(math.prod(lengths), "pooling to this size")
    return lengths


def _even_window(x: Node, lengths: Shape) -> list[int] | None:
    """The window that gives these lengths by ordinary pooling, if one does."""
    pairs = list(zip(x.shape[1:-1], lengths, strict=True))
    return None if any(old % new for old, new in pairs) else [old // new for old, new in pairs]


def _windows(old: int, new: int) -> tuple[Array, Array]:
    """Each output's cells as (taps, outputs), and which of them count. A short window repeats its last cell.

    Output i takes the cells that overlap the span from i * old / new to (i + 1) * old / new.
    """
    outputs = np.arange(new)
    first, last = outputs * old // new, ((outputs + 1) * old - 1) // new
    cells = first + np.arange((last - first).max() + 1)[:, None]
    return np.minimum(cells, last), cells <= last


@on_arrays
def adaptive_avg_pool(x: Value, size: PerAxis) -> Node:
    """Average pooling to a given output size: `(batch, *space, channels)` becomes `(batch, *size, channels)`.

    The windows are PyTorch's, and may overlap.
    """
    x = spatial(x)
    lengths = _pooled_space(x, size)
    if max(lengths) == 1:
        return global_avg_pool(x, keepdims=True)
    if window := _even_window(x, lengths):
        return avg_pool(x, window)
    for axis, length in enumerate(lengths, 1):
        cells, counted = _windows(x.shape[axis], length)
        x = blend(x, axis, cells, counted / counted.sum(0))
    return x


@on_arrays
def adaptive_max_pool(x: Value, size: PerAxis) -> Node:
    """Max pooling to a given output size: `(batch, *space, channels)` becomes `(batch, *size, channels)`.

    The windows are PyTorch's, and may overlap.
    """
    x = spatial(x)
    lengths = _pooled_space(x, size)
    if window := _even_window(x, lengths):
        return max_pool(x, window)
    cells = [_windows(old, new)[0] for old, new in zip(x.shape[1:-1], lengths, strict=True)]
    side_by_side = pick(x, [each.T.ravel() for each in cells])
    return max_pool(side_by_side, [len(each) for each in cells])


@on_arrays
def pixel_shuffle(x: Value, factor: PerAxis) -> Node:
    """Move channels into the spatial axes (depth to space), in PyTorch's order.

    With a factor r, `(batch, height, width, channels * r * r)` becomes
    `(batch, height * r, width * r, channels)`. Signals and volumes work likewise.
    """
    return PixelShuffle(per_axis("factor", factor, spatial(x).ndim - 2))(as_node(x))


@on_arrays
def pixel_unshuffle(x: Value, factor: PerAxis) -> Node:
    """The inverse of `pixel_shuffle` (space to depth): each block of pixels becomes channels."""
    return PixelUnshuffle(per_axis("factor", factor, spatial(x).ndim - 2))(as_node(x))
