"""The hook through which a model that is being built notes the calls that its layers make.

A primitive's options hold for one input size. The calls that made it hold for any, so a model keeps those,
and makes them again for another size. `striate.nn.script` does the noting.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, Protocol, TypeVar

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")
Class = TypeVar("Class", bound=type)

# By qualified name. Model files hold these names, and can call nothing else.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Recorder(Protocol):
    def call(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        """Note a call, and make it with the recorder off."""

    def shape_of(self, node: Any) -> Any:
        """The node's shape, in lengths whose uses are noted too."""


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
current_recorder = _current.get


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    token = _current.set(recorder)
    try:
        yield
    finally:
        _current.reset(token)


def recorded(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Have a model note each call of `function` as a whole. Inside it, lengths are plain integers.

    Its result must depend on nothing but its arguments: nodes, variables, arrays, numbers, text, slices,
    dtypes and sequences of those.
    """
    name = function.__qualname__
    if "<locals>" in name:  # a file could not name it, so the calls that it makes are noted instead
        return function

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Returned:
        if (recorder := current_recorder()) is None:
            return function(*arguments, **options)
        return recorder.call(name, function, arguments, options)

    if FUNCTIONS.setdefault(name, call).__module__ != function.__module__:
        raise TypeError(f"two recorded functions are called {name}")
    return call


def recorded_methods(cls: Class) -> Class:
    """Record each method of the class that returns nodes."""
    for name, method in list(vars(cls).items()):
        returned = str(getattr(method, "__annotations__", {}).get("return"))
        if ("Node" in returned and name != "traced") or name in ("__eq__", "__ne__"):
            setattr(cls, name, recorded(method))
    return cls
