"""The steps of pooling, padding and joining. Each is the element-wise kernel on parts of a view."""

import math

import numpy as np

from striate.cpu.formulas import combine, literal, moved
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.steps import Statement
from striate.cpu.tensors import Tensors, borders, is_blocked
from striate.cpu.views import Buffer, Margins, View, allocate, dense
from striate.graph import BOOL, FLOAT, Array, Embed, Node, Shape
from striate.ops import (
    Concatenate,
    MaxPoolGradient,
    Pad,
    PadGradient,
    SumPool,
    SumPoolGradient,
    Window,
    Winners,
)


def constant(array: Array) -> View:
    return dense(array.shape, Buffer(array.size, array.dtype.name, np.asarray(array, order="C")))


def _windows(view: View, window: Window, space: Shape) -> View:
    """(samples, output, tap, ..., channels) of a view whose padding lies in its margins."""
    for axis in reversed(range(window.rank)):
        view = view.take(axis + 1, -window.padding[axis][0], 1)
        view = view.windows(
            axis + 1, space[axis], window.stride[axis], window.size[axis], window.dilation[axis]
        )
    return view


def _across_taps(view: View, window: Window, space: Shape) -> View:
    """A pooled view, repeated for every tap."""
    for axis in reversed(range(window.rank)):
        view = view.windows(axis + 1, space[axis], 1, window.size[axis], 0)
    return view


def _padding(window: Window) -> Margins:
    return (0, 0), *window.padding, (0, 0)


def _with_margins(tensors: Tensors, x: Node, margins: Margins, fill: float) -> View:
    value = tensors.values[x]
    out = allocate(x.shape, margins=margins, block_of=tensors.target.lanes * is_blocked(value))
    tensors.write(out, value)
    tensors.recorder.add_beside_writer(
        out.buffer, [tensors.call("store", side, literal(fill)) for side in borders(out, margins)]
    )
    return out


def pool(tensors: Tensors, nodes: list[Node]) -> None:
    """Pool one input with one window, in a single pass: for a sum, a maximum, its winners, or those two."""
    window, (x,), space = nodes[0].op.window, nodes[0].inputs, nodes[0].shape[1:-1]  # type: ignore[attr-defined]
    source, padded = tensors.values[x], any(map(any, window.padding))
    if padded:
        source = _with_margins(
            tensors, x, _padding(window), 0 if isinstance(nodes[0].op, SumPool) else -math.inf
        )
    cells = moved(source, lambda view: _windows(view, window, space))
    for node in nodes:
        effect: Effect = (
            "sum" if isinstance(node.op, SumPool) else "winner" if isinstance(node.op, Winners) else "max"
        )
        out = tensors.new(node, is_blocked(source))
        tensors.recorder.fuse(tensors.sliced(Statement(effect, _across_taps(out, window, space), cells)))
        tensors.values[node] = out
        if padded and effect == "winner":  # where all is minus infinity, the padding must still not win
            first = constant(_first_real_taps(window, space)).broadcast(node.shape)
            tensors.values[node] = combine("maximum", (out, first), FLOAT)
        else:
            tensors.seal(node, out)


def _first_real_taps(window: Window, space: Shape) -> Array:
    numbers = np.zeros(space, FLOAT)
    for axis, outputs in enumerate(np.indices(space, sparse=True)):
        skipped = np.maximum(window.padding[axis][0] - outputs * window.stride[axis], 0)
        numbers += -(-skipped // window.dilation[axis]) * math.prod(window.size[axis + 1 :])
    return numbers[..., None]


def unpool(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, MaxPoolGradient | SumPoolGradient)
    window, space = node.op.window, node.inputs[0].shape[1:-1]
    share, *winners = (
        moved(tensors.values[x], lambda view: _across_taps(view, window, space)) for x in node.inputs
    )
    out = tensors.new(node, any(map(is_blocked, (share, *winners))), _padding(window))
    cells = _windows(out, window, space)
    if winners:
        taps = np.arange(window.taps, dtype=FLOAT).reshape(
            [n for size in window.size for n in (1, size)] + [1]
        )
        won = combine("equal", (winners[0], constant(taps).broadcast(cells.shape)), BOOL)
        share = combine("where", (won, share, literal(0)), FLOAT)

    padded = any(map(any, window.padding))
    if window.size == window.stride == window.span and not padded:  # each cell lies in one window at most
        covered = out.box(
            [0] * window.rank, [n * size for n, size in zip(space, window.size, strict=True)], 1
        )
        tensors.write(cells, share)
        rest = tuple((0, length - n) for length, n in zip(out.shape, covered.shape, strict=True))
        if calls := [tensors.call("store", side, literal(0)) for side in borders(covered, rest)]:
            tensors.recorder.add_beside_writer(out.buffer, calls)
    else:
        tensors.write(out.grown(_padding(window)), literal(0))
        tensors.write(cells, share, "add")
    return tensors.seal(node, out, overshot=padded)


def _mirror_images(view: View, axis: int, widths: tuple[int, int], mode: str) -> list[tuple[View, View]]:
    """Each margin along an axis, with the cells of the view that it repeats."""
    before, length = widths[0], view.shape[axis]
    sources = {
        "reflect": ((before, -1), (length - 2, -1)),
        "replicate": ((0, 0), (length - 1, 0)),
        "circular": ((length - before, 1), (0, 1)),
    }[mode]
    sides = zip((-before, length), widths, sources, strict=True)
    return [
        (view.take(axis, start, count), view.take(axis, first, count, step))
        for start, count, (first, step) in sides
        if count
    ]


def pad(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Pad)
    (x,), widths = node.inputs, node.op.widths
    out = tensors.new(node, is_blocked(tensors.values[x]))
    filled = out.box([before for before, _ in widths], x.shape)
    tensors.write(filled, tensors.values[x])
    if node.op.mode == "constant":
        for side in borders(filled, widths):
            tensors.write(side, literal(node.op.value, node.dtype))
    else:
        for axis in reversed(range(node.ndim)):
            for side, source in _mirror_images(filled, axis, widths[axis], node.op.mode):
                tensors.write(side, source)
            filled = filled.take(axis, -widths[axis][0], node.shape[axis])
    return tensors.seal(node, out)


def fold(tensors: Tensors, node: Node) -> View:
    """The gradient of `pad`: its copies, backwards, as additions."""
    assert isinstance(node.op, PadGradient)
    (x,), widths = node.inputs, node.op.widths
    view = allocate(x.shape, block_of=tensors.target.lanes * is_blocked(tensors.values[x]))
    tensors.write(view, tensors.values[x])
    for axis in range(node.ndim):
        view = view.take(axis, widths[axis][0], node.shape[axis])
        for side, source in _mirror_images(view, axis, widths[axis], node.op.mode):
            rows = range(side.shape[axis]) if node.op.mode == "replicate" else [None]
            for row in rows:  # every row of a replicated margin adds to the same cells
                to, added = (
                    (source, side) if row is None else (source.take(axis, 0, 1), side.take(axis, row, 1))
                )
                tensors.write(to, added, "add")
    return view


def embed(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Embed)
    (x,) = node.inputs
    out = tensors.new(node, is_blocked(tensors.values[x]))
    tensors.write(out, literal(0, node.dtype))
    tensors.write(out.lattice(node.op.starts, x.shape, node.op.steps), tensors.values[x])
    return tensors.seal(node, out)


def concatenate(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Concatenate)
    out = tensors.new(node, any(is_blocked(tensors.values[x]) for x in node.inputs))
    for x, starts in zip(node.inputs, node.op.starts(node), strict=True):
        tensors.write(out.box(starts, x.shape), tensors.values[x])
    return tensors.seal(node, out)
