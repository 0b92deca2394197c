"""Operators that pick parts of a tensor, or write to them."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.functional.axes import slice_along
from striate.graph import INT, Node, as_node, bind, cast, is_open, where
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import OPEN_BATCH, Call, Tensor, rule
from striate.interop.operators import indexing


def cut(x: Tensor, axes: Iterable[int], pieces: Iterable[slice]) -> Tensor:
    index: list[Any] = [slice(None)] * x.ndim
    for axis, piece in zip(resolve_axes(axes, x.ndim), pieces, strict=True):
        length = x.shape[axis]
        if is_open(piece.stop or 0) and piece.stop != length:
            raise StriateError(OPEN_BATCH)
        if not is_open(length) or piece.indices(length) != (0, length, 1):
            index[axis] = piece
    return x[tuple(index)]


def _piece(start: int, end: int, step: int, length: int) -> slice:
    """Going backwards from before the front, Python gives nothing, and ONNX starts at the first cell."""
    if plain(step) < 0 and plain(start) < -1 and start < -length:
        start = 0
    return slice(start, end, step)


@rule("Slice")
def _slice(
    call: Call,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    given_axes: Tensor | None = None,
    given_steps: Tensor | None = None,
) -> Tensor:
    count = len(call.option("starts")) if starts is None else plain(starts.size)
    limits.check_count(count, limits.AXES, "axes")
    axes = resolve_axes(call.option("axes", range(count), given_axes), x.ndim)
    steps = call.option("steps", [1] * count, given_steps)
    if starts is not None and ends is not None and (isinstance(starts, Node) or isinstance(ends, Node)):
        for position, (axis, step) in enumerate(zip(axes, steps, strict=True)):
            x = indexing.slice_between(as_node(x), axis, as_node(starts), as_node(ends), position, step)
        return x
    bounds = call.option("starts", given=starts), call.option("ends", given=ends), steps
    return cut(x, axes, map(_piece, *bounds, (x.shape[axis] for axis in axes)))


@rule("Split")
def _split(call: Call, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = call.option("axis", 0), len(call.operator.outputs)
    rounded_up = (x.shape[axis] + count - 1) // count  # the last part may be shorter
    edges = [0, *accumulate(call.option("split", [rounded_up] * count, given))]
    return [cut(x, [axis], [slice(start, end)]) for start, end in pairwise(edges)]


@rule("Gather")
def _gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    axis = call.axis(x, 0)
    limits.check_tensor((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if isinstance(indices, Node):
        return functional.take(x, indices, axis)
    if isinstance(x, np.ndarray):
        return x.take(indices.astype(INT, casting="unsafe" if indices.dtype == object else "safe"), axis)
    if indices.ndim == 0:
        return slice_along(x, axis, indices.item())
    return functional.take(x, indices, axis)


@rule("GatherElements")
def _gather_elements(call: Call, x: Tensor, indices: Tensor) -> Node:
    return indexing.gather_elements(as_node(x), as_node(indices), call.axis(x, 0))


@rule("GatherND")
def _gather_points(call: Call, x: Tensor, points: Tensor) -> Node:
    return indexing.gather_points(as_node(x), as_node(points), call.count("batch_dims", 0))


@rule("Scatter", "ScatterElements", "ScatterND")
def _scatter(call: Call, x: Tensor, indices: Tensor, values: Tensor) -> Node:
    adds = call.choice("reduction", "none", "add") == "add"
    if call.operator.kind == "ScatterND":
        return indexing.scatter_points(as_node(x), as_node(indices), as_node(values), adds=adds)
    axis = call.axis(x, 0)
    return indexing.scatter_elements(as_node(x), as_node(indices), as_node(values), axis, adds=adds)


@rule("Trilu")
def _triangle(call: Call, x: Tensor, given: Tensor | None = None) -> Node:
    call.store.spend(4 * sum(bind(plain(n), 1) for n in x.shape[-2:]))  # its rows' and columns' numbers
    k = call.option("k", 0, None if given is None else given.reshape(()))
    return functional.triu(x, k) if call.option("upper", 1) else functional.tril(x, k)


@rule("OneHot")
def _one_hot(call: Call, indices: Tensor, given: Tensor, values: Tensor) -> Node:
    """An index that is out of range sets nothing."""
    depth = int(call.option("depth", given=given.reshape(())))
    limits.check_tensor((*indices.shape, depth))
    call.store.spend(depth)
    labels = cast(indices, INT)
    is_set = where(labels < 0, labels + depth, labels)[..., None] == functional.arange(depth)
    return functional.moveaxis(where(is_set, values[1], values[0]), -1, call.count("axis", -1))
