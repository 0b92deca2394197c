"""NumPy's indexing by arrays, and slices that start at a traced offset, as slices and gathers."""

from collections.abc import Mapping
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from striate.errors import ShapeError
from striate.graph import movement
from striate.graph.elementwise import Elementwise, cast, where
from striate.graph.gathering import Gather
from striate.graph.leaves import Constant, as_node
from striate.graph.node import Node, Operand, Value
from striate.graph.shapes import BOOL, FLOAT, INT, Array, broadcast_shapes, describe

Term: TypeAlias = Node | slice | EllipsisType | None


def subscript(x: Node, index: Any) -> Node:
    """x[index], as in NumPy."""
    given = list(index) if isinstance(index, tuple) else [index]
    if not any(_is_array(term) or _is_traced_slice(term) for term in given):
        return movement.subscript(x, index)

    terms = [term for entry in given for term in _terms(entry)]
    spare = x.ndim - sum(term is not None and term is not ... for term in terms)
    # Slicing comes first, and leaves one axis for each term that is no ellipsis.
    sliced = movement.subscript(x, tuple(slice(None) if _is_gathered(term) else term for term in terms))
    _check_masks(x, given, spare)
    indices: dict[int, Node] = {}
    axis = 0
    for term in terms:
        if isinstance(term, Node):
            indices[axis] = term
        elif isinstance(term, slice) and _is_traced_slice(term):
            sliced = _sliced_at_run_time(sliced, axis, term)
        axis += spare if term is ... else 1
    if not indices:
        return sliced
    places = [place for place, term in enumerate(terms) if isinstance(term, Node)]
    are_neighbours = places[-1] - places[0] == len(places) - 1
    return take(sliced, indices, min(indices) if are_neighbours else 0)


def take(x: Node, indices: Mapping[int, Node], first_axis: int) -> Node:
    """Index some axes together. The shape that the indices broadcast to goes in at `first_axis`."""
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    others = [axis for axis in range(x.ndim) if axis not in indices]
    x = x.transpose(*others[:first_axis], *indices, *others[first_axis:])
    before, lengths = x.shape[:first_axis], x.shape[first_axis : first_axis + len(indices)]
    after = x.shape[first_axis + len(indices) :]

    # The table and the indices get the same axes: those before, the indexed, the indices' own, those after.
    table = x.reshape(*before, *lengths, *(1 for _ in shape), *after)
    spread = []
    for index in indices.values():
        leading = table.ndim - len(after) - index.ndim
        spread.append(index.reshape(*(1,) * leading, *index.shape, *(1 for _ in after)))
    axes = tuple(range(first_axis, first_axis + len(indices)))
    return checked_gather(table, axes, spread).reshape(*before, *shape, *after)


def checked_gather(table: Node, axes: tuple[int, ...], indices: list[Node]) -> Node:
    """A gather at a user's indices. Constant ones are checked now, and the others before each call."""
    result = Gather(axes, checked=True)(table, *indices)
    for axis, index in zip(axes, indices, strict=True):
        while isinstance(index.op, movement.Reshape):
            index = index.inputs[0]
        if isinstance(index.op, Constant):
            require_in_range(index.op.array, table.shape[axis])
    return result


def require_in_range(indices: Array, length: int) -> None:
    if not indices.size:
        return
    for index in indices.min(), indices.max():
        if not -length <= index < length:
            raise ShapeError(f"index {index} is out of range for an axis of length {length}")


def as_index(value: Value) -> Node:
    index = as_node(value)
    if index.dtype in (FLOAT, BOOL) and index.size:
        raise ShapeError(f"an index must hold integers, not {index.dtype}; convert it with .astype(int)")
    return cast(index, INT)


def slice_at(x: Node, axis: int, start: Value, length: int, step: int = 1) -> Node:
    """`length` cells along an axis, from one start, or from a start for each sample."""
    first, whole = as_index(start), x.shape[axis]
    if first.shape != () and (first.shape != x.shape[:1] or axis == 0):
        raise ShapeError(
            f"a slice of {describe(x.shape)} starts at one number, or after the first axis at one for each "
            f"sample, not at shape {describe(first.shape)}"
        )
    # Counted from the front, a slice that passes the end is out of range, and does not wrap round.
    first = where((first < 0) & (first >= -whole), first + whole, first)
    offsets = np.arange(0, length, step).reshape(-1, *(1,) * (x.ndim - axis - 1))
    index = first.reshape(*first.shape, *(1,) * (x.ndim - first.ndim)) + offsets
    return Gather((axis,), checked=True)(x, index)


def _is_array(term: Any) -> bool:
    return isinstance(term, Operand | list | tuple | range) or getattr(term, "ndim", 0) > 0


def _is_traced_slice(term: Any) -> bool:
    return isinstance(term, slice) and any(isinstance(x, Operand) for x in (term.start, term.stop, term.step))


def _is_gathered(term: Term) -> bool:
    return isinstance(term, Node) or _is_traced_slice(term)


def _mask(entry: Any) -> Array | None:
    """The entry as an array of booleans, if it is one."""
    if isinstance(entry, Operand) or not _is_array(entry):
        return None
    array = np.asarray(entry)
    return array if array.dtype == BOOL else None


def _terms(entry: Any) -> list[Term]:
    """Beside an array, a number is an array too. A mask stands for the positions where it is true."""
    if entry is None or entry is ... or isinstance(entry, slice):
        return [entry]
    if isinstance(entry, Operand) and entry.dtype == BOOL:
        raise ShapeError(
            "a traced mask cannot be an index, since the result's shape would depend on its values; "
            "use st.where(mask, x, 0)"
        )
    if (mask := _mask(entry)) is not None:
        return [as_node(positions) for positions in mask.nonzero()]
    return [as_index(entry)]


def _check_masks(x: Node, given: list[Any], spare: int) -> None:
    axis = 0
    for entry in given:
        if (mask := _mask(entry)) is not None:
            if mask.shape != x.shape[axis : axis + mask.ndim]:
                raise ShapeError(f"a mask of shape {mask.shape} does not fit {describe(x.shape)} there")
            axis += mask.ndim
        elif entry is not None:
            axis += spare if entry is ... else 1


def _sliced_at_run_time(x: Node, axis: int, term: slice) -> Node:
    """The ends may move, but only together."""
    step = 1 if term.step is None else term.step
    if term.start is not None and term.stop is not None and isinstance(step, int) and step > 0:
        start, stop = as_index(term.start), as_index(term.stop)
        multiples = _multiples(stop - start)
        length = multiples.pop(None, 0)
        if length >= 0 and not any(multiples.values()):
            # x[-2:0] holds nothing in NumPy, so it must not give the last two.
            start = where((start < 0) & (stop == 0), x.shape[axis], start)
            return slice_at(x, axis, start, length, step)
    raise ShapeError(
        "a slice at a traced offset needs a fixed length, and a fixed, positive step: "
        "write x[start : start + 8], or st.dynamic_slice(x, start, 8)"
    )


def _multiples(x: Node) -> dict[Node | None, int]:
    """An integer as a sum of multiples of the values that it is made from. None stands for 1."""
    if isinstance(x.op, Constant) and x.shape == ():
        return {None: int(x.op.array)}
    if not isinstance(x.op, Elementwise) or x.op.name not in ("add", "subtract", "multiply"):
        return {x: 1}
    a, b = map(_multiples, x.inputs)
    if x.op.name != "multiply":
        sign = 1 if x.op.name == "add" else -1
        return {value: a.get(value, 0) + sign * b.get(value, 0) for value in a | b}
    for number, other in (a, b), (b, a):
        if number.keys() == {None}:
            return {value: multiple * number[None] for value, multiple in other.items()}
    return {x: 1}
