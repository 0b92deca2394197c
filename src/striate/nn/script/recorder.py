"""Notes the calls that layers make, with each node and length replaced by the call that gave it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from striate.graph import Graph, Node, Op, Reshape, Variable
from striate.graph.node import current_path
from striate.graph.recording import recording
from striate.nn.script.calls import axis_count, axis_length, one_result, require
from striate.nn.script.lengths import Length
from striate.nn.script.script import Call, Record, Result, Script
from striate.ops import Window

# When these hand back a node that exists already, they would do so at every size.
_CONVERSIONS = frozenset({"as_node", "cast", "Variable.traced"})
_LITERALS = (type(None), type(...), bool, int, float, str, np.generic, Variable)


class Recorder:
    def __init__(self, inputs: Sequence[Node]) -> None:
        self._inputs = len(inputs)
        self._calls: list[Call] = []
        self._results: dict[int, Result] = {id(x): Result(number) for number, x in enumerate(inputs)}
        self._alive: list[object] = list(inputs)  # so that their ids stay theirs
        self._shapes: dict[Node, tuple[int, ...]] = {}
        self.lost_at: str | None = None  # the first layer that did what a script cannot hold

    def script(self, outputs: Sequence[Node]) -> Script | None:
        results = tuple(self._noted(output) for output in outputs)
        return Script(self._inputs, tuple(self._calls), results) if self.lost_at is None else None

    def shape_of(self, node: Node) -> tuple[int, ...]:
        if node not in self._shapes:
            if id(node) not in self._results:
                self._lose_track()
                return node.plain_shape
            self._shapes[node] = tuple(axis_length(node, axis) for axis in range(node.ndim))
        return self._shapes[node]

    def call(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        arguments = [settled(argument) for argument in arguments]
        options = {key: settled(option) for key, option in options.items()}
        call = Call(name, self._noted(tuple(arguments)), self._noted(options), current_path())
        with recording(None):
            try:
                value = function(*bare(arguments), **bare(options))
            except Exception:
                self._lose_track()  # a layer that catches this may go another way at another size
                raise
            if isinstance(value, Node) and id(value) in self._results:
                if name in _CONVERSIONS:
                    return value
                # A call that changes nothing at this size, such as a crop, may do so at another.
                value = Reshape(value.shape)(value)
        value = self._keep(call, value)
        if name == "squeeze":  # the one function whose result's rank depends on lengths
            require(axis_count(value), value.ndim)
        return value

    def _keep(self, call: Call, value: Any) -> Any:
        result = Result(self._inputs + len(self._calls))
        self._calls.append(call)
        if value is None:
            return None
        if isinstance(value, int | float):
            value = Length(value)
        elif isinstance(value, tuple | list):
            whole = _Results(value)
            self._register(whole, result)
            items = [one_result(whole, position, len(value)) for position in range(len(value))]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        self._register(value, result)
        return value

    def _register(self, value: object, result: Result) -> None:
        self._results[id(value)] = result
        self._alive.append(value)

    def _lose_track(self) -> None:
        if self.lost_at is None:
            self.lost_at = current_path()

    def _noted(self, value: Any) -> Any:
        """The argument as a script holds it."""
        if id(value) in self._results:
            return self._results[id(value)]
        if type(value) is Length:  # kept from an earlier build, and so a constant here
            return value.plain
        if isinstance(value, _LITERALS):
            return value
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, tuple | list):
            items = map(self._noted, value)
            return list(items) if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            return {key: self._noted(item) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(*self._noted((value.start, value.stop, value.step)))
        if _is_record(value):
            return Record(type(value).__name__, type(value), self._noted(_fields(value)))
        self._lose_track()
        return None


class _Results(tuple[Any, ...]):
    """The values that one call returned together. Unlike a bare tuple, it is never copied on its way."""


def _is_record(value: Any) -> bool:
    return isinstance(value, Op | Window | Graph) and dataclasses.is_dataclass(value)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def settled(value: Any) -> Any:
    """The argument in a form that can be read twice, and written to a file."""
    if isinstance(value, Iterator | range):
        return tuple(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.tolist()
    return np.dtype(value).name if isinstance(value, type | np.dtype) else value


def bare(value: Any) -> Any:
    """The argument with a bare number in place of each Length."""
    if type(value) is Length:
        return value.plain
    if isinstance(value, tuple | list):
        items = map(bare, value)
        return list(items) if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: bare(item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*bare((value.start, value.stop, value.step)))
    return type(value)(**bare(_fields(value))) if _is_record(value) else value
