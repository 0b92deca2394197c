"""Affine warps, and sampling at given points."""

from __future__ import annotations

import math
from typing import get_args

from striate.errors import ShapeError
from striate.functional.creation import arange
from striate.functional.eager import on_arrays
from striate.functional.options import PerAxis, one_of, per_axis, spatial
from striate.graph import FLOAT, Node, Value, as_node, cast, describe
from striate.ops import Sample
from striate.ops.sampling import Interpolation, Outside


def _sampled(x: Node, coordinates: list[Node], mode: Interpolation, outside: Outside) -> Node:
    one_of("mode", mode, get_args(Interpolation))
    one_of("outside", outside, get_args(Outside))
    return Sample(mode, outside)(x if mode == "nearest" else cast(x, FLOAT), *coordinates)


@on_arrays
def warp(
    x: Value,
    matrix: Value,
    size: PerAxis | None = None,
    *,
    mode: Interpolation = "linear",
    outside: Outside = "zeros",
) -> Node:
    """Move (batch, *space, channels) by an affine map: the output at p is x at matrix @ (*p, 1).

    Positions are in cells, in the order of the axes, and measured from the centre of the input or the output.
    `matrix` is (rank, rank + 1), or (batch, rank, rank + 1) for one a sample. The output has x's size unless
    given one. Beyond the edges lie "zeros", or copies of the "edge". "nearest" keeps x's dtype, for masks.
    """
    x, maps = as_node(x), cast(matrix, FLOAT)
    space = spatial(x).shape[1:-1]
    rank = len(space)
    if maps.shape[-2:] != (rank, rank + 1) or maps.shape[:-2] not in ((), (1,), x.shape[:1]):
        raise ShapeError(
            f"to warp {describe(x.shape)}, the matrix must be {(rank, rank + 1)} or "
            f"{describe((x.shape[0], rank, rank + 1))}, not {describe(maps.shape)}"
        )
    lengths = space if size is None else per_axis("size", size, rank)
    maps = maps.reshape(-1, *(1,) * (rank + 1), rank, rank + 1)
    centred = [(arange(n) - (n - 1) / 2).reshape(n, *(1,) * (rank - axis)) for axis, n in enumerate(lengths)]
    coordinates = []
    for axis, length in enumerate(space):
        coordinate = maps[..., axis, rank] + (length - 1) / 2
        for along, positions in enumerate(centred):
            coordinate = coordinate + maps[..., axis, along] * positions
        coordinates.append(coordinate)
    return _sampled(x, coordinates, mode, outside)


@on_arrays
def sample_at(x: Value, points: Value, *, mode: Interpolation = "linear", outside: Outside = "zeros") -> Node:
    """(batch, *space, channels) at points (batch, ..., rank) -> (batch, ..., channels).

    A point holds a coordinate for each axis of space, in order. Cell i has its centre at i. The options are
    those of `warp`.
    """
    x, points = as_node(x), cast(points, FLOAT)
    rank = spatial(x).ndim - 2
    if points.ndim < 2 or points.shape[-1] != rank or points.shape[0] not in (1, x.shape[0]):
        raise ShapeError(
            f"points in {describe(x.shape)} must be (batch, ..., {rank}), not {describe(points.shape)}"
        )
    count = math.prod(points.shape[1:-1])
    in_a_row = points.reshape(points.shape[0], *(1,) * (rank - 1), count, rank)
    y = _sampled(x, [in_a_row[..., axis : axis + 1] for axis in range(rank)], mode, outside)
    return y.reshape(x.shape[0], *points.shape[1:-1], x.shape[-1])
