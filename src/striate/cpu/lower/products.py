"""Sums of products over views, and when the right operand is packed first."""

from striate.codegen import Target
from striate.cpu.integers import ceil_div, round_up
from striate.cpu.ir.formulas import GIVEN, Formula, moved, views
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import View, per_slice
from striate.cpu.kernels.contraction import LEFT, OUT, RIGHT
from striate.cpu.kernels.nest import Axis, volume
from striate.cpu.schedule import calls
from striate.cpu.schedule.axes import in_memory_order, merged
from striate.cpu.schedule.contraction import lane_cost
from striate.cpu.tuning import tuning_of


def multiply(
    out: View, left: View, right: View, target: Target, epilogue: Formula = GIVEN, *, accumulate: bool = False
) -> list[Step]:
    """out = epilogue(sum of left * right, over the axes along which out is broadcast)."""
    operands = [out, left, right, *views(epilogue)]
    axes = in_memory_order(merged(calls.nest_of(operands)), LEFT)
    lane = _lane_to_pack(axes, right, out.slices, target)
    if lane is None:
        return [Step.of(calls.contraction(out, left, right, target, epilogue, accumulate=accumulate))]

    # Packed, the right operand is read in one run: outer axes, then a panel, the inner axes, and the lanes.
    outer = [axis for axis in axes if axis is not lane and axis.strides[OUT]]
    inner = [axis for axis in axes if axis is not lane and not axis.strides[OUT]]
    width = panel_width(lane.extent, target) if lane.strides[OUT] else lane.extent

    def over_panels(start: int, panels: int, columns: int) -> tuple[Call, Call]:
        """The calls that pack and multiply some panels of one width."""
        panel_axis = Axis(panels, tuple(stride * width for stride in lane.strides))
        nest = [*outer, panel_axis, *inner, Axis(columns, lane.strides)]
        parts = [on_nest(view, nest, number).take(-1, start, columns) for number, view in enumerate(operands)]
        part_of = dict(zip(operands, parts, strict=True))
        its_epilogue = moved(epilogue, lambda view: part_of[view])
        pack, packed = _pack(parts[RIGHT], target)
        return pack, calls.contraction(
            parts[OUT], parts[LEFT], packed, target, its_epilogue, accumulate=accumulate
        )

    whole_panels, edge = divmod(lane.extent, width)
    pairs = [over_panels(0, whole_panels, width)]
    if edge:
        pairs.append(over_panels(whole_panels * width, 1, edge))
    packs, products = zip(*pairs, strict=True)
    if accumulate:  # the edge may add to the same elements as the whole panels, so they take turns
        return [Step.of(*packs), *map(Step.of, products)]
    return [Step.of(*packs), Step.of(*products)]


def on_nest(view: View, nest: list[Axis], operand: int) -> View:
    shape = tuple(axis.extent for axis in nest)
    return view._replace(shape=shape, strides=tuple(axis.strides[operand] for axis in nest))


def _pack(source: View, target: Target) -> tuple[Call, View]:
    """A dense copy, each row of which starts on a vector. What is broadcast is copied once."""
    along = zip(source.shape, source.strides, strict=True)
    *rows, columns = (length if stride else 1 for length, stride in along)
    packed = per_slice((*rows, round_up(columns, target.lanes)), source.slices).take(-1, 0, columns)
    copy = calls.assignment(packed, source._replace(shape=packed.shape), target)
    return copy, packed.broadcast(source.shape)


def panel_width(columns: int, target: Target) -> int:
    """The columns of the right operand that one register tile covers."""
    vectors, usual = ceil_div(columns, target.lanes), tuning_of(target).panel_vectors
    if vectors <= usual + 1:
        return columns
    for count in usual, 3:  # three vectors make a good tile on any target
        if vectors % count == 0:
            return count * target.lanes
    panels = ceil_div(vectors, usual)
    return ceil_div(vectors, panels) * target.lanes


def _lane_to_pack(axes: list[Axis], right: View, slices: int, target: Target) -> Axis | None:
    """The axis to make contiguous in a copy of the right operand, if a copy pays."""
    candidates = [axis for axis in axes if axis.strides[RIGHT]]
    if not candidates or volume(axes) <= target.lanes:
        return None
    tuning = tuning_of(target)
    copying = 0 if right.buffer.steady else tuning.copy_cycles * right.distinct * right.slices / slices

    def cost_if_packed(lane: Axis) -> float:
        contiguous = lane._replace(strides=(lane.strides[OUT], lane.strides[LEFT], 1))
        return lane_cost(axes, contiguous, target) + copying

    def cost_as_it_is(lane: Axis) -> float:
        row_strides = [abs(axis.strides[RIGHT]) for axis in candidates if axis is not lane]
        pitch, lost = min(row_strides, default=0), 0.0
        # Panels of a wide matrix crowd into a few sets of the cache, and defeat its prefetching.
        is_matrix_row = (lane.strides[OUT], lane.strides[LEFT], lane.strides[RIGHT]) == (1, 0, 1)
        if is_matrix_row and pitch >= 2 * panel_width(lane.extent, target):
            lost += tuning.crowding * min(pitch / tuning.crowded_pitch, 1)
        if lane.strides[RIGHT] == 1 and pitch % target.lanes:
            lost += tuning.misalignment
        return lane_cost(axes, lane, target) * (1 + lost)

    best = min(candidates, key=cost_if_packed)
    return best if cost_if_packed(best) < min(map(cost_as_it_is, axes)) else None
