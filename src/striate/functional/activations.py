"""Activation functions. Those that are no primitive get their gradients from the ones that they use."""

from __future__ import annotations

import math

from striate.functional.axes import split
from striate.functional.eager import on_arrays
from striate.graph import FLOAT, Node, StopGradient, Value, apply, cast, where


@on_arrays
def relu(x: Value) -> Node:
    """The rectified linear unit: `max(x, 0)`."""
    return apply("relu", x)


@on_arrays
def tanh(x: Value) -> Node:
    """The hyperbolic tangent, which lies between -1 and 1."""
    return apply("tanh", x)


@on_arrays
def sigmoid(x: Value) -> Node:
    """The logistic function, `1 / (1 + exp(-x))`, which turns a logit into a probability."""
    return apply("sigmoid", x)


@on_arrays
def leaky_relu(x: Value, slope: float = 0.01) -> Node:
    """`x` where it is positive, and `slope * x` elsewhere."""
    z = cast(x, FLOAT)
    return where(z > 0, z, z * slope)


@on_arrays
def gelu(x: Value) -> Node:
    """The Gaussian error linear unit: x times the normal distribution's cumulative probability at x.

    This is the exact form, and not the tanh approximation.
    """
    z = cast(x, FLOAT)
    return z * (apply("erf", z * math.sqrt(0.5)) * 0.5 + 0.5)


@on_arrays
def silu(x: Value) -> Node:
    """The sigmoid linear unit, also called swish: `x * sigmoid(x)`."""
    z = cast(x, FLOAT)
    return z * sigmoid(z)


@on_arrays
def hard_sigmoid(x: Value) -> Node:
    """`x / 6 + 1 / 2`, clipped to between 0 and 1."""
    return apply("minimum", relu(cast(x, FLOAT) * (1 / 6) + 0.5), 1.0)


@on_arrays
def hard_swish(x: Value) -> Node:
    """x * hard_sigmoid(x)."""
    z = cast(x, FLOAT)
    return z * hard_sigmoid(z)


@on_arrays
def softplus(x: Value) -> Node:
    """log(1 + exp(x)), without overflow."""
    z = cast(x, FLOAT)
    return apply("maximum", z, 0.0) + apply("log1p", apply("exp", -abs(z)))


@on_arrays
def log_sigmoid(x: Value) -> Node:
    """log(sigmoid(x)), without underflow."""
    return -softplus(-cast(x, FLOAT))


@on_arrays
def mish(x: Value) -> Node:
    """x * tanh(softplus(x))."""
    z = cast(x, FLOAT)
    return z * tanh(softplus(z))


@on_arrays
def elu(x: Value, alpha: float = 1.0) -> Node:
    """The exponential linear unit: `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    z = cast(x, FLOAT)
    # exp(x) - 1 = 2t / (1 - t), for t = tanh(x / 2), and this form keeps its digits near zero.
    t = tanh(where(z > 0, 0.0, z) * 0.5)
    return where(z > 0, z, 2 * alpha * t / (1 - t))


@on_arrays
def relu6(x: Value) -> Node:
    """`x`, clipped to between 0 and 6."""
    return apply("minimum", relu(x), 6.0)


@on_arrays
def glu(x: Value, axis: int = -1) -> Node:
    """The gated linear unit: the first half of an axis, times the sigmoid of its second half."""
    values, gates = split(cast(x, FLOAT), 2, axis)
    return values * sigmoid(gates)


def _below_largest(x: Value, axis: int) -> Node:
    """Softmax ignores a shift, and this one keeps exp from overflowing."""
    z = cast(x, FLOAT)
    return z - StopGradient()(z.max(axis, keepdims=True))


@on_arrays
def softmax(x: Value, axis: int = -1) -> Node:
    """Turn logits into probabilities that sum to 1 along an axis: `exp(x) / sum(exp(x))`."""
    powers = apply("exp", _below_largest(x, axis))
    return powers / powers.sum(axis, keepdims=True)


@on_arrays
def log_softmax(x: Value, axis: int = -1) -> Node:
    """`log(softmax(x))` along an axis, without overflow or underflow."""
    shifted = _below_largest(x, axis)
    # The largest term of the sum is exactly 1. Leaving it to log1p keeps the digits of a confident answer.
    largest = cast(shifted == 0, FLOAT)
    others = (apply("exp", shifted) - largest).sum(axis, keepdims=True)
    ties = largest.sum(axis, keepdims=True) - 1
    return shifted - apply("log1p", others + ties)
