"""Sums of products over views: how a convolution becomes one, and when its right operand is packed first."""

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.ir.formulas import GIVEN, Formula, moved, views
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import View, per_slice
from striate.cpu.kernels.contraction import LEFT, OUT, RIGHT
from striate.cpu.kernels.nest import Axis, volume
from striate.cpu.schedule import calls
from striate.cpu.schedule.contraction import lane_cost
from striate.cpu.schedule.streaming import in_memory_order, merged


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
    whole, edge = divmod(lane.extent, width)
    packs, products = [], []
    for start, panels, columns in [(0, whole, width)] + [(whole * width, 1, edge)] * (edge > 0):
        panel_axis = Axis(panels, tuple(stride * width for stride in lane.strides))
        nest = [*outer, panel_axis, *inner, Axis(columns, lane.strides)]
        parts = [
            _on_nest(view, nest, number).take(-1, start, columns) for number, view in enumerate(operands)
        ]
        pack, packed = _pack(parts[RIGHT], target)
        finish = moved(epilogue, dict(zip(operands[3:], parts[3:], strict=True)).__getitem__)
        packs.append(pack)
        products.append(
            calls.contraction(parts[OUT], parts[LEFT], packed, target, finish, accumulate=accumulate)
        )
    if accumulate:  # the edge may add to the same elements as the panels
        return [Step.of(*packs), *map(Step.of, products)]
    return [Step.of(*packs), Step.of(*products)]


def _on_nest(view: View, nest: list[Axis], operand: int) -> View:
    shape, strides = zip(*((axis.extent, axis.strides[operand]) for axis in nest), strict=True)
    return view._replace(shape=shape, strides=strides)


def _pack(source: View, target: Target) -> tuple[Call, View]:
    """A dense copy, each row of which starts on a vector."""
    *rows, columns = (n if stride else 1 for n, stride in zip(source.shape, source.strides, strict=True))
    pitch = ceil_div(columns, target.lanes) * target.lanes
    packed = per_slice((*rows, pitch), source.slices).take(-1, 0, columns)
    return calls.assignment(packed, source._replace(shape=packed.shape), target), packed.broadcast(
        source.shape
    )


def panel_width(columns: int, target: Target) -> int:
    """The columns of the right operand that one register tile covers."""
    vectors, most = ceil_div(columns, target.lanes), 4 if target.registers >= 32 else 2
    if vectors <= most + 1:
        return columns
    even = ceil_div(vectors, ceil_div(vectors, most))
    return target.lanes * next((count for count in (most, 3) if vectors % count == 0), even)


def _lane_to_pack(axes: list[Axis], right: View, slices: int, target: Target) -> Axis | None:
    """The axis to make contiguous in a copy of the right operand, if a copy pays."""
    if not axes:
        return None
    copying = 0 if right.buffer.steady else 0.25 * right.distinct * right.slices / slices

    def cost_if_packed(axis: Axis) -> float:
        contiguous = axis._replace(strides=(*axis.strides[:RIGHT], 1))
        return lane_cost(axes, contiguous, target.lanes) + copying

    def cost_as_it_is(axis: Axis) -> float:
        # Panels of a wide matrix crowd into a few sets of the cache, and defeat its prefetching.
        strides = [abs(other.strides[RIGHT]) for other in axes if other is not axis]
        pitch = min(filter(None, strides), default=0)
        crowded = axis.strides[:3] == (1, 0, 1) and pitch >= 2 * panel_width(axis.extent, target)
        unaligned = axis.strides[RIGHT] == 1 and pitch % target.lanes > 0
        penalty = 0.3 * min(pitch, 512) / 512 * crowded + 0.02 * unaligned
        return lane_cost(axes, axis, target.lanes) * (1 + penalty)

    candidates = [axis for axis in axes if axis.strides[RIGHT] and volume(axes) > target.lanes]
    best = min(candidates, key=cost_if_packed, default=None)
    return best if best and cost_if_packed(best) < min(map(cost_as_it_is, axes)) else None
