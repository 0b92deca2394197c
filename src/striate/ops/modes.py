"""Batch norm and dropout, which act one way in training and another in evaluation.

A model's graph holds them undecided. Inlining it for training replaces each by its `train`; one that is left
as it is expands to its evaluation form.
"""

import math
from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import FLOAT, INT, Node, Shape, apply, as_node, describe, is_open, where
from striate.graph.node import Cellwise, Gradients
from striate.ops.random import keyed_uniform
from striate.ops.statistics import normalized_gradient, sample_moments
from striate.ops.window import require_floats, require_shape

_KEY_STRIDE = 0x2545F4914F6CDD1D  # odd and irregular, so that successive counts give unrelated keys


def _per_channel(inputs: tuple[Node, ...]) -> tuple[Shape, str]:
    x, scale, shift, mean, spread = inputs
    require_floats(*inputs)
    if x.ndim < 2:
        raise ShapeError(f"batch norm needs (batch, ..., channels), not {describe(x.shape)}")
    for vector in scale, shift, mean, spread:
        require_shape(vector, x.shape[-1:])
    return x.shape, FLOAT


@dataclass(frozen=True)
class Normalize(Cellwise):
    """(x, scale, shift, mean, 1 / deviation) -> y, where the mean and deviation are those of x itself."""

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _per_channel(inputs)

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        # Two sums over the batch carry all that the statistics add, so the statistics get no gradient.
        x, scale, _, mean, inverse = node.inputs
        axes, count = range(x.ndim - 1), math.prod(x.shape[:-1])
        centred = x - mean
        total, moment = upstream.sum(axes), (upstream * centred).sum(axes)
        for_x = normalized_gradient(upstream, centred, scale, inverse, (total, moment), lambda s: s / count)
        return for_x, moment * inverse, total, None, None

    def expand(self, node: Node) -> Node:
        x, scale, shift, mean, inverse = node.inputs
        return (x - mean) * (scale * inverse) + shift


@dataclass(frozen=True)
class BatchNorm(Cellwise):
    """(x, scale, shift, running mean, running variance) -> y."""

    momentum: float
    eps: float

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _per_channel(inputs)

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        x, scale, _, mean, variance = node.inputs
        inverse = 1 / apply("sqrt", variance + self.eps)
        return upstream * (scale * inverse), upstream * (x - mean) * inverse, upstream, None, None

    def expand(self, node: Node) -> Node:
        x, scale, shift, mean, variance = node.inputs
        return Normalize()(x, scale, shift, mean, 1 / apply("sqrt", variance + self.eps))

    def train(self, node: Node) -> tuple[Node, Node, Node]:
        """The result by the batch's own statistics, the new running mean and the new running variance."""
        x, scale, shift, running_mean, running_variance = node.inputs
        count = math.prod(x.shape[:-1])
        if count < 2:  # no spread to measure, so the running statistics serve and stay as they are
            return node, running_mean, running_variance
        mean, variance = _moments(x)
        y = Normalize()(x, scale, shift, mean, 1 / apply("sqrt", variance + self.eps))
        unbiased = count / (as_node(count) - 1) if is_open(count) else count / (count - 1)
        return (
            y,
            running_mean + (mean - running_mean) * self.momentum,
            running_variance + (variance * unbiased - running_variance) * self.momentum,
        )


def _moments(x: Node) -> tuple[Node, Node]:
    """Each channel's mean and variance, pooled from those of the samples."""
    means, variances = sample_moments(x)
    mean = means.mean(range(x.ndim - 1))
    return mean, (variances + (means - mean) ** 2).mean(range(x.ndim - 1))


@dataclass(frozen=True)
class Dropout(Cellwise):
    """(x, counter) -> y. The counter is an int64 variable that starts from a seed."""

    rate: float

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, counter = inputs
        require_floats(x)
        if not 0 <= self.rate < 1 or (counter.shape, counter.dtype) != ((), INT):
            raise ShapeError(f"dropout needs a counter and a rate of at least 0 and below 1, not {self.rate}")
        return x.shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return upstream, None

    def expand(self, node: Node) -> Node:
        return node.inputs[0]

    def train(self, node: Node) -> tuple[Node, Node]:
        """The result with cells dropped, and the counter's next value."""
        x, counter = node.inputs
        key = counter * _KEY_STRIDE
        return x * where(keyed_uniform(key, x.shape) < self.rate, 0.0, 1 / (1 - self.rate)), counter + 1
