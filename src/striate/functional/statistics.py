"""Reductions along axes, spelled as in NumPy. Some of them hide Python's built-in names in this module."""

from __future__ import annotations

import math

from striate.errors import ShapeError
from striate.functional.arithmetic import argmax
from striate.functional.eager import on_arrays
from striate.graph import BOOL, FLOAT, INT, Node, StopGradient, Value, apply, as_node, cast, where
from striate.graph.shapes import Axes, resolve_axes


def root(x: Node) -> Node:
    """The square root, with a gradient of zero at zero, and not NaN."""
    return where(x == 0, 0.0, apply("sqrt", where(x == 0, 1.0, x)))


@on_arrays
def sum(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The sum along these axes, or of all the elements."""
    return as_node(x).sum(axis, keepdims=keepdims)


@on_arrays
def mean(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The mean along these axes, or of all the elements."""
    return as_node(x).mean(axis, keepdims=keepdims)


@on_arrays
def max(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The largest value along these axes, or of all. Equal values share the gradient."""
    return as_node(x).max(axis, keepdims=keepdims)


@on_arrays
def min(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The smallest value along these axes, or of all. Equal values share the gradient."""
    return as_node(x).min(axis, keepdims=keepdims)


@on_arrays
def any(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """Whether any element is true or non-zero, along these axes or in the whole array."""
    return cast(x, BOOL).sum(axis, keepdims=keepdims) > 0


@on_arrays
def all(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """Whether every element is true or non-zero, along these axes or in the whole array."""
    return ~any(~cast(x, BOOL), axis, keepdims=keepdims)


@on_arrays
def argmin(x: Value, axis: int | None = None, *, keepdims: bool = False) -> Node:
    """The index of the first smallest value along an axis, or of the first NaN.

    With no axis, it is an index into the flattened array.
    """
    values = as_node(x)
    # The lowest integer has no negative, but -1 - x reverses them all.
    return argmax(-values if values.dtype == FLOAT else -1 - cast(values, INT), axis, keepdims=keepdims)


@on_arrays
def var(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Node:
    """The variance: the sum of squared deviations, divided by `count - ddof`. PyTorch's has `ddof=1`."""
    values = cast(x, FLOAT)
    count = math.prod(values.shape[at] for at in resolve_axes(axis, values.ndim))
    deviations = values - values.mean(axis, keepdims=True)
    deviations = deviations - deviations.mean(axis, keepdims=True)  # takes out the first mean's rounding
    return (deviations * deviations).sum(axis, keepdims=keepdims) / apply("maximum", as_node(count) - ddof, 0)


@on_arrays
def std(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Node:
    """The standard deviation: the square root of `var`. Where it is zero, so is its gradient."""
    return root(var(x, axis, ddof=ddof, keepdims=keepdims))


@on_arrays
def logsumexp(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """`log(sum(exp(x)))` along these axes, or over all the elements, without overflow."""
    values = cast(x, FLOAT)
    largest = StopGradient()(values.max(axis, keepdims=True))
    shift = where(abs(largest) < math.inf, largest, 0.0)
    logarithm = apply("log", apply("exp", values - shift).sum(axis, keepdims=keepdims))
    return logarithm + shift.reshape(logarithm.shape)


@on_arrays
def norm(x: Value, ord: float = 2, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The vector norm over these axes, or over all. `ord` is at least 1, and may be infinite."""
    sizes = abs(cast(x, FLOAT))
    if not ord >= 1:
        raise ShapeError(f"ord must be at least 1, not {ord!r}; name the axis, as in norm(x, axis=-1)")
    if ord == math.inf:
        return sizes.max(axis, keepdims=keepdims)
    total = (sizes**ord).sum(axis, keepdims=keepdims)
    return where(total == 0, 0.0, where(total == 0, 1.0, total) ** (1 / ord))


@on_arrays
def normalize(x: Value, axis: Axes = -1, *, eps: float = 1e-12) -> Node:
    """Scale vectors along an axis to a Euclidean length of 1. A length below `eps` counts as `eps`."""
    return cast(x, FLOAT) / apply("maximum", norm(x, axis=axis, keepdims=True), eps)
