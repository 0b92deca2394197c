"""The steps of a convolution and of its two gradients, as their plans lay down."""

import math
from dataclasses import replace
from functools import partial
from itertools import product

from striate.cpu import steps
from striate.cpu.formulas import GIVEN, Formula, Operation, literal, moved, views
from striate.cpu.plans import Layer, Plan, margins, phases
from striate.cpu.products import Sliding, multiply
from striate.cpu.schedules import CHUNKS, GRAIN, largest_divisor
from striate.cpu.steps import Step
from striate.cpu.tensors import Tensors
from striate.cpu.views import Margins, View, dense, per_slice
from striate.cpu.winograd import Winograd
from striate.graph import Node
from striate.ops import Conv, ConvInputGradient


def halos(node: Node, plan: Plan) -> list[tuple[Node, Margins]]:
    """The zeros that a pass reads around its inputs."""
    around_x, around_y = margins(node, plan)
    wanted = {Conv: [around_x], ConvInputGradient: [around_y]}.get(type(node.op), [around_x, around_y])
    return list(zip(node.inputs, wanted, strict=False))


def overshoot(node: Node, plan: Plan) -> Margins:
    """How far a pass writes beyond its result."""
    return margins(node, plan)[isinstance(node.op, Conv)]


def convolve(tensors: Tensors, node: Node, plan: Plan, end: Node, epilogue: Formula) -> View:
    """Run a convolution or an input gradient, and after it the element-wise work that gives `end`."""
    layer, beyond = Layer.of(node), overshoot(node, plan)
    ((source_node, halo),), w = halos(node, plan), tensors.keep(node.inputs[1])
    source = tensors.in_memory(source_node, plan.blocked, halo).cut(plan.samples)
    overshot = any(map(any, beyond))
    fuses = not plan.scatter and all(_fits_epilogue(view, plan, overshot) for view in views(epilogue))
    result = end if fuses or epilogue == GIVEN else node
    out = tensors.new(result, plan.blocked, beyond)
    fused = moved(epilogue, lambda view: view.cut(plan.samples)) if fuses else GIVEN

    nest, part = layer.sliding(plan.samples), out.cut(plan.samples)
    if isinstance(node.op, Conv):
        tensors.recorder.add(*_correlate(tensors, nest, plan, part, _from_first_tap(source, layer), w, fused))
    elif plan.scatter:
        room = [n + sum(pair) for n, pair in zip(part.shape, beyond, strict=True)]
        tensors.recorder.add(Step.of(steps.assignment(part.box([-b for b, _ in beyond], room), literal(0), tensors.target)))
        operands = nest.inputs(_from_first_tap(part, layer)), nest.outputs(source), nest.weights(w)
        tensors.recorder.add(*multiply(*operands, tensors.target, accumulate=True))
    else:
        tensors.recorder.add(*_gather_by_phase(tensors, layer, plan, part, source, w, fused))
    tensors.seal(result, out, overshot=overshot)
    return out if result is end else tensors.compute(end, _given(epilogue, out), plan.blocked)


def _fits_epilogue(view: View, plan: Plan, overshot: bool) -> bool:
    """Whether a kernel can read this view beside its result, without gathering and within bounds."""
    if overshot and any(view.strides[1:-1]):
        return False
    return bool(view.block) == plan.blocked or view.strides[0] == 0


def _given(formula: Formula, value: Formula) -> Formula:
    if isinstance(formula, Operation) and formula.operands:
        return formula._replace(operands=tuple(_given(operand, value) for operand in formula.operands))
    return value if formula == GIVEN else formula


def _from_first_tap(x: View, layer: Layer) -> View:
    return x.box([-before for before, _ in layer.window.padding], x.shape[1:-1], first_axis=1)


def _correlate(
    tensors: Tensors, nest: Sliding, plan: Plan, y: View, x: View, w: View, epilogue: Formula
) -> list[Step]:
    if plan.winograd:
        return Winograd(nest, plan.tile, tensors.target).forward(y, x, w, epilogue)
    return multiply(nest.outputs(y), nest.inputs(x), nest.weights(w), tensors.target, moved(epilogue, nest.outputs))


def _gather_by_phase(
    tensors: Tensors, layer: Layer, plan: Plan, dx: View, dy: View, w: View, epilogue: Formula
) -> list[Step]:
    """Each phase is a convolution of dy with the weights flipped, and with channels and filters exchanged."""
    window, groups, target = layer.window, layer.groups, tensors.target
    packs: list[Step] = []
    products: list[Step] = []
    for phase in product(*(phases(layer, axis) for axis in range(window.rank))):
        starts, counts = tuple(along.start for along in phase), tuple(along.count for along in phase)
        lattice = partial(View.lattice, starts=starts, counts=counts, steps=window.stride, first_axis=1)
        out, finish = lattice(dx), moved(epilogue, lattice)
        if not all(along.taps for along in phase):
            products.append(Step.of(steps.assignment(out, _given(finish, literal(0)), target)))
            continue
        source, taps = dy.box([along.offset for along in phase], out.shape[1:-1], first_axis=1), w
        for axis, along in enumerate(phase):
            taps = taps.take(axis, along.last_tap, along.taps, -along.tap_step)
        gaps, ones = tuple(along.gap for along in phase), (1,) * window.rank
        nest = Sliding(dx.shape[:1], out.shape[1:-1], taps.shape[:-2], ones, gaps, groups, dy.shape[-1], dx.shape[-1])
        if plan.winograd:
            return Winograd(nest, plan.tile, target).forward(out, source, taps.swap(-1, -2), finish)
        exchanged = replace(nest, channels=nest.filters, filters=nest.channels).weights(taps).swap(-1, -2)
        *pack, run = multiply(nest.outputs(out), nest.inputs(source), exchanged, target, moved(finish, nest.outputs))
        packs += pack
        products.append(run)
    return [Step([strand for step in group for strand in step.strands]) for group in (packs, products) if group]


def weight_gradient(tensors: Tensors, node: Node, plan: Plan) -> Formula:
    layer, target = Layer.of(node), tensors.target
    x, dy = (tensors.in_memory(source, plan.blocked, halo).cut(plan.samples) for source, halo in halos(node, plan))
    x, nest = _from_first_tap(x, layer), layer.sliding(plan.samples)
    if plan.winograd:
        winograd = Winograd(nest, plan.tile, target)
        sums = per_slice((winograd.weight_gradient_parts(x.slices), *node.shape), x.slices)
        tensors.recorder.add(*winograd.weight_gradient(sums, x, dy))
    else:
        # Small weights make few chunks, so threads take a part each of the longest axis that is summed.
        x, dy = nest.inputs(x), nest.outputs(dy)
        axis = max([0] * (not plan.blocked) + list(range(1, 2 * layer.window.rank, 2)), key=x.shape.__getitem__, default=0)
        cycles, chunks = layer.products / target.lanes / 2, x.slices * math.ceil(node.size / 2048)
        parts = largest_divisor(x.shape[axis], min(CHUNKS / 2, cycles / GRAIN / 16) / chunks)
        sums = per_slice((parts, *node.shape), x.slices)
        x, dy, dw = (view.split(axis, parts) for view in (x, dy, nest.weights(sums.squeeze(0))))
        dw = dw._replace(strides=(*dw.strides[:axis], node.size, *dw.strides[axis + 1 :]))
        tensors.recorder.add(*multiply(dw, x, dy, target))
    return tensors.total("sum", dense((sums.slices * sums.shape[0], *node.shape), sums.buffer))
