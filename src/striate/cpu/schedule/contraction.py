"""The schedule of a contraction: what lies in the lanes, the order of the loops, and the cache blocks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.arithmetic import Code
from striate.cpu.kernels.contraction import LEFT, OUT, RIGHT, Contraction
from striate.cpu.kernels.nest import Axis, volume
from striate.cpu.schedule.axes import Nest, idle_axis, in_blocks, in_memory_order, merged, serial_axes
from striate.cpu.schedule.registers import with_register_tile
from striate.cpu.tuning import CHUNKS, FLOAT_BYTES, GRAIN, LINE_BYTES, LINE_FLOATS, tuning_of

PACKING_SLACK = 1.1  # packed rows are rounded up to whole vectors, and still count as one run
FEWEST_CHUNKS = 4  # that a kernel gets even if memory then holds it back


@lru_cache(maxsize=4096)
def schedule_contraction(
    nest: Nest, dtypes: tuple[str, ...], accumulate: bool, epilogue: Code, target: Target
) -> Contraction:
    axes, idle = merged(nest), idle_axis(len(dtypes))
    lane = min(axes or [idle], key=lambda axis: lane_cost(axes, axis, target))
    outer = in_memory_order([axis for axis in axes if axis.strides[OUT]], OUT) or [idle]
    inner = in_memory_order([axis for axis in axes if not axis.strides[OUT]], LEFT) or [idle]
    if lane in outer:
        if not lane.strides[LEFT]:
            outer = _loop_order(outer, inner, target)
        lane_axis = outer.index(lane)
    else:  # a dot product
        inner.remove(lane)
        inner.append(lane._replace(tile=target.lanes))
        lane_axis = None

    outer = with_register_tile(outer, lane, lane_axis, target, of_pairs=dtypes[LEFT] == "int32")
    outer, inner = _cache_blocks(outer, inner, lane, target)
    kernel = Contraction(dtypes, tuple(outer), tuple(inner), lane_axis, accumulate, epilogue, target.lanes)
    return replace(kernel, streaming=_streaming(kernel, target))


def lane_cost(axes: Sequence[Axis], lane: Axis, target: Target) -> float:
    """The cycles that a contraction takes with this axis in the lanes."""
    tuning = tuning_of(target)
    products = volume(axes) / lane.extent * ceil_div(lane.extent, target.lanes)
    gathered = sum(lane.strides[operand] not in (0, 1) for operand in (LEFT, RIGHT))
    gathering = gathered * min(target.lanes, lane.extent) * tuning.gather_cycles
    cycles = products * (tuning.multiply_add + gathering)
    results = volume([axis for axis in axes if axis.strides[OUT]])
    if lane.strides[OUT] == 0:
        return cycles * tuning.dot_overhead + results * tuning.dot_cycles
    if lane.strides[OUT] != 1:  # the results are stored one by one, a cycle each
        return cycles + results
    return cycles


def _loop_order(outer: list[Axis], inner: list[Axis], target: Target) -> list[Axis]:
    """Order the outer loops so that one operand is read once, while the other is read again for each part.

    That also gives each thread its own part of the first. It is the left operand only if the right is the
    smaller, and stays in the cache.
    """
    left, right = (_footprint([*outer, *inner], operand) for operand in (LEFT, RIGHT))
    if right < left and FLOAT_BYTES * right < target.l2 * tuning_of(target).resident_operand:
        return sorted(outer, key=lambda axis: axis.strides[LEFT] == 0)
    return sorted(outer, key=lambda axis: -abs(axis.strides[RIGHT]))


def _cache_blocks(
    outer: list[Axis], inner: list[Axis], lane: Axis, target: Target
) -> tuple[list[Axis], list[Axis]]:
    """Halve the axis that adds the least traffic, until a block fits the cache and chunks are enough."""
    tuning, axes = tuning_of(target), [*outer, *inner]
    serial = serial_axes(outer)
    # The shortest block of each axis that may be cut, by its number.
    of_outer = {number: axis.tile for number, axis in enumerate(outer) if number not in serial}
    of_inner = {number: max(axis.tile, tuning.shortest_sum) for number, axis in enumerate(inner, len(outer))}

    while FLOAT_BYTES * _block_footprint(axes) > target.l2 * tuning.block_share:
        halved = _best_halving(axes, of_outer | of_inner)
        if halved is None:
            break
        axes = halved

    cycles = volume(axes) / min(target.lanes, lane.extent) * tuning.multiply_add
    # Sums that come in several blocks sweep the cache, so no chunk finds another's data there.
    sweeps_cache = _block_count(axes[len(outer) :]) > 1
    while 2 * _block_count(axes[: len(outer)]) <= min(CHUNKS, cycles / GRAIN):
        if sweeps_cache and _block_count(axes[: len(outer)]) >= FEWEST_CHUNKS:
            waiting = _traffic(axes) / LINE_FLOATS * tuning.miss_cycles
            if 2 * waiting > cycles:  # after one more halving, memory could not keep up
                break
        halved = _best_halving(axes, of_outer)
        if halved is None:
            break
        axes = halved
    return axes[: len(outer)], axes[len(outer) :]


def _best_halving(axes: list[Axis], shortest: dict[int, int]) -> list[Axis] | None:
    options = [
        [*axes[:number], in_blocks(axes[number], 2 * axes[number].blocks), *axes[number + 1 :]]
        for number, length in shortest.items()
        if axes[number].block_length > length
    ]
    return min(options, key=_traffic, default=None)


def _block_count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.blocks for axis in axes)


def _traffic(axes: list[Axis]) -> float:
    """The floats that all the blocks together bring into the cache."""
    return _block_footprint(axes) * math.prod(axis.extent / axis.block_length for axis in axes)


def _block_footprint(axes: list[Axis]) -> float:
    return sum(_footprint(axes, operand) for operand in (OUT, LEFT, RIGHT))


def _footprint(axes: Sequence[Axis], operand: int) -> float:
    """The floats of an operand that one block touches, in whole cache lines, counting overlaps once."""
    touched = span = float(LINE_FLOATS)
    for stride, length in sorted((abs(axis.strides[operand]), axis.block_length) for axis in axes):
        wider = span + stride * (length - 1)
        touched *= min(length, wider / span)
        span = wider
    return touched


def _streaming(kernel: Contraction, target: Target) -> tuple[int, int] | None:
    """How far ahead, and how fast, to prefetch large packed weights, in bytes.

    They are read in bursts, by the first tile of each block. Asking for the next block's a little at a time
    hides the wait.
    """
    tuning, first, axes = tuning_of(target), kernel.outer[0], (*kernel.outer, *kernel.inner)
    floats = volume([axis for axis in axes if axis.strides[RIGHT]])
    size = FLOAT_BYTES * first.extent * first.strides[RIGHT]
    pace = ceil_div(size, kernel.iterations)
    large = size >= target.l2 * tuning.streamed_weights
    one_run = size <= FLOAT_BYTES * PACKING_SLACK * floats
    reused = floats < volume(axes)
    if large and one_run and reused and pace <= LINE_BYTES:  # an iteration can ask for one line
        return min(size // first.blocks, int(target.l2 * tuning.longest_lead)), pace
    return None
