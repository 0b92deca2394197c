"""Cancels the transposes between channels last, as Striate has it, and channels first, as ONNX does.

A translation in either direction wraps each convolution, pool and batch norm in two transposes. Moving the
one that follows a layer down through whatever ignores layout brings it to the one before the next layer.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from striate.graph import (
    Cast,
    Elementwise,
    Graph,
    Node,
    Op,
    Reduce,
    Reshape,
    Shape,
    Slice,
    Transpose,
    rebuild,
)
from striate.ops import Concatenate, Dropout, Pad

Item = TypeVar("Item")


def channels_last(x: Node) -> Node:
    return x.transpose(0, *range(2, x.ndim), 1)


def channels_first(x: Node) -> Node:
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def cancel_transposes(graph: Graph, *, through_reshapes: bool = False) -> Graph:
    """The same graph with as few transposes as can be.

    `through_reshapes` suits only a graph of one size, as it pairs axes off by their lengths.
    """
    sink = _sink_through_reshapes if through_reshapes else _sink
    copies = rebuild(graph.outputs, {x: _entry(graph, x) for x in graph.inputs}, sink)
    return Graph(graph.inputs, tuple(copies[y] for y in graph.outputs)).rewritten(_simplify)


def _entry(graph: Graph, x: Node) -> Node:
    """The input, transposed as the first layer needs and back, so that its scaling joins the same layout."""
    scaled = {x}
    for node in graph.nodes:
        if scaled.isdisjoint(node.inputs):
            continue
        if isinstance(node.op, Transpose) and node.ndim == x.ndim:
            return node.op(x).transpose(_inverse(node.op.axes))
        if not isinstance(node.op, Elementwise | Cast | Pad | Slice):
            break
        scaled.add(node)
    return x


def _sink(node: Node) -> Node:
    """op(transpose(x)) becomes transpose(op(x))."""
    orders = [x.op.axes for x in node.inputs if isinstance(x.op, Transpose) and x.ndim == node.ndim]
    if not orders:
        return node
    axes = orders[0]
    if isinstance(node.op, Transpose):
        return _permute(node.inputs[0], node.op.axes)
    inverse = _inverse(axes)
    if (op := _before(node.op, axes, inverse)) is None:
        return node
    return op(*(_permute(x, inverse) for x in node.inputs)).transpose(axes)


def _sink_through_reshapes(node: Node) -> Node:
    """A reshape that splits or joins axes, as a channel shuffle does, can do so wherever they lie."""
    if not isinstance(node.op, Reshape) or not isinstance(node.inputs[0].op, Transpose) or not node.size:
        return _sink(node)
    (x,), axes = node.inputs[0].inputs, node.inputs[0].op.axes
    groups = _regrouped(node.inputs[0].shape, node.shape)
    groups.sort(key=lambda group: min(_pick(axes, group.old)))  # as they lie before the transpose
    old = [axes[axis] for group in groups for axis in group.old]
    new = [axis for group in groups for axis in group.new]
    if new == sorted(new):
        return node
    # Axes of length one are in no group. A stack joins along such an axis, so they go far out in memory.
    old += [axis for axis in range(x.ndim) if axis not in old]
    after_batch = 1 if new[0] == 0 else 0
    new = [*new[:after_batch], *(axis for axis in range(node.ndim) if axis not in new), *new[after_batch:]]
    return _permute(x, old).reshape(_pick(node.shape, new)).transpose(_inverse(new))


class _Group(NamedTuple):
    """Some axes, and those that hold the same elements after a reshape."""

    old: list[int]
    new: list[int]


def _regrouped(before: Shape, after: Shape) -> list[_Group]:
    """As many groups as there can be, of the axes that are longer than one."""
    old, new = ([axis for axis, length in enumerate(shape) if length > 1] for shape in (before, after))
    groups = []
    while old:
        group = _Group([old.pop(0)], [new.pop(0)])
        while excess := math.prod(_pick(before, group.old)) - math.prod(_pick(after, group.new)):
            if excess > 0:
                group.new.append(new.pop(0))
            else:
                group.old.append(old.pop(0))
        groups.append(group)
    return groups


def _before(op: Op, axes: Sequence[int], inverse: Sequence[int]) -> Op | None:
    """The primitive that does before a transpose what `op` does after it."""
    match op:
        case Elementwise() | Cast() | Dropout():
            return op
        case Reduce():
            return replace(op, axes=tuple(sorted(_pick(axes, op.axes))))
        case Concatenate():
            return Concatenate(axes[op.axis])
        case Pad():
            return replace(op, widths=_pick(op.widths, inverse))
        case Slice():
            return Slice(_pick(op.shape, inverse), _pick(op.starts, inverse), _pick(op.steps, inverse))
    return None


def _permute(x: Node, axes: Sequence[int]) -> Node:
    """Transpose an operand, which may have fewer axes than those that it broadcasts against."""
    if x.ndim == 0:
        return x
    x = x.reshape((1,) * (len(axes) - x.ndim) + x.shape)
    if isinstance(x.op, Transpose):
        return x.inputs[0].transpose(_pick(x.op.axes, axes))
    return x.transpose(axes)


def _simplify(node: Node) -> Node:
    """A transpose that moves only axes of length one is a reshape, and two of either kind are one."""
    if isinstance(node.op, Transpose):
        if isinstance(node.inputs[0].op, Transpose):
            return _permute(node.inputs[0], node.op.axes)
        moved = [axis for axis, length in zip(node.op.axes, node.shape, strict=True) if length != 1]
        if moved != sorted(moved):
            return node
    elif not isinstance(node.op, Reshape):
        return node
    (x,) = node.inputs
    return (x.inputs[0] if isinstance(x.op, Reshape) else x).reshape(node.shape)


def _pick(items: Sequence[Item], positions: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[position] for position in positions)


def _inverse(axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]
