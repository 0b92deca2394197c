"""The geometry that convolution and pooling share, in any number of axes of space."""

import math
from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import FLOAT, Node, Shape, describe
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.shapes import format_shape, is_open


@dataclass(frozen=True)
class Window:
    """Along each axis, tap t of output p lies at input p * stride + t * dilation - padding before."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        if not 1 <= self.rank <= 3:
            raise ShapeError(f"a window has one, two or three axes, not {self.rank}")
        for name in "size", "stride", "dilation":
            values = getattr(self, name)
            if len(values) != len(self.padding) or any(value < 1 for value in values):
                raise ShapeError(f"{name}={values} must be one positive number for each axis of space")
        if any(min(pair) < 0 for pair in self.padding):
            raise ShapeError(f"padding={self.padding} must not be negative")

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def taps(self) -> int:
        return math.prod(self.size)

    @property
    def span(self) -> Shape:
        """The inputs from the first tap to the last."""
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation, strict=True))

    def is_causal(self, axis: int) -> bool:
        """Whether only the start of this axis is padded, so that no output need see the future."""
        before, after = self.padding[axis]
        return before > 0 and after == 0

    def output_space(self, space: Shape) -> Shape:
        room = [n + sum(pair) - span for n, pair, span in zip(space, self.padding, self.span, strict=True)]
        if any(spare < 0 for spare in room) or 0 in space:
            raise ShapeError(
                f"a {format_shape(self.span)} window does not fit the {format_shape(space)} input; "
                'use padding="same" or pool less'
            )
        return tuple(spare // stride + 1 for spare, stride in zip(room, self.stride, strict=True))

    def output_shape(self, shape: Shape, channels: int | None = None) -> Shape:
        """The shape left when the window slides over (batch, *space, channels)."""
        if len(shape) != self.rank + 2:
            raise ShapeError(
                f"a {format_shape(self.size)} window needs (batch, {self.rank} axes of space, channels), "
                f"not {describe(shape)}"
            )
        if any(map(is_open, shape[1:])):
            raise ShapeError(f"the batch axis must come first, but the input is {describe(shape)}")
        return shape[0], *self.output_space(shape[1:-1]), shape[-1] if channels is None else channels

    def field(self, node: Node, fields: Fields, *, transposed: bool = False) -> Field:
        """The receptive field of a node that slides this window over its first input."""
        sliding, *weights = fields
        if sliding is None or any(weights):
            return EVERYTHING
        taps = zip(self.size, self.stride, self.dilation, (before for before, _ in self.padding), strict=True)
        return sliding.moved(node.inputs[0].shape, node.shape, taps, scatter=transposed)


def require_floats(*inputs: Node) -> None:
    if any(x.dtype != FLOAT for x in inputs):
        raise ShapeError(f"expected float32 values, not {' and '.join(x.dtype for x in inputs)}")


def require_shape(x: Node, shape: Shape) -> None:
    if x.shape != shape:
        raise ShapeError(f"expected a value of shape {describe(shape)}, not {describe(x.shape)}")
