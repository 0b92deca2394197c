"""Evaluates a model on arrays of any size, and keeps the programs of the sizes last met."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from striate.graph import Array, Graph
from striate.nn.network import Network
from striate.nn.running import Runner
from striate.nn.sizes import Shapes, Sizes

_RUNNERS_KEPT = 8  # for other sizes than the model's own, and for sets of layers whose outputs are wanted


class Evaluator:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._own_shapes = sizes.network.input_shapes
        self._own = _runner(sizes.network, None)
        self._runner = lru_cache(_RUNNERS_KEPT)(lambda shapes, paths: _runner(sizes.at(shapes), paths))

    def shapes_of(self, inputs: Sequence[Any]) -> Shapes:
        return self._sizes.sample_shapes([np.shape(x) for x in inputs])

    def outputs(self, inputs: Sequence[Any]) -> list[Array]:
        if len(inputs) == 1 and type(inputs[0]) is np.ndarray and (inputs[0].shape[1:],) == self._own_shapes:
            return self._own(inputs)
        arrays = [np.asarray(x) for x in inputs]
        shapes = self.shapes_of(arrays)
        return self._own(arrays) if shapes == self._own_shapes else self._runner(shapes, None)(arrays)

    def activations(self, inputs: Sequence[Any], paths: tuple[str, ...]) -> list[Array]:
        return self._runner(self.shapes_of(inputs), paths)(inputs)


def _runner(network: Network, paths: tuple[str, ...] | None) -> Runner:
    if paths is None:
        return Runner(Graph(network.graph.inputs, network.graph.outputs), network.largest_value)
    graph = Graph(network.graph.inputs, tuple(map(network.output_of, paths)))
    return Runner(graph, network.largest_value * len(paths))
