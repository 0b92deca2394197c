"""Counts the arithmetic of a graph by the textbook method, whatever shortcuts a back end takes."""

import math

from striate.graph import Graph, MatMul, Node, bind
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient


def multiply_adds(node: Node) -> int:
    if isinstance(node.op, MatMul):
        return node.inputs[0].size * node.shape[1]
    if isinstance(node.op, Conv):
        return node.size * math.prod(node.inputs[1].shape[:-1])
    if isinstance(node.op, ConvInputGradient):
        return node.inputs[0].size * math.prod(node.inputs[1].shape[:-1])
    if isinstance(node.op, ConvWeightGradient):
        return node.inputs[1].size * math.prod(node.shape[:-1])
    return 0


def flops(graph: Graph, batch: int = 1) -> int:
    """Two for each multiply-add of the convolutions and dense layers. `batch` binds an open batch axis."""
    return 2 * sum(bind(multiply_adds(node), batch) for node in graph.nodes)
