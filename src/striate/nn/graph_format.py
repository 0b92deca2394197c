"""A graph as plain JSON, and back.

Reading trusts nothing, since kernels check no bounds: each option must have its declared type, and each node
passes through the same shape rule as one that a user traces.
"""

import dataclasses
import functools
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from striate import graph as core
from striate import ops
from striate.errors import StriateError
from striate.graph import BATCH, Array, Graph, Input, Node, Op, Read, Variable, bind, is_open, scope

MAX_NODES = 200_000
MAX_AXES = 12
MAX_NUMBER = 2**40  # bounds each whole-number option, and the elements of a value for one sample
MAX_PADDING = 2**16  # on each side of a window's input, which bounds the window too
MAX_RULE_DEPTH = 8  # of gradient rules within gradient rules

# The names of these classes and of their fields are the file format. Left out are the primitives that only
# a backward pass holds and that trust their operands' values.
PRIMITIVES: dict[str, type[Op]] = {
    op.__name__: op
    for op in (
        core.Broadcast, core.Cast, core.Constant, core.CustomGradient, core.Elementwise, core.Embed,
        core.Gather, core.Input, core.MatMul, core.Read, core.Reduce, core.Reshape, core.Scatter, core.Size,
        core.Slice, core.StackedMatMul, core.StopGradient, core.Transpose, ops.AllSum, ops.ArgSort,
        ops.Attention, ops.AttentionGradient, ops.BatchNorm, ops.Concatenate, ops.Conv, ops.ConvInputGradient,
        ops.ConvWeightGradient, ops.CumulativeSum, ops.Draw, ops.Dropout, ops.GroupNorm, ops.InRange,
        ops.LayerNorm, ops.MaxPool, ops.Pad, ops.PadGradient, ops.PixelShuffle, ops.PixelUnshuffle, ops.Print,
        ops.Sample, ops.SampleGradient, ops.SumPool, ops.SumPoolGradient,
    )
}  # fmt: skip

Kind = TypeVar("Kind")


def expect(value: Any, kind: type[Kind], what: str) -> Kind:
    if type(value) is not kind:
        raise StriateError(f"{what} is not of type {kind.__name__}")
    return value


def pick(items: list[Kind], number: Any) -> Kind:
    if not 0 <= expect(number, int, "a reference") < len(items):
        raise StriateError(f"a reference to item {number} of {len(items)} is out of range")
    return items[number]


def text(value: Any, what: str) -> str:
    """Names reach terminals, where a control character would be a command."""
    if not expect(value, str, what).isprintable():
        raise StriateError(f"{what} holds a control character")
    return value


class Writer:
    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self._variables = {variable: number for number, variable in enumerate(variables.values())}
        self.constants: list[Array] = []
        self.numbers: dict[Node, int] = {}

    def graph(self, graph: Graph) -> dict[str, Any]:
        numbers = {node: n for n, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}
        nodes = [self._node(node, numbers) for node in numbers]
        self.numbers = numbers
        return {
            "nodes": nodes,
            "inputs": [numbers[node] for node in graph.inputs],
            "outputs": [numbers[node] for node in graph.outputs],
            "updates": [[self._variables[x], numbers[node]] for x, node in graph.updates.items()],
        }

    def _node(self, node: Node, numbers: Mapping[Node, int]) -> dict[str, Any]:
        name = type(node.op).__name__
        if PRIMITIVES.get(name) is not type(node.op):
            raise StriateError(f"{node.path or 'the model'} uses {name}, which a model file cannot hold")
        inputs = [numbers[x] for x in node.inputs]
        return {"op": name, "options": self._option(node.op), "inputs": inputs, "path": node.path}

    def _option(self, value: Any) -> Any:
        if isinstance(value, Graph):
            return self.graph(value)
        if isinstance(value, core.Constant):
            self.constants.append(value.array)
            return {"array": len(self.constants) - 1}
        if dataclasses.is_dataclass(value):
            return {
                field.name: self._option(getattr(value, field.name)) for field in dataclasses.fields(value)
            }
        if isinstance(value, Variable):
            return self._variables[value]
        if isinstance(value, tuple | list):
            return [self._option(item) for item in value]
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, int) and is_open(value):
            return {"batch": value // BATCH}
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Reader:
    def __init__(self, variables: list[Variable], constants: list[Array]) -> None:
        self._variables, self._constants = variables, constants
        self._room, self._depth = MAX_NODES, 0
        self.nodes: list[Node] = []

    def graph(self, document: Any) -> Graph:
        entries = expect(expect(document, dict, "the graph").get("nodes"), list, "the list of nodes")
        self._room -= len(entries)
        if self._room < 0 or self._depth > MAX_RULE_DEPTH:
            raise StriateError(f"it has over {MAX_NODES:,} nodes, or rules nested over {MAX_RULE_DEPTH} deep")
        nodes: list[Node] = []
        for entry in entries:
            nodes.append(self._node(expect(entry, dict, "a node"), nodes))
        inputs, outputs = (_picked(nodes, document.get(key), key) for key in ("inputs", "outputs"))
        declared = {node for node in nodes if isinstance(node.op, Input)}
        if not outputs or set(inputs) != declared or len(inputs) != len(declared):
            raise StriateError("a graph must have an output, and list each of its inputs once")
        updates = dict(self._update(pair, nodes) for pair in expect(document.get("updates"), list, "updates"))
        self.nodes = nodes
        return Graph(inputs, outputs, updates)

    def _update(self, pair: Any, nodes: list[Node]) -> tuple[Variable, Node]:
        if len(expect(pair, list, "an update")) != 2:
            raise StriateError("an update is not a pair")
        variable, value = pick(self._variables, pair[0]), pick(nodes, pair[1])
        if (variable.shape, variable.dtype) != (value.shape, value.dtype):
            raise StriateError(f"the update of {variable.name} has another shape or dtype")
        return variable, value

    def _node(self, entry: dict[str, Any], earlier: list[Node]) -> Node:
        name = expect(entry.get("op"), str, "a node's op")
        if name not in PRIMITIVES:
            raise StriateError(f"it uses the unknown primitive {name!r}")
        op = self._record(PRIMITIVES[name], entry.get("options"))
        inputs = _picked(earlier, entry.get("inputs"), "a node's inputs")
        if hasattr(op, "window") and max(map(max, op.window.padding)) > MAX_PADDING:
            raise StriateError(f"node {len(earlier)} ({name}) has padding of over {MAX_PADDING:,}")
        is_leaf = isinstance(op, Input | Read | core.Constant | core.Size | ops.Draw)
        if is_leaf == bool(inputs) or (isinstance(op, Read) and self._depth):
            raise StriateError(f"node {len(earlier)} ({name}) cannot stand where it does")
        try:
            with scope(text(entry.get("path"), "a node's path")):
                node = op(*inputs)
        except ValueError as error:  # a shape rule's refusal, or the wrong number of inputs
            raise StriateError(f"node {len(earlier)} ({name}): {error}") from None
        if node.ndim > MAX_AXES or math.prod(bind(length, 1) or 1 for length in node.shape) > MAX_NUMBER:
            raise StriateError(f"node {len(earlier)} has over {MAX_AXES} axes or {MAX_NUMBER:,} elements")
        return node

    def _record(self, kind: Any, options: Any) -> Any:
        hints = option_types(kind)
        if expect(options, dict, f"the options of {kind.__name__}").keys() != hints.keys():
            raise StriateError(f"{kind.__name__} must have exactly the options {list(hints)}")
        return kind(**{name: self._option(name, hint, options[name]) for name, hint in hints.items()})

    def _option(self, name: str, hint: Any, value: Any) -> Any:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is tuple:
            items = expect(value, list, name)
            kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
            if len(items) != len(kinds) or len(items) > MAX_AXES:
                raise StriateError(f"{name} cannot have {len(items)} entries")
            return tuple(self._option(name, kind, item) for kind, item in zip(kinds, items, strict=True))
        if origin is Literal:
            if value not in arguments:
                raise StriateError(f"{name} must be one of {arguments}")
            return value
        if hint is Graph:
            self._depth += 1
            rule = self.graph(value)
            self._depth -= 1
            return rule
        if dataclasses.is_dataclass(hint):
            return self._record(hint, value)
        if hint is Variable:
            return pick(self._variables, value)
        if name == "array":
            return pick(self._constants, value)
        return _scalar(name, hint, value)


def _picked(nodes: list[Node], numbers: Any, what: str) -> tuple[Node, ...]:
    return tuple(pick(nodes, number) for number in expect(numbers, list, what))


@functools.cache
def option_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _scalar(name: str, hint: Any, value: Any) -> Any:
    if hint is str:
        return text(value, name)
    if hint is bool:
        return expect(value, bool, name)
    if hint is float:
        if type(value) is float or value in ("inf", "-inf", "nan"):  # which JSON has no numbers for
            return float(value)
        return float(_whole(name, value))
    if name == "shape" and type(value) is dict:
        return BATCH * _whole(name, value.get("batch"))
    return _whole(name, value)


def _whole(name: str, value: Any) -> int:
    if abs(expect(value, int, name)) > MAX_NUMBER:
        raise StriateError(f"{name} is past the limit of {MAX_NUMBER:,}")
    return value
