"""The steps of a convolution and of its two gradients, as their plans lay down."""

import math
from itertools import product, zip_longest
from operator import methodcaller

from striate.codegen import Target
from striate.cpu.integers import largest_divisor
from striate.cpu.ir.formulas import GIVEN, Formula, Operation, literal, moved, views
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import View, dense, per_slice
from striate.cpu.lower import winograd
from striate.cpu.lower.products import multiply
from striate.cpu.lower.reductions import total
from striate.cpu.lower.site import Site
from striate.cpu.plan.plans import Layer, Phase, Plan, halos, overshoot, phases
from striate.cpu.schedule import calls
from striate.cpu.schedule.streaming import CHUNKS, GRAIN
from striate.graph import Node, Shape
from striate.ops import Conv


def postpone(site: Site, node: Node) -> Formula:
    """The nodes after a convolution grow its epilogue on this value. At the last of them, `convolve` runs."""
    return GIVEN


def convolve(site: Site, node: Node, end: Node, epilogue: Formula) -> View:
    """Run a convolution or an input gradient, and after it the element-wise work that gives `end`."""
    plan = site.context.plans[node]
    layer, beyond, target = Layer.of(node), overshoot(node, plan), site.target
    nest, overshot = layer.sliding((plan.samples,)), any(map(any, beyond))
    fuses = not plan.scatter and all(_fits_epilogue(view, plan, overshot) for view in views(epilogue))
    result = end if fuses or epilogue == GIVEN else node
    ((source_node, halo),) = halos(node, plan)
    w = nest.grouped_weights(site.keep(node.inputs[1]))
    whole_source = site.in_memory(source_node, plan.interleaved, halo)
    whole = site.new(result, plan.interleaved, beyond)

    def grouped(view: View) -> View:
        return view.cut(plan.samples).split(-1, layer.groups)

    source, out, fused = grouped(whole_source), grouped(whole), moved(epilogue, grouped) if fuses else GIVEN
    if isinstance(node.op, Conv):
        work = _correlate(nest, plan, out, _from_first_tap(source, layer), w, fused, target)
    elif plan.scatter:
        clear = Step.of(calls.assignment(whole.grown(beyond).cut(plan.samples), literal(0), target))
        work = [clear, *_scatter(nest, plan, _from_first_tap(out, layer), source, w, target)]
    else:
        work = _gather_by_phase(layer, plan, out, source, w, fused, target)
    site.add(*work)
    site.seal(result, whole, overshot=overshot)
    return whole if result is end else site.compute(end, _given(epilogue, whole), plan.interleaved)


def _fits_epilogue(view: View, plan: Plan, overshot: bool) -> bool:
    """Whether a kernel can read this view beside its result, without gathering and within bounds."""
    if overshot and any(view.strides[1:-1]):
        return False
    return view.interleaved == plan.interleaved or view.strides[0] == 0


def _given(formula: Formula, value: Formula) -> Formula:
    if isinstance(formula, Operation) and formula.operands:
        return formula._replace(operands=tuple(_given(operand, value) for operand in formula.operands))
    return value if formula == GIVEN else formula


def _from_first_tap(x: View, layer: Layer) -> View:
    starts = [-before for before, _ in layer.window.padding]
    return x.box(starts, layer.x[1:-1], first_axis=-len(starts) - 2)


def _correlate(
    nest: Sliding, plan: Plan, y: View, x: View, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    if plan.winograd:
        return winograd.forward(winograd.Tiles(nest, plan.tile, plan.interleaved, target), y, x, w, epilogue)
    return multiply(nest.outputs(y), nest.inputs(x), nest.weights(w), target, moved(epilogue, nest.outputs))


def _scatter(nest: Sliding, plan: Plan, dx: View, dy: View, w: View, target: Target) -> list[Step]:
    if plan.winograd:
        return winograd.input_gradient(winograd.Tiles(nest, plan.tile, plan.interleaved, target), dx, dy, w)
    return multiply(nest.inputs(dx), nest.outputs(dy), nest.weights(w), target, accumulate=True)


def _gather_by_phase(
    layer: Layer, plan: Plan, dx: View, dy: View, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    each = [
        _one_phase(phase, layer, plan, dx, dy, w, epilogue, target)
        for phase in product(*(phases(layer, axis) for axis in range(layer.window.rank)))
    ]
    # The phases are independent, so their packing makes one step, and their products another.
    turns = zip_longest(*(own[::-1] for own in each), fillvalue=Step([]))
    return [Step([strand for step in turn for strand in step.strands]) for turn in turns][::-1]


def _one_phase(
    phase: tuple[Phase, ...],
    layer: Layer,
    plan: Plan,
    dx: View,
    dy: View,
    w: View,
    epilogue: Formula,
    target: Target,
) -> list[Step]:
    """A convolution of dy with the weights flipped, and with channels and filters exchanged."""
    for axis, along in enumerate(phase):
        pick = methodcaller("take", axis + 1, along.start, along.inputs, layer.window.stride[axis])
        dx, epilogue = pick(dx), moved(epilogue, pick)
        dy = dy.take(axis + 1, along.offset, along.inputs)
        w = w.take(axis, along.last_tap, along.taps, -along.tap_step)
    if w.size == 0:  # no tap reaches these inputs
        return [Step.of(calls.assignment(dx, _given(epilogue, literal(0)), target))]
    w, gaps = w.swap(-1, -2), tuple(along.gap for along in phase)
    nest = Sliding(dx.shape[:1], dx.shape[1:-2], w.shape[:-3], (1,) * len(phase), gaps, *w.shape[-3:])
    return _correlate(nest, plan, dx, dy, w, epilogue, target)


def weight_gradient(site: Site, node: Node) -> Formula:
    plan = site.context.plans[node]
    layer, target = Layer.of(node), site.target
    x, dy = (site.in_memory(source, plan.interleaved, halo) for source, halo in halos(node, plan))
    all_vectors = plan.interleaved and plan.samples > target.lanes
    x, dy = (
        view.with_vector_axis(target.lanes) if all_vectors else view.cut(plan.samples) for view in (x, dy)
    )
    x, dy = x.split(-1, layer.groups), dy.split(-1, layer.groups)
    x, nest = _from_first_tap(x, layer), layer.sliding(x.shape[: 1 + all_vectors])
    if plan.winograd:
        work, sums = winograd.weight_gradient(
            winograd.Tiles(nest, plan.tile, plan.interleaved, target), x, dy
        )
    else:
        work, sums = _sum_in_parts(nest, nest.inputs(x), nest.outputs(dy), node.shape, target)
    site.add(*work)
    return total(site, "sum", dense((sums.slices * sums.shape[0], *node.shape), sums.buffer))


def _sum_in_parts(nest: Sliding, x: View, dy: View, shape: Shape, target: Target) -> tuple[list[Step], View]:
    """Small weights make few chunks, so threads each take a part of one of the axes that are summed."""
    size, positions = math.prod(shape), math.prod(nest.leading + nest.space)
    affordable = positions * nest.groups * (nest.channels + nest.filters) / (4 * size)  # in memory traffic
    useful = min(CHUNKS / 2 / x.slices / math.ceil(size / 2**15), x.size / target.lanes / GRAIN / 32)
    wanted = min(affordable, useful)
    summed = [*range(len(nest.leading)), *range(len(nest.leading), len(x.shape) - 3, 2)]
    axis = max(summed, key=lambda axis: largest_divisor(x.shape[axis], wanted) * (x.strides[axis] != 1))
    parts = largest_divisor(x.shape[axis], wanted)
    sums = per_slice((parts, *shape), x.slices)
    dw = nest.weights(nest.grouped_weights(sums.squeeze(0))).split(axis, parts).with_stride(axis, size)
    return multiply(dw, x.split(axis, parts), dy.split(axis, parts), target), sums
