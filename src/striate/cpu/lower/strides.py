"""The steps that move the phases of a stride into the channels."""

from itertools import product

from striate.cpu.integers import ceil_div
from striate.cpu.ir.formulas import Formula, is_interleaved, literal, moved
from striate.cpu.ir.views import View
from striate.cpu.lower.site import Site
from striate.cpu.plan.strides import Phases
from striate.graph import Node


def phases(site: Site, node: Node) -> View:
    """Each phase is copied from its lattice, in the layout that the convolution reads."""
    assert isinstance(node.op, Phases)
    (x,), window, channels = node.inputs, node.op.conv.window, node.op.conv.channels
    interleaved = site.context.plans[site.context.readers[node][0]].interleaved
    value = site.values[x]
    if is_interleaved(value) != interleaved:
        value = site.in_memory(x, interleaved)
    out = site.new(node, interleaved)

    for number, phase in enumerate(product(*map(range, window.stride))):
        part, source, margins = out.take(-1, number * channels, channels), value, [(0, 0)] * node.ndim
        for axis, (start, stride, (before, _)) in enumerate(zip(phase, window.stride, window.padding, strict=True), 1):
            origin, cells = start - before, node.shape[axis]  # cell 0 holds x[origin]
            first = min(max(ceil_div(-origin, stride), 0), cells)
            end = min(max(ceil_div(x.shape[axis] - origin, stride), first), cells)
            part, margins[axis] = part.take(axis, first, end - first), (first, cells - end)
            source = _lattice(source, axis, origin + first * stride, end - first, stride)
        if part.size:
            site.write(part, source)
            site.fill_margins(part, tuple(margins), wait=True)
        else:
            site.write(out.take(-1, number * channels, channels), literal(0))
    return site.seal(node, out)


def _lattice(value: Formula, axis: int, start: int, count: int, spacing: int) -> Formula:
    return moved(value, lambda view: view.take(axis, start, count, spacing))
