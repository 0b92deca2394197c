"""Convolution and its two gradients.

All three are derivatives of one sum, over samples n, outputs p, taps t, channels c and filters f:

    S = sum of x[n, p * stride + t * dilation - padding, c] * w[t, c, f] * y[n, p, f]

Conv is dS/dy, ConvInputGradient is dS/dx and ConvWeightGradient is dS/dw. So each one's gradients are the
other two. With groups, a filter meets only the channels of its own group.
"""

from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import FLOAT, Node, Op, Shape, describe
from striate.graph.field import Field, Fields
from striate.graph.node import Gradients
from striate.ops.window import Window, require_floats, require_shape


def _output_shape(window: Window, groups: int, x: Shape, w: Shape) -> Shape:
    if len(w) != window.rank + 2 or w[:-2] != window.size or 0 in w:
        raise ShapeError(f"weights must be (*window, channels // groups, filters), not {describe(w)}")
    shape = window.output_shape(x, w[-1])
    if groups < 1 or x[-1] % groups or w[-1] % groups:
        raise ShapeError(f"groups={groups} must divide both the {x[-1]} channels and the {w[-1]} filters")
    if w[-2] * groups != x[-1]:
        raise ShapeError(f"weights {describe(w)} take {w[-2] * groups} channels, but the input has {x[-1]}")
    return shape


@dataclass(frozen=True)
class Conv(Op):
    """(x, w) -> y, with zeros beyond the edges."""

    window: Window
    groups: int = 1

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, w = inputs
        require_floats(x, w)
        return _output_shape(self.window, self.groups, x.shape, w.shape), FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        x, w = node.inputs
        for_weights = ConvWeightGradient(self.window, self.groups)(x, upstream)
        return ConvInputGradient(self.window, self.groups, x.shape[1:-1])(upstream, w), for_weights

    def field(self, node: Node, fields: Fields) -> Field:
        return self.window.field(node, fields)


@dataclass(frozen=True)
class ConvInputGradient(Op):
    """(y, w) -> x, of the given space. This is also the transposed convolution."""

    window: Window
    groups: int
    space: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        y, w = inputs
        require_floats(y, w)
        # Slices, and not indices, so that too few axes reach the shape rule's own message.
        shape = (*y.shape[:1], *self.space, *(channels * self.groups for channels in w.shape[-2:-1]))
        require_shape(y, _output_shape(self.window, self.groups, shape, w.shape))
        return shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        y, w = node.inputs
        for_weights = ConvWeightGradient(self.window, self.groups)(upstream, y)
        return Conv(self.window, self.groups)(upstream, w), for_weights

    def field(self, node: Node, fields: Fields) -> Field:
        return self.window.field(node, fields, transposed=True)


@dataclass(frozen=True)
class ConvWeightGradient(Op):
    """(x, y) -> w."""

    window: Window
    groups: int

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, y = inputs
        require_floats(x, y)
        shape = (*self.window.size, *(n // max(self.groups, 1) for n in x.shape[-1:]), *y.shape[-1:])
        require_shape(y, _output_shape(self.window, self.groups, x.shape, shape))
        return shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        x, y = node.inputs
        for_input = ConvInputGradient(self.window, self.groups, x.shape[1:-1])(y, upstream)
        return for_input, Conv(self.window, self.groups)(x, upstream)
