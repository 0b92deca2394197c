"""Shapes, dtypes and the open batch axis."""

import operator
from collections.abc import Iterable
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from striate.errors import ShapeError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Iterable[int] | None

# Values are FLOAT or INT. Comparisons give BOOL, and UINT8 lets pixels enter a program unconverted.
BOOL: Final = "bool"
UINT8: Final = "uint8"
INT: Final = "int64"
FLOAT: Final = "float32"
DTYPES: Final = (BOOL, UINT8, INT, FLOAT)  # in order of promotion

# The length of a batch axis that is still open. No real length has this prime as a factor, so shape rules
# can multiply and compare it like any other number, and `bind` can still find it afterwards.
BATCH: Final = 2**61 - 1

CACHE_LINE: Final = 64  # bytes


def plain(length: Any) -> Any:
    """The bare number in a length that a layer was given, which may be an `nn.script.lengths.Length`.

    The model's script does not see this use, so it is only for what cannot change the layer's result.
    """
    return getattr(length, "plain", length)


def is_open(length: int) -> bool:
    """Whether the length is a multiple of the batch size, which a model's graph does not know yet."""
    number = length if type(length) is int else plain(length)
    return number != 0 and number % BATCH == 0


def bind(length: int, batch: int) -> int:
    """The length once the open batch axis is known."""
    return bind(length // BATCH, batch) * batch if is_open(length) else length


def describe(shape: Iterable[int]) -> str:
    """A shape as users read it: (batch, 28, 28, 1)."""
    names = list(map(describe_length, shape))
    return f"({names[0]},)" if len(names) == 1 else f"({', '.join(names)})"


def describe_length(length: int) -> str:
    number = plain(length)
    if number == BATCH:
        return "batch"
    return f"{bind(number, 1)}*batch" if is_open(number) else str(number)


def format_shape(lengths: Iterable[int]) -> str:
    """Lengths as users type them: 28x28x1."""
    return "x".join(map(str, lengths))


def check_shape(shape: Shape) -> Shape:
    if any(length < 0 for length in shape):
        raise ShapeError(f"{describe(shape)} is not a shape: a length is negative")
    return shape


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for lengths in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        stretched = set(lengths) - {1}
        if len(stretched) > 1:
            raise ShapeError(f"shapes {' and '.join(map(describe, shapes))} do not broadcast together")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def resolve_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Axes as NumPy takes them, made non-negative. None means all of them."""
    if axes is None:
        return tuple(range(rank))
    given = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    if any(not -rank <= axis < rank for axis in given):
        raise ShapeError(f"axis={axes} is out of range for a value with {rank} axes")
    resolved = tuple(axis % rank for axis in given)
    if len(set(resolved)) < len(resolved):
        raise ShapeError(f"axis={axes} names an axis twice")
    return resolved


def aligned_empty(shape: Shape, dtype: str) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
