"""A function that is traced once for each set of argument shapes, and then runs as one program."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

import numpy as np

from striate import forks
from striate.errors import TraceError
from striate.graph import (
    UINT8,
    Array,
    Node,
    as_array,
    current_trace,
)
from striate.program.devices import known_precision
from striate.program.program import Program
from striate.program.trees import Structure, flatten

PROGRAMS_KEPT = 32  # for each function; the one traced longest ago goes first
CHANGES_BEFORE_WARNING = 4  # of one value: fewer are a change of settings, and more a schedule
COSTLY_TO_CONVERT = 2**16  # elements
_NATIVE_DTYPES = frozenset(map(np.dtype, ("float32", "int64", "uint8")))


class Compiled:
    """What `compile` returns."""

    def __init__(
        self, function: Callable[..., Any], *, debug: bool = False, precision: str | None = None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.debug = function, debug
        self.precision = known_precision(precision)
        self._programs: dict[Hashable, Program] = {}
        self._changes: Counter[str] = Counter()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is not None:
            return self.function(*args, **kwargs)
        program, arrays = self.prepare(*args, **kwargs)
        return program(arrays)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def prepare(self, *args: Any, **kwargs: Any) -> tuple[Program, Sequence[Array]]:
        """The program for these arguments, and the arrays to call it with."""
        # The usual call passes only arrays that need no converting, and then nothing is flattened.
        structure: Structure = None
        arrays: Sequence[Array] = args
        leaves: list[Any] = []
        if kwargs or not all(map(_is_native, args)):
            structure = flatten((args, kwargs), leaves)
            arrays = [leaf if _is_native(leaf) else _native_or_outline(leaf) for leaf in leaves]
        key = structure, *[(array.shape, array.dtype) for array in arrays]
        program = self._programs.get(key)
        if program is None or program.is_stale():
            if program is not None:
                self._note_change(program.what_changed())
            structure = structure or flatten((args, kwargs), [])
            program = Program(
                self.function, structure, arrays, debug=self.debug, precision=self.precision, previous=program
            )
            with _eviction:
                self._programs.pop(key, None)
                self._programs[key] = program
                if len(self._programs) > PROGRAMS_KEPT:
                    del self._programs[next(iter(self._programs))]
        if any(map(_is_costly, leaves)):
            arrays = [
                _make_native(leaf) if _is_costly(leaf) and position in program.used else array
                for position, (leaf, array) in enumerate(zip(leaves, arrays, strict=True))
            ]
        return program, arrays

    def _note_change(self, label: str) -> None:
        self._changes[label] += 1
        if label and self._changes[label] == CHANGES_BEFORE_WARNING:
            name = getattr(self, "__name__", "a compiled function")
            warnings.warn(
                f"{name} is traced again whenever {label} changes, which is slow. "
                "Pass a number that keeps changing as an argument, or keep it in an st.Variable",
                stacklevel=4,  # past prepare and __call__
            )


_eviction = forks.Lock()


def _is_native(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in _NATIVE_DTYPES and value.flags.c_contiguous


def _is_costly(value: Any) -> bool:
    return type(value) is np.ndarray and value.size > COSTLY_TO_CONVERT and not _is_native(value)


def _native_or_outline(value: Any) -> Array:
    """The value as a program takes it, or a stand-in with its shape and dtype if converting it is costly.

    A large array is converted later, and only if the program reads it.
    """
    if _is_costly(value):
        return np.broadcast_to(_make_native(value.flat[:1]), value.shape)
    return _make_native(value)


def _make_native(value: Any) -> Array:
    if isinstance(value, Node):
        raise TraceError("a traced value was kept after its compiled function returned")
    return np.asarray(value, order="C") if getattr(value, "dtype", None) == UINT8 else as_array(value)


@overload
def compile(
    function: Callable[..., Any], /, *, debug: bool = False, precision: str | None = None
) -> Compiled: ...
@overload
def compile(
    *, debug: bool = False, precision: str | None = None
) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(
    function: Callable[..., Any] | None = None, /, *, debug: bool = False, precision: str | None = None
) -> Any:
    """A decorator that turns a function of arrays, with its gradients and updates, into one native program.

    The first call traces the function: its Python runs once, on traced values that record operations and hold
    no numbers. Later calls run only the program, and return NumPy arrays. Arrays and numbers among the
    arguments are run-time inputs, and may be nested in tuples, lists and dicts. New shapes, and new values of
    any other argument, trace the function again.

    Args:
        debug: Whether each call first looks for NaN and infinity. If it finds one, it raises an error that
            names the layer and the pass, and updates nothing.
        precision: "float32", or "int16" to let convolutions and dense layers multiply 16-bit integers where
            that is quicker. The default is that of `set_precision`.
    """
    decorate = functools.partial(Compiled, debug=debug, precision=precision)
    return decorate if function is None else decorate(function)


def profile(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Time each kernel of a compiled function on these arguments. Variables are left as they were.

    Print the result for a table of each kernel's time, GFLOP/s and memory traffic. Its `rows` hold those
    figures, and its `seconds` the time of a whole call.
    """
    compiled = function if isinstance(function, Compiled) else compile(function)
    program, arrays = compiled.prepare(*args, **kwargs)
    return program.executable.profile(program.fed(arrays))
