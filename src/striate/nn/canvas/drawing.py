"""Makes a form's graph for a canvas of one size.

It takes the model's inputs, then what each pooling has gathered from earlier tiles, then a row of settings.
It returns the model's outputs, then the poolings so far.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from striate import functional
from striate.graph import (
    BATCH,
    FLOAT,
    INT,
    Graph,
    Input,
    MatMul,
    Node,
    Reshape,
    Shape,
    Slice,
    Variable,
    as_node,
    cast,
    tracing,
    where,
)
from striate.graph.gathering import Gather
from striate.nn.canvas.axis import Margins
from striate.nn.canvas.form import SCATTERING, SLIDING, Entry, Form, Literal, Pooling, Setting
from striate.ops import Pad

# The settings are the form's own, and then for each axis and grid these four cells of the canvas.
BOUNDS = PICTURE_START, PICTURE_END, OWNED_START, OWNED_END = range(4)
NEUTRAL = {"sum": 0.0, "max": -math.inf}


def draw(form: Form, margins: Sequence[Margins], lengths: Sequence[Sequence[int]]) -> Graph:
    """For each axis of space, `margins` holds the canvas's padding and `lengths` its length on each grid."""
    with tracing():
        return _Drawing(form, margins, lengths).graph


class _Drawing:
    def __init__(self, form: Form, margins: Sequence[Margins], lengths: Sequence[Sequence[int]]) -> None:
        self._form, self._margins, self._lengths = form, margins, lengths
        self._own_settings = sum(isinstance(entry.op, Setting) for entry in form.entries)
        self._settings = Input((BATCH, self._own_settings + len(BOUNDS) * sum(map(len, lengths))))()
        self._nodes: list[Node] = []
        self._carried: dict[Node, Node] = {}  # each pooling's total, by the input that starts it
        # A value is masked where it is made, for all its readers, so that the mask joins a convolution.
        self._outside = {x.inputs[0]: x.outside for x in reversed(form.entries) if x.outside is not None}
        for number, entry in enumerate(form.entries):
            self._nodes.append(self._node(entry))
            if isinstance(entry.op, Input):
                self._outside[number] = 0.0  # as it is painted
            elif number in self._outside:
                self._nodes[-1] = self._masked(number, self._outside[number], PICTURE_START)
        inputs = [
            x for x, entry in zip(self._nodes, form.entries, strict=True) if isinstance(entry.op, Input)
        ]
        outputs = (*(self._nodes[number] for number in form.outputs), *self._carried.values())
        self.graph = Graph((*inputs, *self._carried, self._settings), outputs)

    def _node(self, entry: Entry) -> Node:
        op: Any = entry.op
        operands = [self._nodes[number] for number in entry.inputs]
        if entry.outside is not None and entry.outside != self._outside[entry.inputs[0]]:
            operands[0] = self._masked(entry.inputs[0], entry.outside, PICTURE_START)
        match op:
            case None:  # a constant that became a setting
                return self._settings
            case Variable():
                return op.traced()
            case Literal(dtype, shape, content):
                return as_node(np.frombuffer(content, dtype).reshape(shape))
            case Setting(number, rank):
                return self._setting(number, rank)
            case Pooling(reduce):
                pooled = reduce(self._masked(entry.inputs[0], NEUTRAL[reduce.kind], OWNED_START))
                earlier = Input(pooled.shape)()
                total = pooled + earlier if reduce.kind == "sum" else functional.maximum(pooled, earlier)
                return self._carried.setdefault(earlier, total)
        return op(*operands) if entry.grid is None else self._in_space(op, entry, entry.grid, operands)

    def _in_space(self, op: Any, entry: Entry, grid: int, operands: list[Node]) -> Node:
        if isinstance(op, Input | Reshape | Slice):
            shape = list(op.shape)
            for axis, lengths in zip(entry.axes, self._lengths, strict=True):
                shape[axis] = lengths[grid]
            sized = replace(op, shape=tuple(shape))
            is_whole = isinstance(op, Slice) and sized.shape == operands[0].shape and set(op.steps) == {1}
            return operands[0] if is_whole else sized(*operands)
        if isinstance(op, Pad):
            x = operands[0] if op.mode == "constant" else self._mirrored(entry.inputs[0], op.mode)
            return op(x) if np.any(op.widths) else x
        if isinstance(op, MatMul):
            return operands[0] @ operands[1]
        if isinstance(op, SLIDING):
            return self._sliding(op, grid)(*operands)
        return op(*(self._aligned(number, grid) for number in entry.inputs))

    def _sliding(self, op: Any, grid: int) -> Any:
        """The window, padded so that the canvas's length changes by exactly the stride."""
        befores = [margins[grid][0] for margins in self._margins]
        axes = zip(befores, op.window.span, op.window.stride, strict=True)
        padding = tuple((before, max(span - stride - before, 0)) for before, span, stride in axes)
        op = replace(op, window=replace(op.window, padding=padding))
        if isinstance(op, SCATTERING):
            return replace(op, space=tuple(lengths[grid] for lengths in self._lengths))
        return op

    def _aligned(self, number: int, grid: int) -> Node:
        """An entry's value, shifted onto the grid where its branch meets others."""
        x, entry = self._nodes[number], self._form.entries[number]
        if entry.grid is None or entry.grid == grid:
            return x
        link = self._form.parents[grid].index(entry.grid)
        widths, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
        for axis, margins in zip(entry.axes, self._margins, strict=True):
            if shift := margins[grid][link]:
                widths[axis] = max(shift, 0), max(-shift, 0)
                kept[axis] = slice(widths[axis][1], widths[axis][1] + x.shape[axis])
        return functional.pad(x, widths)[tuple(kept)]

    def _setting(self, number: int, rank: int) -> Node:
        return self._settings[:, number].reshape(BATCH, *(1,) * (rank - 1))

    def _bounds(self, number: int, first: int) -> list[tuple[int, Node, Node, Node]]:
        """For each of an entry's axes of space: the axis, its cells' positions, and a pair of its bounds."""
        x, entry = self._nodes[number], self._form.entries[number]
        assert entry.grid is not None
        found = []
        for order, axis in enumerate(entry.axes):
            at = self._own_settings + len(BOUNDS) * (order * len(self._form.parents) + entry.grid) + first
            shape: Shape = (-1, *(1,) * (x.ndim - axis - 1))
            positions = as_node(np.arange(x.shape[axis], dtype=FLOAT).reshape(shape))
            found.append((axis, positions, self._setting(at, x.ndim), self._setting(at + 1, x.ndim)))
        return found

    def _masked(self, number: int, outside: float, first: int) -> Node:
        x, inside = self._nodes[number], as_node(True)
        for _, positions, start, end in self._bounds(number, first):
            inside = inside & ((positions >= start) & (positions < end))
        return cast(where(inside, x, outside), x.dtype)

    def _mirrored(self, number: int, mode: str) -> Node:
        """An entry's value, with the cells outside the picture copied from those inside."""
        x = self._nodes[number]
        for axis, positions, start, end in self._bounds(number, PICTURE_START):
            nearest = functional.clip(positions, start, end - 1)
            source = 2 * nearest - positions if mode == "reflect" else nearest
            x = Gather((axis,))(x, cast(functional.clip(source, 0, x.shape[axis] - 1), INT))
        return x
