"""A network together with its weights."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import ShapeError, TraceError
from striate.functional.options import whole_number
from striate.graph import Array, Graph, Node, Shape, Variable, as_node, current_trace
from striate.nn import model_file
from striate.nn.building import Builder, build, current_builder
from striate.nn.containers import Part, as_layer
from striate.nn.inlining import inline, one_or_all
from striate.nn.layer import Layer
from striate.nn.network import ROOT, Network, Tap, layers_by_path
from striate.nn.running import Runner
from striate.nn.summary import Summary, of_one_sample, summarize
from striate.nn.tensor_file import FilePath
from striate.program import Compiled, compile

_SELECTIONS_KEPT = 4  # sets of layers whose activations keep their programs


class Model(Layer):
    """Sizes the weights of `net` for samples of `input_shape`, (*space, channels), and draws them by `seed`.

    Variables whose paths are in `values` start from those instead. A model can be a layer of another, which
    then starts from a copy of its variables.
    """

    def __init__(
        self,
        net: Part,
        input_shape: Iterable[int],
        *,
        seed: int | None = 0,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if not isinstance(input_shape, Iterable):
            raise ShapeError(f"input_shape must be a tuple, such as (28, 28, 1), not {input_shape!r}")
        shape = tuple(whole_number("each length of input_shape", length) for length in input_shape)
        self._network = build(as_layer(net), shape, seed, values or {})

    @classmethod
    def _of(cls, network: Network) -> Self:
        model = cls.__new__(cls)
        model._network = network
        return model

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        variables: Mapping[str, Variable] | None = None,
        kinds: Mapping[str, str] | None = None,
    ) -> Self:
        """A model of a graph that was traced by hand.

        The nodes that share a path make one layer. `kinds` gives the summary's name for it, by that path.
        """
        network = Network.assembled(graph, variables or {}, layers_by_path(graph.nodes, kinds or {}))
        network.require_fit()
        return cls._of(network)

    @property
    def graph(self) -> Graph:
        return self._network.graph

    @property
    def input_shape(self) -> Shape:
        """The shape of the first input, without the batch axis."""
        return of_one_sample(self.graph.inputs[0])

    @property
    def output_shape(self) -> Shape:
        """The shape of the first output, without the batch axis."""
        return of_one_sample(self.graph.outputs[0])

    @property
    def layers(self) -> dict[str, Tap]:
        """Each layer's kind and output node, by path. A container follows its contents."""
        return dict(self._network.layers)

    @property
    def variables(self) -> dict[str, Variable]:
        """Every variable by its path, running statistics too."""
        return dict(self._network.variables)

    @property
    def weights(self) -> list[Variable]:
        """The parameters and the frozen variables that could become parameters, in order of first use."""
        return list(self._network.weights)

    @property
    def parameters(self) -> list[Variable]:
        """The trainable variables, in order of first use."""
        return [variable for variable in self._network.weights if variable.trainable]

    def freeze(self, frozen: bool = True) -> Self:
        """Stop the training of all the weights, or with False resume it."""
        for variable in self._network.weights:
            variable.trainable = not frozen
        return self

    def __call__(self, *inputs: Any, training: bool | None = None) -> Any:
        """The output for a batch: an array for arrays, and a traced value in a compiled function."""
        if not training and current_trace() is None:
            outputs = self._evaluate(inputs)
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        return self.trace(*inputs, training=training, layers=())[0]

    def forward(self, x: Any, /) -> Any:
        return self(x)

    def activations(
        self, *inputs: Any, training: bool | None = None, layers: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """Each layer's output by its path, or those of the given `layers` alone."""
        if training or current_trace() is not None:
            return self.trace(*inputs, training=training, layers=layers)[1]
        paths = self._selected(layers)
        runner = self._selections.get(paths)
        if runner is None:
            graph = Graph(self.graph.inputs, tuple(map(self._network.output_of, paths)))
            runner = Runner(graph, self._network.largest_value * len(paths))
            self._selections = dict([*self._selections.items(), (paths, runner)][-_SELECTIONS_KEPT:])
        return dict(zip(paths, runner(inputs), strict=True))

    def trace(
        self, *inputs: Any, training: bool | None = None, layers: Iterable[str] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """The output and the activations of one pass. In a compiled function, `grad` can relate the two."""
        paths, trace = self._selected(layers), current_trace()
        if trace is None:
            return self._compiled_trace(*map(np.asarray, inputs), training=training, layers=paths)
        nodes = [as_node(x) for x in inputs]
        if (builder := current_builder()) is not None:
            copies: dict[Node, Node] = {}
            builder.enter(self, (), lambda: self._as_layer(builder, nodes, training, copies))
        else:
            copies = inline(self.graph, nodes, training)
            if training is None and self._network.has_modes:
                trace.modeless.update(self._network.weights)
        output = one_or_all([copies[node] for node in self.graph.outputs])
        return output, {path: copies[self._network.output_of(path)] for path in paths}

    def _as_layer(
        self, builder: Builder, inputs: Sequence[Node], training: bool | None, copies: dict[Node, Node]
    ) -> Any:
        if training:
            raise TraceError("a model used as a layer trains when the outer model does; leave `training` out")
        outer = builder.path
        stand_ins = {
            x: builder.variable(self, _suffix(name), x.shape, x.dtype, x.storage, x.trainable)
            for name, x in self._network.variables.items()
        }
        copies |= inline(self.graph, inputs, training, stand_ins, lambda path: outer + _suffix(path))
        for variable, value in self.graph.updates.items() if training is None else ():
            stand_ins[variable].assign(copies[value])
        for path, (kind, node) in self._network.layers.items():
            builder.layers[outer + _suffix(path)] = Tap(kind, copies[node])
        return one_or_all([copies[node] for node in self.graph.outputs])

    def _selected(self, layers: Iterable[str] | None) -> tuple[str, ...]:
        if layers is not None:
            return (layers,) if isinstance(layers, str) else tuple(layers)
        taps = self._network.layers
        return tuple(path for path, tap in taps.items() if path != ROOT or tap.output.path == ROOT)

    @cached_property
    def _evaluate(self) -> Runner:
        return Runner(Graph(self.graph.inputs, self.graph.outputs), self._network.largest_value)

    @cached_property
    def _selections(self) -> dict[tuple[str, ...], Runner]:
        return {}

    @cached_property
    def _compiled_trace(self) -> Compiled:
        return compile(self.trace)

    def until(self, path: str) -> Self:
        """The model that ends with the layer at `path`. It shares this model's variables."""
        return self._of(self._network.until(path))

    def after(self, path: str) -> Self:
        """The model that takes the output of the layer at `path`. It shares this model's variables."""
        return self._of(self._network.after(path))

    def copy(self) -> Self:
        """A model with the same graph and its own copy of every variable."""
        return copy.deepcopy(self)

    def summary(self) -> Summary:
        """Each layer's shape, weights, work and receptive field. It compiles nothing."""
        return summarize(self._network)

    def save(
        self, path: FilePath, *, metadata: Any = None, extras: Mapping[str, Array] | None = None
    ) -> None:
        """Write the graph and variables to one safetensors file, with JSON `metadata` and named arrays."""
        model_file.save(path, self._network, metadata, extras or {})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved model. It needs none of the code that defined the network, and runs none."""
        return cls.load_with_metadata(path)[0]

    @classmethod
    def load_with_metadata(cls, path: FilePath) -> tuple[Self, Any]:
        return cls.load_with_extras(path)[:2]

    @classmethod
    def load_with_extras(cls, path: FilePath) -> tuple[Self, Any, dict[str, Array]]:
        network, metadata, extras = model_file.load(path)
        return cls._of(network), metadata, extras

    def __getstate__(self) -> Any:
        # Flat, because pickle would recurse through the nodes of a deep graph.
        return *model_file.describe_network(self._network), self._network.variables

    def __setstate__(self, state: Any) -> None:
        self._network = model_file.restore_network(*state)

    def __repr__(self) -> str:
        count = sum(variable.size for variable in self._network.weights)
        return f"<Model {self.input_shape} -> {self.output_shape}, {count:,} parameters>"


def _suffix(path: str) -> str:
    """What a path adds to that of the layer that holds its model."""
    inside = path == ROOT or path.startswith((f"{ROOT}.", f"{ROOT}["))
    return path.removeprefix(ROOT) if inside or not path else f".{path}"
