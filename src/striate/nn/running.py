"""Evaluates a graph on any number of samples, with programs for only a few batch sizes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from striate.graph import BATCH, Array, Graph, Node, Size, Trace, as_node, bind, is_open
from striate.nn.inlining import batch_size, inline
from striate.program import compile

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
LARGEST_VALUE_BYTES = 2**28  # a batch is cut into pieces before any one value in the network passes this


class Runner:
    def __init__(self, graph: Graph, largest_value: int) -> None:
        self._graph = graph
        self._compiled = compile(partial(_evaluated, graph))
        self._separable = keeps_samples_apart(graph)
        self._sizes = [n for n in BATCH_SIZES if n == 1 or n * largest_value <= LARGEST_VALUE_BYTES]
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
        return self._whole(arrays) if count in self._sizes else self._in_pieces(arrays, count)

    def _whole(self, arrays: list[Array]) -> list[Array]:
        generation = Trace.generation
        program, converted = self._compiled.prepare(*arrays)
        if len(arrays) == 1 and converted[0] is arrays[0]:
            self._ready[arrays[0].shape, arrays[0].dtype] = generation, program
        return program(converted)

    def _in_pieces(self, arrays: list[Array], count: int) -> list[Array]:
        outputs = self._graph.outputs
        results = [np.empty((bind(y.shape[0], count), *y.shape[1:]), y.dtype) for y in outputs]
        pieces = max(1, -(-count // self._sizes[-1]))
        size = next(n for n in self._sizes if n * pieces >= count)
        for start in range(0, count, size):
            parts = self([_filled(array[start : start + size], size) for array in arrays])
            for result, part, output in zip(results, parts, outputs, strict=True):
                target = result[bind(output.shape[0], start) :][: len(part)]
                target[...] = part[: len(target)]
        return results


def _evaluated(graph: Graph, *inputs: Any) -> list[Node]:
    copies = inline(graph, [as_node(x) for x in inputs], training=False)
    return [copies[output] for output in graph.outputs]


def _filled(samples: Array, size: int) -> Array:
    if len(samples) == size:
        return samples
    filled = np.zeros((size, *samples.shape[1:]), samples.dtype)
    filled[: len(samples)] = samples
    return filled


def keeps_samples_apart(graph: Graph) -> bool:
    """Whether each sample's rows depend on that sample alone, so that a batch can be padded or cut."""

    def by_sample(node: Node) -> bool:
        return node.ndim > 0 and is_open(node.shape[0]) and not is_open(node.size // BATCH)

    touched = [x for x in graph.nodes if is_open(x.size) or any(is_open(y.size) for y in x.inputs)]
    return (
        all(x.shape[:1] == (BATCH,) for x in graph.inputs)
        and all(map(by_sample, [*touched, *graph.outputs]))
        and not any(isinstance(node.op, Size) for node in graph.nodes)
    )
