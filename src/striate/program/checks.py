"""Checks that run before a program, so that a failed call changes nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from striate.errors import StriateError
from striate.graph import FLOAT, Array, Cast, Graph, Node, Reshape, where
from striate.ops import InRange
from striate.program.devices import build

Check = Callable[[Sequence[Array]], None]


def label_checks(graph: Graph) -> list[Check]:
    limits = {(integer_source(node), node.op.classes) for node in graph.nodes if isinstance(node.op, InRange)}
    return [_label_check(graph, labels, classes) for labels, classes in limits if labels.size]


def integer_source(x: Node) -> Node:
    """The earliest node that holds the same integers. If that is an input, a check need compute nothing."""
    while isinstance(x.op, InRange | Reshape | Cast) and x.inputs[0].dtype != FLOAT:
        x = x.inputs[0]
    return x


def _label_check(graph: Graph, labels: Node, classes: int) -> Check:
    positions = {x: position for position, x in enumerate(graph.inputs)}
    compute = None if labels in positions else build(Graph(graph.inputs, (labels,)))

    def check(arrays: Sequence[Array]) -> None:
        values = compute(arrays)[0] if compute else arrays[positions[labels]]
        unsigned = values.view(np.uint64) if values.itemsize == 8 else values  # makes negative labels huge
        if unsigned.item(unsigned.argmax()) >= classes:
            bad = values.item(unsigned.argmax())
            raise StriateError(
                f"label {bad} is out of range: {classes} classes take labels 0 to {classes - 1}"
            )

    return check


def finite_check(graph: Graph) -> Check:
    """Names the first layer and pass that gives NaN or infinity."""
    suspects = [x for x in graph.nodes if x.dtype == FLOAT and (x.inputs or x.ndim) and x.size]
    counts = [where(abs(x) < np.inf, 0.0, 1.0).sum() for x in suspects]
    count_faults = build(Graph(graph.inputs, tuple(counts)))
    updates = set(graph.updates.values())

    def check(arrays: Sequence[Array]) -> None:
        for node, faults in zip(suspects, count_faults(arrays), strict=True):
            if faults:
                raise StriateError(f"a non-finite value first appears in {_place(node, node in updates)}")

    return check


def _place(node: Node, is_update: bool) -> str:
    if variable := getattr(node.op, "variable", None):
        return f"the variable {variable.name}, before the forward pass"
    if not node.inputs:
        return f"an input or constant of shape {node.shape}, before the forward pass"
    step = getattr(node.op, "name", type(node.op).__name__)
    if is_update:
        direction = "an update"
    elif node.backward:
        direction = "the backward pass"
    else:
        direction = "the forward pass"
    return f"{node.path or 'code outside any layer'} ({step}), in {direction}"
