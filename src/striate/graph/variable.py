"""State that outlives a call, and the trace that records how a function reads and writes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from striate.errors import ShapeError, TraceError
from striate.graph import habits
from striate.graph.elementwise import StopGradient, cast
from striate.graph.leaves import as_array
from striate.graph.node import Node, Op, Operand, Value
from striate.graph.recording import recorded
from striate.graph.shapes import CACHE_LINE, FLOAT, Array, Shape, aligned_empty, describe


class Variable(Operand):
    """An array that lasts between calls of compiled functions, such as a weight or a counter.

    Make it outside any compiled function. Inside one, compute with it as with any traced value, and change it
    with `assign`. Outside, read it with `numpy`. Its `shape` and `dtype` never change.

    Args:
        initial: The first value, which is copied. Floats become float32, and integers int64.
        trainable: Whether optimisers update it. Only floats can be trainable.
        name: What messages call it.
    """

    clock: ClassVar[object] = object()  # replaced whenever any variable changes: one check covers them all

    def __init__(self, initial: Any, *, trainable: bool = True, name: str = "variable") -> None:
        if (trace := current_trace()) is not None and trace.is_program:
            raise TraceError(
                "a Variable made inside a compiled function would be made once, and not on each call; "
                "make it outside, or use a plain value"
            )
        array = as_array(initial)
        self._declare(array.shape, array.dtype.name, trainable, name)
        self._storage[...] = array

    @classmethod
    def declared(cls, shape: Shape, dtype: str, *, trainable: bool, name: str) -> Variable:
        """A variable that takes no memory until `initialize` gives it its first value."""
        variable = cls.__new__(cls)
        variable._declare(shape, dtype, trainable, name)
        return variable

    @staticmethod
    def allocate_together(variables: Collection[Variable]) -> None:
        """Give declared variables one block of memory. A large one gets huge pages, and so fills sooner."""
        sizes = [math.ceil(variable.nbytes / CACHE_LINE) * CACHE_LINE for variable in variables]
        block, start = aligned_empty((sum(sizes),), "uint8"), 0
        for variable, size in zip(variables, sizes, strict=True):
            own = block[start : start + variable.nbytes]
            variable._storage = own.view(variable.dtype).reshape(variable.shape)
            start += size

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
        """Whether optimisers update this variable. Set it to False to freeze the variable."""
        if (trace := current_trace()) is not None:
            self._assume_trainable(trace)
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        wanted = bool(trainable) and self.dtype == FLOAT
        if wanted != self._trainable:
            self._trainable = wanted
            Trace.revise()
        if (trace := current_trace()) is not None:  # a function may freeze a model, and thaw it at its end
            trace.assumptions.pop((id(self), "_trainable"), None)
            self._assume_trainable(trace)

    def _assume_trainable(self, trace: Trace) -> None:
        trace.assume(self, "_trainable", f"{self.name}.trainable")

    @property
    def storage(self) -> Array:
        """The value in host memory, uncopied. Whoever writes to it calls `mark_changed`."""
        if self.fetch is not None:
            self._storage[...] = self.fetch()
            self.fetch = None
        return self._storage

    @staticmethod
    def mark_changed(*variables: Variable) -> None:
        """Tell programs that the `storage` of these variables has been written to."""
        now = object()
        for variable in variables:
            variable.version = now
        Variable.clock = now

    def numpy(self) -> Array:
        """A copy of the value, as a NumPy array. It cannot be called inside a compiled function."""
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
        self._storage[...] = array
        self.fetch = None
        Variable.mark_changed(self)

    def _require_shape(self, shape: Shape) -> None:
        if shape != self.shape:
            raise ShapeError(f"{self.name} has shape {describe(self.shape)}, not {describe(shape)}")

    @recorded
    def traced(self) -> Node:
        """The current value as a traced value, inside a compiled function."""
        if (trace := current_trace()) is None:
            raise TraceError(f"outside a compiled function, compute with {self.name}.numpy()")
        return trace.read(self)

    def __eq__(self, other: Any) -> Any:
        """Outside a trace a variable equals only itself, so that lists of variables can be searched."""
        return self is other if current_trace() is None else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return self is not other if current_trace() is None else super().__ne__(other)

    __hash__ = object.__hash__

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise TraceError(
            f"-=, += and their kin would rebind the name and leave {self.name} as it is; "
            "write w.assign(w - change), or w = w - change for a new value"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse_in_place

    def _refuse_requires_grad(self, *_: Any) -> NoReturn:
        raise habits.missing("a variable", "requires_grad", habits.OF_VALUES)

    requires_grad = property(_refuse_requires_grad, _refuse_requires_grad)  # setting it would do nothing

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


class Assumption(NamedTuple):
    """One of our settings, which is compiled into a program. Whoever changes one calls `Trace.revise`."""

    owner: Any
    attribute: str
    value: Any
    label: str

    def holds(self) -> bool:
        return getattr(self.owner, self.attribute) is self.value


@dataclass
class Trace:
    """What a function did to variables while it was traced."""

    generation: ClassVar[int] = 0  # programs traced in an earlier generation are traced again
    revision: ClassVar[object] = object()  # while it stays, no program need check its assumptions

    is_program: bool = False  # a compiled function's trace, and not that of a model being built
    values: dict[Variable, list[Node]] = field(default_factory=dict)  # each value that a variable has held
    updates: dict[Variable, Node] = field(default_factory=dict)
    # Parameters of models with batch norm or dropout that were called without `training=`.
    modeless: set[Variable] = field(default_factory=set)
    # The user's functions that the library called, such as a rate schedule. What they read can go stale too.
    consulted: list[Any] = field(default_factory=list)
    assumptions: dict[tuple[int, str], Assumption] = field(default_factory=dict)
    unreached: set[Node] = field(default_factory=set)  # the zero gradients of what a loss does not depend on
    printouts: list[tuple[str, tuple[Node, ...]]] = field(default_factory=list)  # of st.print: text, values
    generator: Any = None  # the one that stands in for the default just now
    generators: dict[Node, Any] = field(default_factory=dict)  # of the draws made while one did

    @staticmethod
    def invalidate_all() -> None:
        """Make every compiled function trace again on its next call."""
        Trace.generation += 1
        Trace.revise()

    @staticmethod
    def revise() -> None:
        """Make every program check its assumptions on its next call."""
        Trace.revision = object()

    def assume(self, owner: Any, attribute: str, label: str = "") -> None:
        """Trace again if this attribute changes. Only one with a `label` is ever named in a warning."""
        assumption = Assumption(owner, attribute, getattr(owner, attribute), label)
        self.assumptions.setdefault((id(owner), attribute), assumption)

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
    except TypeError as error:
        habits.explain_failed_call(error)
        raise
    finally:
        _current.reset(token)
