"""What a rule works with: one operator's options, and the store that turns its weights into variables.

A tensor is a node, or else an array that is known when the file is read. Arithmetic on shapes and weights
stays in arrays, so that a later operator can take the result as an option or as a weight.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import index
from typing import Any, TypeAlias, TypeVar

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.graph import FLOAT, Array, Node, Variable, as_node, cast
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.file import Operator

Tensor: TypeAlias = Node | Array
Earlier: TypeAlias = dict[str, tuple[Hashable, Variable]]  # by name, each with a checksum of its first value
Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {}  # (call, *inputs) -> outputs
OPEN_BATCH = "it computes with the batch size, which is open"
_REQUIRED: Any = object()


def rule(*kinds: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


_SPENT_PER_STORED = 4  # a stored number may be read, converted and rearranged this many times


class Store:
    """The variables made so far, and the count of all constant numbers that the rules have read or made."""

    def __init__(self, stored_numbers: int, earlier: Earlier | None) -> None:
        """A file that is translated for several sizes keeps its variables in `earlier`."""
        self._earlier = earlier
        self.variables: dict[Hashable, Variable] = {}
        self.ungrouped: dict[Node, Node] = {}  # group norm's results, by what an exporter's reshape gave
        self.squeezes_batch = False  # whether an operator would drop the batch axis of a single sample
        self.traces_lengths = False  # whether an open length that meets values becomes a node
        self._spent = 0
        self._allowance = limits.TENSOR_NUMBERS + _SPENT_PER_STORED * stored_numbers

    def variable(self, name: str, values: Any, *, trainable: bool = True) -> Variable:
        if self._earlier is None:
            return Variable(values, trainable=trainable, name=name)
        checksum = np.shape(values), zlib.crc32(np.ascontiguousarray(values).data)
        if name not in self._earlier:
            self._earlier[name] = checksum, Variable(values, trainable=trainable, name=name)
        if self._earlier[name][0] != checksum:
            raise StriateError(f"{name} is computed from the input's size")
        return self._earlier[name][1]

    def spend(self, count: int) -> None:
        """Count numbers that a rule reads or makes in NumPy, and refuse a file that asks for too many."""
        self._spent += plain(count)
        limits.check_count(self._spent, self._allowance, "computed constants")


@dataclass(frozen=True)
class Call:
    """One operator of the file, as its rule sees it."""

    operator: Operator
    opset: int
    store: Store
    fixed_batch: int | None  # the batch size that the file fixes, when this translation opens it
    constants: frozenset[int] = frozenset()  # the ids of the operands that must not become weights
    _uses: Counter[str] = field(default_factory=Counter, init=False)

    def option(self, name: str, default: Any = _REQUIRED, given: Tensor | None = None) -> Any:
        """An attribute, or the input that took its place in a later opset, as Python numbers."""
        if isinstance(given, Node):
            raise StriateError(f"{name} must be a constant, but is computed from the input")
        if given is not None:
            if given.ndim > 1:
                raise StriateError(f"{name} must be a number or a vector, not of shape {given.shape}")
            limits.check_count(given.size, limits.WINDOW, f"values of {name}")
            return given.tolist()
        if default is _REQUIRED and name not in self.operator.attributes:
            raise StriateError(f"{name} is missing")
        return self.operator.attributes.get(name, default)

    def count(self, name: str, default: int = _REQUIRED) -> int:
        return index(self.option(name, default))

    def number(self, name: str, default: float) -> float:
        return float(self.option(name, default))

    def axis(self, x: Tensor, default: int = _REQUIRED) -> int:
        """The attribute `axis`, counted from the front of x."""
        (axis,) = resolve_axes(self.option("axis", default), x.ndim)
        return axis

    def choice(self, name: str, *choices: str) -> str:
        """An attribute that takes one of a few words, of which the first is its default."""
        if (word := self.option(name, choices[0])) not in choices:
            raise StriateError(f"{name}={word!r} is not supported, only {', '.join(choices)}")
        return word

    def weight(
        self,
        role: str,
        tensor: Tensor,
        arrange: Callable[[Any], Any] = lambda tensor: tensor,
        *,
        owner: Hashable = None,
    ) -> Node:
        """A tensor in Striate's layout: a variable, unless it is computed or is a constant.

        Exporters also merge tensors that merely happen to be equal, such as biases of zero. So operators
        share a variable only if they name the same `owner`.
        """
        if isinstance(tensor, Node):
            return arrange(floats(tensor))
        if id(tensor) in self.constants:
            return floats(arrange(tensor))
        key = role, id(tensor), owner or self.operator.name
        if key not in self.store.variables:
            values = arrange(tensor.astype(FLOAT, copy=False))
            self.store.variables[key] = self.store.variable(self._unused_name(role), values)
        return self.store.variables[key].traced()

    def statistic(self, role: str, tensor: Tensor) -> Node:
        """A variable that training updates without a gradient."""
        if isinstance(tensor, Node):
            return floats(tensor)
        name = self._unused_name(role)
        self.store.variables[name] = self.store.variable(name, tensor.astype(FLOAT), trainable=False)
        return self.store.variables[name].traced()

    def _unused_name(self, role: str) -> str:
        """An operator may have several weights of one role, as when it joins two."""
        self._uses[role] += 1
        return f"{self.operator.name}.{role}" + (f"_{self._uses[role]}" if self._uses[role] > 1 else "")


def floats(tensor: Tensor) -> Node:
    return cast(as_node(tensor), FLOAT)


def traced_lengths(lengths: Any) -> Node:
    """An array of lengths, some of them open, as a value that follows them."""
    limits.check_count(lengths.size, limits.AXES, "lengths in one tensor")
    return functional.stack([as_node(length) for length in lengths.flat]).reshape(lengths.shape)


def are_known(*tensors: Tensor) -> bool:
    return all(isinstance(tensor, np.ndarray) for tensor in tensors)
