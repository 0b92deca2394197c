"""Taking values at indices, spelled as in NumPy."""

from __future__ import annotations

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import along_axis, whole_number
from striate.graph import Node, Value, as_node, describe, indexing
from striate.graph.shapes import resolve_axes


@on_arrays
def take(x: Value, indices: Value, axis: int | None = None) -> Node:
    """The elements at integer `indices` along an axis, or in the flattened array.

    Unlike `x[indices]`, this works where `x` is a NumPy array and the indices are traced.
    """
    table, axis = along_axis(x, axis)
    return indexing.take(table, {axis: indexing.as_index(indices)}, axis)


@on_arrays
def take_along_axis(x: Value, indices: Value, axis: int | None = -1) -> Node:
    """From each line of `x` along an axis, the elements at that line's own indices.

    `indices` has as many axes as `x`. PyTorch calls this `gather`.
    """
    table, axis = along_axis(x, axis)
    index = indexing.as_index(indices)
    if index.ndim != table.ndim:
        raise ShapeError(
            f"indices of shape {describe(index.shape)} need as many axes as {describe(table.shape)}"
        )
    return indexing.checked_gather(table, (axis,), [index])


@on_arrays
def dynamic_slice(x: Value, start: Value, length: int, axis: int = 0) -> Node:
    """`x[start : start + length]` along an axis, where `start` may be traced and `length` is fixed.

    `start` is one integer, or an array `(batch,)` with one for each sample.
    """
    table = as_node(x)
    (axis,) = resolve_axes(axis, table.ndim)
    return indexing.slice_at(table, axis, start, whole_number("length", length, 0))
