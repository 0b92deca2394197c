"""Nodes with no inputs, and the conversion of arrays and numbers into them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from striate.errors import ShapeError, StriateError
from striate.graph.node import Node, Op, Operand, Value
from striate.graph.recording import recorded
from striate.graph.shapes import BOOL, DTYPES, FLOAT, INT, Array, Shape, check_shape, is_open

_DTYPE_BY_KIND = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}


@dataclass(frozen=True)
class Input(Op):
    """An argument of a graph."""

    shape: Shape
    dtype: str = FLOAT

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        if self.dtype not in DTYPES:
            raise ShapeError(f"{self.dtype!r} is not one of the dtypes {', '.join(DTYPES)}")
        return check_shape(self.shape), self.dtype


@dataclass(frozen=True, eq=False)
class Constant(Op):
    array: Array

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return Input(self.array.shape, self.array.dtype.name).infer()


@dataclass(frozen=True)
class Size(Op):
    """A count of elements that includes the open batch axis, such as the divisor of a mean over samples."""

    shape: tuple[int]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return (), INT

    def expand(self, node: Node) -> Node:
        return Constant(np.array(self.shape[0], INT))()


def canonical_dtype(dtype: Any) -> str:
    kind = np.dtype(dtype).kind
    if kind not in _DTYPE_BY_KIND:
        raise StriateError(f"expected real numbers, but got values of dtype {np.dtype(dtype)}")
    return _DTYPE_BY_KIND[kind]


def as_array(value: Any) -> Array:
    """The value as a C-ordered array of float32, int64 or bool. It may share memory with `value`."""
    array = np.asarray(value)
    return np.asarray(array, canonical_dtype(array.dtype), order="C")


@recorded
def as_node(value: Value) -> Node:
    if isinstance(value, Operand):
        return value.traced()
    if isinstance(value, int) and is_open(value):
        return Size((value,))()
    return Constant(as_array(value).copy())()
