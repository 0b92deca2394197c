"""The steps of a convolution and of its two gradients, as their plans lay down."""

import math
from functools import partial
from itertools import product, zip_longest

from striate.codegen import Target
from striate.cpu import steps, winograd
from striate.cpu.formulas import GIVEN, Formula, Operation, literal, moved, views
from striate.cpu.plans import Layer, Plan, margins, phases
from striate.cpu.products import Sliding, multiply
from striate.cpu.schedules import CHUNKS, GRAIN, largest_divisor
from striate.cpu.steps import Step
from striate.cpu.tensors import Tensors
from striate.cpu.views import Margins, View, dense, per_slice
from striate.graph import Node, Shape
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
    layer, beyond, target = Layer.of(node), overshoot(node, plan), tensors.target
    nest, overshot = layer.sliding((plan.samples,)), any(map(any, beyond))
    fuses = not plan.scatter and all(_fits_epilogue(view, plan, overshot) for view in views(epilogue))
    result = end if fuses or epilogue == GIVEN else node
    ((source_node, halo),) = halos(node, plan)
    w = nest.grouped_weights(tensors.keep(node.inputs[1]))
    whole_source, whole = (
        tensors.in_memory(source_node, plan.blocked, halo),
        tensors.new(result, plan.blocked, beyond),
    )

    def grouped(view: View) -> View:
        return view.cut(plan.samples).split(-1, layer.groups)

    source, out, fused = grouped(whole_source), grouped(whole), moved(epilogue, grouped) if fuses else GIVEN
    if isinstance(node.op, Conv):
        work = _correlate(nest, plan, out, _from_first_tap(source, layer), w, fused, target)
    elif plan.scatter:
        clear = Step.of(steps.assignment(whole.grown(beyond).cut(plan.samples), literal(0), target))
        work = [clear, *_scatter(nest, plan, _from_first_tap(out, layer), source, w, target)]
    else:
        work = _gather_by_phase(layer, plan, out, source, w, fused, target)
    tensors.recorder.add(*work)
    tensors.seal(result, whole, overshot=overshot)
    return whole if result is end else tensors.compute(end, _given(epilogue, whole), plan.blocked)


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
    return x.box(
        [-before for before, _ in layer.window.padding], layer.x[1:-1], first_axis=-layer.window.rank - 2
    )


def _correlate(
    nest: Sliding, plan: Plan, y: View, x: View, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    if plan.winograd:
        return winograd.forward(winograd.Tiles(nest, plan.tile, plan.blocked, target), y, x, w, epilogue)
    return multiply(nest.outputs(y), nest.inputs(x), nest.weights(w), target, moved(epilogue, nest.outputs))


def _scatter(nest: Sliding, plan: Plan, dx: View, dy: View, w: View, target: Target) -> list[Step]:
    if plan.winograd:
        return winograd.input_gradient(winograd.Tiles(nest, plan.tile, plan.blocked, target), dx, dy, w)
    return multiply(nest.inputs(dx), nest.outputs(dy), nest.weights(w), target, accumulate=True)


def _gather_by_phase(
    layer: Layer, plan: Plan, dx: View, dy: View, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    """Each phase is a convolution of dy with the weights flipped, and with channels and filters exchanged."""
    window = layer.window
    each: list[list[Step]] = []
    for phase in product(*(phases(layer, axis) for axis in range(window.rank))):
        starts, counts, taps, last_taps, tap_steps, offsets, gaps = (
            zip(*phase, strict=True) if phase else [()] * 7
        )
        lattice = partial(View.lattice, starts=starts, counts=counts, steps=window.stride, first_axis=1)
        out, finish = lattice(dx), moved(epilogue, lattice)
        if all(taps):
            flipped = w.lattice(last_taps, taps, tuple(-step for step in tap_steps)).swap(-1, -2)
            nest = Sliding(dx.shape[:1], counts, taps, (1,) * window.rank, gaps, *flipped.shape[-3:])
            each.append(
                _correlate(nest, plan, out, dy.box(offsets, counts, first_axis=1), flipped, finish, target)
            )
        else:
            each.append([Step.of(steps.assignment(out, _given(finish, literal(0)), target))])
    # The phases are independent, so their packing makes one step, and their products another.
    turns = zip_longest(*(own[::-1] for own in each), fillvalue=Step([]))
    return [Step([strand for step in turn for strand in step.strands]) for turn in turns][::-1]


def weight_gradient(tensors: Tensors, node: Node, plan: Plan) -> Formula:
    layer, target = Layer.of(node), tensors.target
    x, dy = (tensors.in_memory(source, plan.blocked, halo) for source, halo in halos(node, plan))
    all_blocks = plan.blocked and plan.samples > target.lanes
    x, dy = (
        (view.with_block_axis(target.lanes) if all_blocks else view.cut(plan.samples)).split(-1, layer.groups)
        for view in (x, dy)
    )
    x, nest = _from_first_tap(x, layer), layer.sliding(x.shape[: 1 + all_blocks])
    if plan.winograd:
        work, sums = winograd.weight_gradient(winograd.Tiles(nest, plan.tile, plan.blocked, target), x, dy)
    else:
        work, sums = _sum_in_parts(nest, nest.inputs(x), nest.outputs(dy), node.shape, target)
    tensors.recorder.add(*work)
    return tensors.total("sum", dense((sums.slices * sums.shape[0], *node.shape), sums.buffer))


def _sum_in_parts(nest: Sliding, x: View, dy: View, shape: Shape, target: Target) -> tuple[list[Step], View]:
    """Small weights make few chunks, so threads each take a part of one of the axes that are summed."""
    size, positions = math.prod(shape), math.prod(nest.leading + nest.space)
    traffic = (
        positions * nest.groups * (nest.channels + nest.filters) / (4 * size)
    )  # parts that add little to it
    wanted = min(CHUNKS / 2 / x.slices / math.ceil(size / 2**15), traffic, x.size / target.lanes / GRAIN / 32)
    summed = [*range(len(nest.leading)), *range(len(nest.leading), len(x.shape) - 3, 2)]
    axis = max(summed, key=lambda axis: largest_divisor(x.shape[axis], wanted) * (x.strides[axis] != 1))
    parts = largest_divisor(x.shape[axis], wanted)
    sums = per_slice((parts, *shape), x.slices)
    x, dy, dw = (
        view.split(axis, parts) for view in (x, dy, nest.weights(nest.grouped_weights(sums.squeeze(0))))
    )
    return multiply(
        dw._replace(strides=(*dw.strides[:axis], size, *dw.strides[axis + 1 :])), x, dy, target
    ), sums
