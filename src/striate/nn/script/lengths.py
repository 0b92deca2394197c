"""The lengths that a layer finds in `x.shape` while its model is built."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.graph import Array, is_open
from striate.graph.node import current_path
from striate.graph.shapes import describe_length
from striate.nn.script.calls import ARITHMETIC, COMPARISONS, OPEN_BATCH, calculate, require


class Length:
    """A number that depends on the input's size, and that reports every use to the recorder.

    Arithmetic gives another Length. Whatever needs the bare number (`range`, `math.sqrt`, NumPy, an `if`)
    gets it, and the script then holds only where it is the same. This is no subclass of int, because Python
    reads those without asking.
    """

    __slots__ = ("_pinned_by", "plain")

    def __init__(self, plain: Any) -> None:
        self.plain = plain
        self._pinned_by: str | None = None  # the layer that last took the bare number

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(length, int)` holds, as layers expect."""
        return type(self.plain)

    def pinned(self) -> Any:
        """The bare number."""
        if is_open(self.plain):
            raise StriateError(OPEN_BATCH)
        if self._pinned_by != current_path():
            self._pinned_by = current_path()
            require(self, self.plain)
        return self.plain

    # fmt: off
    def __index__(self) -> int: return operator.index(self.pinned())
    def __int__(self) -> int: return int(self.pinned())
    def __float__(self) -> float: return float(self.pinned())
    def __hash__(self) -> int: return hash(self.pinned())
    def __bool__(self) -> bool: return operator.ne(self, 0)
    def __pos__(self) -> Any: return self
    def __neg__(self) -> Any: return calculate("neg", self)
    def __abs__(self) -> Any: return calculate("abs", self)
    def __floor__(self) -> Any: return calculate("floor", self)
    def __ceil__(self) -> Any: return calculate("ceil", self)
    def __trunc__(self) -> int: return int(self)
    def __round__(self, *digits: int) -> Any: return calculate("round", self, *digits)
    def __divmod__(self, other: Any) -> Any: return self // other, self % other
    def __rdivmod__(self, other: Any) -> Any: return other // self, other % self
    def __reduce__(self) -> Any: return type(self.plain), (self.pinned(),)
    def __reduce_ex__(self, protocol: Any) -> Any: return self.__reduce__()
    # fmt: on

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.pinned(), dtype)

    def __getattr__(self, name: str) -> Any:
        """Such as `bit_length`."""
        if name.startswith("_") or not hasattr(self.plain, name):
            raise AttributeError(f"{type(self.plain).__name__!r} object has no attribute {name!r}")
        return getattr(self.pinned(), name)

    @property
    def dtype(self) -> np.dtype[Any]:
        """For `np.result_type`, which `np.mgrid` calls."""
        return np.dtype(type(self.plain))

    def __repr__(self) -> str:
        """It pins nothing, so that printing a shape leaves a model as it was."""
        return describe_length(self.plain)

    def __format__(self, spec: str) -> str:
        return repr(self) if is_open(self.plain) else format(self.pinned(), spec)

    def __str__(self) -> str:
        return format(self)


def _as_number(value: Any) -> Any:
    """None for what must handle the operation itself, such as a node or an array."""
    if isinstance(value, np.number):
        return value.item()
    return value if isinstance(value, int | float) else None


def _arithmetic(name: str, *, reflected: bool) -> Callable[[Length, Any], Any]:
    def method(self: Length, other: Any) -> Any:
        if (number := _as_number(other)) is None:
            return NotImplemented
        return calculate(name, number, self) if reflected else calculate(name, self, number)

    return method


def _comparison(name: str) -> Callable[[Length, Any], Any]:
    def method(self: Length, other: Any) -> Any:
        if (number := _as_number(other)) is None:
            return _on_bare_number(f"__{name}__")(self, other)
        truth = calculate(name, self, number)
        return truth.pinned() if type(truth) is Length else truth

    return method


def _on_bare_number(name: str) -> Callable[[Length, Any], Any]:
    def method(self: Length, other: Any) -> Any:
        if type(other) is Length:
            other = other.pinned()
        return getattr(self.pinned(), name)(other) if isinstance(other, numbers.Number) else NotImplemented

    return method


for _name in ARITHMETIC:
    setattr(Length, f"__{_name}__", _arithmetic(_name, reflected=False))
    setattr(Length, f"__r{_name}__", _arithmetic(_name, reflected=True))
for _name in COMPARISONS:
    setattr(Length, f"__{_name}__", _comparison(_name))
for _name in "and", "or", "xor", "lshift", "rshift":
    setattr(Length, f"__{_name}__", _on_bare_number(f"__{_name}__"))
    setattr(Length, f"__r{_name}__", _on_bare_number(f"__r{_name}__"))
