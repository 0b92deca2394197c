"""The steps of pooling and of its gradients: the element-wise kernel, on windows of a view."""

import math

import numpy as np

from striate.cpu.ir.formulas import Formula, combine, is_interleaved, literal, moved
from striate.cpu.ir.steps import Statement
from striate.cpu.ir.views import Margins, View, constant, has_margins
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.lower.site import Site
from striate.graph import BOOL, FLOAT, Array, Node, Op, Shape
from striate.ops import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient, Window, Winners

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
    return ((0, 0), *window.padding, (0, 0)) if has_margins(window.padding) else ()


def sum_pool(site: Site, node: Node) -> Formula:
    assert isinstance(node.op, SumPool)
    _pool(site, node.op.window, [node])
    return site.values[node]


def max_pool(site: Site, node: Node) -> Formula:
    """The maxima and their winners come from one kernel, whichever of the two is lowered first."""
    assert isinstance(node.op, MaxPool | Winners)
    window = node.op.window
    twins = MaxPool(window), Winners(window)
    _pool(site, window, [reader for reader in site.context.readers[node.inputs[0]] if reader.op in twins])
    return site.values[node]


def _pool(site: Site, window: Window, nodes: list[Node]) -> None:
    """Pool one input in one kernel: for a sum, a maximum, its winners, or those two."""
    (x,), space, padding = nodes[0].inputs, nodes[0].shape[1:-1], _padding(window)
    source, interleaved = site.values[x], is_interleaved(site.values[x])
    if padding:
        source = site.allocate(x.shape, margins=padding, interleaved=interleaved)
        site.write(source, site.values[x])
        site.fill_margins(source, padding, 0 if isinstance(nodes[0].op, SumPool) else -math.inf)
    cells = moved(source, lambda view: _windows(view, window, space))
    for node in nodes:
        effect, out = EFFECTS[type(node.op)], site.new(node, interleaved)
        site.fuse(site.sliced(Statement(effect, _repeated(out, window, space), cells)))
        site.values[node] = site.seal(node, out)
        if padding and effect == "winner":  # where all is minus infinity, the padding must still not win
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
    assert isinstance(node.op, MaxPoolGradient | SumPoolGradient)
    window = node.op.window
    space, padding = node.inputs[0].shape[1:-1], _padding(window)
    share, *winners = (_across_taps(site.values[x], window, space) for x in node.inputs)
    out = site.new(node, any(map(is_interleaved, (share, *winners))), padding)
    cells = _windows(out, window, space)
    if winners:
        shape = [length for size in window.size for length in (1, size)]
        taps = constant(np.arange(window.taps, dtype=node.inputs[1].dtype).reshape(*shape, 1)).broadcast(
            cells.shape
        )
        share = combine("where", (combine("equal", (*winners, taps), BOOL), share, literal(0)), FLOAT)

    if window.size == window.stride == window.span and not padding:  # each cell lies in one window at most
        site.write(cells, share)
        reached = [count * size for count, size in zip(space, window.size, strict=True)]
        covered = out.box([0] * window.rank, reached, first_axis=1)
        left_over = tuple((0, whole - part) for whole, part in zip(out.shape, covered.shape, strict=True))
        site.fill_margins(covered, left_over)
    else:
        site.write(out.grown(padding) if padding else out, literal(0))
        site.write(cells, share, "add")
    return site.seal(node, out, overshot=bool(padding))
