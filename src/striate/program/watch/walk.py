"""Follows what the user's code reads, from a function to every object within its reach.

A path such as `config.sizes[0]` is followed exactly, and only its own spots are watched. An object that the
code uses as a whole *escapes*: it may turn up under any local name. So every *loose* path, which is one that
starts from a local name or a call's result, is tried on it.
"""

import builtins
import inspect
import io
import os
import sys
from array import array as PackedArray
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial, partialmethod
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from striate.graph import Array, Graph, Operand
from striate.program.watch import libraries, places
from striate.program.watch.bytecode import INCREMENT, Path, Step, reads_of
from striate.program.watch.places import MISSING, Place, is_same

_PLAIN = frozenset([int, float, complex, bool, str, bytes, range, type(None), object])
_CONTAINERS = (list, dict, set, deque, tuple, frozenset, MappingProxyType)
_ARRAY_FACTS = ("shape", "ndim", "size", "dtype", "nbytes", "itemsize")  # which need none of its values
# With these, code reads attributes that it does not spell out: those that some text names, or all.
_READ_BY_TEXT = frozenset(["getattr", "hasattr", "attrgetter"])
_READ_ALL = frozenset(["vars", "__dict__", "dir", "asdict", "astuple", "fields"])
_IMPURE_BUILTINS = frozenset(["open", "input", "eval", "exec", "__import__"])
_UNUSED_BY_TRACES = frozenset([
    "__del__", "__delattr__", "__eq__", "__getstate__", "__hash__", "__reduce__", "__repr__", "__setattr__",
    "__setstate__", "__str__",
])  # fmt: skip
_COSTLY_BYTES = 2**24  # comparing an array of this size takes milliseconds
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


class Watch:
    """The globals, closure cells, attributes, items and arrays within reach of the `roots`."""

    def __init__(self, *roots: Any) -> None:
        self.places: list[Place] = []
        self.logs: list[Place] = []  # counts that the code only raises, and lists that it only appends to
        self.names: set[str] = set()  # all that the code spells out
        self.impure: list[Any] = []  # what it reaches that might not give the same twice
        self.costly: list[str] = []  # the large arrays that are compared

        walk = _Walk(self)
        for root in roots:
            walk.follow(root, (), getattr(root, "__name__", type(root).__name__))
        walk.finish()
        self._readings = [(place.read, place.seen) for place in self.places]

    def changed(self) -> bool:
        for read, seen in self._readings:
            new = read()
            if new is not seen and not is_same(new, seen):
                return True
        return False

    def what_changed(self) -> str:
        return next((place.label for place in self.places if place.has_changed()), "")


class _Walk:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._pending: deque[tuple[Any, Path, str]] = deque()
        self._followed: dict[tuple[int, Path], Any] = {}  # holds each value, so that its id stays its own
        self._watched: set[tuple[int, Any]] = set()
        self._escaped: list[tuple[Any, str]] = []
        self._loose: set[Path] = {(Step("attribute", "forward"),)}  # which a layer's __call__ runs
        self._words: set[str] = set()

    def follow(self, value: Any, path: Path, label: str) -> None:
        if type(value) is str and value.isidentifier():
            self._words.add(value)
        if type(value) not in _PLAIN and (id(value), path) not in self._followed:
            self._followed[id(value), path] = value
            self._pending.append((value, path, label))

    def finish(self) -> None:
        """More code brings more loose paths, and those reach more code, until nothing is new."""
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for owner, label in self._escaped:
                self._try_loose_paths(owner, label)

    def _add(self, owner: Any, key: Any, place: Place, rest: Path | None = None) -> None:
        if rest == INCREMENT:
            self.watch.logs.append(place)
            return
        if (id(owner), key) not in self._watched:
            self._watched.add((id(owner), key))
            self.watch.places.append(place)
        if rest is not None:
            self.follow(place.seen, rest, place.label)

    def _visit(self, value: Any, path: Path, label: str) -> None:
        if isinstance(value, Watch):
            self.watch.places += value.places
            return
        if isinstance(value, Operand | Graph | np.generic):
            return
        is_iterator = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
        if is_iterator or not (libraries.is_users(value) or libraries.is_pure_library(value)):
            self.watch.impure.append(value)
        if isinstance(value, np.ndarray):
            self._array(value, path, label)
        elif not path:
            self._escape(value, label)
        elif path[0].kind == "attribute":
            self._attribute(value, path, label)
        elif path[0].kind == "item":
            self._item(value, path, label)
        else:
            self._length(value, label)

    def _lose_track(self, owner: Any, path: Path, label: str) -> None:
        """Code computes the next value on this path, so what is left of the path could apply to anything."""
        self.follow(owner, (), label)
        self._loose.update(path[at:] for at in range(1, len(path)) if path[at].kind == "attribute")

    def _array(self, array: Array, path: Path, label: str) -> None:
        kind, key = path[0] if path else (None, None)
        if kind == "length" or (kind == "attribute" and key in _ARRAY_FACTS):
            return
        if array.dtype == object:
            self.follow(array.tolist(), (), label)
        if kind == "item" and type(key) is int and array.ndim and -len(array) <= key < len(array):
            self.follow(array[key, ...], path[1:], path[0].spelled(label))
        elif (id(array), "values") not in self._watched and _can_change(array):
            if array.nbytes > _COSTLY_BYTES:
                self.watch.costly.append(label)
            self._add(array, "values", places.values(label, array))

    def _length(self, value: Any, label: str) -> None:
        if libraries.is_users(value):
            self._definitions(value, "__len__", label)
            self._escaped.append((value, label))
        if isinstance(value, _CONTAINERS) or (isinstance(value, Sized) and not libraries.is_users(value)):
            self._add(value, "length", places.length(f"len({label})", value))

    def _item(self, value: Any, path: Path, label: str) -> None:
        step, rest = path[0], path[1:]
        if type(value) is dict:
            self._add(value, step, places.entry(step.spelled(label), value, step.key), rest)
        elif type(value) in (list, tuple) and isinstance(step.key, int):
            self._add(value, step, places.element(step.spelled(label), value, step.key), rest)
        else:
            self._lose_track(value, path, label)

    def _attribute(self, owner: Any, path: Path, label: str) -> None:
        step, rest, name = path[0], path[1:], path[0].key
        if type(owner) in (list, deque) and name in ("append", "extend"):
            self.watch.logs.append(places.length(label, owner))
            return
        found = inspect.getattr_static(owner, name, MISSING)
        is_own = not isinstance(owner, type) and name in getattr(owner, "__dict__", ())
        if isinstance(owner, ModuleType) and libraries.is_pure_library(owner):
            self.follow(found, rest, step.spelled(label))
        elif is_own or isinstance(found, MemberDescriptorType) or _is_data(found):
            self._add(owner, step, places.attribute(step.spelled(label), owner, name), rest)
        elif found is MISSING and not isinstance(owner, ModuleType):
            self._computed_attribute(owner, path, label)
        elif name not in _ARRAY_FACTS or libraries.is_users(owner):
            if libraries.is_users(owner) and type(getattr(owner, "__dict__", None)) is dict:
                self._add(owner, step, places.entry(step.spelled(label), vars(owner), name))  # may shadow it
            self._definitions(owner, name, label)
            self._lose_track(owner, path, label)

    def _computed_attribute(self, owner: Any, path: Path, label: str) -> None:
        """One that `__getattr__` supplies. If two readings agree, it is as good as stored."""
        self._lose_track(owner, path, label)
        with suppress(Exception):  # the code may never read it from this object
            place = places.attribute(path[0].spelled(label), owner, path[0].key)
            if not place.has_changed():
                self._add(owner, path[0], place, path[1:])

    def _definitions(self, owner: Any, name: str, label: str) -> None:
        """The code behind a method or property, in every base class, since `super` can reach each."""
        for cls in (owner if isinstance(owner, type) else type(owner)).__mro__:
            if name in vars(cls) and libraries.is_users(cls):
                step = Step("attribute", name)
                self._add(cls, step, places.entry(step.spelled(label), vars(cls), name), ())

    def _escape(self, value: Any, label: str) -> None:
        if isinstance(value, FunctionType) and libraries.is_users(value):
            self._function(value)
        elif isinstance(value, _CONTAINERS):
            self._container(value, label)
        for part in _parts(value):
            self.follow(part, (), getattr(part, "__name__", label))

        if libraries.is_users(value):
            self._special_methods(value, label)
        elif libraries.package(value) == "striate":
            self._settings(value, label)
            return
        elif isinstance(value, Mapping) and not isinstance(value, _CONTAINERS):
            self.follow(getattr(value, "__dict__", None), (), label)  # as os.environ, it wraps a plain dict
        elif isinstance(value, ContextVar):
            self._add(value, "value", places.result(label, partial(value.get, MISSING)), ())
        elif hasattr(type(value), "__array__") or isinstance(value, bytearray | PackedArray):
            with suppress(Exception):  # then it cannot reach a trace through NumPy either
                self._add(value, "values", places.converted(label, value))
        if libraries.is_users(value) or not (callable(value) or isinstance(value, _CONTAINERS)):
            self._escaped.append((value, label))

    def _container(self, container: Any, label: str) -> None:
        if not isinstance(container, tuple | frozenset):
            self._add(container, "contents", places.contents(label, container))
        for member in places.members(container):
            self.follow(member, (), f"{label}[...]")

    def _special_methods(self, value: Any, label: str) -> None:
        cls = value if isinstance(value, type) else type(value)
        for name in {name for base in cls.__mro__ for name in vars(base)} - _UNUSED_BY_TRACES:
            is_special = name.startswith("__") and inspect.isroutine(inspect.getattr_static(cls, name))
            if is_special and (value is cls or name not in _CONSTRUCTORS):
                self._definitions(value, name, label)

    def _settings(self, value: Any, label: str) -> None:
        """A layer of ours reads its public attributes, among which may be layers of the user's."""
        is_function = isinstance(value, type | FunctionType) or hasattr(value, "__wrapped__")
        if callable(value) and not is_function:
            for name in getattr(value, "__dict__", ()):
                if not name.startswith("_"):
                    self.follow(value, (Step("attribute", name),), label)

    def _function(self, function: FunctionType) -> None:
        reads, namespace = reads_of(function.__code__), function.__globals__
        self.watch.names |= reads.names
        self.watch.impure += _IMPURE_BUILTINS.intersection(reads.globals)
        self._loose |= reads.loose
        self._words |= reads.words

        by_name = dict(reads.globals)
        if "globals" in by_name:
            by_name |= {word: {()} for word in reads.words}
        true_builtins = vars(builtins).keys() - namespace.keys()  # which no global hides
        for name in by_name.keys() - true_builtins:
            for path in by_name[name]:
                self._add(namespace, name, places.entry(name, namespace, name), path)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            for path in reads.cells.get(name, ()):
                self._add(cell, "cell", places.cell(name, cell), path)
        for name in "__defaults__", "__kwdefaults__":
            if getattr(function, name):
                label = f"a default of {function.__name__}"
                self._add(function, name, places.attribute(label, function, name), ())
        for name in reads.imports:
            for module in {name, name.partition(".")[0]}:
                self.follow(sys.modules.get(module), (), module)

    def _try_loose_paths(self, owner: Any, label: str) -> None:
        own = getattr(owner, "__dict__", ())
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        held = {*own, *(name for cls in classes if libraries.is_users(cls) for name in vars(cls))}
        fallback = getattr(type(owner), "__getattr__", None)
        is_dynamic = fallback is not None and libraries.package(fallback) != "striate"  # ours only explain
        for path in self._loose:
            if path[0].key in held or is_dynamic:
                self.follow(owner, path, label)
        is_record = type(own) is dict and not isinstance(owner, ModuleType | FunctionType)
        if self.watch.names & _READ_BY_TEXT:
            for name in held:  # a word may be only part of a name, as in f"block{number}"
                if not name.startswith("__") and any(word in name for word in self._words):
                    self.follow(owner, (Step("attribute", name),), label)
            if is_record:
                self.follow(own, (Step("length"),), f"vars({label})")  # for one that is missing so far
        if self.watch.names & _READ_ALL and is_record:
            self.follow(own, (), f"vars({label})")


def _can_change(array: Any) -> bool:
    """A read-only view still changes with the array that it is a view of."""
    return isinstance(array, np.ndarray) and (array.flags.writeable or _can_change(array.base))


def _is_data(found: Any) -> bool:
    """Whether this attribute of a class is a value, and not a method or some other descriptor."""
    return found is not MISSING and not hasattr(type(found), "__get__")


def _parts(value: Any) -> Iterable[Any]:
    """What runs, or is passed, when this wrapper of a function is used."""
    if value is os.getenv:
        return (os.environ,)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, BuiltinFunctionType):
        return () if isinstance(value.__self__, ModuleType) else (value.__self__,)
    if isinstance(value, partial | partialmethod):
        return value.func, value.args, value.keywords
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, cached_property):
        return (value.func,)
    return (inspect.getattr_static(value, "__wrapped__", None),)
