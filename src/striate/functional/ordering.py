"""Running sums and sorting, spelled as in NumPy."""

from __future__ import annotations

from striate.functional.eager import on_arrays
from striate.functional.options import along_axis, whole_number
from striate.graph import FLOAT, INT, Gather, Node, Value, as_node, cast
from striate.ops import ArgSort, CumulativeSum


def _numbers_along(x: Value, axis: int | None) -> tuple[Node, int]:
    """`along_axis`, with booleans and bytes made integers."""
    values, axis = along_axis(x, axis)
    if values.dtype != FLOAT:
        values = cast(values, INT)
    return values, axis


@on_arrays
def cumsum(x: Value, axis: int | None = None) -> Node:
    """The cumulative sum along an axis, or of the flattened array."""
    values, axis = _numbers_along(x, axis)
    return CumulativeSum(axis)(values)


@on_arrays
def argsort(x: Value, axis: int | None = -1, *, descending: bool = False) -> Node:
    """The indices that would sort `x` along an axis. NaN is largest, and equal values keep their order."""
    values, axis = _numbers_along(x, axis)
    return ArgSort(axis, values.shape[axis], bool(descending))(values)


@on_arrays
def sort(x: Value, axis: int | None = -1, *, descending: bool = False) -> Node:
    """The elements in order along an axis, or flattened if the axis is None. NaN is largest."""
    values, axis = _numbers_along(x, axis)
    return cast(Gather((axis,))(values, argsort(values, axis, descending=descending)), as_node(x).dtype)


@on_arrays
def top_k(x: Value, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Node, Node]:
    """The `k` largest values along an axis, the largest first, and their indices, as a pair.

    With `largest=False` they are the smallest, the smallest first.
    """
    values, axis = _numbers_along(x, axis)
    positions = ArgSort(axis, whole_number("k", k, 0), bool(largest))(values)
    return Gather((axis,))(values, positions), positions
