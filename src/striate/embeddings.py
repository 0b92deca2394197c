"""One vector a sample, taken from inside a model. It is read off the graph, so any network has one."""

import math
from collections.abc import Callable, Iterable

from striate import nn
from striate.errors import StriateError
from striate.graph import BATCH, Graph, MatMul, Node, tracing
from striate.nn.network import ROOT, Network, Tap
from striate.ops import Conv


def embedder(model: nn.Model) -> nn.Model:
    """The model that gives the embeddings. It shares this model's variables."""
    return with_ending(model, lambda outputs, embeddings: embeddings)


def with_ending(model: nn.Model, ending: Callable[[Node, Node], Node]) -> nn.Model:
    """The model that gives `ending(outputs, embeddings)` in one pass. It shares this model's variables."""
    with tracing():
        result = ending(model.graph.outputs[0], _averaged_over_space(_source(model.graph)))
    graph = Graph(model.graph.inputs, (result,))
    used = set(graph.variables)
    variables = {path: variable for path, variable in model.variables.items() if variable in used}
    layers = model.layers | {ROOT: Tap("Model", result)}
    return nn.Model.from_network(Network.assembled(graph, variables, layers))


def downstream(graph: Graph, sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes that depend on them."""
    varying = set(sources)
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    return varying


def _source(graph: Graph) -> Node:
    """What the last linear layer takes. Where the output is a map, the deepest map says more of the whole."""
    output, varying = graph.outputs[0], downstream(graph, graph.inputs)
    taken = [
        node.inputs[0]
        for node in graph.nodes
        if isinstance(node.op, Conv | MatMul) and node.inputs[0] in varying and node.inputs[1] not in varying
    ]
    maps = [node for node in taken if _is_by_sample(node) and _positions(node) > 1]
    if output.ndim > 2 and maps:
        return min(reversed(maps), key=lambda node: (_positions(node), -node.shape[-1]))
    source = taken[-1] if taken else output
    while not _is_by_sample(source):  # a dense layer folds any axes of space into the batch's
        if not source.inputs:
            raise StriateError("the model has no embedding, since none of its values has a row a sample")
        source = source.inputs[0]
    return source


def _is_by_sample(node: Node) -> bool:
    return node.ndim > 1 and node.plain_shape[0] == BATCH


def _positions(node: Node) -> int:
    return int(math.prod(node.plain_shape[1:-1]))


def _averaged_over_space(values: Node) -> Node:
    return values.mean(range(1, values.ndim - 1)) if values.ndim > 2 else values
