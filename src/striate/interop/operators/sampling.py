"""Spatial transformers. A grid holds coordinates from -1 to 1, with the last axis of space first."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from striate import functional
from striate.errors import ShapeError
from striate.functional.resizing import CUBIC_COEFFICIENT, cubic_far, cubic_near
from striate.graph import Node, as_node, describe, where
from striate.nn.transposes import channels_first, channels_last
from striate.ops import Sample

MODES = ("linear", "nearest", "cubic")
PADDINGS = ("zeros", "border", "reflection")


def affine_grid(theta: Node, space: Sequence[int], *, align_corners: bool) -> Node:
    """(batch, rank, rank + 1) -> (batch, *space, rank)."""
    rank = len(space)
    if theta.plain_shape[1:] != (rank, rank + 1):
        raise ShapeError(f"a grid of {rank} axes cannot be made from matrices of {describe(theta.shape)}")
    maps = functional.expand_dims(theta, range(1, rank + 1))
    grid = maps[..., rank]
    for column, length in enumerate(reversed(space)):
        whole = functional.maximum(length - 1, 1) if align_corners else length
        positions = (2 * functional.arange(length) - (length - 1)) / whole
        grid = grid + maps[..., column] * positions.reshape(length, *(1,) * (column + 1))
    return functional.broadcast_to(grid, (theta.shape[0], *space, rank))


def grid_sample(x: Node, grid: Node, mode: str, padding: str, *, align_corners: bool) -> Node:
    rank = x.ndim - 2
    if (grid.ndim, grid.plain_shape[-1:]) != (x.ndim, (rank,)):
        raise ShapeError(f"a grid of {describe(grid.shape)} does not fit {describe(x.shape)}")
    coordinates = []
    for axis, length in enumerate(x.shape[2:]):
        span = length - 1 if align_corners else length
        cell = (grid[..., rank - axis - 1 : rank - axis] * span + (length - 1)) / 2
        coordinates.append(functional.round(cell) if mode == "nearest" else cell)
    return sample(x, coordinates, mode, padding, align_corners=align_corners)


def sample(
    x: Node,
    coordinates: Sequence[Node],
    mode: str,
    padding: str,
    *,
    align_corners: bool = False,
    cubic_coefficient: float = CUBIC_COEFFICIENT,
) -> Node:
    """x at a coordinate in cells for each axis of space. Those broadcast to (batch, *new space, 1)."""
    cells = channels_last(x)
    read = Sample("linear" if mode == "linear" else "nearest", "zeros" if padding == "zeros" else "edge")

    def at(points: Sequence[Node]) -> Node:
        if padding == "reflection":
            points = [_reflected(*pair, align_corners) for pair in zip(points, x.shape[2:], strict=True)]
        return read(cells, *points)

    if mode != "cubic":
        return channels_first(at(coordinates))
    total: Any = 0
    for taps in itertools.product(*(_cubic_taps(each, cubic_coefficient) for each in coordinates)):
        points, weights = zip(*taps, strict=True)
        total = total + at(points) * math.prod(weights)
    return channels_first(total)


def _reflected(coordinate: Node, length: int, align_corners: bool) -> Node:
    """Folded back at the centres of the outer cells, or else at their outer edges."""
    low, span = (0.0, functional.maximum(length - 1, 1)) if align_corners else (-0.5, as_node(length))
    phase = (coordinate - low) % (2 * span)
    return low + where(phase > span, 2 * span - phase, phase)


def _cubic_taps(coordinate: Node, a: float) -> list[tuple[Node, Node]]:
    """The four nearest cells, each with its weight in Keys' kernel."""
    below = functional.floor(coordinate)
    fraction = coordinate - below
    weights = (
        cubic_far(1 + fraction, a),
        cubic_near(fraction, a),
        cubic_near(1 - fraction, a),
        cubic_far(2 - fraction, a),
    )
    return [(below + offset, weight) for offset, weight in enumerate(weights, -1)]
