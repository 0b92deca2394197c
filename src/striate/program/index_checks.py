"""Checks a gather's indices before its program runs, so that a call with a bad one changes nothing."""

from collections.abc import Sequence

from striate.graph import (
    Array,
    Constant,
    Gather,
    Graph,
    MatMul,
    Node,
    Scatter,
    StackedMatMul,
)
from striate.graph.indexing import require_in_range
from striate.ops import Attention, Conv, ConvInputGradient, ConvWeightGradient
from striate.program.checks import Check, integer_source
from striate.program.devices import build

# An index that comes out of one of these could be known only by running the network twice. It is clamped.
_COSTLY = (Conv, ConvInputGradient, ConvWeightGradient, MatMul, StackedMatMul, Attention)


def index_checks(graph: Graph) -> list[Check]:
    lengths: dict[Node, int] = {}  # of the shortest axis that each index is used on
    costly: set[Node] = set()
    for node in graph.nodes:
        if isinstance(node.op, _COSTLY) or not costly.isdisjoint(node.inputs):
            costly.add(node)
        if isinstance(node.op, Gather | Scatter) and node.op.checked and node.size and node.inputs[0].size:
            table = node if isinstance(node.op, Scatter) else node.inputs[0]
            indices = node.inputs[1:]
            for axis, index in zip(node.op.axes, map(integer_source, indices), strict=True):
                if index not in costly and not isinstance(index.op, Constant):
                    lengths[index] = min(table.shape[axis], lengths.get(index, table.shape[axis]))
    if not lengths:
        return []
    computed = tuple(index for index in lengths if index not in set(graph.inputs))
    compute = build(Graph(graph.inputs, computed)) if computed else None

    def check(arrays: Sequence[Array]) -> None:
        values = dict(zip(graph.inputs, arrays, strict=True))
        if compute is not None:
            values.update(zip(computed, compute(arrays), strict=True))
        for index, length in lengths.items():
            require_in_range(values[index], length)

    return [check]
