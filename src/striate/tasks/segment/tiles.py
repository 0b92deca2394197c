"""A scene's logits, a tile at a time, in the pixels of its source.

Tiles start on multiples of the network's stride and overlap by its receptive field, and only the middle of
each is kept. So they give what one pass over the whole scene would.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from striate import nn
from striate.graph import Array, Shape
from striate.inference import Overflow, View
from striate.nn.summary import receptive_fields

TILE_PIXELS = {1: 1 << 20, 2: 1 << 21, 3: 7 << 20}  # by rank; each takes some hundred bytes in a U-Net
_MOST_OVERLAP = 0.3  # of a tile's side, at each end; it binds only for a network that sees very far
_BLOCK_VALUES = 1 << 22  # logits at a time, at the resolution of the source
_grids: WeakKeyDictionary[nn.Model, "Grid"] = WeakKeyDictionary()

Place = tuple[slice, ...]


class Grid(NamedTuple):
    """What a network asks of its tiles, along each axis."""

    strides: Shape  # lengths and starts are multiples of these
    reaches: tuple[float, ...]  # how far from a pixel its answer looks


def grid_of(model: nn.Model) -> Grid:
    if model not in _grids:
        fields, rank = receptive_fields(model.graph), len(model.input_shape) - 1
        maps = [field for field in fields.values() if len(field.reaches) == rank]
        strides = [max(round(each.reaches[axis].stride) for each in maps) for axis in range(rank)]
        reaches = [_farthest(reach.spans) for reach in fields[model.graph.outputs[0]].reaches]
        sees_everything = not reaches
        _grids[model] = Grid(tuple(strides), (math.inf,) * rank if sees_everything else tuple(reaches))
    return _grids[model]


def _farthest(seen: Sequence[tuple[float, float]]) -> float:
    """`seen` has, for each output pixel, the first and the last input pixel that it depends on."""
    return max(max(pixel - first, last - pixel) for pixel, (first, last) in enumerate(seen))


class Span(NamedTuple):
    """A tile along one axis."""

    start: int
    length: int
    kept: range  # the pixels that it answers for


def spans(length: int, side: int, stride: int, reach: float) -> list[Span]:
    """As few tiles as will do, of one length that is at most about `side`."""
    padded = _rounded_up(length, stride)
    overlap = _rounded_up(min(reach, _MOST_OVERLAP * side) + 1, stride)  # one more, to interpolate with
    side = max(side // stride * stride, 2 * overlap + stride)
    if padded <= side:
        return [Span(0, padded, range(length))]
    count = math.ceil((padded - 2 * overlap) / (side - 2 * overlap))
    step = _rounded_up((padded - 2 * overlap) / count, stride)
    edges = [0, *range(overlap + step, padded - overlap, step), length]
    last = padded - step - 2 * overlap
    starts = [min(number * step, last) for number in range(len(edges) - 1)]
    kept = [range(first, end) for first, end in pairwise(edges)]
    return [Span(start, step + 2 * overlap, pixels) for start, pixels in zip(starts, kept, strict=True)]


def _rounded_up(length: float, stride: int) -> int:
    return math.ceil(length / stride) * stride


def _sides(shape: Shape) -> list[int]:
    """What a thin axis leaves of a tile's pixels goes to the others."""
    sides, pixels = [0] * len(shape), float(TILE_PIXELS[len(shape)])
    for done, axis in enumerate(np.argsort(shape).tolist()):
        sides[axis] = math.floor(pixels ** (1 / (len(shape) - done)))
        pixels /= min(sides[axis], shape[axis])
    return sides


def logits_of(view: View) -> Iterator[tuple[Place, Array]]:
    """Blocks that cover the source once, each with its place there."""
    scene, grid = view.scene, grid_of(view.model)
    along_axes = map(spans, scene.shape, _sides(scene.shape), grid.strides, grid.reaches)
    for tile in product(*along_axes):
        places, positions = zip(*map(_sources, tile, scene.shape, scene.source_shape), strict=True)
        if not all(map(len, positions)):  # an enlarged scene may have more tiles than its source has pixels
            continue
        pixels = scene.window([span.start for span in tile], tuple(span.length for span in tile))
        (logits,) = view.model(view.preprocessing.scale(pixels[None]))
        yield from _blocks(logits, places, positions)


def _blocks(logits: Array, places: Place, positions: tuple[Array, ...]) -> Iterator[tuple[Place, Array]]:
    """A tile at its source's resolution, which may be far finer, a few rows at a time."""
    row_values = logits.shape[-1] * math.prod(map(len, positions[1:]))
    step = max(1, _BLOCK_VALUES // row_values)
    for first in range(0, len(positions[0]), step):
        rows, block = positions[0][first : first + step], logits
        for axis, along_axis in enumerate([rows, *positions[1:]]):
            block = _interpolated(block, axis, along_axis)
        if not np.isfinite(block).all():
            raise Overflow("a sample's values overflow the network")
        start = places[0].start + first
        yield (slice(start, start + len(rows)), *places[1:]), block


def _sources(span: Span, length: int, source_length: int) -> tuple[slice, Array]:
    """The source's pixels that the tile answers for, and where their centres lie in it."""
    first, end = (math.ceil(edge * source_length / length) for edge in (span.kept.start, span.kept.stop))
    centres = (np.arange(first, end) + 0.5) * (length / source_length) - 0.5
    return slice(first, end), centres.clip(0, length - 1) - span.start


def _interpolated(values: Array, axis: int, positions: Array) -> Array:
    below = np.floor(positions).astype(int)
    if np.array_equal(positions, np.arange(below[0], below[0] + len(below))):
        return values[(slice(None),) * axis + (slice(below[0], below[-1] + 1),)]
    fraction = (positions - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    lower = values.take(below, axis)
    return lower + (values.take(below + 1, axis, mode="clip") - lower) * fraction
