"""Primitives that sum, or take the largest, along axes."""

import math
from dataclasses import dataclass
from typing import Literal

from striate.errors import ShapeError
from striate.graph.elementwise import cast, where
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.leaves import as_node
from striate.graph.movement import Broadcast
from striate.graph.node import Cellwise, Gradients, Node, Op, Value
from striate.graph.shapes import BOOL, FLOAT, INT, Axes, Shape, broadcast_shapes, describe, resolve_axes


@dataclass(frozen=True)
class Reduce(Cellwise):
    """Reduced axes stay, with a length of one."""

    kind: Literal["sum", "max"]
    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        known = self.kind in ("sum", "max") and x.dtype in (FLOAT, INT)
        if not known or resolve_axes(self.axes, x.ndim) != self.axes:
            raise ShapeError(f"cannot take the {self.kind} of {x!r} over axes {self.axes}")
        if self.kind == "max" and any(x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(f"an empty axis of {describe(x.shape)} has no largest value")
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(x.shape)), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        (x,) = node.inputs
        if self.kind == "sum":
            return (Broadcast(x.shape)(upstream),)
        largest = x == node  # ties share the gradient
        return (where(largest, upstream / cast(largest, FLOAT).sum(self.axes, keepdims=True), 0.0),)


@dataclass(frozen=True)
class MatMul(Op):
    """The product of two matrices, one of which may be transposed first.

    The three forms are one another's gradients, so differentiating never moves a matrix in memory.
    """

    transposed: Literal["neither", "left", "right"] = "neither"

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        a, b = inputs
        left = a.shape[::-1] if self.transposed == "left" else a.shape
        right = b.shape[::-1] if self.transposed == "right" else b.shape
        if (a.ndim, b.ndim, a.dtype, b.dtype) != (2, 2, FLOAT, FLOAT) or left[1] != right[0]:
            raise ShapeError(f"cannot multiply matrices of shapes {describe(left)} and {describe(right)}")
        return (left[0], right[1]), FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        a, b = node.inputs
        if self.transposed == "left":
            return MatMul("right")(b, upstream), MatMul()(a, upstream)
        if self.transposed == "right":
            return MatMul()(upstream, b), MatMul("left")(upstream, a)
        return MatMul("right")(upstream, b), MatMul("left")(a, upstream)

    def field(self, node: Node, fields: Fields) -> Field:
        rows, columns = fields
        return rows if rows and not columns and self.transposed != "left" else EVERYTHING


@dataclass(frozen=True)
class StackedMatMul(Op):
    """(..., rows, k) @ (..., k, columns), for two stacks with as many axes, which broadcast."""

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        a, b = inputs
        if (a.dtype, b.dtype) != (FLOAT, FLOAT) or not 2 < a.ndim == b.ndim or a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"cannot multiply stacks of shapes {describe(a.shape)} and {describe(b.shape)}")
        return (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        a, b = node.inputs
        return self(upstream, _each_transposed(b)), self(_each_transposed(a), upstream)


def _each_transposed(stack: Node) -> Node:
    return stack.transpose(*range(stack.ndim - 2), -1, -2)


def reduce(kind: Literal["sum", "max"], x: Node, axis: Axes, keepdims: bool) -> Node:
    axes = tuple(sorted(resolve_axes(axis, x.ndim)))
    result = Reduce(kind, axes)(x if x.dtype == FLOAT else cast(x, INT))
    if kind == "max" and x.dtype == BOOL:
        result = cast(result, BOOL)
    return result if keepdims else result.reshape(n for at, n in enumerate(x.shape) if at not in axes)


def mean(x: Node, axis: Axes, keepdims: bool) -> Node:
    count = math.prod(x.shape[at] for at in resolve_axes(axis, x.ndim))
    return reduce("sum", cast(x, FLOAT), axis, keepdims) / count


def matmul(left: Value, right: Value) -> Node:
    """NumPy's @, on vectors, matrices and stacks of matrices. The result is always a float."""
    a, b = cast(as_node(left), FLOAT), cast(as_node(right), FLOAT)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ShapeError(
            f"@ takes shapes (..., k) and (..., k, m), not {describe(a.shape)} and {describe(b.shape)}"
        )
    if b.ndim <= 2:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        product = MatMul()(rows, b.reshape(b.shape[0], math.prod(b.shape[1:])))
        return product.reshape(*a.shape[:-1], *b.shape[1:])
    if a.ndim <= 2:  # as one large product, a's gradient needs no copy for each matrix of the stack
        product = matmul(_each_transposed(b), a.T)
        return product if a.ndim == 1 else _each_transposed(product)
    rank = max(a.ndim, b.ndim)
    return StackedMatMul()(*(x.reshape(*(1,) * (rank - x.ndim), *x.shape) for x in (a, b)))
