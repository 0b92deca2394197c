"""Reads a graph as a form, which is the same at every size, and a geometry for each axis of space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias

from striate.graph import (
    BATCH,
    FLOAT,
    Cast,
    Constant,
    CustomGradient,
    Elementwise,
    Graph,
    Input,
    MatMul,
    Node,
    Read,
    Reduce,
    Reshape,
    Shape,
    Slice,
    StopGradient,
    Transpose,
)
from striate.nn.batching import keeps_samples_apart
from striate.nn.canvas.axis import Axis, Grid, Link
from striate.nn.canvas.form import SCATTERING, SLIDING, Entry, Form, Literal, Pooling, Setting
from striate.nn.summary import space_axes
from striate.ops import (
    BatchNorm,
    Concatenate,
    Draw,
    Dropout,
    LayerNorm,
    MaxPool,
    Pad,
    PixelShuffle,
    PixelUnshuffle,
    Window,
)


class Unsuited(Exception):
    """The graph does something in space that a canvas cannot, such as attending to all of it."""


_SHUFFLES = PixelShuffle | PixelUnshuffle
_Links: TypeAlias = list[tuple[Link, ...]]  # for each axis


@dataclass
class Layout:
    form: Form
    axes: tuple[Axis, ...]
    settings: list[float]
    output_shapes: list[Shape]
    can_tile: bool  # not if something in space depends on a pooling, which is whole only after the last tile


def read_layout(graph: Graph) -> Layout:
    if any(isinstance(node.op, _SHUFFLES) for node in graph.nodes):
        graph = graph.rewritten(lambda node: node.op.expand(node) if isinstance(node.op, _SHUFFLES) else node)
    return _Reader(graph).layout(graph)


class _Reader:
    def __init__(self, graph: Graph) -> None:
        self._entries: list[Entry] = []
        self._shapes: list[Shape] = []
        self._numbers: dict[Node, int] = {}
        self._pooled: set[int] = set()  # the entries that depend on a pooling
        self._settings: list[float] = []
        self._can_tile = True
        first, axes = graph.inputs[0], space_axes(graph)
        space = _at(first.shape, axes)
        if not space or 0 in space or not keeps_samples_apart(graph):
            raise Unsuited
        self._grids = [[Grid(length)] for length in space]
        for x in graph.inputs:
            is_picture = x.ndim == first.ndim and _at(x.shape, axes) == space
            entry = Entry(Input(_blank(x.shape, axes), x.dtype), (), 0, axes) if is_picture else Entry(x.op)
            self._numbers[x] = self._add(entry, x.shape)
        for node in graph.nodes:
            if node not in self._numbers:
                self._numbers[node] = self._read(node)

    def layout(self, graph: Graph) -> Layout:
        outputs = tuple(self._whole(y) for y in graph.outputs)
        used = {*outputs, *(number for entry in self._entries for number in entry.inputs)}
        for number, entry in enumerate(self._entries):
            if isinstance(entry.op, Literal) and number not in used:  # it became a setting
                self._entries[number] = Entry(None)
        ends = [*outputs, *(x.inputs[0] for x in self._entries if isinstance(x.op, Pooling))]
        sinks = tuple(sorted({grid for x in ends if (grid := self._entries[x].grid) is not None}))
        parents = tuple(tuple(link.parent for link in grid.links) for grid in self._grids[0])
        firsts = [[grid.links[0] for grid in grids[1:]] for grids in self._grids]
        strides = tuple(tuple((link.stride, link.scatters) for link in links) for links in firsts)
        return Layout(
            Form(tuple(self._entries), outputs, parents, strides),
            tuple(Axis(tuple(grids), sinks) for grids in self._grids),
            self._settings,
            [y.shape for y in graph.outputs],
            self._can_tile,
        )

    def _add(self, entry: Entry, shape: Shape) -> int:
        follows_pooling = not self._pooled.isdisjoint(entry.inputs)
        if follows_pooling and entry.grid is not None:
            self._can_tile = False
        if follows_pooling or isinstance(entry.op, Pooling):
            self._pooled.add(len(self._entries))
        if entry.grid is not None and (shape[0] != BATCH or 0 in shape):
            raise Unsuited
        self._entries.append(entry)
        self._shapes.append(shape)
        return len(self._entries) - 1

    def _whole(self, node: Node) -> int:
        """The node's entry. One that stands for a matrix of all the cells serves only a dense layer."""
        if self._shapes[self._numbers[node]] != node.shape:
            raise Unsuited
        return self._numbers[node]

    def _grid(self, space: Shape, links: _Links) -> int:
        for grids, length, own in zip(self._grids, space, links, strict=True):
            grids.append(Grid(length, own))
        return len(self._grids[0]) - 1

    def _read(self, node: Node) -> int:
        op = node.op
        if isinstance(op, Dropout | StopGradient | CustomGradient):
            return self._numbers[node.inputs[0]]
        if all(self._entries[self._numbers[x]].grid is None for x in node.inputs):
            return self._add(self._without_space(node), node.shape)
        if isinstance(op, Reshape):
            return self._reshape(node)
        if isinstance(op, MatMul):
            return self._dense(node)
        inputs = tuple(map(self._whole, node.inputs))
        if isinstance(op, Elementwise | Cast | BatchNorm | LayerNorm | Concatenate):
            return self._add(self._cellwise(node, inputs), node.shape)
        if any(self._entries[x].grid is not None for x in inputs[1:]):
            raise Unsuited
        return self._add(self._of_one_operand(node, inputs), node.shape)

    def _without_space(self, node: Node) -> Entry:
        match node.op:
            case Draw():
                raise Unsuited
            case Read(variable):
                return Entry(variable)
            case Constant(array):
                return Entry(Literal(node.dtype, node.shape, array.tobytes()))
        inputs = [self._numbers[x] for x in node.inputs]
        if isinstance(node.op, Elementwise) and node.shape[:1] == (BATCH,):
            for position, x in enumerate(node.inputs):
                if isinstance(x.op, Constant) and (x.shape, x.dtype) == ((), FLOAT):
                    inputs[position] = self._add(Entry(Setting(len(self._settings), node.ndim)), ())
                    self._settings.append(x.op.array.item())
        return Entry(node.op, tuple(inputs))

    def _cellwise(self, node: Node, inputs: tuple[int, ...]) -> Entry:
        placed = [self._entries[x] for x in inputs if self._entries[x].grid is not None]
        axes = placed[0].axes
        for x, number in zip(node.inputs, inputs, strict=True):
            entry, lengths = self._entries[number], _at((1,) * (node.ndim - x.ndim) + x.shape, axes)
            if entry.grid is None:
                fits = set(lengths) == {1} and not isinstance(node.op, Concatenate)
            else:
                fits = (entry.axes, x.ndim, lengths) == (axes, node.ndim, _at(node.shape, axes))
            if not fits or (isinstance(node.op, BatchNorm | LayerNorm) and node.ndim - 1 in axes):
                raise Unsuited
        grids = list(dict.fromkeys(x.grid for x in placed if x.grid is not None))
        if len(grids) == 1:
            return Entry(node.op, inputs, grids[0], axes)
        meeting = self._grid(_at(node.shape, axes), [tuple(map(Link, grids))] * len(axes))
        return Entry(node.op, inputs, meeting, axes)

    def _of_one_operand(self, node: Node, inputs: tuple[int, ...]) -> Entry:
        """For a node whose first input, alone, lies in space."""
        op, x = node.op, self._entries[inputs[0]]
        assert x.grid is not None
        space = _at(node.inputs[0].shape, x.axes)
        if isinstance(op, SLIDING) and x.axes != tuple(range(1, node.ndim - 1)):
            raise Unsuited
        if isinstance(op, MaxPool) and op.window.size == space and not _is_padded(op.window):
            op = Reduce("max", x.axes)
        match op:
            case Transpose(order):
                return Entry(op, inputs, x.grid, tuple(map(order.index, x.axes)))
            case Reduce(_, axes) if set(axes).isdisjoint(x.axes):
                return Entry(op, inputs, x.grid, x.axes)
            case Reduce(_, axes) if set(axes) >= set(x.axes) and node.dtype == FLOAT:
                return Entry(Pooling(op), inputs)
            case Slice(shape, starts, steps) if set(_at(steps, x.axes)) == {1}:
                links: _Links = [(Link(x.grid, before=-start),) for start in _at(starts, x.axes)]
                form = Slice(_blank(shape, x.axes), _blank(starts, x.axes), steps)
                return Entry(form, inputs, self._grid(_at(shape, x.axes), links), x.axes)
            case Pad(widths, mode, value) if mode != "circular":
                links = [(_padding_link(x.grid, widths[axis], mode),) for axis in x.axes]
                others = tuple((0, 0) if axis in x.axes else pair for axis, pair in enumerate(widths))
                grid = self._grid(_at(node.shape, x.axes), links)
                outside = value if mode == "constant" else None
                return Entry(replace(op, widths=others), inputs, grid, x.axes, outside)
        if not isinstance(op, SLIDING):
            raise Unsuited
        return self._window(node, op, inputs, x.grid, x.axes)

    def _window(self, node: Node, op: Any, inputs: tuple[int, ...], parent: int, axes: Shape) -> Entry:
        window, scatters = op.window, isinstance(op, SCATTERING)
        geometry = zip(window.span, window.stride, window.padding, strict=True)
        links: _Links = [
            (Link(parent, span, step, before, scatters),) for span, step, (before, _) in geometry
        ]
        form = replace(op, window=replace(window, padding=((0, 0),) * window.rank))
        if scatters:
            form = replace(form, space=())
        outside = None
        if window.taps > 1 or scatters or _is_padded(window):
            outside = -math.inf if isinstance(op, MaxPool) else 0.0
        return Entry(form, inputs, self._grid(node.shape[1:-1], links), axes, outside)

    def _reshape(self, node: Node) -> int:
        """An axis of space stays one if as many elements lie before it. It may split or join its cells."""
        number = self._numbers[node.inputs[0]]
        x, old = self._entries[number], self._shapes[number]
        assert x.grid is not None
        if node.shape == old or (node.shape == (math.prod(old[:-1]), old[-1]) and len(old) - 1 not in x.axes):
            return number
        before = list(accumulate(node.shape[:-1], mul, initial=1))
        axes: list[int] = []
        links: _Links = []
        for axis in x.axes:
            places = [at for at, count in enumerate(before) if count == math.prod(old[:axis])]
            if not places or places[-1] in axes or min(old[axis], node.shape[places[-1]]) == 0:
                raise Unsuited
            shorter, longer = sorted((old[axis], node.shape[places[-1]]))
            if longer % shorter:
                raise Unsuited
            axes.append(places[-1])
            links.append((Link(x.grid, longer // shorter, longer // shorter, scatters=longer > old[axis]),))
        is_same = all(link.stride == 1 for (link,) in links)
        grid = x.grid if is_same else self._grid(_at(node.shape, axes), links)
        return self._add(Entry(Reshape(_blank(node.shape, axes)), (number,), grid, tuple(axes)), node.shape)

    def _dense(self, node: Node) -> int:
        rows, weights = (self._numbers[x] for x in node.inputs)
        x, shape = self._entries[rows], self._shapes[rows]
        is_by_cell = (
            node.inputs[0].shape == (math.prod(shape[:-1]), shape[-1]) and len(shape) - 1 not in x.axes
        )
        if node.op != MatMul() or self._entries[weights].grid is not None or not is_by_cell:
            raise Unsuited
        return self._add(Entry(node.op, (rows, weights), x.grid, x.axes), (*shape[:-1], node.shape[-1]))


def _padding_link(parent: int, widths: tuple[int, int], mode: str) -> Link:
    return Link(parent, before=widths[0], mirrored=0 if mode == "constant" else max(widths) + 1)


def _at(shape: Sequence[int], axes: Sequence[int]) -> Shape:
    """The lengths of these axes."""
    return tuple([shape[axis] for axis in axes])


def _blank(shape: Sequence[int], axes: Sequence[int]) -> Shape:
    """The shape with 0 for the lengths of these axes, so that it is the same at every size."""
    return tuple(0 if axis in axes else length for axis, length in enumerate(shape))


def _is_padded(window: Window) -> bool:
    return any(map(any, window.padding))
