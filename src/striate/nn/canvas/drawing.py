"""Makes a form's graph for a canvas of one size.

It takes the model's inputs, then what each global pooling has gathered from earlier tiles, and then its
*cues*: masks, indices and numbers that say where the picture lies and how large it is. It returns the model's
outputs, and then the poolings so far.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from striate import functional
from striate.graph import (
    BATCH,
    BOOL,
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

_NEUTRAL = {"sum": 0.0, "max": -math.inf}


@dataclass(frozen=True)
class Mask:
    """True on the picture's cells; or, for a pooling, on those for which this tile answers."""

    grid: int
    axes: Shape
    rank: int
    is_for_pooling: bool


@dataclass(frozen=True)
class Mirror:
    """Along one axis of space, the cell of the canvas that each cell copies."""

    grid: int
    order: int  # among the axes of space
    axis: int
    rank: int
    reflects: bool


Cue: TypeAlias = Mask | Mirror | Setting


class Drawing:
    def __init__(self, form: Form, margins: Sequence[Margins], lengths: Sequence[Sequence[int]]) -> None:
        """For each axis of space, `margins` holds the canvas's padding, and `lengths` each grid's length."""
        self._form, self._margins, self._lengths = form, margins, lengths
        self._nodes: list[Node] = []
        self._totals: list[Node] = []
        self.carried: dict[Node, float] = {}  # each pooling's input, and what it holds for the first tile
        self.cues: dict[Cue, Node] = {}
        # A value is masked where it is made, for all its readers, so that the mask joins a convolution.
        self._outside = {x.inputs[0]: x.outside for x in reversed(form.entries) if x.outside is not None}
        self.inputs: list[Node] = []
        with tracing():
            for number, entry in enumerate(form.entries):
                self._nodes.append(self._node(entry))
                if isinstance(entry.op, Input):
                    self.inputs.append(self._nodes[-1])
                    self._outside[number] = 0.0  # as it is painted
                elif number in self._outside:
                    self._nodes[-1] = self._masked(number, self._outside[number])
        outputs = (*(self._nodes[number] for number in form.outputs), *self._totals)
        self.graph = Graph((*self.inputs, *self.carried, *self.cues.values()), outputs)

    def _node(self, entry: Entry) -> Node:
        op: Any = entry.op
        operands = [self._nodes[number] for number in entry.inputs]
        if entry.outside is not None and entry.outside != self._outside[entry.inputs[0]]:
            operands[0] = self._masked(entry.inputs[0], entry.outside)
        match op:
            case None:  # a constant that became a setting
                return as_node(0.0)
            case Variable():
                return op.traced()
            case Literal(dtype, shape, content):
                return as_node(np.frombuffer(content, dtype).reshape(shape))
            case Setting(_, rank):
                return self._cue(op, rank, {}, FLOAT)
            case Pooling(reduce):
                pooled = reduce(self._masked(entry.inputs[0], _NEUTRAL[reduce.kind], is_for_pooling=True))
                earlier = Input(pooled.shape)()
                total = pooled + earlier if reduce.kind == "sum" else functional.maximum(pooled, earlier)
                self.carried[earlier] = _NEUTRAL[reduce.kind]
                self._totals.append(total)
                return total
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

    def _cue(self, cue: Cue, rank: int, lengths: dict[int, int], dtype: str) -> Node:
        """It has a batch axis like any input, so that a batch can be cut or padded."""
        if cue not in self.cues:
            self.cues[cue] = Input((BATCH, *(lengths.get(axis, 1) for axis in range(1, rank))), dtype)()
        return self.cues[cue]

    def _masked(self, number: int, outside: float, *, is_for_pooling: bool = False) -> Node:
        x, entry = self._nodes[number], self._form.entries[number]
        assert entry.grid is not None
        mask = Mask(entry.grid, entry.axes, x.ndim, is_for_pooling)
        inside = self._cue(mask, x.ndim, {axis: x.shape[axis] for axis in entry.axes}, BOOL)
        return cast(where(inside, x, outside if x.dtype == FLOAT else int(outside)), x.dtype)

    def _mirrored(self, number: int, mode: str) -> Node:
        """An entry's value, with the cells outside the picture copied from those inside."""
        x, entry = self._nodes[number], self._form.entries[number]
        assert entry.grid is not None
        for order, axis in enumerate(entry.axes):
            mirror = Mirror(entry.grid, order, axis, x.ndim, reflects=mode == "reflect")
            x = Gather((axis,))(x, self._cue(mirror, x.ndim, {axis: x.shape[axis]}, INT))
        return x
