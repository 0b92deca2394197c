"""Notices when something that a traced function read from its surroundings has changed."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

_MISSING = object()
_LIBRARIES = {"striate", "numpy", *sys.stdlib_module_names}
_PLAIN_RECORDS = ("SimpleNamespace", "Namespace")  # the library's classes, but the user's values
_LARGEST_CONTAINER = 256  # longer lists and dicts are data, which only their length stands for


class Watch:
    """The globals, closure cells, attributes, container items and arrays within a function's reach."""

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        self._readings: list[tuple[Callable[[], Any], Any]] = []
        self._seen: set[tuple[int, frozenset[str]]] = set()
        self._follow(function, frozenset())
        code = getattr(function, "__code__", None)
        for argument in arguments:
            self._follow(argument, _names(code)[1] if code else frozenset())

    def changed(self) -> bool:
        for read, old in self._readings:
            new = read()
            if new is not old and not (type(new) is type(old) in (int, float, str, bytes) and new == old):
                return True
        return False

    def _record(self, read: Callable[[], Any], attributes: frozenset[str]) -> None:
        value = read()
        self._readings.append((read, value))
        self._follow(value, attributes)

    def _follow(self, value: Any, attributes: frozenset[str]) -> None:
        """Watch what can be reached from `value` by code that names these attributes."""
        if (id(value), attributes) in self._seen:
            return
        self._seen.add((id(value), attributes))
        if isinstance(value, np.ndarray):
            self._record(value.tobytes, attributes)
        elif isinstance(value, FunctionType):
            self._follow_function(value)
        elif isinstance(value, MethodType):
            self._follow(value.__func__, attributes)
            if isinstance(value.__func__, FunctionType):
                self._follow(value.__self__, _names(value.__func__.__code__)[1])
        elif isinstance(value, partial):
            self._follow((value.func, value.args, value.keywords), attributes)
        elif isinstance(value, tuple | list | dict):
            self._follow_container(value, attributes)
        elif hasattr(value, "__wrapped__"):
            self._follow(value.__wrapped__, attributes)
        elif not _is_library(value):
            self._follow_attributes(value, attributes)

    def _follow_attributes(self, owner: Any, attributes: frozenset[str]) -> None:
        for name in attributes | {"__call__"}:
            found = inspect.getattr_static(owner, name, _MISSING)
            function = found.fget if isinstance(found, property) else found
            if isinstance(function, FunctionType) and name not in getattr(owner, "__dict__", ()):
                self._follow(MethodType(function, owner), attributes)
            elif found is not _MISSING and _is_stored(found):
                self._record(partial(getattr, owner, name, _MISSING), attributes)

    def _follow_function(self, function: FunctionType) -> None:
        if _is_library(function):
            return
        global_names, attributes = _names(function.__code__)
        for name in global_names & function.__globals__.keys():
            self._record(partial(function.__globals__.get, name, _MISSING), attributes)
        for cell in function.__closure__ or ():
            self._record(partial(_contents, cell), attributes)
        self._follow(function.__defaults__, attributes)

    def _follow_container(self, container: Any, attributes: frozenset[str]) -> None:
        if not isinstance(container, tuple):
            self._record(container.__len__, attributes)  # checked first, so the items below still exist
        if len(container) > _LARGEST_CONTAINER:
            return
        if isinstance(container, dict):
            for key in container:
                self._record(partial(container.get, key, _MISSING), attributes)
        else:
            for position in range(len(container)):
                self._record(partial(container.__getitem__, position), attributes)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _is_stored(attribute: Any) -> bool:
    """Whether reading it twice gives the same object, as reading through most descriptors does not."""
    return isinstance(attribute, FunctionType | MemberDescriptorType) or not hasattr(
        type(attribute), "__get__"
    )


def _is_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "builtins")
    return str(module).partition(".")[0] in _LIBRARIES and type(value).__name__ not in _PLAIN_RECORDS


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that this code reads."""
    loads = [(step.opname, step.argval) for step in _instructions(code) if step.opname.startswith("LOAD_")]
    return (
        frozenset(name for kind, name in loads if kind in ("LOAD_GLOBAL", "LOAD_NAME")),
        frozenset(name for kind, name in loads if kind in ("LOAD_ATTR", "LOAD_METHOD")),
    )
