"""A primitive, a node that applies one, and the NumPy spelling that traced values answer to."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import TraceError
from striate.graph import habits
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.recording import current_recorder, recorded, recorded_methods
from striate.graph.shapes import FLOAT, Axes, Shape, describe

Value: TypeAlias = "Operand | ArrayLike"
Gradients: TypeAlias = "Sequence[Node | None]"

_serials = itertools.count()
_origin: ContextVar[tuple[str, bool]] = ContextVar("origin", default=("", False))


@contextmanager
def scope(path: str, *, backward: bool = False) -> Iterator[None]:
    """Mark the nodes made in this block as the work of the layer at `path`."""
    token = _origin.set((path, backward))
    try:
        yield
    finally:
        _origin.reset(token)


def current_path() -> str:
    return _origin.get()[0]


class Op(ABC):
    """A primitive with its options. Subclasses are frozen dataclasses; calling one makes a node."""

    @recorded
    def __call__(self, *inputs: Node) -> Node:
        return Node(self, inputs)

    @abstractmethod
    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        """The result's shape and dtype. Kernels check no bounds, so this refuses all that does not fit."""

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        """The gradient for each input of `node`, given the one for its result. None stands for zero."""
        raise TraceError(f"{type(self).__name__} has no gradient")

    def expand(self, node: Node) -> Node:
        """The same value from simpler primitives. Back ends never see a primitive that overrides this."""
        return node

    def field(self, node: Node, fields: Fields) -> Field:
        """The receptive field of `node`, given those of its inputs."""
        return EVERYTHING


class Cellwise(Op):
    """A primitive that leaves each pixel where it is, and so passes its inputs' receptive fields on."""

    def field(self, node: Node, fields: Fields) -> Field:
        # An input that is broadcast or reduced along some spatial axis reaches every pixel.
        aligned = [x.shape[:-1] == node.shape[:-1] for x in node.inputs]
        known = [field if kept else EVERYTHING for field, kept in zip(fields, aligned, strict=True) if field]
        return functools.reduce(operator.or_, known)


@recorded_methods
class Operand(ABC):
    """The arithmetic that nodes and variables share."""

    shape: Shape
    dtype: str
    __array_ufunc__ = habits.answer_ufunc
    __hash__ = object.__hash__

    @abstractmethod
    def traced(self) -> Node:
        """The node that holds this operand's value."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    # fmt: off
    def __add__(self, other: Value) -> Node: return elementwise.apply("add", self, other)
    def __radd__(self, other: Value) -> Node: return elementwise.apply("add", other, self)
    def __sub__(self, other: Value) -> Node: return elementwise.apply("subtract", self, other)
    def __rsub__(self, other: Value) -> Node: return elementwise.apply("subtract", other, self)
    def __mul__(self, other: Value) -> Node: return elementwise.apply("multiply", self, other)
    def __rmul__(self, other: Value) -> Node: return elementwise.apply("multiply", other, self)
    def __truediv__(self, other: Value) -> Node: return elementwise.apply("divide", self, other)
    def __rtruediv__(self, other: Value) -> Node: return elementwise.apply("divide", other, self)
    def __floordiv__(self, other: Value) -> Node: return arithmetic.floor_divide(self, other)
    def __rfloordiv__(self, other: Value) -> Node: return arithmetic.floor_divide(other, self)
    def __mod__(self, other: Value) -> Node: return arithmetic.remainder(self, other)
    def __rmod__(self, other: Value) -> Node: return arithmetic.remainder(other, self)
    def __divmod__(self, other: Value) -> tuple[Node, Node]: return self // other, self % other
    def __rdivmod__(self, other: Value) -> tuple[Node, Node]: return other // self, self.__rmod__(other)
    def __pow__(self, other: Value) -> Node: return arithmetic.power(self, other)
    def __rpow__(self, other: Value) -> Node: return arithmetic.power(other, self)
    def __matmul__(self, other: Value) -> Node: return reduction.matmul(self, other)
    def __rmatmul__(self, other: Value) -> Node: return reduction.matmul(other, self)
    def __pos__(self) -> Node: return self.traced()
    def __neg__(self) -> Node: return elementwise.apply("negative", self)
    def __abs__(self) -> Node: return elementwise.apply("abs", self)
    def __lt__(self, other: Value) -> Node: return elementwise.apply("less", self, other)
    def __le__(self, other: Value) -> Node: return elementwise.apply("less_equal", self, other)
    def __gt__(self, other: Value) -> Node: return elementwise.apply("less", other, self)
    def __ge__(self, other: Value) -> Node: return elementwise.apply("less_equal", other, self)
    def __eq__(self, other: Any) -> Any: return elementwise.apply("equal", self, other)
    def __ne__(self, other: Any) -> Any: return ~(self == other)
    def __and__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_and", self, other)
    def __or__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_or", self, other)
    def __rand__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_and", other, self)
    def __ror__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_or", other, self)
    def __xor__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_xor", self, other)
    def __rxor__(self, other: Value) -> Node: return arithmetic.bitwise("bitwise_xor", other, self)
    def __lshift__(self, other: Value) -> Node: return arithmetic.bitwise("left_shift", self, other)
    def __rlshift__(self, other: Value) -> Node: return arithmetic.bitwise("left_shift", other, self)
    def __rshift__(self, other: Value) -> Node: return arithmetic.bitwise("right_shift", self, other)
    def __rrshift__(self, other: Value) -> Node: return arithmetic.bitwise("right_shift", other, self)
    def __invert__(self) -> Node: return arithmetic.invert(self.traced())
    def __getitem__(self, index: Any) -> Node: return indexing.subscript(self.traced(), index)
    # fmt: on

    def astype(self, dtype: Any) -> Node:
        return arithmetic.astype(self.traced(), dtype)

    @habits.explains_keywords
    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Node:
        return reduction.reduce("sum", self.traced(), axis, keepdims)

    @habits.explains_keywords
    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Node:
        return reduction.reduce("max", self.traced(), axis, keepdims)

    @habits.explains_keywords
    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Node:
        if self.dtype == FLOAT:
            return -(-self).max(axis, keepdims=keepdims)
        return ~(~self).max(axis, keepdims=keepdims)  # the lowest integer has no negative

    @habits.explains_keywords
    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Node:
        return reduction.mean(self.traced(), axis, keepdims)

    @habits.explains_keywords
    def reshape(self, *shape: int | Iterable[int]) -> Node:
        return movement.reshape(self.traced(), _one_tuple(shape))

    def transpose(self, *axes: int | Iterable[int]) -> Node:
        return movement.transpose(self.traced(), _one_tuple(axes) or range(self.ndim)[::-1])

    @property
    def T(self) -> Node:
        return self.transpose()

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TraceError(
            f"{self!r} cannot be changed in place; make a new value with st.where, st.concatenate or st.pad, "
            "and give a variable a new one with .assign(value)"
        )

    def __format__(self, specification: str) -> str:
        if specification:
            raise TraceError(f"{self!r} cannot be formatted as a number; {habits.NO_VALUE}")
        return repr(self)

    if not TYPE_CHECKING:  # or any misspelling would pass the type checker

        def __getattr__(self, name: str) -> Any:
            owner = "a traced value" if isinstance(self, Node) else "a variable"
            raise habits.missing(owner, name, habits.OF_VALUES)


def _one_tuple(given: tuple[Any, ...]) -> tuple[int, ...]:
    """NumPy takes both f(2, 3) and f((2, 3))."""
    return tuple(given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given)


class Node(Operand):
    """A traced value: a primitive applied to earlier nodes. Serial numbers give a topological order."""

    def __init__(self, op: Op, inputs: tuple[Node, ...]) -> None:
        self.op, self.inputs = op, inputs
        self.plain_shape, self.dtype = op.infer(*inputs)
        self.path, self.backward = _origin.get()
        self.serial = next(_serials)

    def with_inputs(self, inputs: tuple[Node, ...]) -> Node:
        """A copy that reads other inputs. If their shapes and dtypes are the same, nothing is inferred."""
        for old, new in zip(self.inputs, inputs, strict=True):
            if old.plain_shape != new.plain_shape or old.dtype != new.dtype:
                return self.op(*inputs)
        if current_recorder() is not None:  # which must see each node made
            return self.op(*inputs)
        copy = Node.__new__(Node)
        copy.op, copy.inputs = self.op, inputs
        copy.plain_shape, copy.dtype = self.plain_shape, self.dtype
        copy.path, copy.backward = self.path, self.backward
        copy.serial = next(_serials)
        return copy

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        """While a model is built, its layers get lengths that note how they are used."""
        recorder = current_recorder()
        return self.plain_shape if recorder is None else recorder.shape_of(self)

    @property
    def ndim(self) -> int:
        return len(self.plain_shape)

    def traced(self) -> Node:
        return self

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {describe(self.shape)} from {type(self.op).__name__}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a traced scalar has no length")
        return self.shape[0]

    def _has_no_value(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError(
            f"{self!r} has no value until its program runs, so Python and NumPy cannot branch on it or "
            f"convert it; use st.where and the other functions of st, {habits.NO_VALUE}"
        )

    __bool__ = __float__ = __int__ = __index__ = __round__ = __array__ = _has_no_value


# These modules define primitives with the classes above, and the operators above call them.
from striate.graph import arithmetic, elementwise, indexing, movement, reduction  # noqa: E402
