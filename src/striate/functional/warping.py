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
    """An affine transformation of `(batch, *space, channels)`: the output at p is x at `matrix @ (*p, 1)`.

    Positions are in pixels, in the order of the axes, and measured from the centre of the input or the
    output.

    Args:
        matrix: Of shape `(rank, rank + 1)`, where the rank is the number of spatial axes; or
            `(batch, rank, rank + 1)` for one matrix a sample. It maps the output to the input.
        size: The output's spatial size. By default it is the input's.
        mode: "linear", or "nearest", which keeps the dtype and so suits masks.
        outside: What lies beyond the edges: "zeros", or copies of the "edge".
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
    """Interpolate `(batch, *space, channels)` at points `(batch, ..., rank)`.

    The result is `(batch, ..., channels)`. A point holds a coordinate for each spatial axis, in order. Pixel
    i has its centre at i. `mode` and `outside` are those of `warp`.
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
