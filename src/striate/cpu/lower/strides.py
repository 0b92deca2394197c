"""The steps that move the phases of a stride into the channels."""

from functools import partial
from itertools import product
from typing import NamedTuple

from striate.cpu.integers import ceil_div
from striate.cpu.ir.formulas import is_interleaved, literal, moved
from striate.cpu.ir.views import View
from striate.cpu.lower.site import Site
from striate.cpu.plan.plans import ConvShape
from striate.cpu.plan.strides import Phases
from striate.graph import Node


class _Cells(NamedTuple):
    """Along one axis, the cells of one phase: zeros, then `inputs` values of x from `start`, then zeros."""

    before: int
    inputs: int
    after: int
    start: int


def phases(site: Site, node: Node) -> View:
    """Each phase is copied from its lattice, in the layout that the convolution reads."""
    assert isinstance(node.op, Phases)
    (x,), conv = node.inputs, node.op.conv
    interleaved = site.context.plans[site.context.readers[node][0]].interleaved
    value = site.values[x]
    if is_interleaved(value) != interleaved:
        value = site.in_memory(x, interleaved)
    out = site.new(node, interleaved)

    along_axes = [_cells_by_phase(conv, axis, cells) for axis, cells in enumerate(node.shape[1:-1])]
    for number, phase in enumerate(product(*along_axes)):
        whole = out.take(-1, number * conv.channels, conv.channels)
        before, inputs, after, starts = zip(*phase, strict=True)
        if 0 in inputs:
            site.write(whole, literal(0))
            continue
        filled = whole.box(before, inputs, first_axis=1)
        lattice = partial(
            View.lattice, starts=starts, counts=inputs, spacings=conv.window.stride, first_axis=1
        )
        site.write(filled, moved(value, lattice))
        site.fill_margins(filled, ((0, 0), *zip(before, after, strict=True), (0, 0)), wait=True)
    return site.seal(node, out)


def _cells_by_phase(conv: ConvShape, axis: int, cells: int) -> list[_Cells]:
    stride, (padding, _) = conv.window.stride[axis], conv.window.padding[axis]
    found = []
    for origin in range(-padding, stride - padding):  # the position in x of a phase's first cell
        before = max(ceil_div(-origin, stride), 0)
        start = origin + before * stride
        inputs = min(len(range(start, conv.x_space[axis], stride)), max(cells - before, 0))
        found.append(_Cells(before, inputs, cells - before - inputs, start))
    return found
