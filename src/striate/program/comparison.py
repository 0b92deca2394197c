"""Whether two traces recorded the same computation."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from striate.graph import FLOAT, Constant, Graph, Node, Variable

Identity = Callable[[Variable], Hashable]


def differing_numbers(first: Graph, second: Graph, identity: Identity = id) -> set[int] | None:
    """Where in `nodes` the graphs hold different float scalars. None, if they differ in any other way."""
    if _outline(first, identity) != _outline(second, identity):
        return None
    pairs = enumerate(zip(first.nodes, second.nodes, strict=True))
    return {at for at, (a, b) in pairs if _is_number(a) and _key(a.op, identity) != _key(b.op, identity)}


def _is_number(node: Node) -> bool:
    return isinstance(node.op, Constant) and node.ndim == 0 and node.dtype == FLOAT


def _outline(graph: Graph, identity: Identity) -> list[Any]:
    """All but the values of the float scalars."""
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    return [
        [None if _is_number(node) else _key(node.op, identity) for node in graph.nodes],
        [[numbers[x] for x in node.inputs] for node in graph.nodes],
        [numbers.get(node) for node in graph.inputs],
        [numbers[node] for node in graph.outputs],
        [(identity(variable), numbers[node]) for variable, node in graph.updates.items()],
    ]


def _key(value: Any, identity: Identity) -> Any:
    """A primitive or one of its options, in a form that compares by value."""
    if isinstance(value, Variable):
        return identity(value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, Graph):
        return _outline(value, identity), [_key(x.op, identity) for x in value.nodes if _is_number(x)]
    if dataclasses.is_dataclass(value):
        return type(value), [_key(getattr(value, x.name), identity) for x in dataclasses.fields(value)]
    return repr(value)
