"""Reading (batch, *space, channels) at coordinates that need not be whole. Cell i has its centre at i."""

from dataclasses import dataclass
from typing import Literal

from striate.errors import ShapeError
from striate.graph import FLOAT, Node, Op, Shape, apply, describe
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.gathering import field_of_fixed_grid, gathered_shape
from striate.graph.node import Gradients
from striate.graph.shapes import check_shape
from striate.ops.window import require_floats, require_shape

Interpolation = Literal["nearest", "linear"]
Outside = Literal["zeros", "edge"]

LONGEST_AXIS = 2**24  # float32 coordinates cannot tell the cells of a longer one apart


def _sampled_shape(shape: Shape, coordinates: list[Node]) -> Shape:
    if not 3 <= len(shape) <= 5 or any(x.shape[-1:] != (1,) for x in coordinates):
        raise ShapeError(f"cannot sample {describe(shape)}: it needs (batch, *space, channels)")
    if max(shape[1:-1]) > LONGEST_AXIS:
        raise ShapeError(f"cannot sample {describe(shape)}: an axis can have at most {LONGEST_AXIS:,} cells")
    return gathered_shape(shape, range(1, len(shape) - 1), coordinates, FLOAT)


@dataclass(frozen=True)
class Sample(Op):
    """(x, a coordinate for each axis of space) -> y. Coordinates broadcast to (batch, *y's space, 1).

    "nearest" rounds halves up, and keeps x's dtype. A cell whose weight is zero has no effect, even as NaN.
    """

    mode: Interpolation
    outside: Outside

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, *coordinates = inputs
        if self.mode == "linear":
            require_floats(x)
        return _sampled_shape(x.shape, coordinates), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        x, *coordinates = node.inputs
        for_x = SampleGradient(self.mode, self.outside, x.shape)(upstream, *coordinates)
        return for_x, *self.coordinate_gradients(x, coordinates, upstream)

    def field(self, node: Node, fields: Fields) -> Field:
        return field_of_fixed_grid(node, fields[0] or EVERYTHING, range(1, node.ndim - 1))

    def coordinate_gradients(self, x: Node, coordinates: list[Node], upstream: Node) -> Gradients:
        """Along each axis, the slope between two cells is their difference."""
        if self.mode == "nearest":
            return [None] * len(coordinates)
        gradients = []
        for axis, coordinate in enumerate(coordinates):
            before, after, cell = coordinates[:axis], coordinates[axis + 1 :], apply("floor", coordinate)
            slope = self(x, *before, cell + 1, *after) - self(x, *before, cell, *after)
            gradients.append(upstream * slope)
        return gradients


@dataclass(frozen=True)
class SampleGradient(Op):
    """(y, *coordinates) -> zeros of `shape`, with each y shared among the cells that Sample would read."""

    mode: Interpolation
    outside: Outside
    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        y, *coordinates = inputs
        require_floats(y)
        require_shape(y, _sampled_shape(check_shape(self.shape), coordinates))
        return self.shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        y, *coordinates = node.inputs
        sample = Sample(self.mode, self.outside)
        return sample(upstream, *coordinates), *sample.coordinate_gradients(upstream, coordinates, y)
