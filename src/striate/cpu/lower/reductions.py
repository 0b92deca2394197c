"""The steps of sums and maxima. Partial results depend on shapes alone, and combine in a fixed order."""

import math

from striate.cpu.integers import largest_divisor
from striate.cpu.ir.formulas import Formula, combine, is_interleaved, moved
from striate.cpu.ir.steps import Statement
from striate.cpu.ir.views import View, allocate, dense, per_slice
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.lower.site import Site
from striate.cpu.tuning import CHUNKS
from striate.graph import Node, Reduce, Shape

FEW_PARTS = 4  # this many are added up by whatever reads them, and need no step of their own
LEAST_PART = 2**15  # elements that are worth a part
LEAST_TERMS = 64  # of each result in a part, or adding up the parts would cost too much


def reduce(site: Site, node: Node) -> Formula:
    assert isinstance(node.op, Reduce)
    effect = node.op.kind
    formula, shape = site.values[node.inputs[0]], node.inputs[0].shape
    if shape == node.shape:
        return formula
    samples, interleaved = site.slice_size(shape, formula), is_interleaved(formula)
    if samples is None or (samples == shape[0] and not interleaved):
        return _in_parts(site, effect, node, formula, shape)
    if node.shape[0] == shape[0]:  # each sample has its own result
        out = site.allocate(node.shape, node.dtype, interleaved=interleaved)
        site.fuse(site.sliced(Statement(effect, out.broadcast(shape), formula)))
        return out
    partial = per_slice(node.shape, shape[0] // samples, node.dtype)
    one_slice = moved(formula, lambda view: view.cut(samples))
    site.fuse(Statement(effect, partial.broadcast((samples, *shape[1:])), one_slice))
    return total(site, effect, dense((partial.slices, *node.shape), partial.buffer))


def _in_parts(site: Site, effect: Effect, node: Node, formula: Formula, shape: Shape) -> Formula:
    """With few results, threads share the work by each taking a part of the longest axis that is reduced."""
    axis = max(range(len(shape)), key=lambda axis: shape[axis] // node.shape[axis])
    smallest_part = max(LEAST_PART, LEAST_TERMS * node.size)
    parts = largest_divisor(shape[axis], min(CHUNKS, math.prod(shape) // smallest_part))
    partial = allocate((parts, *node.shape), node.dtype)
    out = partial.squeeze(0).broadcast(shape)
    if parts > 1:
        out = out.split(axis, parts).with_stride(axis, node.size)
        formula = moved(formula, lambda view: view.split(axis, parts))
    site.fuse(Statement(effect, out, formula))
    return total(site, effect, partial)


def total(site: Site, effect: Effect, partial: View) -> Formula:
    """Combine partial results along their first axis."""
    if partial.shape[0] > FEW_PARTS:
        out = allocate(partial.shape[1:], partial.dtype)
        site.fuse(Statement(effect, out.broadcast(partial.shape), partial))
        return out
    formula: Formula = partial.squeeze(0)
    for part in range(1, partial.shape[0]):
        operands = formula, partial.take(0, part, 1).squeeze(0)
        formula = combine("add" if effect == "sum" else "maximum", operands, partial.dtype)
    return formula
