"""A network together with its weights."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from striate.errors import ShapeError, TraceError
from striate.graph import FLOAT, INT, Array, Graph, Node, Shape, Trace, Variable, as_node, current_trace
from striate.graph.leaves import canonical_dtype
from striate.nn import model_file
from striate.nn.building import Builder, current_builder
from striate.nn.containers import Part, as_layer
from striate.nn.evaluation import Evaluator
from striate.nn.habits import Parameters
from striate.nn.inlining import inline, one_or_all
from striate.nn.layer import Layer
from striate.nn.nesting import nest
from striate.nn.network import ROOT, Network, Tap, of_one_sample
from striate.nn.sizes import InputShape, Rerun, Shapes, Sizes, sample_shapes
from striate.nn.source import Source
from striate.nn.summary import Summary, summarize
from striate.nn.tensor_file import FilePath
from striate.program import Compiled, compile


class _Origin(NamedTuple):
    """The Python layers that a model came from. One that was loaded or imported has none."""

    source: Source
    make: Callable[[], Network]  # the model's network, from the source as it is now


class Model(Layer):
    """A network together with its weights.

    `model(x)` evaluates a batch of arrays. Inside a compiled function, `model(x, training=True)` is a traced
    forward pass that can be differentiated. A model takes any batch size, and any spatial size that its
    layers allow. It can be a layer of another model, which then starts from a copy of its variables.

    Layers and variables are named by paths, such as `net[0]` and `net.head.weight`, which `summary` shows.

    Args:
        net: A layer, or a function of traced values.
        input_shape: The shape of one sample, `(*space, channels)`, which sizes the weights. For several
            inputs, a list of shapes.
        input_dtype: A dtype, or a list with one for each input. By default an input holds floats, unless it
            goes only to an `Embedding`.
        seed: Decides the first weights and dropout's random numbers. None takes one from the operating
            system.
        values: First values for some variables, by path, in place of their initialisers.
    """

    def __init__(
        self,
        net: Part,
        input_shape: InputShape,
        *,
        input_dtype: DTypeLike | Sequence[DTypeLike] | None = None,
        seed: int | None = 0,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if (trace := current_trace()) is not None and trace.is_program:
            raise TraceError(
                "a Model made inside a compiled function would keep its weights from call to call, "
                "and lose them whenever the function is traced again; make it outside"
            )
        shapes = sample_shapes(input_shape)
        source = Source(as_layer(net), _dtypes(input_dtype, len(shapes)))
        network = source.build(shapes, seed, values or {})
        self._start(Sizes(network, source.network), _Origin(source, lambda: source.network(shapes)))

    def _start(self, sizes: Sizes, origin: _Origin | None = None) -> None:
        self._sizes, self._origin = sizes, origin
        self._edition = origin.source.edition if origin else 0
        self._evaluator = Evaluator(sizes)

    @classmethod
    def from_network(
        cls, network: Network, rerun: Rerun | None = None, origin: _Origin | None = None
    ) -> Self:
        """For importers: a model of a `Network`. `rerun` serves the sizes that its script refuses."""
        model = cls.__new__(cls)
        model._start(Sizes(network, rerun), origin)
        return model

    def _derived(self, make: Callable[[], Network], rerun: Rerun | None = None) -> Self:
        """A model over the same variables, which follows changes to the same layers."""
        origin = _Origin(self._origin.source, make) if self._origin else None
        return self.from_network(make(), rerun, origin)

    def _current(self) -> Sizes:
        """Follow any change to what the layers' Python reads, such as an attribute of a custom layer."""
        if self._origin is not None and self._origin.source.has_changed_since(self._edition):
            network = self._origin.source.follow(self._origin.make) or self._sizes.network
            self._start(Sizes(network, self._sizes.rerun), self._origin)
        return self._sizes

    @property
    def network(self) -> Network:
        """The graph, script, variables and layers at the model's own size."""
        return self._current().network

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
        network = Network.by_paths(graph, variables or {}, kinds or {})
        network.require_fit()
        return cls.from_network(network)

    @property
    def graph(self) -> Graph:
        """The traced computation at the model's own input size. Print it to see each operation."""
        return self.network.graph

    @property
    def input_shape(self) -> Shape:
        """The shape of the first input, without the batch axis."""
        return of_one_sample(self.graph.inputs[0])

    @property
    def output_shape(self) -> Shape:
        """The shape of the first output, without the batch axis."""
        return of_one_sample(self.graph.outputs[0])

    @property
    def input_shapes(self) -> list[Shape]:
        """The shape of each input, without the batch axis."""
        return list(self.network.input_shapes)

    @property
    def output_shapes(self) -> list[Shape]:
        """The shape of each output, without the batch axis."""
        return [of_one_sample(output) for output in self.graph.outputs]

    @property
    def layers(self) -> dict[str, Tap]:
        """Each layer's kind and output node, by path. A container follows its contents."""
        return dict(self.network.layers)

    @property
    def variables(self) -> dict[str, Variable]:
        """Every variable by its path: the weights, and state such as batch norm's running statistics."""
        return dict(self._sizes.network.variables)

    @property
    def weights(self) -> list[Variable]:
        """The learned variables, frozen or not, in order of first use. Running statistics are left out."""
        return list(self.network.weights)

    @property
    def parameters(self) -> list[Variable]:
        """The weights that are not frozen, in order of first use. This is what an optimiser takes."""
        return Parameters(variable for variable in self.network.weights if variable.trainable)

    def freeze(self, frozen: bool = True) -> Self:
        """Make optimisers skip all the weights, or with False train them again. Returns the model."""
        for variable in self.network.weights:
            variable.trainable = not frozen
        return self

    def __call__(self, *inputs: Any, training: bool | None = None) -> Any:
        """The output for a batch: an array for arrays, and a traced value in a compiled function."""
        if not training and current_trace() is None:
            self._current()
            return one_or_all(self._evaluator.outputs(inputs))
        return self.trace(*inputs, training=training, layers=())[0]

    def evaluator(self, precision: str | None) -> Evaluator:
        """For predictors: what calling the model on arrays does, with programs in this precision."""
        return Evaluator(self._current(), precision)

    def forward(self, *inputs: Any) -> Any:
        """The same as calling the model."""
        return self(*inputs)

    def activations(
        self, *inputs: Any, training: bool | None = None, layers: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """Each layer's output for a batch, as a dict by path. `layers` lists the paths, if not all."""
        if training or current_trace() is not None:
            return self.trace(*inputs, training=training, layers=layers)[1]
        paths = _selected(self._current().at(self._evaluator.shapes_of(inputs)), layers)
        return dict(zip(paths, self._evaluator.activations(inputs, paths), strict=True))

    def trace(
        self, *inputs: Any, training: bool | None = None, layers: Iterable[str] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """The output and the `activations` of one forward pass, as a pair.

        In a compiled function, `st.grad` can then differentiate the output with respect to an activation.
        """
        if (trace := current_trace()) is None:
            paths = None if layers is None else _selected(self.network, layers)
            return self._compiled_trace(*map(np.asarray, inputs), training=training, layers=paths)
        nodes = [as_node(x) for x in inputs]
        shapes = self._current().shapes_in([x.plain_shape for x in nodes])
        if (builder := current_builder()) is not None:
            result = self._as_layer(builder, nodes, shapes, training, layers)
        else:
            result = self._inlined(trace, nodes, shapes, training, layers)
        if self._origin is not None and self._origin.source.watch is not None:
            trace.consulted.append(self._origin.source.watch)
        return result

    def _inlined(
        self,
        trace: Trace,
        inputs: Sequence[Node],
        shapes: Shapes,
        training: bool | None,
        layers: Iterable[str] | None,
    ) -> tuple[Any, dict[str, Node]]:
        network = self._sizes.at(shapes, training=bool(training))
        if any((x.dtype, y.dtype) == (INT, FLOAT) for x, y in zip(network.graph.inputs, inputs, strict=True)):
            raise TraceError("the model takes integers, and was given floats; convert them with .astype(int)")
        copies = inline(network.graph, inputs, training)
        if training is None and self.network.has_modes:
            trace.modeless.update(self.network.weights)
        output = one_or_all([copies[node] for node in network.graph.outputs])
        return output, {path: copies[network.output_of(path)] for path in _selected(network, layers)}

    def _as_layer(
        self,
        builder: Builder,
        inputs: Sequence[Node],
        shapes: Shapes,
        training: bool | None,
        layers: Iterable[str] | None,
    ) -> tuple[Any, dict[str, Node]]:
        if training and not builder.is_training():
            raise TraceError("a model used as a layer trains when the outer model does; leave `training` out")
        activations: dict[str, Node] = {}

        def forward() -> Any:
            is_training = self.network.training is not None and builder.is_training()
            network = self._sizes.at(shapes, training=is_training)
            outputs, found = nest(builder, self, network, inputs)
            for path in _selected(network, layers):
                network.output_of(path)  # names a path that it lacks
                activations[path] = found[path]
            return one_or_all(outputs)

        return builder.enter(self, (), forward, in_evaluation=training is False), activations

    @cached_property
    def _compiled_trace(self) -> Compiled:
        return compile(self.trace)

    def resized(self, input_shape: InputShape) -> Self:
        """A model with another `input_shape`, as for an export. It shares this model's variables."""
        shapes = sample_shapes(input_shape)
        return self._derived(lambda: self._at(shapes), self._at)

    def _at(self, shapes: Shapes) -> Network:
        return self._current().whole(shapes)

    def until(self, path: str) -> Self:
        """The model that ends with the layer at `path`. It shares this model's variables."""
        return self._derived(lambda: self.network.until(path), lambda shapes: self._at(shapes).until(path))

    def after(self, path: str) -> Self:
        """The model that takes the output of the layer at `path`. It shares this model's variables."""
        return self._derived(lambda: self.network.after(path))

    def copy(self) -> Self:
        """A model with the same graph and its own copy of every variable."""
        return copy.deepcopy(self)

    def summary(self, input_shape: InputShape | None = None) -> Summary:
        """A table of each layer's output shape, parameters, multiply-adds and receptive field.

        It is for the model's own input shape unless given another. Nothing is compiled.
        """
        if input_shape is None:
            return summarize(self.network)
        return summarize(self._at(sample_shapes(input_shape)))

    def save(
        self, path: FilePath, *, metadata: Any = None, extras: Mapping[str, Array] | None = None
    ) -> None:
        """Write the network and its variables to one safetensors file.

        `metadata` is anything that JSON can hold. `extras` are further arrays by name, of float32, int64,
        uint8 or bool. `load_with_extras` reads both back.
        """
        model_file.save(path, self.network, metadata, extras or {})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved model. It needs none of the code that defined the network, and runs none."""
        return cls.load_with_metadata(path)[0]

    @classmethod
    def load_with_metadata(cls, path: FilePath) -> tuple[Self, Any]:
        """Read a saved model, and return `(model, metadata)`."""
        return cls.load_with_extras(path)[:2]

    @classmethod
    def load_with_extras(cls, path: FilePath) -> tuple[Self, Any, dict[str, Array]]:
        """Read a saved model, and return `(model, metadata, extras)`."""
        network, metadata, extras = model_file.load(path)
        return cls.from_network(network), metadata, extras

    def __getstate__(self) -> Any:
        # Flat, because pickle would recurse through the nodes of a deep graph.
        return *model_file.describe_network(self.network), self.network.variables

    def __setstate__(self, state: Any) -> None:
        self._start(Sizes(model_file.restore_network(*state)))

    def __repr__(self) -> str:
        count = sum(variable.size for variable in self.network.weights)
        takes, gives = (", ".join(map(str, shapes)) for shapes in (self.input_shapes, self.output_shapes))
        return f"<Model {takes} -> {gives}, {count:,} parameters>"


def _dtypes(input_dtype: Any, count: int) -> list[str | None]:
    given = input_dtype if isinstance(input_dtype, list | tuple) else [input_dtype] * count
    if len(given) != count:
        raise ShapeError(f"input_dtype has {len(given)} entries, and input_shape has {count}")
    return [None if dtype is None else canonical_dtype(dtype) for dtype in given]


def _selected(network: Network, layers: Iterable[str] | None) -> tuple[str, ...]:
    """The paths that were asked for. By default, all but an outermost layer that only holds others."""
    if isinstance(layers, str):
        return (layers,)
    if layers is not None:
        return tuple(layers)
    return tuple(path for path, tap in network.layers.items() if path != ROOT or tap.output.path == ROOT)
