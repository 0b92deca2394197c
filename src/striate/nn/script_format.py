"""A script as plain JSON, and back.

A script can call only the library's recorded functions, which check their arguments as they do a user's.
The primitives that it makes by name are held to their declared types, as those of a graph are.
"""

import math
import typing
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from striate import random as random  # its functions join FUNCTIONS
from striate.errors import StriateError
from striate.graph import Array, Graph, Node, Variable, as_array
from striate.graph.recording import FUNCTIONS
from striate.nn.graph_format import MAX_NODES, PRIMITIVES, expect, option_types, pick, text
from striate.nn.script.script import ASSIGN, MARK, Call, Record, Result, Script
from striate.ops import Window

MAX_CALLS = 10 * MAX_NODES  # each node's lengths, and the conditions on them, are calls too
MAX_DEPTH = 32  # of arguments within arguments
_RECORDS: dict[str, type] = {**PRIMITIVES, "Window": Window, "Graph": Graph}  # that a script may make


class ScriptWriter:
    """Adds its arrays to `constants`, unless the graph has put the same ones there."""

    def __init__(self, variables: Mapping[str, Variable], constants: list[Array]) -> None:
        self._variables = {variable: number for number, variable in enumerate(variables.values())}
        self._constants = constants
        self._numbers = {_content(array): number for number, array in enumerate(constants)}

    def script(self, script: Script) -> dict[str, Any] | None:
        """None if it uses a variable that the model does not hold."""
        if not script.variables <= self._variables.keys():
            return None
        calls = [
            [call.function, self._value(call.arguments), self._fields(call.options), call.path]
            for call in script.calls
        ]
        outputs = [result.number for result in script.outputs]
        return {"calls": calls, "outputs": outputs, "imported": script.is_imported}

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._value(value) for name, value in fields.items()}

    def _value(self, value: Any) -> Any:
        match value:
            case Result(number):
                return {"result": number}
            case tuple():
                return [self._value(item) for item in value]
            case list():
                return {"list": self._value(tuple(value))}
            case dict():
                return {"dict": self._fields(value)}
            case slice():
                return {"slice": self._value((value.start, value.stop, value.step))}
            case Record(name, _, fields):
                return {"record": [name, self._fields(fields)]}
            case Variable():
                return {"variable": self._variables[value]}
            case np.ndarray():
                return {"array": self._constant(as_array(value))}
            case np.generic():
                return self._value(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
        return {"ellipsis": None} if value is ... else value

    def _constant(self, array: Array) -> int:
        number = self._numbers.setdefault(_content(array), len(self._constants))
        if number == len(self._constants):
            self._constants.append(array)
        return number


def _content(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.tobytes()


class ScriptReader:
    def __init__(self, variables: list[Variable], constants: list[Array], inputs: int) -> None:
        self._variables, self._constants, self._inputs = variables, constants, inputs
        self._results = [Result(number) for number in range(inputs)]

    def script(self, document: Any) -> Script:
        entries = expect(expect(document, dict, "the script").get("calls"), list, "the list of calls")
        if len(entries) > MAX_CALLS:
            raise StriateError(f"its script has over {MAX_CALLS:,} calls")
        calls = []
        for entry in entries:
            calls.append(self._call(entry))
            self._results.append(Result(len(self._results)))
        numbers = expect(document.get("outputs"), list, "the script's outputs")
        outputs = tuple(pick(self._results, number) for number in numbers)
        return Script(self._inputs, tuple(calls), outputs, expect(document.get("imported"), bool, "imported"))

    def _call(self, entry: Any) -> Call:
        function, given, options, path = _entries(entry, 4, "a call")
        if expect(function, str, "a call's function") not in FUNCTIONS:
            raise StriateError(f"it calls the unknown function {function!r}")
        arguments = self._value(expect(given, list, "a call's arguments"), 0)
        kinds = list(map(type, arguments))
        if (function == MARK and kinds != [Result, str]) or (function == ASSIGN and kinds[:1] != [Variable]):
            raise StriateError(f"a call of {function} has the wrong arguments")
        return Call(function, arguments, self._fields(options, 0), text(path, "a call's path"))

    def _fields(self, fields: Any, depth: int) -> dict[str, Any]:
        named = expect(fields, dict, "a set of options").items()
        return {text(name, "an option's name"): self._value(value, depth) for name, value in named}

    def _value(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise StriateError(f"its script has arguments nested over {MAX_DEPTH} deep")
        match value:
            case list():
                return tuple(self._value(item, depth + 1) for item in value)
            case str():
                return text(value, "an argument")
            case {"result": number}:
                return pick(self._results, number)
            case {"list": list() as items}:
                return list(self._value(items, depth))
            case {"dict": fields}:
                return self._fields(fields, depth + 1)
            case {"slice": bounds}:
                return slice(*self._value(_entries(bounds, 3, "a slice"), depth))
            case {"record": [str() as name, fields]} if name in _RECORDS:
                return Record(name, partial(_checked, _RECORDS[name]), self._fields(fields, depth + 1))
            case {"variable": number}:
                return pick(self._variables, number)
            case {"array": number}:
                return pick(self._constants, number)
            case {"float": "inf" | "-inf" | "nan" as name}:
                return float(name)
            case {"ellipsis": None}:
                return ...
            case dict():
                raise StriateError("its script has an argument of an unknown kind")
        return value


def _entries(value: Any, count: int, what: str) -> list[Any]:
    if len(expect(value, list, what)) != count:
        raise StriateError(f"{what} does not have {count} entries")
    return value


def _checked(kind: Any, /, **fields: Any) -> Any:
    """The record, if its fields have their declared types. Some are known only when the script runs."""
    if kind is Graph:
        nodes = (*fields["inputs"], *fields["outputs"])
        fits = not fields["updates"] and all(isinstance(node, Node) for node in nodes)
    else:
        fits = all(_is_of(hint, fields[name]) for name, hint in option_types(kind).items() if name in fields)
    if not fits:
        raise StriateError(f"the script gives {kind.__name__} options of the wrong types")
    return kind(**fields)


def _is_of(hint: Any, value: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(hints) == len(value) and all(map(_is_of, hints, value))
    if origin is Literal:
        return value in arguments
    if hint is float:
        return isinstance(value, int | float)
    return isinstance(value, np.ndarray if hint == Array else hint)
