"""A graph, and the walks that order and rewrite one. None recurses, so depth is no limit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from striate.forks import cached_property
from striate.graph.node import Node, Op, scope
from striate.graph.shapes import bind, describe
from striate.graph.variable import Read, Variable

Rewrite = Callable[[Node], Node]


def topological(roots: Iterable[Node], stop: Iterable[Node] = ()) -> list[Node]:
    """The roots and all that they depend on, in the order made. The walk does not go behind `stop`."""
    found = set(roots)
    pending, boundary = list(found), set(stop)
    while pending:
        node = pending.pop()
        if node not in boundary:
            fresh = set(node.inputs) - found
            found |= fresh
            pending += fresh
    return sorted(found, key=lambda node: node.serial)


def rebuild(
    roots: Iterable[Node],
    given: Mapping[Node, Node] | None = None,
    rewrite: Rewrite = lambda node: node,
    batch: int | None = None,
    rename: Callable[[str], str] = str,
) -> dict[Node, Node]:
    """Copy a graph, and return each node's copy.

    Nodes in `given` are replaced. Every other is copied and passed through `rewrite`. With `batch`, the open
    batch axis takes that length. `rename` gives each copy its layer path.
    """
    copies = dict(given or {})
    for node in topological(roots, stop=copies):
        if node not in copies:
            op = node.op if batch is None else _bind_op(node.op, batch)
            with scope(rename(node.path), backward=node.backward):
                copies[node] = rewrite(op(*(copies[x] for x in node.inputs)))
    return copies


def _bind_op(op: Any, batch: int) -> Op:
    """Every option that can hold the batch axis is called `shape`."""
    return replace(op, shape=tuple(bind(n, batch) for n in op.shape)) if hasattr(op, "shape") else op


@dataclass(frozen=True, eq=False)
class Graph:
    """A function from inputs to outputs, which may also give variables new values."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    updates: Mapping[Variable, Node] = field(default_factory=dict)

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs, *self.updates.values()]

    @cached_property
    def nodes(self) -> list[Node]:
        return topological(self.roots, stop=self.inputs)

    @cached_property
    def variables(self) -> list[Variable]:
        """The variables that the graph reads, in order of first use."""
        return list(dict.fromkeys(node.op.variable for node in self.nodes if isinstance(node.op, Read)))

    def rewritten(self, rewrite: Rewrite) -> "Graph":
        """The graph with each node passed through `rewrite`, after its inputs have been."""
        copies = {x: x for x in self.inputs}
        for node in self.nodes:
            if node not in copies:
                with scope(node.path, backward=node.backward):
                    copies[node] = rewrite(node.with_inputs(tuple(copies[x] for x in node.inputs)))
        updates = {variable: copies[node] for variable, node in self.updates.items()}
        return Graph(self.inputs, tuple(copies[node] for node in self.outputs), updates)

    def substituted(self, given: Mapping[Node, Node], more_inputs: Iterable[Node]) -> "Graph":
        """The graph with some nodes replaced, by values that may depend on further inputs."""
        copies = rebuild(self.roots, {**{x: x for x in self.inputs}, **given})
        updates = {variable: copies[node] for variable, node in self.updates.items()}
        return Graph((*self.inputs, *more_inputs), tuple(copies[node] for node in self.outputs), updates)

    def __str__(self) -> str:
        names = {node: f"%{number}" for number, node in enumerate(self.nodes)}
        lines = []
        for node in self.nodes:
            op = node.op if node.inputs else type(node.op).__name__  # a constant's repr holds its array
            operands = " ".join(names[x] for x in node.inputs)
            lines.append(f"{names[node]} {describe(node.shape)} = {op} {operands}  {node.path}".rstrip())
        lines += [f"{variable.name} <- {names[node]}" for variable, node in self.updates.items()]
        return "\n".join([*lines, f"return {' '.join(names[node] for node in self.outputs)}"])


def expand(graph: Graph) -> Graph:
    """The graph in the primitives that back ends lower."""
    while any(type(node.op).expand is not Op.expand for node in graph.nodes):
        graph = graph.rewritten(lambda node: node.op.expand(node))
    return graph
