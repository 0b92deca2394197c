"""State that outlives a call, and the trace that records how a function reads and writes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from striate.errors import ShapeError, TraceError
from striate.graph.elementwise import StopGradient, cast
from striate.graph.leaves import as_array
from striate.graph.node import Node, Op, Operand, Value
from striate.graph.recording import recorded
from striate.graph.shapes import FLOAT, Array, Shape, aligned_empty, describe


class Variable(Operand):
    """A weight, an optimiser's moment, a running statistic or a counter."""

    clock: ClassVar[object] = object()  # replaced whenever any variable changes: one check covers them all

    def __init__(self, initial: Any, *, trainable: bool = True, name: str = "variable") -> None:
        array = as_array(initial)
        self._declare(array.shape, array.dtype.name, trainable, name)
        self._storage[...] = array

    @classmethod
    def declared(cls, shape: Shape, dtype: str, *, trainable: bool, name: str) -> Variable:
        """A variable that takes no memory until `initialize` gives it its first value."""
        variable = cls.__new__(cls)
        variable._declare(shape, dtype, trainable, name)
        return variable

    def _declare(self, shape: Shape, dtype: str, trainable: bool, name: str) -> None:
        self.shape, self.dtype, self.name = shape, dtype, name
        self._trainable = trainable and dtype == FLOAT
        self.version = Variable.clock
        self.fetch: Callable[[], Any] | None = None  # set while a device holds a newer value

    @cached_property
    def _storage(self) -> Array:
        return aligned_empty(self.shape, self.dtype)  # never replaced: programs hold its address

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        if (trainable and self.dtype == FLOAT) != self._trainable:
            self._trainable = not self._trainable
            Trace.invalidate_all()

    @property
    def storage(self) -> Array:
        """The value in host memory, uncopied. Whoever writes to it calls `mark_changed`."""
        if self.fetch is not None:
            self._storage[...], self.fetch = self.fetch(), None
        return self._storage

    @staticmethod
    def mark_changed(*variables: Variable) -> None:
        now = object()
        for variable in variables:
            variable.version = now
        Variable.clock = now

    def numpy(self) -> Array:
        """A copy of the value."""
        if current_trace() is not None:
            raise TraceError(f"{self.name}.numpy() in a compiled function would go stale; use the variable")
        return self.storage.copy()

    @recorded
    def assign(self, value: Value) -> None:
        """Set the value, which must have exactly this shape. In a compiled function, every call sets it."""
        new = value if isinstance(value, Operand) else as_array(value)
        if (trace := current_trace()) is None:
            self.initialize(np.asarray(new))
        else:
            self._require_shape(new.shape)
            trace.write(self, cast(new, self.dtype))

    def initialize(self, array: Array) -> None:
        """Set the value now, even while a function is being traced."""
        self._require_shape(array.shape)
        self._storage[...], self.fetch = array, None
        Variable.mark_changed(self)

    def _require_shape(self, shape: Shape) -> None:
        if shape != self.shape:
            raise ShapeError(f"{self.name} has shape {describe(self.shape)}, not {describe(shape)}")

    @recorded
    def traced(self) -> Node:
        if (trace := current_trace()) is None:
            raise TraceError(f"outside a compiled function, compute with {self.name}.numpy()")
        return trace.read(self)

    def __eq__(self, other: Any) -> Any:
        """Outside a trace a variable equals only itself, so that lists of variables can be searched."""
        return self is other if current_trace() is None else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return self is not other if current_trace() is None else super().__ne__(other)

    __hash__ = object.__hash__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.storage,), {"_trainable": self._trainable, "name": self.name}

    def __repr__(self) -> str:
        return f"<Variable {self.name} {describe(self.shape)}>"


@dataclass(frozen=True, eq=False)
class Read(Op):
    """A variable's value when the program starts."""

    variable: Variable

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return self.variable.shape, self.variable.dtype


@dataclass
class Trace:
    """What a function did to variables while it was traced."""

    generation: ClassVar[int] = 0  # programs traced in an earlier generation are traced again

    is_program: bool = False  # a compiled function's trace, and not that of a model being built
    values: dict[Variable, list[Node]] = field(default_factory=dict)  # each value that a variable has held
    updates: dict[Variable, Node] = field(default_factory=dict)
    # Parameters of models with batch norm or dropout that were called without `training=`.
    modeless: set[Variable] = field(default_factory=set)
    # The user's functions that the library called, such as a rate schedule. What they read can go stale too.
    consulted: list[Callable[..., Any]] = field(default_factory=list)
    printouts: list[tuple[str, tuple[Node, ...]]] = field(default_factory=list)  # of st.print: text, values
    generator: Any = None  # the one that stands in for the default just now
    generators: dict[Node, Any] = field(default_factory=dict)  # of the draws made while one did

    @staticmethod
    def invalidate_all() -> None:
        Trace.generation += 1

    def read(self, variable: Variable) -> Node:
        if variable not in self.values:
            self.values[variable] = [Read(variable)()]
        return self.values[variable][-1]

    def write(self, variable: Variable, value: Node) -> None:
        self.updates[variable] = StopGradient()(value)
        self.values.setdefault(variable, []).append(self.updates[variable])


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
current_trace = _current.get


@contextmanager
def tracing(*, is_program: bool = False) -> Iterator[Trace]:
    trace = Trace(is_program)
    token = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(token)
