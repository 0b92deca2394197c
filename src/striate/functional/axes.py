"""Adding, moving, cutting and repeating axes, spelled as in NumPy."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from striate.errors import ShapeError
from striate.functional.arrangement import concatenate
from striate.functional.eager import on_arrays
from striate.functional.options import along_axis, whole_number
from striate.graph import Broadcast, Node, Operand, Value, as_node, describe, indexing, is_open
from striate.graph.memory import require_room_for
from striate.graph.shapes import Axes, resolve_axes


def _listed(numbers: int | Iterable[int]) -> list[int]:
    return [operator.index(number) for number in (numbers if isinstance(numbers, Iterable) else [numbers])]


def slice_along(x: Node, axis: int, part: slice | int) -> Node:
    """x[part] on this axis, which counts from the front."""
    return x[(*[slice(None)] * axis, part)]


@on_arrays
def reshape(x: Value, shape: int | Sequence[int]) -> Node:
    """The same elements, in row-major order, in another shape. One length may be -1."""
    return as_node(x).reshape(shape)


@on_arrays
def transpose(x: Value, axes: Sequence[int] | None = None) -> Node:
    """Put the axes in the order `axes`, or by default reverse them."""
    return as_node(x).transpose(() if axes is None else axes)


@on_arrays
def expand_dims(x: Value, axis: int | Sequence[int]) -> Node:
    """Insert an axis of length 1 at each of these positions of the result."""
    values = as_node(x)
    shape = list(values.shape)
    for position in sorted(resolve_axes(axis, values.ndim + len(_listed(axis)))):
        shape.insert(position, 1)
    return values.reshape(shape)


@on_arrays
def squeeze(x: Value, axis: Axes = None) -> Node:
    """Remove these axes of length 1, or by default all such axes. In a layer, the batch axis stays."""
    values = as_node(x)
    axes = [at for at in resolve_axes(axis, values.ndim) if axis is not None or values.shape[at] == 1]
    if any(values.shape[at] != 1 for at in axes):
        raise ShapeError(f"cannot squeeze axis={axis} of {describe(values.shape)}: its length is not 1")
    return values.reshape(length for at, length in enumerate(values.shape) if at not in axes)


@on_arrays
def swapaxes(x: Value, axis1: int, axis2: int) -> Node:
    """Exchange two axes."""
    values = as_node(x)
    (a,), (b,) = resolve_axes(axis1, values.ndim), resolve_axes(axis2, values.ndim)
    order = list(range(values.ndim))
    order[a], order[b] = b, a
    return values.transpose(order)


@on_arrays
def moveaxis(x: Value, source: int | Sequence[int], destination: int | Sequence[int]) -> Node:
    """Move the `source` axes to the positions `destination`. The others keep their order."""
    values = as_node(x)
    sources, places = resolve_axes(source, values.ndim), resolve_axes(destination, values.ndim)
    if len(sources) != len(places):
        raise ShapeError(f"source={source} and destination={destination} must name as many axes")
    order = [axis for axis in range(values.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return values.transpose(order)


@on_arrays
def stack(values: Sequence[Value], axis: int = 0) -> Node:
    """Join values of one shape along a new axis."""
    parts = [as_node(value) for value in values]
    if len({part.shape for part in parts}) != 1:
        shapes = " and ".join(dict.fromkeys(describe(part.shape) for part in parts)) or "nothing"
        raise ShapeError(f"stack needs values of one shape, not {shapes}")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


@on_arrays
def split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Node]:
    """Cut an axis into this many equal parts, or before each of these indices. Returns a list."""
    values = as_node(x)
    (axis,) = resolve_axes(axis, values.ndim)
    length = values.shape[axis]
    if is_open(length):
        raise ShapeError("a layer cannot split the batch axis; for the channels, pass axis=-1")
    if isinstance(indices_or_sections, Iterable):
        cuts = _listed(indices_or_sections)
    else:
        sections = whole_number("the number of sections", indices_or_sections)
        if length % sections or sections > max(length, 1):
            raise ShapeError(
                f"axis {axis} of {describe(values.shape)} does not split into {sections} equal parts"
            )
        cuts = [length // sections * number for number in range(1, sections)]
    return [slice_along(values, axis, slice(start, stop)) for start, stop in pairwise([0, *cuts, length])]


@on_arrays
def flip(x: Value, axis: Axes = None) -> Node:
    """Reverse the order of the elements along these axes, or by default along all."""
    values = as_node(x)
    for at in resolve_axes(axis, values.ndim):
        values = slice_along(values, at, slice(None, None, -1))
    return values


@on_arrays
def roll(x: Value, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Node:
    """Shift the elements along axes, so that those which leave at the end come in at the start.

    With no axis, the flattened array is shifted. A shift may be a traced integer.
    """
    values = as_node(x)
    if axis is None:
        return roll(values.reshape(-1), shift, 0).reshape(values.shape)
    axes = resolve_axes(axis, values.ndim)
    shifts = list(shift) if isinstance(shift, Iterable) else [shift] * len(axes)
    if len(shifts) != len(axes):
        raise ShapeError(f"shift={shift} must be one number, or one for each of axis={axis}")
    for steps, at in zip(shifts, axes, strict=True):
        values = _rolled(values, steps, at)
    return values


def _rolled(x: Node, shift: int | Operand, axis: int) -> Node:
    length = x.shape[axis]
    if is_open(length):
        raise ShapeError("a layer cannot roll the batch axis, whose length is not known")
    if isinstance(shift, Operand):
        sources = (as_node(np.arange(length)) - indexing.as_index(shift).reshape(())) % length
        return indexing.take(x, {axis: sources}, axis)
    cut = -operator.index(shift) % max(length, 1)
    return concatenate([slice_along(x, axis, slice(cut, None)), slice_along(x, axis, slice(cut))], axis)


def _repeated(x: Node, axis: int, count: int, *, as_a_whole: bool) -> Node:
    """An axis `count` times as long, in which either the whole axis or each value is repeated."""
    if whole_number("a count of repeats", count, 0) == 1:
        return x
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if as_a_whole and is_open(length):
        raise ShapeError("a layer cannot tile the batch axis")
    single, copies = ((1, length), (count, length)) if as_a_whole else ((length, 1), (length, count))
    spread = Broadcast((*before, *copies, *after))(x.reshape(*before, *single, *after))
    return spread.reshape(*before, length * count, *after)


@on_arrays
def tile(x: Value, reps: int | Sequence[int]) -> Node:
    """Repeat the whole array `reps` times along its last axis, or by one count for each of its last axes."""
    values, counts = as_node(x), _listed(reps)
    values = values.reshape(*(1,) * (len(counts) - values.ndim), *values.shape)
    for axis, count in enumerate(counts, values.ndim - len(counts)):
        values = _repeated(values, axis, count, as_a_whole=True)
    return values


@on_arrays
def repeat(x: Value, repeats: int | Sequence[int], axis: int | None = None) -> Node:
    """Repeat each element along an axis, or in the flattened array.

    `repeats` is one count for all, or a fixed count for each element.
    """
    values, axis = along_axis(x, axis)
    counts = _listed(repeats)
    if len(counts) == 1:
        return _repeated(values, axis, counts[0], as_a_whole=False)
    if len(counts) != values.shape[axis] or min(counts, default=0) < 0:
        raise ShapeError(f"repeats must be one count, or one for each of the {values.shape[axis]} values")
    require_room_for(sum(counts), "this many repeats")
    return indexing.take(values, {axis: as_node(np.arange(len(counts)).repeat(counts))}, axis)


@on_arrays
def diff(x: Value, n: int = 1, axis: int = -1) -> Node:
    """The differences between neighbours along an axis, `x[i + 1] - x[i]`, taken `n` times over."""
    values = as_node(x)
    (axis,) = resolve_axes(axis, values.ndim)
    for _ in range(min(whole_number("n", n, 0), values.shape[axis])):
        values = slice_along(values, axis, slice(1, None)) - slice_along(values, axis, slice(-1))
    return values
