"""The steps of pooling and of its gradients: the element-wise kernel, on windows of a view."""

import math
from functools import partial

import numpy as np

from striate.cpu.ir.formulas import Formula, combine, is_interleaved, literal, moved
from striate.cpu.ir.steps import Statement, Step
from striate.cpu.ir.views import Margins, View, constant, has_margins
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.lower.site import Site
from striate.cpu.plan.unpooling import AtWinners, UnpoolOnto
from striate.cpu.schedule import calls
from striate.graph import BOOL, FLOAT, Array, Node, Op, Shape
from striate.ops import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient, Window, Winners

EFFECTS: dict[type[Op], Effect] = {SumPool: "sum", MaxPool: "max", Winners: "winner", AtWinners: "at_winner"}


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
    return ((0, 0), *window.padding, (0, 0)) if has_margins(window.padding) else ()


def sum_pool(site: Site, node: Node) -> Formula:
    assert isinstance(node.op, SumPool)
    _pool(site, node.op.window, [node])
    return site.values[node]


def max_pool(site: Site, node: Node) -> Formula:
    """The maxima, their winners and the values at those come from one kernel, which the first one makes."""
    assert isinstance(node.op, MaxPool | Winners)
    window, readers = node.op.window, site.context.readers
    nodes = [reader for reader in readers[node.inputs[0]] if reader.op in (MaxPool(window), Winners(window))]
    for winners in [twin for twin in nodes if isinstance(twin.op, Winners)]:
        nodes += [reader for reader in readers[winners] if isinstance(reader.op, AtWinners)]
    _pool(site, window, nodes)
    return site.values[node]


def _pool(site: Site, window: Window, nodes: list[Node]) -> None:
    """Compute these nodes in one kernel. Each pools its first input."""
    x, space, padding = nodes[0].inputs[0], nodes[0].shape[1:-1], _padding(window)
    sources = {node.inputs[0]: site.values[node.inputs[0]] for node in nodes}
    interleaved = any(map(is_interleaved, sources.values()))
    if padding:
        sources[x] = padded = site.allocate(x.shape, margins=padding, interleaved=interleaved)
        site.write(padded, site.values[x])
        site.fill_margins(padded, padding, 0 if isinstance(nodes[0].op, SumPool) else -math.inf)

    outs = {node: site.new(node, interleaved) for node in nodes}
    statements = []
    for node, out in outs.items():
        cells = moved(sources[node.inputs[0]], lambda view: _windows(view, window, space))
        statement = Statement(EFFECTS[type(node.op)], _repeated(out, window, space), cells)
        statements.append(site.sliced(statement))
    site.add(Step.of(calls.pointwise(statements, site.target)))

    for node, out in outs.items():
        site.values[node] = site.seal(node, out)
        # Where all is minus infinity, the padding must still not win.
        if padding and isinstance(node.op, Winners):
            first = constant(_first_real_taps(window, space).astype(node.dtype)).broadcast(node.shape)
            site.values[node] = combine("maximum", (out, first), node.dtype)


def _first_real_taps(window: Window, space: Shape) -> Array:
    """For each window, the number of its first tap that lies past the padding."""
    numbers = np.zeros(space, int)
    for axis, outputs in enumerate(np.indices(space, sparse=True)):
        skipped = np.maximum(window.padding[axis][0] - outputs * window.stride[axis], 0)
        first_tap = (skipped + window.dilation[axis] - 1) // window.dilation[axis]
        numbers += first_tap * math.prod(window.size[axis + 1 :])
    return numbers[..., None]


def unpool(site: Site, node: Node) -> View:
    """Share each output's gradient among its window's cells, or give it to the winner."""
    assert isinstance(node.op, MaxPoolGradient | SumPoolGradient | UnpoolOnto)
    window = node.op.window
    space, padding = node.inputs[0].shape[1:-1], _padding(window)
    base = site.values[node.inputs[2]] if isinstance(node.op, UnpoolOnto) else literal(0)
    share = _across_taps(site.values[node.inputs[0]], window, space)
    if not isinstance(node.op, SumPoolGradient):
        share = combine("where", (_is_winner(site, node.inputs[1], window), share, literal(0)), FLOAT)
    out = site.new(node, is_interleaved(share) or is_interleaved(base), padding)
    cells = _windows(out, window, space)

    if window.size == window.stride == window.span and not padding:  # each cell lies in one window at most
        if base != literal(0):
            share = combine("add", (share, moved(base, lambda view: _windows(view, window, space))), FLOAT)
        site.write(cells, share)
        _write_past_windows(site, out, base, window, space)
    else:
        site.write(out.grown(padding) if padding else out, base)
        site.write(cells, share, "add")
    return site.seal(node, out, overshot=bool(padding))


def _is_winner(site: Site, winners: Node, window: Window) -> Formula:
    """For each tap of each window."""
    space = winners.shape[1:-1]
    lengths = [length for size in window.size for length in (1, size)]
    taps = constant(np.arange(window.taps, dtype=winners.dtype).reshape(*lengths, 1))
    pairs = [length for pair in zip(space, window.size, strict=True) for length in pair]
    numbers = taps.broadcast((winners.shape[0], *pairs, winners.shape[-1]))
    return combine("equal", (_across_taps(site.values[winners], window, space), numbers), BOOL)


def _write_past_windows(site: Site, out: View, base: Formula, window: Window, space: Shape) -> None:
    """Write the cells that are left over at the end of each axis, after the last whole window."""
    for axis, (count, size) in enumerate(zip(space, window.size, strict=True), start=1):
        reached = count * size
        left_over = partial(View.take, axis=axis, start=reached, count=out.shape[axis] - reached)
        site.write(left_over(out), moved(base, left_over))
