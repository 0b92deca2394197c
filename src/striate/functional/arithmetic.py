"""Element-wise functions and indices, spelled as in NumPy."""

from __future__ import annotations

import math

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import whole_number
from striate.graph import BOOL, FLOAT, INT, Node, StopGradient, Value, apply, as_node, cast, is_open
from striate.graph.shapes import resolve_axes
from striate.ops import AllSum, InRange


@on_arrays
def exp(x: Value) -> Node:
    """The exponential of each element."""
    return apply("exp", x)


@on_arrays
def log(x: Value) -> Node:
    """The natural logarithm of each element."""
    return apply("log", x)


@on_arrays
def log1p(x: Value) -> Node:
    """log(1 + x), accurate for small x."""
    return apply("log1p", x)


@on_arrays
def sqrt(x: Value) -> Node:
    """The square root of each element."""
    return apply("sqrt", x)


@on_arrays
def sin(x: Value) -> Node:
    """The sine of each element, in radians."""
    return apply("sin", x)


@on_arrays
def cos(x: Value) -> Node:
    """The cosine of each element, in radians."""
    return apply("cos", x)


@on_arrays
def tan(x: Value) -> Node:
    """The tangent of each element, in radians."""
    return apply("tan", x)


@on_arrays
def erf(x: Value) -> Node:
    """The Gaussian error function of each element."""
    return apply("erf", x)


@on_arrays
def floor(x: Value) -> Node:
    """Round each element down to a whole number. The dtype stays."""
    value = as_node(x)
    return apply("floor", value) if value.dtype == FLOAT else value


@on_arrays
def ceil(x: Value) -> Node:
    """Round each element up to a whole number. The dtype stays."""
    value = as_node(x)
    return -floor(-value) if value.dtype == FLOAT else value


@on_arrays
def trunc(x: Value) -> Node:
    """Round each element towards zero. The dtype stays."""
    value = as_node(x)
    return where(value < 0, ceil(value), floor(value))


@on_arrays
def round(x: Value, decimals: int = 0) -> Node:
    """Round to the nearest whole number, or to so many `decimals`. Halves go to the even neighbour."""
    value, scale = as_node(x), 10.0 ** whole_number("decimals", decimals, least=0)
    if value.dtype != FLOAT:
        return value
    return apply("round", value * scale) / scale if decimals else apply("round", value)


@on_arrays
def sign(x: Value) -> Node:
    """The sign of each element: -1, 0 or 1, or NaN for a NaN."""
    value = StopGradient()(as_node(x))
    return where(value > 0, 1, where(value < 0, -1, value))


@on_arrays
def isnan(x: Value) -> Node:
    """Whether each element is NaN."""
    value = as_node(x)
    return value != value


@on_arrays
def isinf(x: Value) -> Node:
    """Whether each element is positive or negative infinity."""
    return abs(as_node(x)) == math.inf


@on_arrays
def isfinite(x: Value) -> Node:
    """Whether each element is neither NaN nor infinite."""
    return abs(as_node(x)) < math.inf


@on_arrays
def maximum(a: Value, b: Value) -> Node:
    """The larger of `a` and `b`, element by element. Equal elements get half of the gradient each."""
    return apply("maximum", a, b)


@on_arrays
def minimum(a: Value, b: Value) -> Node:
    """The smaller of `a` and `b`, element by element. Equal elements get half of the gradient each."""
    return apply("minimum", a, b)


@on_arrays
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Node:
    """Limit each element to between `low` and `high`. None sets no limit on that side."""
    raised = as_node(x) if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


@on_arrays
def where(mask: Value, yes: Value, no: Value) -> Node:
    """`yes` where the mask is true or non-zero, and `no` elsewhere."""
    chosen = as_node(mask)
    return apply("where", chosen if chosen.dtype == BOOL else chosen != 0, yes, no)


@on_arrays
def argmax(x: Value, axis: int | None = None, *, keepdims: bool = False) -> Node:
    """The index of the first largest value along an axis, or of the first NaN.

    With no axis, it is an index into the flattened array.
    """
    values = as_node(x)
    if axis is None:
        return argmax(values.reshape(-1), 0).reshape((1,) * values.ndim if keepdims else ())
    (axis,) = resolve_axes(axis, values.ndim)
    length = values.shape[axis]
    if is_open(length):
        raise ShapeError("a layer cannot take an argmax along the batch axis")
    wins = (values == values.max(axis, keepdims=True)) | (values != values)  # or is NaN
    # With the positions numbered backwards, the first winner has the largest number.
    countdown = np.arange(length, dtype=INT)[::-1].reshape(length, *(1,) * (values.ndim - axis - 1))
    return length - 1 - where(wins, countdown, 0).max(axis, keepdims=keepdims)


def class_mask(labels: Value, classes: int) -> Node:
    """Labels (...) -> booleans (..., classes). The labels are checked before the program runs."""
    given = as_node(labels)
    checked = InRange(classes)(given if given.dtype == FLOAT else cast(given, INT))
    return checked[..., None] == np.arange(classes)


@on_arrays
def one_hot(labels: Value, classes: int) -> Node:
    """Integer labels (...) -> floats (..., classes), with a 1 at each label."""
    return cast(class_mask(labels, whole_number("classes", classes)), FLOAT)


@on_arrays
def all_sum(x: Value) -> Node:
    """The sum of x over all the processes of an MPI job. In a single process, x itself."""
    return AllSum()(cast(x, FLOAT))
