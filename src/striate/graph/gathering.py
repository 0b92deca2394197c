"""Reading at positions that are known only when a program runs, and its gradient, adding at them."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from striate.errors import ShapeError
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.leaves import Constant
from striate.graph.node import Gradients, Node, Op
from striate.graph.shapes import FLOAT, INT, Shape, broadcast_shapes, check_shape, describe, is_open


def gathered_shape(table: Shape, axes: Sequence[int], positions: Sequence[Node], dtype: str) -> Shape:
    """Along `axes` the positions set the length. Along the others they broadcast with the table."""
    in_order = list(axes) == sorted(set(axes) & set(range(len(table))))
    fit = all((x.ndim, x.dtype) == (len(table), dtype) for x in positions)
    if not (axes and in_order and fit and len(positions) == len(axes)):
        raise ShapeError(
            f"axes {tuple(axes)} of {describe(table)} each need positions of {dtype} with {len(table)} axes"
        )
    if any(is_open(table[axis]) for axis in axes):
        raise ShapeError("a layer cannot index the batch axis, whose length is not known")
    others = tuple(1 if axis in axes else length for axis, length in enumerate(table))
    shape = broadcast_shapes(others, *(x.shape for x in positions))
    if 0 in table and 0 not in shape:
        raise ShapeError(f"cannot index an empty axis of {describe(table)}")
    return shape


def field_of_fixed_grid(node: Node, field: Field, axes: Sequence[int]) -> Field:
    """The field of a node that reads its table at constant positions, each varying along its own axis alone.

    That is what resizing does. A position between two cells reads both.
    """
    table, *positions = node.inputs
    if not field.space or table.shape[1:-1] != field.space or 0 in node.shape:
        return EVERYTHING
    reaches = list(field.reaches)
    for axis, position in zip(axes, positions, strict=True):
        if not (isinstance(position.op, Constant) and 0 < axis < node.ndim - 1):
            return EVERYTHING
        if not position.size == position.shape[axis] == node.shape[axis]:
            return EVERYTHING
        at = np.nan_to_num(position.op.array.ravel()).clip(0, table.shape[axis] - 1)
        firsts, lasts = np.floor(at).astype(int).tolist(), np.ceil(at).astype(int).tolist()
        reaches[axis - 1] = reaches[axis - 1].picked(firsts, lasts, table.shape[axis])
    return Field(node.shape[1:-1], tuple(reaches))


@dataclass(frozen=True)
class Gather(Op):
    """(table, an index for each of `axes`) -> result, where result[i, j] = table[index[i, j], j] for axis 0.

    A negative index counts from the end, and one that is still out of range takes the nearest end. With
    `checked`, such an index raises instead, wherever it can be known before the program runs.
    """

    axes: tuple[int, ...]
    checked: bool = False

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        table, *indices = inputs
        return gathered_shape(table.shape, self.axes, indices, INT), table.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        table, *indices = node.inputs
        return Scatter(self.axes, table.shape, self.checked)(upstream, *indices), *(None for _ in indices)

    def field(self, node: Node, fields: Fields) -> Field:
        of_table, *of_indices = fields
        if of_table:
            return field_of_fixed_grid(node, of_table, self.axes)
        # Looking each cell up in a table of weights leaves the cells where they are.
        if any(index.shape[:-1] != node.shape[:-1] for index in node.inputs[1:]):
            return EVERYTHING
        return functools.reduce(operator.or_, filter(None, of_indices))


@dataclass(frozen=True)
class Scatter(Op):
    """(values, *indices) -> zeros of `shape`, with each value added where Gather would have read it."""

    axes: tuple[int, ...]
    shape: Shape
    checked: bool = False

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        values, *indices = inputs
        expected = gathered_shape(check_shape(self.shape), self.axes, indices, INT)
        if (values.shape, values.dtype) != (expected, FLOAT):
            raise ShapeError(f"expected float32 values of shape {describe(expected)}, not {values!r}")
        return self.shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        indices = node.inputs[1:]
        return Gather(self.axes, self.checked)(upstream, *indices), *(None for _ in indices)
