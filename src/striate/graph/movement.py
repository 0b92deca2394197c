"""Primitives that move elements about and change none."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from striate.errors import ShapeError
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.node import Cellwise, Gradients, Node, Op
from striate.graph.shapes import BATCH, Shape, broadcast_shapes, check_shape, describe, is_open, resolve_axes


@dataclass(frozen=True)
class Reshape(Op):
    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        if math.prod(self.shape) != x.size or any(length < 0 for length in self.shape):
            raise ShapeError(f"cannot reshape {describe(x.shape)} to {describe(self.shape)}")
        return self.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (upstream.reshape(node.inputs[0].shape),)

    def field(self, node: Node, fields: Fields) -> Field:
        field = fields[0] or EVERYTHING
        cells = BATCH * math.prod(field.space)  # they stay apart if some leading axes still count just them
        return field if cells in accumulate(node.shape, operator.mul) else EVERYTHING


@dataclass(frozen=True)
class Transpose(Op):
    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        if sorted(self.axes) != list(range(x.ndim)):
            raise ShapeError(f"{self.axes} is not an order of the axes of {describe(x.shape)}")
        return tuple(x.shape[axis] for axis in self.axes), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (upstream.transpose(map(self.axes.index, range(node.ndim))),)

    def field(self, node: Node, fields: Fields) -> Field:
        field = fields[0] or EVERYTHING
        leading = 1 + len(field.space)
        return field if self.axes[:leading] == tuple(range(leading)) else EVERYTHING


@dataclass(frozen=True)
class Broadcast(Cellwise):
    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        if broadcast_shapes(x.shape, check_shape(self.shape)) != self.shape:
            raise ShapeError(f"cannot broadcast {describe(x.shape)} to {describe(self.shape)}")
        return self.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (upstream,)  # `grad` sums over whatever axes were stretched


def _check_lattice(starts: Shape, steps: Shape, part: Shape, whole: Shape) -> None:
    """Refuse a slice that reaches outside the value that it is taken from."""
    if len({len(starts), len(steps), len(check_shape(part)), len(check_shape(whole))}) > 1 or any(
        step == 0 or (count and not (0 <= start < length and 0 <= start + (count - 1) * step < length))
        for start, step, count, length in zip(starts, steps, part, whole, strict=True)
    ):
        raise ShapeError(f"a slice of shape {describe(part)} at {starts} lies outside {describe(whole)}")


@dataclass(frozen=True)
class Slice(Op):
    """result[i] = x[start + i * step] along each axis. Steps may be negative."""

    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        _check_lattice(self.starts, self.steps, self.shape, x.shape)
        return self.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (Embed(node.inputs[0].shape, self.starts, self.steps)(upstream),)

    def field(self, node: Node, fields: Fields) -> Field:
        taps = [(1, step, 1, -start) for start, step in zip(self.starts, self.steps, strict=True)]
        return (fields[0] or EVERYTHING).moved(node.inputs[0].shape, node.shape, taps[1:-1])


@dataclass(frozen=True)
class Embed(Op):
    """Zeros of `shape`, with result[start + i * step] = x[i]: the gradient of a Slice."""

    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        _check_lattice(self.starts, self.steps, x.shape, self.shape)
        return self.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (Slice(node.inputs[0].shape, self.starts, self.steps)(upstream),)


def reshape(x: Node, lengths: Iterable[int]) -> Node:
    shape = tuple(map(operator.index, lengths))
    known = math.prod(length for length in shape if length != -1)
    if shape.count(-1) == 1 and known > 0 and x.size % known == 0:
        shape = tuple(x.size // known if length == -1 else length for length in shape)
    return x if shape == x.shape else Reshape(shape)(x)


def transpose(x: Node, axes: Iterable[int]) -> Node:
    order = resolve_axes(axes, x.ndim)
    return x if order == tuple(range(x.ndim)) else Transpose(order)(x)


def subscript(x: Node, index: Any) -> Node:
    """NumPy's basic indexing: integers, slices, None and an ellipsis."""
    terms = list(index) if isinstance(index, tuple) else [index]
    for term in terms:
        is_integer = hasattr(term, "__index__") and not isinstance(term, bool)
        if not (is_integer or term is None or term is ... or isinstance(term, slice)):
            raise ShapeError(f"an index holds integers, arrays of them, slices, None and ..., not {term!r}")
    spare = x.ndim - sum(term is not None and term is not ... for term in terms)
    if spare < 0 or terms.count(...) > 1:
        raise ShapeError(f"too many indices for a value of shape {describe(x.shape)}")
    at = terms.index(...) if ... in terms else len(terms)
    terms[at : at + 1] = [slice(None)] * spare

    picks: list[range] = []
    shape = []
    for term in terms:
        if term is None:
            shape.append(1)
            continue
        length = x.shape[len(picks)]
        if term == slice(None):
            picks.append(range(length))
            shape.append(length)
        elif is_open(length):
            raise ShapeError("a layer cannot index the batch axis, whose length is not known")
        elif isinstance(term, slice):
            picks.append(range(length)[term])
            shape.append(len(picks[-1]))
        elif not -length <= term < length:  # an IndexError, since that is what ends a `for` over a value
            raise IndexError(f"index {term} is out of range for an axis of length {length}")
        else:
            first = range(length)[term]
            picks.append(range(first, first + 1))
    if picks != [range(length) for length in x.shape]:
        # Each is len(pick), but a multiple of the open batch axis can be too large for `len`.
        counts = tuple(max(0, -((pick.start - pick.stop) // pick.step)) for pick in picks)
        x = Slice(counts, tuple(pick.start for pick in picks), tuple(pick.step for pick in picks))(x)
    return reshape(x, shape)
