"""Pooling. An average is a sum times a constant, which also settles how padding counts."""

import math
from dataclasses import dataclass

import numpy as np

from striate.graph import FLOAT, INT, Gather, Node, Op, Shape, cast
from striate.graph.field import Field, Fields
from striate.graph.node import Gradients
from striate.ops.window import Window, require_floats, require_shape

EXACT_IN_FLOAT = 2**24  # up to this many taps are numbered in floats, which take half the memory


def _pooled(window: Window, inputs: tuple[Node, ...]) -> tuple[Shape, str]:
    (x,) = inputs
    require_floats(x)
    return window.output_shape(x.shape), FLOAT


def _unpooled(window: Window, space: Shape, inputs: tuple[Node, ...]) -> tuple[Shape, str]:
    require_floats(inputs[0])
    shape = (*inputs[0].shape[:1], *space, *inputs[0].shape[-1:])
    for y in inputs:
        require_shape(y, window.output_shape(shape))
    return shape, FLOAT


@dataclass(frozen=True)
class MaxPool(Op):
    """The largest value in each window, or NaN if it holds one. Padding never wins."""

    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _pooled(self.window, inputs)

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        (x,) = node.inputs
        return (MaxPoolGradient(self.window, x.shape[1:-1])(upstream, Winners(self.window)(x)),)

    def field(self, node: Node, fields: Fields) -> Field:
        return self.window.field(node, fields)


@dataclass(frozen=True)
class Winners(Op):
    """The row-major number of the tap that MaxPool takes: the first of equals."""

    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        shape, _ = _pooled(self.window, inputs)
        return shape, FLOAT if self.window.taps <= EXACT_IN_FLOAT else INT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (None,)


@dataclass(frozen=True)
class MaxPoolGradient(Op):
    """(upstream, winners) -> zeros of the given space, with each upstream value added at its winner."""

    window: Window
    space: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        upstream, winners = inputs
        return _unpooled(self.window, self.space, (upstream, winners))

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        """Each value gets back what lies at its winner."""
        winners, window = cast(node.inputs[1], INT), self.window
        outputs = np.indices((1, *winners.shape[1:-1], 1), sparse=True)[1:-1]
        cells = []
        for axis, output in enumerate(outputs):
            tap = winners // math.prod(window.size[axis + 1 :]) % window.size[axis]
            first = output * window.stride[axis] - window.padding[axis][0]
            cells.append(tap * window.dilation[axis] + first)
        return Gather(tuple(range(1, window.rank + 1)))(upstream, *cells), None


@dataclass(frozen=True)
class SumPool(Op):
    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _pooled(self.window, inputs)

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (SumPoolGradient(self.window, node.inputs[0].shape[1:-1])(upstream),)

    def field(self, node: Node, fields: Fields) -> Field:
        return self.window.field(node, fields)


@dataclass(frozen=True)
class SumPoolGradient(Op):
    """Zeros of the given space, with each upstream value added across its window."""

    window: Window
    space: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (upstream,) = inputs
        return _unpooled(self.window, self.space, (upstream,))

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (SumPool(self.window)(upstream),)

    def field(self, node: Node, fields: Fields) -> Field:
        return self.window.field(node, fields, transposed=True)
