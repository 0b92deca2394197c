"""The steps of a convolution and of its two gradients, as their plans lay down."""

import math
from functools import partial
from itertools import product

from striate.codegen import Target
from striate.cpu.integers import ceil_div, largest_divisor
from striate.cpu.ir.formulas import GIVEN, Formula, largest_view, literal, moved, views, with_given
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Margins, View, dense, has_margins, per_slice
from striate.cpu.lower import int16, winograd
from striate.cpu.lower.products import multiply
from striate.cpu.lower.reductions import total
from striate.cpu.lower.rows import ROWS, band_by_band, row_bands
from striate.cpu.lower.site import Site
from striate.cpu.plan.margins import halos, overshoot
from striate.cpu.plan.plans import ConvShape, Phase, Plan, phases
from striate.cpu.schedule import calls
from striate.cpu.tuning import CHUNKS, tuning_of
from striate.graph import Node, Shape
from striate.ops import ConvInputGradient


def postpone(site: Site, node: Node) -> Formula:
    """The nodes after a convolution grow its epilogue on this value. At the last of them, `convolve` runs."""
    return GIVEN


def convolve(site: Site, node: Node, end: Node, epilogue: Formula) -> View:
    """Run a convolution or an input gradient, and after it the element-wise work that gives `end`."""
    plan = site.context.plans[node]
    if epilogue == GIVEN or _can_fuse(node, plan, epilogue):
        return _convolve_into(site, node, end, epilogue)
    sums = _convolve_into(site, node, node, GIVEN)
    return site.compute(end, with_given(epilogue, sums), plan.interleaved)


def _can_fuse(node: Node, plan: Plan, epilogue: Formula) -> bool:
    """Whether the kernel can read the epilogue's views beside its result, in bounds and with no gather."""
    if plan.scatter:  # no sum is complete until the last has been added
        return False
    overshoots = has_margins(overshoot(node, plan))
    for view in views(epilogue):
        varies_in_space, varies_by_sample = any(view.strides[1:-1]), view.strides[0] != 0
        if (overshoots and varies_in_space) or (varies_by_sample and view.interleaved != plan.interleaved):
            return False
    return True


def _convolve_into(site: Site, node: Node, result: Node, epilogue: Formula) -> View:
    conv, plan, target = ConvShape.of(node), site.context.plans[node], site.target
    nest, beyond = conv.sliding((plan.samples,)), overshoot(node, plan)
    ((source_node, halo),) = halos(node, plan)
    w = nest.grouped_weights(site.keep(node.inputs[1]))
    whole = site.new(result, plan.interleaved, beyond)

    def one_slice(view: View) -> View:
        return view.cut(plan.samples).split(-1, conv.groups)

    out, epilogue = one_slice(whole), moved(epilogue, one_slice)

    def correlate_band(band: range, its_nest: Sliding, x: View) -> list[Step]:
        x, rows = _from_first_tap(x.split(-1, conv.groups), conv), partial(_rows, band)
        return _correlate(its_nest, plan, rows(out), x, w, moved(epilogue, rows), target)

    if isinstance(node.op, ConvInputGradient):
        dy = one_slice(site.in_memory(source_node, plan.interleaved, halo))
        if plan.scatter:
            site.add(Step.of(calls.assignment(whole.grown(beyond).cut(plan.samples), literal(0), target)))
            site.add(*_scatter(nest, plan, _from_first_tap(out, conv), dy, w, target))
        else:
            site.add(*_gather_by_phase(conv, plan, out, dy, w, epilogue, target))
    elif bands := _row_bands(site, node, halo):
        site.add(*band_by_band(site, node, bands, halo, correlate_band))
    else:
        x = moved(_input(site, node, halo), lambda view: _from_first_tap(one_slice(view), conv))
        site.add(*_correlate(nest, plan, out, x, w, epilogue, target))
    return site.seal(result, whole, overshot=has_margins(beyond))


def _is_computed_by_rounding(site: Site, node: Node, halo: Margins) -> bool:
    """The x of a 1x1 layer in int16 need not be in memory: the kernel that rounds it can compute it too."""
    plan = site.context.plans[node]
    reads_once = plan.int16 and ConvShape.of(node).window.taps == 1 and not has_margins(halo)
    return reads_once and not plan.interleaved and int16.can_compute(site.values[node.inputs[0]])


def _input(site: Site, node: Node, halo: Margins) -> Formula:
    x = node.inputs[0]
    if _is_computed_by_rounding(site, node, halo):
        return site.values[x]
    return site.in_memory(x, site.context.plans[node].interleaved, halo)


def _row_bands(site: Site, node: Node, halo: Margins) -> list[range]:
    return [] if _is_computed_by_rounding(site, node, halo) else row_bands(site, node, halo)


def _rows(band: range, view: View) -> View:
    return view.take(ROWS, band.start, len(band))


def _stored(operand: Formula) -> View:
    assert isinstance(operand, View)
    return operand


def _from_first_tap(x: View, conv: ConvShape) -> View:
    """A view of (..., *space, groups, channels), moved back to where its padding begins."""
    starts = [-before for before, _ in conv.window.padding]
    return x.box(starts, conv.x_space, first_axis=-len(starts) - 2)


def _patches(nest: Sliding, plan: Plan, target: Target) -> winograd.Patches:
    return winograd.Patches(nest, plan.outputs, plan.interleaved, plan.int16, target)


def _correlate(
    nest: Sliding, plan: Plan, y: View, x: Formula, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    if plan.winograd:
        return winograd.forward(_patches(nest, plan, target), y, _stored(x), w, epilogue)
    y, x, w, epilogue = nest.outputs(y), moved(x, nest.inputs), nest.weights(w), moved(epilogue, nest.outputs)
    if plan.int16:
        return int16.multiply(y, x, w, target, epilogue, dithers=False)
    return multiply(y, _stored(x), w, target, epilogue)


def _scatter(nest: Sliding, plan: Plan, dx: View, dy: View, w: View, target: Target) -> list[Step]:
    if plan.winograd:
        return winograd.input_gradient(_patches(nest, plan, target), dx, dy, w)
    return multiply(nest.inputs(dx), nest.outputs(dy), nest.weights(w), target, accumulate=True)


def _gather_by_phase(
    conv: ConvShape, plan: Plan, dx: View, dy: View, w: View, epilogue: Formula, target: Target
) -> list[Step]:
    along_axes = [phases(conv, axis) for axis in range(conv.window.rank)]
    by_phase = [_one_phase(phase, conv, plan, dx, dy, w, epilogue, target) for phase in product(*along_axes)]
    return Step.side_by_side(by_phase)


def _one_phase(
    phase: tuple[Phase, ...],
    conv: ConvShape,
    plan: Plan,
    dx: View,
    dy: View,
    w: View,
    epilogue: Formula,
    target: Target,
) -> list[Step]:
    """A convolution of dy with the weights flipped, and with channels and filters exchanged."""
    starts, inputs = tuple(along.start for along in phase), tuple(along.inputs for along in phase)

    def in_phase(view: View) -> View:
        return view.lattice(starts, inputs, conv.window.stride, first_axis=1)

    dx, epilogue = in_phase(dx), moved(epilogue, in_phase)
    dy = dy.box([along.offset for along in phase], inputs, first_axis=1)
    for axis, along in enumerate(phase):
        w = w.take(axis, along.last_tap, along.taps, -along.tap_spacing)
    if w.size == 0:  # no tap reaches these inputs
        return [Step.of(calls.assignment(dx, with_given(epilogue, literal(0)), target))]
    nest = Sliding(
        leading=dx.shape[:1],
        space=inputs,
        size=tuple(along.taps for along in phase),
        stride=(1,) * len(phase),
        dilation=tuple(along.dilation for along in phase),
        groups=conv.groups,
        channels=conv.filters,
        filters=conv.channels,
    )
    return _correlate(nest, plan, dx, dy, w.swap(-1, -2), epilogue, target)


def weight_gradient(site: Site, node: Node) -> Formula:
    conv, plan, target = ConvShape.of(node), site.context.plans[node], site.target

    def one_slice(view: View) -> View:
        if plan.interleaved and plan.samples > target.lanes:  # one kernel takes every vector of samples
            return view.with_vector_axis(target.lanes).split(-1, conv.groups)
        return view.cut(plan.samples).split(-1, conv.groups)

    (_, x_halo), (dy_node, dy_halo) = halos(node, plan)
    if bands := _row_bands(site, node, x_halo):
        dy = one_slice(site.in_memory(dy_node, plan.interleaved, dy_halo))
        steps, sums = _weight_gradient_in_bands(site, node, bands, x_halo, dy)
    else:
        x = moved(_input(site, node, x_halo), lambda view: _from_first_tap(one_slice(view), conv))
        dy = one_slice(site.in_memory(dy_node, plan.interleaved, dy_halo))
        nest = conv.sliding(dy.shape[: -conv.window.rank - 2])
        if plan.winograd:
            steps, sums = winograd.weight_gradient(_patches(nest, plan, target), _stored(x), dy)
        else:
            operands, sums = _in_parts(nest, moved(x, nest.inputs), nest.outputs(dy), node.shape, target)
            steps = _sum_over_positions(plan, *operands, target)
    site.add(*steps)
    return total(site, "sum", dense((sums.slices * sums.shape[0], *node.shape), sums.buffer))


def _sum_over_positions(plan: Plan, dw: View, x: Formula, dy: View, target: Target) -> list[Step]:
    if plan.int16:
        return int16.multiply(dw, x, dy, target, dithers=True)
    return multiply(dw, _stored(x), dy, target)


def _weight_gradient_in_bands(
    site: Site, node: Node, bands: list[range], halo: Margins, dy: View
) -> tuple[list[Step], View]:
    """Also returns the partial sums, of which each band has its own."""
    conv, plan = ConvShape.of(node), site.context.plans[node]
    sums = per_slice((len(bands), *node.shape), dy.slices)

    def sum_band(band: range, nest: Sliding, x: View) -> list[Step]:
        dw = nest.weights(nest.grouped_weights(sums.take(0, bands.index(band), 1).squeeze(0)))
        x = nest.inputs(_from_first_tap(x.split(-1, conv.groups), conv))
        return _sum_over_positions(plan, dw, x, nest.outputs(_rows(band, dy)), site.target)

    return band_by_band(site, node, bands, halo, sum_band), sums


def _in_parts(
    nest: Sliding, left: Formula, dy: View, shape: Shape, target: Target
) -> tuple[tuple[View, Formula, View], View]:
    """Small weights make few chunks, so threads each take a part of one of the axes that are summed.

    Returns the contraction's operands, and the partial sums that it writes.
    """
    weights, x = math.prod(shape), largest_view(left)
    wanted = _parts_wanted(nest, x, weights, target)

    def parts_along(axis: int) -> int:
        lies_in_lanes = x.strides[axis] == 1
        return 0 if lies_in_lanes else largest_divisor(x.shape[axis], wanted)

    axis = max(nest.position_axes, key=parts_along)
    parts = largest_divisor(x.shape[axis], wanted)
    sums = per_slice((parts, *shape), x.slices)
    dw = nest.weights(nest.grouped_weights(sums.squeeze(0))).split(axis, parts).with_stride(axis, weights)
    return (dw, moved(left, lambda view: view.split(axis, parts)), dy.split(axis, parts)), sums


def _parts_wanted(nest: Sliding, x: View, weights: int, target: Target) -> float:
    tuning = tuning_of(target)
    activations = math.prod(nest.leading + nest.space) * nest.groups * (nest.channels + nest.filters)
    affordable = activations / (tuning.part_trips * weights)  # more would outweigh the activations' traffic
    chunks_already = x.slices * ceil_div(weights, tuning.weights_per_chunk)
    needed = CHUNKS / 2 / chunks_already
    large_enough = x.size / target.lanes / tuning.least_part
    return min(affordable, needed, large_enough)
