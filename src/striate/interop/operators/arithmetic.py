"""Arithmetic that Striate has no primitive for. Where a function says so, it takes arrays as well."""

import math
from collections.abc import Iterable
from typing import Any

from striate import functional
from striate.errors import StriateError
from striate.graph import FLOAT, Node, cast, where

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805  # Klambauer and others, 2017
_LARGE = 2**12  # from here on, float32 cannot tell x * x from x * x + 1


def divide(a: Any, b: Any) -> Any:
    """Whole numbers divide towards zero, as in C. It takes arrays too."""
    if FLOAT in (a.dtype, b.dtype):
        return a / b
    sign = 1 - 2 * ((a < 0) != (b < 0))  # -1 where the signs differ, for arrays and nodes alike
    return abs(a) // abs(b) * sign


def celu(x: Node, alpha: float) -> Node:
    if not alpha > 0:
        raise StriateError(f"CELU's alpha must be above 0, not {alpha}")
    return alpha * functional.elu(x / alpha)


def selu(x: Node, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Node:
    return scale * functional.elu(x, alpha)


def gelu_by_tanh(x: Node) -> Node:
    """Hendrycks and Gimpel's approximation of GELU."""
    return 0.5 * x * (1 + functional.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def cosh(x: Node) -> Node:
    return (functional.exp(x) + functional.exp(-x)) / 2


def sinh(x: Node) -> Node:
    """The difference of two exponentials would lose its digits near zero."""
    return functional.tanh(x) * cosh(x)


def asinh(x: Node) -> Node:
    size = where(x < 0, -x, x)  # abs would have no slope at zero
    near = functional.minimum(size, _LARGE)
    small = functional.log1p(near + near * near / (1 + functional.sqrt(1 + near * near)))
    result = where(size > _LARGE, functional.log(functional.maximum(size, _LARGE)) + math.log(2), small)
    return where(x < 0, -result, result)


def acosh(x: Node) -> Node:
    return functional.log1p(x - 1 + functional.sqrt(x - 1) * functional.sqrt(x + 1))


def atanh(x: Node) -> Node:
    return (functional.log1p(x) - functional.log1p(-x)) / 2


def product(x: Node, axes: Iterable[int]) -> Node:
    """Multiplies neighbours until one value is left. The axes stay, with a length of one."""
    for axis in axes:
        rows = functional.moveaxis(x, axis, 0)
        while (length := rows.shape[0]) != 1:
            if length % 2 or not length:
                rows = functional.concatenate([rows, functional.ones((1, *rows.shape[1:]), x.dtype)])
            else:
                rows = rows[::2] * rows[1::2]
        x = cast(functional.moveaxis(rows, 0, axis), x.dtype)
    return x
