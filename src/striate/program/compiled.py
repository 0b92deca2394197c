"""A function that is traced once for each set of argument shapes, and then runs as one program."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

import numpy as np

from striate.errors import TraceError
from striate.graph import (
    INT,
    UINT8,
    Array,
    Graph,
    Input,
    Node,
    Trace,
    as_array,
    as_node,
    cast,
    current_trace,
    tracing,
)
from striate.program.checks import finite_check, label_checks
from striate.program.devices import build
from striate.program.draws import with_keys
from striate.program.index_checks import index_checks
from striate.program.printing import show
from striate.program.trees import LEAF, Structure, flatten, read_variables, unflatten
from striate.program.watch import Watch

PROGRAMS_KEPT = 32  # for each function; the one traced longest ago goes first
_NATIVE_DTYPES = frozenset(map(np.dtype, ("float32", "int64", "uint8")))


class Program:
    """One trace of a function, ready to run."""

    def __init__(self, owner: "Compiled", structure: Structure, arrays: Sequence[Array]) -> None:
        self.generation = Trace.generation
        inputs = tuple(Input(array.shape, array.dtype.name)() for array in arrays)
        with tracing(is_program=True) as trace:
            args, kwargs = unflatten(structure, (cast(x, INT) if x.dtype == UINT8 else x for x in inputs))
            results: list[Any] = []
            self.structure = flatten(read_variables(owner.function(*args, **kwargs)), results)
            printed = [node for _, nodes in trace.printouts for node in nodes]
            graph = Graph(inputs, (*map(as_node, results), *printed), trace.updates)
        self._texts, self._result_count = [text for text, _ in trace.printouts], len(results)
        if {x for x in graph.nodes if isinstance(x.op, Input)} - set(inputs):
            raise TraceError("the function used a traced value that was kept from another trace")
        self.graph, self._feeds = with_keys(graph, trace.generators)
        self.watch = Watch(owner.function, [*args, *kwargs.values(), *trace.consulted])
        self.checks = label_checks(self.graph) + index_checks(self.graph)
        if owner.debug:
            self.checks.append(finite_check(self.graph))
        self.executable = build(self.graph)

    def fed(self, arrays: Sequence[Array]) -> list[Array]:
        """The arguments, and then the keys of this call's random draws."""
        return [*arrays, *(feed() for feed in self._feeds)]

    def __call__(self, arrays: Sequence[Array]) -> Any:
        if self._feeds:
            arrays = self.fed(arrays)
        for check in self.checks:
            check(arrays)
        results = self.executable(arrays)
        if self._texts:
            show(self._texts, iter(results[self._result_count :]))
        return results[0] if self.structure is LEAF else unflatten(self.structure, iter(results))


class Compiled:
    """What `compile` returns."""

    def __init__(self, function: Callable[..., Any], *, debug: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.debug = function, debug
        self._programs: dict[Hashable, Program] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is not None:
            return self.function(*args, **kwargs)
        program, arrays = self.prepare(*args, **kwargs)
        return program(arrays)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def prepare(self, *args: Any, **kwargs: Any) -> tuple[Program, Sequence[Array]]:
        """The program for these arguments, and the arrays to call it with."""
        structure: Structure = None
        arrays: Sequence[Array] = args
        if kwargs or not all(map(_is_native, args)):
            leaves: list[Any] = []
            structure = flatten((args, kwargs), leaves)
            arrays = [leaf if _is_native(leaf) else _make_native(leaf) for leaf in leaves]
        key = structure, *[(array.shape, array.dtype) for array in arrays]
        program = self._programs.get(key)
        if program is None or program.generation != Trace.generation or program.watch.changed():
            program = Program(self, structure or flatten((args, kwargs), []), arrays)
            with _eviction:
                self._programs.pop(key, None)
                self._programs[key] = program
                if len(self._programs) > PROGRAMS_KEPT:
                    del self._programs[next(iter(self._programs))]
        return program, arrays


_eviction = threading.Lock()


def _is_native(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in _NATIVE_DTYPES and value.flags.c_contiguous


def _make_native(value: Any) -> Array:
    if isinstance(value, Node):
        raise TraceError("a traced value was kept after its compiled function returned")
    return np.asarray(value, order="C") if getattr(value, "dtype", None) == UINT8 else as_array(value)


@overload
def compile(function: Callable[..., Any], /, *, debug: bool = False) -> Compiled: ...
@overload
def compile(*, debug: bool = False) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Callable[..., Any] | None = None, /, *, debug: bool = False) -> Any:
    """Turn a function of arrays, with all its gradients and updates, into one native program.

    Arrays and numbers among the arguments are run-time inputs. New shapes, and new values of any other
    argument, trace the function again. With `debug`, each call first names the layer and pass that would
    give a non-finite value, and then updates nothing.
    """
    return functools.partial(Compiled, debug=debug) if function is None else Compiled(function, debug=debug)


def profile(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Time each kernel of a compiled function on these arguments. Variables are left as they were."""
    compiled = function if isinstance(function, Compiled) else compile(function)
    program, arrays = compiled.prepare(*args, **kwargs)
    return program.executable.profile(program.fed(arrays))
