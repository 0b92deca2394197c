"""What a model is made of at one input size: a graph with an open batch axis, variables and layers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from striate.errors import StriateError
from striate.graph import BATCH, FLOAT, Graph, Input, Node, Read, Shape, Variable, bind, rebuild, tracing
from striate.graph.memory import require_memory
from striate.nn.script import Script, SizeRefusal
from striate.nn.transposes import cancel_transposes
from striate.ops import BatchNorm, Dropout

ROOT = "net"  # the path of the outermost layer


class Tap(NamedTuple):
    """One use of a layer: its class's name, and its output."""

    kind: str
    output: Node


@dataclass(frozen=True, eq=False)
class Network:
    """A model at one input size."""

    graph: Graph
    variables: dict[str, Variable]
    layers: dict[str, Tap]  # in the order in which they finish, so a container follows its contents
    script: Script | None = None  # which gives the graph at other sizes
    fixed_by: str = ""  # if there is no script, the layer that prevented one, where that is known
    training: Network | None = None  # what runs in training, if some layer asks which mode it is in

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

    @staticmethod
    def by_paths(graph: Graph, variables: Mapping[str, Variable], kinds: Mapping[str, str]) -> Network:
        """For a graph that no layer objects made. The nodes that share a path make one layer."""
        return Network.assembled(graph, variables, _layers_by_path(graph.nodes, kinds))

    @staticmethod
    def replayed(script: Script, inputs: tuple[Node, ...], variables: Mapping[str, Variable]) -> Network:
        with tracing() as trace:
            outputs, layers, _ = script.replay(inputs)
        if not outputs or not all(isinstance(x, Node) for x in [*outputs, *(y for _, y in layers.values())]):
            raise StriateError("the model's script gives something that is no traced value")
        taps = {path: Tap(*layer) for path, layer in layers.items()}
        network = Network.assembled(Graph(inputs, tuple(outputs), trace.updates), variables, taps)
        return replace(network, script=script)

    def resized(self, shapes: Sequence[Shape]) -> Network:
        """This mode's network for samples of other shapes, over the same variables."""
        if self.script is None:
            if self.fixed_by:
                raise SizeRefusal(f"{self.fixed_by} does something that cannot be repeated at another size")
            raise SizeRefusal(
                "it holds a graph for that size alone; to take others, import it from a file with open axes, "
                "or build it from its layers with st.Model(net, input_shape, values=model.variables)"
            )
        pairs = zip(shapes, self.graph.inputs, strict=True)
        inputs = tuple(Input((BATCH, *shape), x.dtype)() for shape, x in pairs)
        network = Network.replayed(self.script, inputs, self.variables)
        if not self.script.is_imported:
            return network
        kinds = {path: tap.kind for path, tap in self.layers.items()}
        tidied = Network.by_paths(cancel_transposes(network.graph), self.variables, kinds)
        return replace(tidied, script=self.script)

    @property
    def script_of_layers(self) -> Script | None:
        """The script, if it can be cut at a layer or become part of another."""
        return None if self.script is None or self.script.is_imported else self.script

    def with_training(self, training: Network) -> Network:
        variables = {**self.variables, **training.variables}
        return replace(self, variables=variables, training=replace(training, variables=variables))

    def in_mode(self, training: bool) -> Network:
        return self.training if training and self.training is not None else self

    @cached_property
    def input_shapes(self) -> tuple[Shape, ...]:
        return tuple(map(of_one_sample, self.graph.inputs))

    @cached_property
    def has_open_batch(self) -> bool:
        return all(x.plain_shape[:1] == (BATCH,) for x in self.graph.inputs)

    @cached_property
    def has_modes(self) -> bool:
        nodes = self.graph.nodes
        return self.training is not None or any(isinstance(node.op, BatchNorm | Dropout) for node in nodes)

    @cached_property
    def weights(self) -> list[Variable]:
        """The variables that are learned, or would be if they were not frozen."""
        state: set[Variable] = set()
        for graph in {self.graph, self.in_mode(training=True).graph}:
            state.update(graph.updates)
            for node in graph.nodes:
                if isinstance(node.op, BatchNorm):
                    statistics = Graph((), node.inputs[3:])
                    state.update(statistics.variables)
        return [x for x in self.variables.values() if x.dtype == FLOAT and x not in state]

    @cached_property
    def largest_value(self) -> int:
        return largest_value(self.graph)

    def require_fit(self) -> None:
        stored = sum(variable.nbytes for variable in self.variables.values())
        require_memory(stored + self.largest_value, "with its weights and one sample, this network")

    def output_of(self, path: str) -> Node:
        if path not in self.layers:
            nearest = ", ".join(get_close_matches(str(path), self.layers, cutoff=0))
            raise StriateError(f"the model has no layer {path!r}; the nearest paths are {nearest}")
        return self.layers[path].output

    def until(self, path: str) -> Network:
        output, paths = self.output_of(path), list(self.layers)
        layers = {name: self.layers[name] for name in paths[: paths.index(path) + 1]}
        graph = Graph(self.graph.inputs, (output,), self._updates_for(Graph(self.graph.inputs, (output,))))
        script = self.script_of_layers.until(path) if self.script_of_layers else None
        part = self._part(graph, layers, script, path)
        return part if self.training is None else part.with_training(self.training.until(path))

    def after(self, path: str) -> Network:
        cut = self.output_of(path)
        entry = Input(cut.shape, cut.dtype)()
        rest = Graph((cut,), self.graph.outputs, self._updates_for(Graph((cut,), self.graph.outputs)))
        if set(rest.nodes) & set(self.graph.inputs) - {cut}:
            raise StriateError(f"the model cannot be cut at {path}, since a branch passes round it")
        copies = rebuild(rest.roots, {cut: entry})
        later = {name: tap for name, tap in self.layers.items() if tap.output is not cut}
        layers = {name: Tap(kind, copies[node]) for name, (kind, node) in later.items() if node in copies}
        updates = {variable: copies[value] for variable, value in rest.updates.items()}
        graph = Graph((entry,), tuple(copies[node] for node in rest.outputs), updates)
        script = self.script_of_layers.after(path) if self.script_of_layers else None
        part = self._part(graph, layers, script, path)
        return part if self.training is None else part.with_training(self.training.after(path))

    def _updates_for(self, part: Graph) -> dict[Variable, Node]:
        """The updates of the variables that a part of the graph reads."""
        return {x: self.graph.updates[x] for x in part.variables if x in self.graph.updates}

    def _part(self, graph: Graph, layers: Mapping[str, Tap], script: Script | None, cut: str) -> Network:
        used = set(graph.variables)
        part = Network.assembled(graph, {name: x for name, x in self.variables.items() if x in used}, layers)
        if script is not None:
            return replace(part, script=script)
        if self.script_of_layers is None:
            return replace(part, fixed_by=self.fixed_by)
        return replace(part, fixed_by=f"a layer that uses lengths from across {cut}")


def largest_value(graph: Graph) -> int:
    """The bytes of the largest value that one sample gives rise to."""
    computed = (node for node in graph.nodes if not isinstance(node.op, Read))
    return max((bind(node.nbytes, 1) for node in computed), default=0)


def of_one_sample(node: Node) -> Shape:
    shape = node.plain_shape
    return tuple(bind(length, 1) for length in (shape[1:] if shape[:1] == (BATCH,) else shape))


def _layers_by_path(nodes: Iterable[Node], kinds: Mapping[str, str]) -> dict[str, Tap]:
    """A layer for each path. Its output is the path's last node, and its kind that of the first."""
    layers: dict[str, Tap] = {}
    for node in nodes:
        if node.path and node.inputs:
            kind = kinds.get(node.path) or str(getattr(node.op, "name", type(node.op).__name__))
            if node.path in layers:
                kind = layers.pop(node.path).kind  # and it goes back in at the end
            layers[node.path] = Tap(kind, node)
    return layers
