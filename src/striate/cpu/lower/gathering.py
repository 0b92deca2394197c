"""The steps of gathers and scatters. The formulas of their positions run inside the kernel."""

import math
from collections.abc import Callable

from striate.cpu.integers import largest_divisor
from striate.cpu.ir.formulas import Formula, is_interleaved, literal, moved
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import View, allocate
from striate.cpu.lower.reductions import LEAST_PART, total
from striate.cpu.lower.site import Site
from striate.cpu.schedule import indexed
from striate.cpu.schedule.calls import assignment
from striate.cpu.schedule.indexed import Positions
from striate.graph import Gather, Node, Scatter, Shape
from striate.ops import Sample, SampleGradient

MOST_PARTS = 16  # copies of a small table that threads add to, each on its own
VALUES_PER_CELL = 8  # that each copy must take, to pay for clearing it and adding it up


def gather(site: Site, node: Node) -> View:
    table = site.in_memory(node.inputs[0], interleaved=False)
    positions, out = _positions(site, node, node.shape), site.new(node, interleaved=False)
    part = out
    if samples := site.slice_size(node.shape):
        part, positions = out.cut(samples), _moved(positions, lambda view: view.cut(samples))
        if 0 not in positions.formulas and table.shape[0] > 1:
            table = table.cut(samples)
    site.add(Step.of(indexed.gather(part, table, positions, site.target)))
    return site.seal(node, out)


def scatter(site: Site, node: Node) -> Formula:
    values = site.in_memory(node.inputs[0], interleaved=False)
    positions = _positions(site, node, values.shape)
    has_own_rows = 0 not in positions.formulas and node.shape[0] == values.shape[0]
    if has_own_rows and (samples := site.slice_size(node.shape)):
        out = site.new(node, interleaved=False)
        _add_up(
            site, out.cut(samples), values.cut(samples), _moved(positions, lambda view: view.cut(samples))
        )
        return site.seal(node, out)
    return _scatter_in_parts(site, node.shape, values, positions)


def _scatter_in_parts(site: Site, shape: Shape, values: View, positions: Positions) -> Formula:
    """Where many values meet in a small table, threads each take a part of one axis, and a table of it."""
    colliding = [axis for axis, length in enumerate(shape) if length == 1 or axis in positions.formulas]
    wanted = min(MOST_PARTS, values.size // max(LEAST_PART, VALUES_PER_CELL * math.prod(shape)))
    axis = max(colliding, key=lambda axis: largest_divisor(values.shape[axis], wanted))
    parts = largest_divisor(values.shape[axis], wanted)

    def parts_first(view: View) -> View:
        others = [number for number in range(len(shape) + 1) if number != axis]
        return view.split(axis, parts).permute([axis, *others])

    formulas = {number + 1: moved(formula, parts_first) for number, formula in positions.formulas.items()}
    tables = allocate((parts, *shape))
    _add_up(site, tables, parts_first(values), positions._replace(formulas=formulas))
    return total(site, "sum", tables)


def _add_up(site: Site, table: View, values: View, positions: Positions) -> None:
    clear = assignment(table, literal(0), site.target)
    site.add(Step.of(clear), Step.of(indexed.scatter(table, values, positions, site.target)))


def _positions(site: Site, node: Node, shape: Shape) -> Positions:
    op, given = node.op, node.inputs[1:]
    formulas = []
    for x in given:
        formula = site.values[x]
        if is_interleaved(formula):
            formula = Site.of(site.context, x).in_memory(x, interleaved=False)
        formulas.append(moved(formula, lambda view: view.broadcast(shape)))
    if isinstance(op, Gather | Scatter):
        return Positions(dict(zip(op.axes, formulas, strict=True)), "index", zeros_outside=False)
    assert isinstance(op, Sample | SampleGradient)
    return Positions(dict(enumerate(formulas, 1)), op.mode, zeros_outside=op.outside == "zeros")


def _moved(positions: Positions, change: Callable[[View], View]) -> Positions:
    return positions._replace(formulas={axis: moved(x, change) for axis, x in positions.formulas.items()})
