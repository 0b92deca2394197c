"""Layer and group norm, which normalise each sample by its own statistics."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import FLOAT, Broadcast, Node, Op, Shape, apply, describe, is_open
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.node import Cellwise, Gradients
from striate.ops.statistics import normalized_gradient, sample_moments
from striate.ops.window import require_floats, require_shape


def _mean_of_last_axis(x: Node) -> Node:
    """Measured from the first value, which keeps its digits when the mean dwarfs the spread."""
    first = x[..., :1]
    return first + (x - first).mean(-1, keepdims=True)


@dataclass(frozen=True)
class _SampleNorm(Op):
    """(x, scale, shift) -> (x - mean) / sqrt(variance + eps) * scale + shift, channel by channel."""

    eps: float

    @abstractmethod
    def moments(self, x: Node) -> tuple[Node, Node]:
        """The mean and the variance, in shapes that broadcast to x."""

    @abstractmethod
    def summed(self, x: Node) -> Node:
        """The sum of the values that share both their statistics and their channel."""

    @abstractmethod
    def averaged(self, sums: Node, x: Node) -> Node:
        """The mean, from such sums, of all the values that share their statistics."""

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, scale, shift = inputs
        require_floats(*inputs)
        if x.ndim == 0 or 0 in x.shape[1:] or is_open(x.shape[-1]):
            raise ShapeError(f"expected (..., channels) with no empty axis, not {describe(x.shape)}")
        if not self.eps >= 0:
            raise ShapeError(f"eps must not be negative, but is {self.eps}")
        require_shape(scale, x.shape[-1:])
        require_shape(shift, x.shape[-1:])
        return x.shape, FLOAT

    def _standardizers(self, x: Node) -> tuple[Node, Node]:
        """x less its mean, and 1 / its deviation. Back ends compute them once for both passes."""
        mean, variance = self.moments(x)
        return x - mean, 1 / apply("sqrt", variance + self.eps)

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        x, scale, _ = node.inputs
        centred, inverse = self._standardizers(x)
        total, moment = self.summed(upstream), self.summed(upstream * centred)
        for_x = normalized_gradient(
            upstream, centred, scale, inverse, (total, moment), lambda sums: self.averaged(sums, x)
        )
        return for_x, moment * inverse, total

    def expand(self, node: Node) -> Node:
        x, scale, shift = node.inputs
        centred, inverse = self._standardizers(x)
        return centred * (scale * inverse) + shift


@dataclass(frozen=True)
class LayerNorm(_SampleNorm, Cellwise):
    """The statistics are those of one cell's channels."""

    def moments(self, x: Node) -> tuple[Node, Node]:
        mean = _mean_of_last_axis(x)
        return mean, ((x - mean) ** 2).mean(-1, keepdims=True)

    def summed(self, x: Node) -> Node:
        return x

    def averaged(self, sums: Node, x: Node) -> Node:
        return sums.mean(-1, keepdims=True)


@dataclass(frozen=True)
class GroupNorm(_SampleNorm):
    """The statistics are those of a group of neighbouring channels, over all of a sample's space.

    The passes over x go channel by channel, as batch norm's do. Only their small results are pooled by group.
    """

    groups: int

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        shape, dtype = super().infer(*inputs)
        if len(shape) < 2 or any(map(is_open, shape[1:])):
            raise ShapeError(f"group norm needs (batch, *space, channels), not {describe(shape)}")
        if self.groups < 1 or shape[-1] % self.groups:
            raise ShapeError(f"groups={self.groups} must divide the {shape[-1]} channels")
        return shape, dtype

    def _group_means(self, values: Node) -> Node:
        """For each channel, the mean over its group."""
        grouped = values.reshape(values.shape[0], self.groups, values.shape[-1] // self.groups)
        if grouped.shape[-1] == 1:
            return values
        return Broadcast(grouped.shape)(_mean_of_last_axis(grouped)).reshape(values.shape)

    def moments(self, x: Node) -> tuple[Node, Node]:
        means, variances = sample_moments(x)
        mean = self._group_means(means)
        return mean, self._group_means(variances + (means - mean) ** 2)

    def summed(self, x: Node) -> Node:
        return x.sum(range(1, x.ndim - 1), keepdims=True)

    def averaged(self, sums: Node, x: Node) -> Node:
        return self._group_means(sums) / math.prod(x.shape[1:-1])

    def field(self, node: Node, fields: Fields) -> Field:
        """The cells stay where they are, but each depends on them all."""
        return (fields[0] or EVERYTHING) | EVERYTHING
