"""What a model is made of: one graph with an open batch axis, its variables, and its layers' outputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from striate.errors import StriateError
from striate.graph import FLOAT, Graph, Input, Node, Read, Variable, bind, rebuild
from striate.graph.memory import require_memory
from striate.ops import BatchNorm, Dropout

ROOT = "net"  # the path of the outermost layer


class Tap(NamedTuple):
    """One use of a layer."""

    kind: str
    output: Node


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph
    variables: dict[str, Variable]
    layers: dict[str, Tap]  # in the order in which they finish, so a container follows its contents

    @staticmethod
    def assembled(graph: Graph, variables: Mapping[str, Variable], layers: Mapping[str, Tap]) -> Network:
        """Variables that the graph uses and nobody named go by their own names. Unused layers are dropped."""
        nodes = {*graph.nodes, *graph.inputs}
        if any(isinstance(node.op, Input) for node in nodes - set(graph.inputs)):
            raise StriateError("the network uses a traced value that does not come from its input")
        named, known = dict(variables), set(variables.values())
        for variable in dict.fromkeys([*graph.variables, *graph.updates]):
            if variable not in known:
                named[f"{variable.name}#{len(named)}" if variable.name in named else variable.name] = variable
        return Network(graph, named, {path: tap for path, tap in layers.items() if tap.output in nodes})

    @cached_property
    def has_modes(self) -> bool:
        return any(isinstance(node.op, BatchNorm | Dropout) for node in self.graph.nodes)

    @cached_property
    def weights(self) -> list[Variable]:
        """The variables that are learned, or would be if they were not frozen."""
        state = set(self.graph.updates)
        for node in self.graph.nodes:
            if isinstance(node.op, BatchNorm):
                statistics = Graph((), node.inputs[3:])
                state.update(statistics.variables)
        return [x for x in self.variables.values() if x.dtype == FLOAT and x not in state]

    @cached_property
    def largest_value(self) -> int:
        """The bytes of the largest value that one sample gives rise to."""
        computed = (node for node in self.graph.nodes if not isinstance(node.op, Read))
        return max((bind(node.nbytes, 1) for node in computed), default=0)

    def require_fit(self) -> None:
        stored = sum(variable.nbytes for variable in self.variables.values())
        require_memory(stored + self.largest_value, "with its weights and one sample, this network")

    def output_of(self, path: str) -> Node:
        if path not in self.layers:
            nearest = ", ".join(get_close_matches(str(path), self.layers, cutoff=0))
            raise StriateError(f"the model has no layer {path!r}; the nearest paths are {nearest}")
        return self.layers[path].output

    def until(self, path: str) -> Network:
        graph = Graph(self.graph.inputs, (self.output_of(path),))
        paths = list(self.layers)
        return self._part(graph, {name: self.layers[name] for name in paths[: paths.index(path) + 1]})

    def after(self, path: str) -> Network:
        cut = self.output_of(path)
        entry = Input(cut.shape, cut.dtype)()
        rest = Graph((cut,), self.graph.outputs)
        if set(rest.nodes) & set(self.graph.inputs) - {cut}:
            raise StriateError(f"the model cannot be cut at {path}, since a branch passes round it")
        copies = rebuild(rest.outputs, {cut: entry})
        later = {name: tap for name, tap in self.layers.items() if tap.output is not cut}
        layers = {name: Tap(kind, copies[node]) for name, (kind, node) in later.items() if node in copies}
        return self._part(Graph((entry,), tuple(copies[node] for node in rest.outputs)), layers)

    def _part(self, graph: Graph, layers: Mapping[str, Tap]) -> Network:
        used = set(graph.variables)
        return Network.assembled(graph, {name: x for name, x in self.variables.items() if x in used}, layers)


def layers_by_path(nodes: Iterable[Node], kinds: Mapping[str, str]) -> dict[str, Tap]:
    """Layers for a graph that no layer objects made: each path's last node, named after its first."""
    layers: dict[str, Tap] = {}
    for node in nodes:
        if node.path and node.inputs:
            kind = kinds.get(node.path) or str(getattr(node.op, "name", type(node.op).__name__))
            layers[node.path] = Tap(layers.pop(node.path, Tap(kind, node)).kind, node)
    return layers
