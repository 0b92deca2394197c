"""The steps of sums and maxima. Partial results depend on shapes alone, and combine in a fixed order."""

import math

from striate.cpu.formulas import Formula, combine, moved
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.schedules import CHUNKS, largest_divisor
from striate.cpu.steps import Statement
from striate.cpu.tensors import Tensors, is_blocked
from striate.cpu.views import View, allocate, dense, per_slice
from striate.graph import Node, Shape

FEW_PARTS = 4  # this many are added up by whatever reads them, and need no step of their own
LEAST_PART = 2**15  # elements


def reduce(tensors: Tensors, effect: Effect, node: Node) -> Formula:
    formula, shape = tensors.values[node.inputs[0]], node.inputs[0].shape
    if shape == node.shape:
        return formula
    samples, blocked = tensors.slice_size(shape, formula), is_blocked(formula)
    if samples is None or (samples == shape[0] and not blocked):
        return _in_parts(tensors, effect, node, formula, shape)
    if node.shape[0] == shape[0]:  # each sample has its own result
        out = allocate(node.shape, node.dtype, block_of=tensors.target.lanes * blocked)
        tensors.recorder.fuse(tensors.sliced(Statement(effect, out.broadcast(shape), formula)))
        return out
    partial = per_slice(node.shape, shape[0] // samples, node.dtype)
    one_slice = moved(formula, lambda view: view.cut(samples))
    tensors.recorder.fuse(Statement(effect, partial.broadcast((samples, *shape[1:])), one_slice))
    return total(tensors, effect, dense((partial.slices, *node.shape), partial.buffer))


def _in_parts(tensors: Tensors, effect: Effect, node: Node, formula: Formula, shape: Shape) -> Formula:
    """With few results, threads share the work by each taking a part of the longest axis that is reduced."""
    axis = max(range(len(shape)), key=lambda axis: shape[axis] // node.shape[axis])
    parts = largest_divisor(shape[axis], min(CHUNKS, math.prod(shape) // max(LEAST_PART, 64 * node.size)))
    partial = allocate((parts, *node.shape), node.dtype)
    out = partial.squeeze(0).broadcast(shape)
    if parts > 1:
        out = out.split(axis, parts).with_stride(axis, node.size)
        formula = moved(formula, lambda view: view.split(axis, parts))
    tensors.recorder.fuse(Statement(effect, out, formula))
    return total(tensors, effect, partial)


def total(tensors: Tensors, effect: Effect, partial: View) -> Formula:
    """Combine partial results along their first axis."""
    if partial.shape[0] > FEW_PARTS:
        out = allocate(partial.shape[1:], partial.dtype)
        tensors.recorder.fuse(Statement(effect, out.broadcast(partial.shape), partial))
        return out
    formula: Formula = partial.squeeze(0)
    for part in range(1, partial.shape[0]):
        operands = formula, partial.take(0, part, 1).squeeze(0)
        formula = combine("add" if effect == "sum" else "maximum", operands, partial.dtype)
    return formula
