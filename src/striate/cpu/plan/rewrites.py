"""Rewrites that leave a graph's values as they are, and make it cheaper or simpler to lower."""

from collections.abc import Hashable

import numpy as np

from striate.cpu.ir.formulas import literal
from striate.cpu.plan.dense import before_flattening, product_as_convolution, reshaped
from striate.cpu.plan.unpooling import mask_before_unpooling, scale_before_unpooling, sum_before_unpooling
from striate.graph import Broadcast, Constant, Graph, Node, Read, Reshape
from striate.ops import Concatenate, Pad


def simplify(graph: Graph) -> Graph:
    graph = without_repeats(graph.rewritten(_without_empties))
    return without_repeats(graph.rewritten(_cheaper))


def _cheaper(node: Node) -> Node:
    """Each rewrite is for another kind of node, so one walk serves them all."""
    node = before_flattening(product_as_convolution(_one_reshape(node)))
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


def _one_reshape(node: Node) -> Node:
    return reshaped(node.inputs[0], node.shape) if isinstance(node.op, Reshape) else node
