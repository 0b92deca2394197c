"""Checks that run before a program, so that a failed call changes nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from striate.errors import StriateError
from striate.graph import FLOAT, Array, Cast, Graph, Node, Reshape, where
from striate.ops import InRange
from striate.program.devices import build

Check = Callable[[Sequence[Array]], None]


def label_checks(graph: Graph) -> list[Check]:
    limits = {(_source(node), node.op.classes) for node in graph.nodes if isinstance(node.op, InRange)}
    return [_label_check(graph, labels, classes) for labels, classes in limits if labels.size]


def _source(labels: Node) -> Node:
    while isinstance(labels.op, InRange | Reshape | Cast) and labels.inputs[0].dtype != FLOAT:
        labels = labels.inputs[0]
    return labels


def _label_check(graph: Graph, labels: Node, classes: int) -> Check:
    position = {x: position for position, x in enumerate(graph.inputs)}.get(labels)
    compute = build(Graph(graph.inputs, (labels,))) if position is None else None

    def check(arrays: Sequence[Array]) -> None:
        values = compute(arrays)[0] if compute else arrays[position or 0]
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
    direction = "an update" if is_update else "the backward pass" if node.backward else "the forward pass"
    return f"{node.path or 'code outside any layer'} ({step}), in {direction}"
