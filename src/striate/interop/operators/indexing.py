"""Reading and writing at indices that are computed when the network runs."""

import math
from collections.abc import Callable
from functools import cache

from striate import functional
from striate.errors import ShapeError
from striate.functional.axes import slice_along
from striate.graph import (
    FLOAT,
    Constant,
    Elementwise,
    Node,
    Reshape,
    Scatter,
    apply,
    as_node,
    cast,
    describe,
    is_open,
    where,
)
from striate.graph.recording import recording
from striate.graph.shapes import plain
from striate.ops import Concatenate


def gather_elements(x: Node, indices: Node, axis: int) -> Node:
    """PyTorch's gather. Unlike NumPy's indices, these do not broadcast: fewer of them read less of x."""
    for other, (count, length) in enumerate(zip(indices.plain_shape, x.plain_shape, strict=True)):
        if other != axis and count != length:
            x = slice_along(x, other, slice(indices.shape[other]))
    return functional.take_along_axis(x, indices, axis)


def gather_points(x: Node, points: Node, shared_axes: int) -> Node:
    """x at each point, which lists an index for some axes. Both start with the same `shared_axes`."""
    shared, end = x.shape[:shared_axes], shared_axes + points.plain_shape[-1]
    indexed, rest = x.shape[shared_axes:end], x.shape[end:]
    table = x.reshape(*shared, math.prod(indexed), math.prod(rest))
    rows = _offsets(points, indexed).reshape(*shared, math.prod(points.shape[shared_axes:-1]), 1)
    return functional.take_along_axis(table, rows, shared_axes).reshape(*points.shape[:-1], *rest)


def scatter_points(x: Node, points: Node, values: Node, *, adds: bool) -> Node:
    """x with the values written or added at the points."""
    depth = points.plain_shape[-1]
    table = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    rows = _offsets(points, x.shape[:depth]).reshape(-1, 1)
    return scatter_elements(table, rows, values.reshape(-1, table.shape[1]), 0, adds=adds).reshape(x.shape)


def scatter_elements(x: Node, indices: Node, values: Node, axis: int, *, adds: bool) -> Node:
    """The inverse of `gather_elements`. A cell that is written twice takes the mean of its values."""
    if values.ndim != x.ndim:
        raise ShapeError(f"values of {describe(values.shape)} do not fit {describe(x.shape)}")
    part = tuple(x.shape[at] if at == axis else length for at, length in enumerate(values.shape))
    margins = [(0, whole - plain(length)) for whole, length in zip(x.plain_shape, part, strict=True)]
    if any(is_open(whole) and spare for whole, (_, spare) in zip(x.plain_shape, margins, strict=True)):
        raise ShapeError("it writes to a part of the batch, whose length is not known")

    def scattered(numbers: Node) -> Node:
        return functional.pad(Scatter((axis,), part, checked=True)(numbers, indices), margins)

    sums = scattered(cast(values, FLOAT))
    if adds:
        return x + cast(sums, x.dtype)
    counts = scattered(functional.ones_like(values, FLOAT))
    return where(counts > 0, cast(sums / functional.maximum(counts, 1), x.dtype), x)


def _offsets(points: Node, lengths: tuple[int, ...]) -> Node:
    """Each point's place among the cells of these axes, in row-major order."""
    if not lengths or len(lengths) != points.plain_shape[-1]:
        raise ShapeError(f"points of {describe(points.shape)} cannot index {len(lengths)} axes")
    offsets = as_node(0)
    for axis, length in enumerate(lengths):
        index = points[..., axis]
        offsets = offsets * length + where(index < 0, index + length, index)
    return offsets


def slice_between(x: Node, axis: int, starts: Node, ends: Node, position: int, step: int) -> Node:
    """x from starts[position] to ends[position] along an axis. The two may move, but only together."""
    with recording(None):
        entry = _entries()
        start, end = entry(starts, position), entry(ends, position)
        if isinstance(start.op, Constant) and isinstance(end.op, Constant):
            piece = slice(int(start.op.array), int(end.op.array), step)
        else:
            piece = None
            length = slice_along(x, axis, slice(start, end)).shape[axis]
    if piece:
        return slice_along(x, axis, piece)
    if step < 1:
        raise ShapeError("a slice at a computed offset needs a positive step")
    whole = functional.dynamic_slice(x, starts[position], length, axis)
    return slice_along(whole, axis, slice(None, None, step))


def _entries() -> Callable[[Node, int], Node]:
    """A function that gives one number of a vector as the sum that it came from, before it was packed."""

    @cache  # so that two bounds that come from one number share its node
    def entry(vector: Node, position: int) -> Node:
        match vector.op:
            case Constant(array):
                return as_node(array.flat[position])
            case Reshape():
                return entry(vector.inputs[0], position)
            case Concatenate() if vector.ndim == 1:
                for part in vector.inputs:
                    if position < part.size:
                        return entry(part, position)
                    position -= part.size
            case Elementwise("add" | "subtract" | "multiply" as name) if vector.ndim <= 1:
                return apply(name, *(entry(x, position % x.size) for x in vector.inputs))
        return vector.reshape(-1)[position]

    return entry
