"""Rewrites that leave a graph's values as they are, and make it cheaper or simpler to lower."""

from collections.abc import Hashable

import numpy as np

from striate.cpu.ir.formulas import literal
from striate.cpu.plan.unpooling import mask_before_unpooling, scale_before_unpooling, sum_before_unpooling
from striate.graph import (
    Broadcast,
    Constant,
    Graph,
    MatMul,
    Node,
    Op,
    Read,
    Reshape,
)
from striate.ops import (
    Concatenate,
    Conv,
    ConvInputGradient,
    ConvWeightGradient,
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
    return without_repeats(graph.rewritten(_cheaper))


def _cheaper(node: Node) -> Node:
    """Each rewrite is for another kind of node, so one walk serves them all."""
    node = _one_reshape(_dense_as_convolution(node))
    return scale_before_unpooling(sum_before_unpooling(mask_before_unpooling(node)))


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


def _one_reshape(node: Node) -> Node:
    if isinstance(node.op, Reshape) and isinstance(node.inputs[0].op, Reshape):
        return node.inputs[0].inputs[0].reshape(node.shape)
    return node
