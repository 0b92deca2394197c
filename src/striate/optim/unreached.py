"""Tells the gradient of a parameter that a loss does not reach from one that merely happens to be zero."""

from collections.abc import Iterable

from striate.graph import Elementwise, Node, Trace, topological
from striate.ops import AllSum


def unreached_among(gradients: Iterable[Node], trace: Trace) -> set[Node]:
    """The nodes that stand for no gradient, even once scaled, clipped, or averaged over ranks or losses."""
    unreached = set(trace.unreached)
    if unreached:
        for node in topological(gradients):
            if _is_unreached(node, [x in unreached for x in node.inputs]):
                unreached.add(node)
    return unreached


def _is_unreached(node: Node, inputs_are_unreached: list[bool]) -> bool:
    if isinstance(node.op, AllSum):
        return inputs_are_unreached[0]
    name = node.op.name if isinstance(node.op, Elementwise) else None
    if name in ("add", "subtract"):
        return all(inputs_are_unreached)
    if name in ("divide", "negative"):
        return inputs_are_unreached[0]
    return name in ("multiply", "minimum", "maximum") and any(inputs_are_unreached)
