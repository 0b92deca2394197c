"""Evaluates a graph on any number of samples, with programs for only a few batch sizes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from striate.graph import Array, Graph, Node, Trace, as_node, bind
from striate.nn.batching import Batching, keeps_samples_apart
from striate.nn.inlining import batch_size, inline
from striate.program import compile


class Runner:
    def __init__(self, graph: Graph, largest_value: int, precision: str | None = None) -> None:
        self._graph = graph
        self._compiled = compile(partial(_evaluated, graph), precision=precision)
        self._separable = keeps_samples_apart(graph)
        self._batching = Batching.of(graph, largest_value)
        # By the shape and dtype of a single input: its program, after the `Trace.generation` that it is from.
        self._ready: dict[Any, tuple[int, Callable[[Sequence[Array]], Any]]] = {}

    def __call__(self, inputs: Sequence[Any]) -> list[Array]:
        x = inputs[0] if len(inputs) == 1 else None
        if type(x) is np.ndarray and x.flags.c_contiguous:
            ready = self._ready.get((x.shape, x.dtype))
            if ready is not None and ready[0] == Trace.generation:
                return ready[1](inputs)
        arrays = [np.asarray(x) for x in inputs]
        count = batch_size(self._graph, [array.shape for array in arrays])
        if not self._separable:
            return self._compiled(*arrays)
        return self._whole(arrays) if count in self._batching.sizes else self._in_pieces(arrays, count)

    def _whole(self, arrays: list[Array]) -> list[Array]:
        generation = Trace.generation
        program, converted = self._compiled.prepare(*arrays)
        if len(arrays) == 1 and converted[0] is arrays[0]:
            self._ready[arrays[0].shape, arrays[0].dtype] = generation, program
        return program(converted)

    def _in_pieces(self, arrays: list[Array], count: int) -> list[Array]:
        outputs = self._graph.outputs
        results = [np.empty((bind(y.shape[0], count), *y.shape[1:]), y.dtype) for y in outputs]
        pieces = self._batching.pieces(count)
        for start, size in zip(accumulate(pieces, initial=0), pieces, strict=False):
            parts = self([_filled(array[start : start + size], size) for array in arrays])
            for result, part, output in zip(results, parts, outputs, strict=True):
                first_row = bind(output.shape[0], start)  # a sample may give several rows
                target = result[first_row : first_row + len(part)]  # shorter, if the piece was padded
                target[...] = part[: len(target)]
        return results


def _evaluated(graph: Graph, *inputs: Any) -> list[Node]:
    copies = inline(graph, [as_node(x) for x in inputs], training=False)
    return [copies[output] for output in graph.outputs]


def _filled(samples: Array, size: int) -> Array:
    if len(samples) == size:
        return samples
    filled = np.empty((size, *samples.shape[1:]), samples.dtype)
    filled[: len(samples)] = samples
    filled[len(samples) :] = 0
    return filled
