"""The steps of pooling and of its gradients: the element-wise kernel, on windows of a view."""

import math
import operator

import numpy as np

from striate.cpu.formulas import Formula, combine, literal, moved
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.steps import Statement
from striate.cpu.tensors import Tensors, is_blocked
from striate.cpu.views import Margins, View, allocate, constant
from striate.graph import BOOL, FLOAT, Array, Node, Op, Shape
from striate.ops import MaxPool, SumPool, Window, Winners

EFFECTS: dict[type[Op], Effect] = {SumPool: "sum", MaxPool: "max", Winners: "winner"}


def _windows(view: View, window: Window, space: Shape) -> View:
    """(samples, output, tap, ..., channels) of a view whose padding lies in its margins."""
    for axis in reversed(range(window.rank)):
        geometry = space[axis], window.stride[axis], window.size[axis], window.dilation[axis]
        view = view.take(axis + 1, -window.padding[axis][0], 1).windows(axis + 1, *geometry)
    return view


def _across_taps(formula: Formula, window: Window, space: Shape) -> Formula:
    return moved(formula, lambda view: _repeated(view, window, space))


def _repeated(view: View, window: Window, space: Shape) -> View:
    """A pooled view, once for every tap."""
    for axis in reversed(range(window.rank)):
        view = view.windows(axis + 1, space[axis], 1, window.size[axis], 0)
    return view


def _padding(window: Window) -> Margins:
    return ((0, 0), *window.padding, (0, 0)) if any(map(any, window.padding)) else ()


def pool(tensors: Tensors, window: Window, nodes: list[Node]) -> None:
    """Pool one input in a single pass: for a sum, a maximum, its winners, or those two."""
    (x,), space, padding = nodes[0].inputs, nodes[0].shape[1:-1], _padding(window)
    source, blocked = tensors.values[x], is_blocked(tensors.values[x])
    if padding:
        source = allocate(x.shape, margins=padding, block_of=tensors.target.lanes * blocked)
        tensors.write(source, tensors.values[x])
        tensors.fill_margins(source, padding, 0 if isinstance(nodes[0].op, SumPool) else -math.inf)
    cells = moved(source, lambda view: _windows(view, window, space))
    for node in nodes:
        effect, out = EFFECTS[type(node.op)], tensors.new(node, blocked)
        tensors.recorder.fuse(tensors.sliced(Statement(effect, _repeated(out, window, space), cells)))
        tensors.values[node] = tensors.seal(node, out)
        if padding and effect == "winner":  # where all is minus infinity, the padding must still not win
            first = constant(_first_real_taps(window, space)).broadcast(node.shape)
            tensors.values[node] = combine("maximum", (out, first), FLOAT)


def _first_real_taps(window: Window, space: Shape) -> Array:
    numbers = np.zeros(space, FLOAT)
    for axis, outputs in enumerate(np.indices(space, sparse=True)):
        skipped = np.maximum(window.padding[axis][0] - outputs * window.stride[axis], 0)
        numbers += -(-skipped // window.dilation[axis]) * math.prod(window.size[axis + 1 :])
    return numbers[..., None]


def unpool(tensors: Tensors, window: Window, node: Node) -> View:
    """Share each output's gradient among its window's cells, or give it to the winner."""
    space, padding = node.inputs[0].shape[1:-1], _padding(window)
    share, *winners = (_across_taps(tensors.values[x], window, space) for x in node.inputs)
    out = tensors.new(node, any(map(is_blocked, (share, *winners))), padding)
    cells = _windows(out, window, space)
    if winners:
        shape = [length for size in window.size for length in (1, size)]
        taps = constant(np.arange(window.taps, dtype=FLOAT).reshape(*shape, 1)).broadcast(cells.shape)
        share = combine("where", (combine("equal", (*winners, taps), BOOL), share, literal(0)), FLOAT)

    if window.size == window.stride == window.span and not padding:  # each cell lies in one window at most
        tensors.write(cells, share)
        covered = out.box([0] * window.rank, map(operator.mul, space, window.size), first_axis=1)
        tensors.fill_margins(covered, tuple((0, n) for n in map(operator.sub, out.shape, covered.shape)))
    else:
        tensors.write(out.grown(padding) if padding else out, literal(0))
        tensors.write(cells, share, "add")
    return tensors.seal(node, out, overshot=bool(padding))
