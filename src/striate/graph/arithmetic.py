"""The operators whose meaning in NumPy takes more than one primitive, or depends on the dtype."""

import math
import numbers
from typing import Any

import numpy as np

from striate.errors import TraceError
from striate.graph.elementwise import Elementwise, StopGradient, apply, cast, where
from striate.graph.leaves import Constant, as_node, canonical_dtype
from striate.graph.node import Node, Value
from striate.graph.shapes import BOOL, FLOAT, INT

MOST_FACTORS = 8  # a small whole power is a product, which is many times quicker
_ON_BOOLS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or"}


def astype(x: Node, dtype: Any) -> Node:
    """There are three dtypes. Another is refused unless one of those holds the values that NumPy gives."""
    wanted, held = np.dtype(dtype), canonical_dtype(dtype)
    if wanted == np.int32:  # it wraps around
        return (cast(x, INT) << 32) >> 32
    if wanted in (BOOL, INT, FLOAT, np.float64):
        return cast(x, held)
    raise TraceError(
        f"a traced value is bool, int64 or float32, and cannot become {wanted}; "
        f"return it as {held}, and call astype on the array that the compiled function gives"
    )


def bitwise(name: str, a: Value, b: Value) -> Node:
    """&, |, ^, << or >>."""
    a, b = _without_floats(a), _without_floats(b)
    if a.dtype == b.dtype == BOOL:
        name = _ON_BOOLS.get(name, name)
    return apply(name, a, b)


def invert(x: Node) -> Node:
    return apply("logical_not", x) if x.dtype == BOOL else bitwise("bitwise_xor", x, -1)


def _without_floats(value: Value) -> Node:
    x = as_node(value)
    if x.dtype == FLOAT:
        raise TraceError(
            "&, |, ^, ~, << and >> take integers and booleans, not floats; "
            "put each comparison in brackets, as in (x > 0) & (x < 1)"
        )
    return x


def remainder(a: Value, b: Value) -> Node:
    """a % b, which has the sign of b."""
    a, b = as_node(a), as_node(b)
    if FLOAT not in (a.dtype, b.dtype):
        return where(b == 0, 0, a - a // b * b)
    left = apply("fmod", a, b)
    return left + where(_has_other_sign(left, b), b, 0.0)


def floor_divide(a: Value, b: Value) -> Node:
    """a // b. With floats it agrees with the exact remainder, so 1.0 // 0.1 is 9, though 1.0 / 0.1 is 10."""
    a, b = as_node(a), as_node(b)
    if FLOAT not in (a.dtype, b.dtype):
        return apply("floor_divide", a, b)
    left = apply("fmod", a, b)
    # As in NumPy: less its remainder, a divides exactly but for rounding, so take the nearest whole number.
    nearly_whole = (a - left) / b - _has_other_sign(left, b)
    below = apply("floor", nearly_whole)
    return StopGradient()(where(b == 0, a / b, below + (nearly_whole - below > 0.5)))


def _has_other_sign(left: Node, divisor: Node) -> Node:
    return ((left < 0) & (divisor > 0)) | ((left > 0) & (divisor < 0))


def power(base: Value, exponent: Value) -> Node:
    x, y = as_node(base), as_node(exponent)
    whole = FLOAT not in (x.dtype, y.dtype) and not _is_written_negative(y)
    x = cast(x, INT if whole else FLOAT)
    if isinstance(exponent, numbers.Real):
        if exponent == 0.5:
            return apply("sqrt", x)
        if exponent == -1:
            return 1 / x
        if exponent in range(1, MOST_FACTORS + 1):
            return math.prod([x] * (math.floor(exponent) - 1), start=x)
    if whole:  # a kernel cannot raise, as NumPy does for a negative exponent, so that rounds towards zero
        return where((y < 0) & (abs(x) != 1), 0, apply("power", x, y))
    return apply("power", x, y)


def _is_written_negative(exponent: Node) -> bool:
    """As in 2 ** -3 and 2 ** -n, which Python answers with a float."""
    if isinstance(exponent.op, Constant):
        return bool((exponent.op.array < 0).any())
    return exponent.op == Elementwise("negative")
