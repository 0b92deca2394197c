"""Evaluates a model on arrays of any size, and keeps the programs of the sizes last met."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from striate.errors import ShapeError, StriateError
from striate.graph import INT, Array, Graph, Node
from striate.nn.canvas import Canvases
from striate.nn.network import Network
from striate.nn.running import Runner
from striate.nn.sizes import Shapes, Sizes

Paths: TypeAlias = tuple[str, ...] | None  # of the layers whose outputs are wanted; None for the model's own
RUNNERS_KEPT = 8


class Evaluator:
    def __init__(self, sizes: Sizes, precision: str | None = None) -> None:
        self._sizes, self._precision = sizes, precision
        self._own_shapes = sizes.network.input_shapes
        self._canvases = Canvases(sizes.make, precision)
        self._runners: dict[tuple[Shapes, Paths], Runner] = {}  # the one used last comes last

    @cached_property
    def _own(self) -> Runner:
        return self._runner(self._sizes.network, None)

    def shapes_of(self, inputs: Sequence[Any]) -> Shapes:
        return self._sizes.shapes_in([np.shape(x) for x in inputs])

    def outputs(self, inputs: Sequence[Any]) -> list[Array]:
        # The usual call, with one array of the model's own size, takes the shortest way.
        if len(inputs) == 1 and type(inputs[0]) is np.ndarray and (inputs[0].shape[1:],) == self._own_shapes:
            return self._own([_checked(inputs[0], self._sizes.network.graph.inputs[0])])
        if len(inputs) == 1 and len(self._own_shapes) > 1 and isinstance(inputs[0], list | tuple | dict):
            raise ShapeError("a model takes its inputs one by one, as in model(images, extras)")
        arrays = [np.asarray(x) for x in inputs]
        shapes = self.shapes_of(arrays)
        arrays = list(map(_checked, arrays, self._sizes.network.graph.inputs))
        if shapes == self._own_shapes:
            return self._own(arrays)
        batches = {len(array) for array in arrays}  # a runner refuses them if they differ
        if (shapes, None) not in self._runners and len(batches) == 1:
            painting = self._canvases.choose(shapes, batches.pop())
            if painting is not None:
                return painting(arrays)
        return self._kept(shapes, None)(arrays)

    def activations(self, inputs: Sequence[Any], paths: tuple[str, ...]) -> list[Array]:
        runner = self._kept(self.shapes_of(inputs), paths)
        return runner(list(map(_checked, map(np.asarray, inputs), self._sizes.network.graph.inputs)))

    def _kept(self, shapes: Shapes, paths: Paths) -> Runner:
        """The runner for these shapes and layers. Only those used last are kept."""
        runners = dict(self._runners)  # replaced whole, since other threads may be reading it
        runner = runners.pop((shapes, paths), None) or self._runner(self._sizes.at(shapes), paths)
        self._runners = dict([*runners.items(), ((shapes, paths), runner)][-RUNNERS_KEPT:])
        return runner

    def _runner(self, network: Network, paths: Paths) -> Runner:
        if paths is None:
            graph = Graph(network.graph.inputs, network.graph.outputs)
            return Runner(graph, network.largest_value, self._precision)
        graph = Graph(network.graph.inputs, tuple(map(network.output_of, paths)))
        return Runner(graph, network.largest_value * len(paths), self._precision)


def _checked(array: Array, formal: Node) -> Array:
    """Floats may stand for integers only if they are whole."""
    if formal.dtype != INT or array.dtype.kind != "f":
        return array
    if not np.all(np.isfinite(array) & (array == np.trunc(array))):
        raise StriateError("the model takes integers, but some of these values are not whole")
    return array.astype(INT)
