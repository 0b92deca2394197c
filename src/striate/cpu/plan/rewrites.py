"""Rewrites that leave a graph's values as they are, and make it cheaper or simpler to lower."""

from collections.abc import Hashable

import numpy as np

from striate.cpu.ir.formulas import literal
from striate.graph import (
    Broadcast,
    Constant,
    Elementwise,
    Graph,
    MatMul,
    Node,
    Op,
    Read,
    Reduce,
    Reshape,
    apply,
)
from striate.ops import (
    Concatenate,
    Conv,
    ConvInputGradient,
    ConvWeightGradient,
    MaxPool,
    MaxPoolGradient,
    Pad,
    Window,
)


class _NoWindow(Window):
    """No axes of space: the back end's own case, which users' windows may not be."""

    def __post_init__(self) -> None:
        pass


_NO_WINDOW = _NoWindow((), (), (), ())
_AS_CONVOLUTION: dict[str, Op] = {
    "neither": Conv(_NO_WINDOW),
    "right": ConvInputGradient(_NO_WINDOW, 1, ()),
    "left": ConvWeightGradient(_NO_WINDOW, 1),
}


def simplify(graph: Graph) -> Graph:
    graph = without_repeats(graph.rewritten(_without_empties))
    for rewrite in _dense_as_convolution, _mask_before_unpooling, _sum_before_unpooling, _one_reshape:
        graph = graph.rewritten(rewrite)
    return without_repeats(graph)


def without_repeats(graph: Graph) -> Graph:
    """Compute equal nodes once."""
    seen: dict[Hashable, Node] = {}

    def first_of_its_kind(node: Node) -> Node:
        kind: Hashable = node.op
        if isinstance(node.op, Read):
            kind = id(node.op.variable)
        elif isinstance(node.op, Constant) and node.shape == ():
            kind = literal(node.op.array, node.dtype)
        return seen.setdefault((kind, *(x.serial for x in node.inputs)), node)

    return graph.rewritten(first_of_its_kind)


def _without_empties(node: Node) -> Node:
    """Nothing has to be computed for, or from, a value with no elements."""
    filled = [x for x in node.inputs if x.size]
    if node.size and len(filled) == len(node.inputs):
        return node
    if node.size and isinstance(node.op, Concatenate):
        return node.op(*filled)
    value = node.op.value if isinstance(node.op, Pad) else 0
    return Broadcast(node.shape)(Constant(np.array(value, node.dtype))())


def _dense_as_convolution(node: Node) -> Node:
    """A matrix product is a convolution with no axes of space."""
    return _AS_CONVOLUTION[node.op.transposed](*node.inputs) if isinstance(node.op, MatMul) else node


def _mask_before_unpooling(node: Node) -> Node:
    """where(x > c, unpool(g), 0) = unpool(where(pool(x) > c, g, 0)): a ReLU's gradient, on fewer cells."""
    if node.op != Elementwise("where") or not isinstance((unpooled := node.inputs[1]).op, MaxPoolGradient):
        return node
    (mask, _, zero), (upstream, winners) = node.inputs, unpooled.inputs
    if mask.op != Elementwise("less") or mask.inputs[0].shape or mask.inputs[1] is not winners.inputs[0]:
        return node
    if not isinstance(zero.op, Constant) or zero.shape or zero.op.array != 0:
        return node
    pooled = MaxPool(unpooled.op.window)(winners.inputs[0])
    return unpooled.op(apply("where", mask.inputs[0] < pooled, upstream, zero), winners)


def _sum_before_unpooling(node: Node) -> Node:
    """Unpooling only moves values within a channel, so a bias's gradient can be summed before it."""
    if not isinstance(node.op, Reduce) or not isinstance(node.inputs[0].op, MaxPoolGradient):
        return node
    over_space = node.op.kind == "sum" and set(node.op.axes) >= set(range(1, node.ndim - 1))
    return node.op(node.inputs[0].inputs[0]) if over_space else node


def _one_reshape(node: Node) -> Node:
    if isinstance(node.op, Reshape) and isinstance(node.inputs[0].op, Reshape):
        return node.inputs[0].inputs[0].reshape(node.shape)
    return node
