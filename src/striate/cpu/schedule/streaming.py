"""Loop orders and chunks for the kernels that only stream memory.

Each schedule is a pure function of strides and the target, so results depend on nothing else.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.arithmetic import Code, cost
from striate.cpu.kernels.nest import Axis, Kernel, volume
from striate.cpu.kernels.pointwise import AT_MAXIMUM, REDUCTIONS, Pointwise, Result, vector_cycles
from striate.cpu.kernels.rounding import PAIRS, Rounding
from striate.cpu.kernels.transform import Matrix, Transform
from striate.cpu.kernels.transpose import Transposition
from striate.cpu.schedule.axes import Nest, idle_axis, in_blocks, in_memory_order, merged, serial_axes
from striate.cpu.tuning import CHUNKS, FLOAT_BYTES, GRAIN, SHORTEST_RUN, tuning_of

K = TypeVar("K", bound=Kernel)

LONGEST_UNROLLED = 3  # the extent of a loop that is unrolled: a pooling window's
SHORTEST_SUM = 1024  # terms that are added up in one run, however short the whole sum
SMALLEST_SQUARE = 4  # a transposition of fewer rows or columns is quicker element by element


def chunked(kernel: K, serial: Collection[int] = ()) -> K:
    """Cut the outermost axes into blocks, so that each thread works on a run of memory."""
    wanted, outer = min(CHUNKS, int(kernel.cycles / GRAIN)), list(kernel.outer)
    for number, axis in enumerate(outer):
        pieces = wanted
        if axis.strides[0] == 1:
            pieces = min(wanted, axis.extent // SHORTEST_RUN)
        if pieces > 1 and number not in serial:
            outer[number] = in_blocks(axis, pieces)
            wanted //= outer[number].blocks
    return replace(kernel, outer=tuple(outer))


@lru_cache(maxsize=4096)
def pointwise(
    nest: Nest, dtypes: tuple[str, ...], code: Code, results: tuple[Result, ...], target: Target
) -> Kernel:
    """Split the nest into outer and reduced axes, put the cheapest in the lanes, and unroll short loops."""
    operands, idle = range(len(dtypes)), idle_axis(len(dtypes))
    reductions = [result for result in results if result.effect in REDUCTIONS]
    # A winner is counted along the inner axes as they are given, so those must stay as they are.
    finds_winner = any(result.effect == "winner" for result in results)

    inner = []
    if reductions:
        inner = [axis for axis in nest if axis.extent > 1 and not axis.strides[reductions[0].operand]]
    largest = max(operands, key=lambda operand: volume([axis for axis in nest if axis.strides[operand]]))
    outer = in_memory_order(merged([axis for axis in nest if axis not in inner]), largest) or [idle]
    if not finds_winner:
        inner = in_memory_order(merged(inner), largest)

    def cycles_per_element(lane: Axis) -> float:
        gathered = sum(stride not in (0, 1) for stride in lane.strides)
        per_vector = vector_cycles(code) + gathered * min(target.lanes, lane.extent)
        cycles = per_vector * ceil_div(lane.extent, target.lanes) / lane.extent
        if lane in inner:
            cycles += tuning_of(target).lone_lane_sum_cycles * len(reductions) / volume(inner)
        return cycles

    candidates = outer[::-1] if finds_winner else outer[::-1] + inner[::-1]  # the innermost wins a tie
    lane = min(candidates, key=cycles_per_element)
    reduces_lanes = lane in inner
    lane_loops = inner if reduces_lanes else outer
    lane_loops.remove(lane)

    if reduces_lanes:
        vectors = 1
    elif reductions:
        held = sum(not any(axis.strides[operand] for axis in inner) for operand in operands)
        running = sum(2 if result.effect in AT_MAXIMUM else 1 for result in reductions)
        vectors = _parallel_sums(held + running, code, target)
    else:
        vectors = 2 if lane.extent <= 2 * target.lanes else 1  # a short row then needs no loop
    lane = lane._replace(tile=vectors * target.lanes)

    lanes_are_innermost = lane.extent > lane.tile and (reduces_lanes or not reductions)
    if not lanes_are_innermost:
        instructions = cost(code) * ceil_div(min(lane.extent, lane.tile), target.lanes)
        _unroll(inner if reductions else outer, tuning_of(target).unrolled_instructions // instructions)
    lane_loops.append(lane)
    if not finds_winner:
        inner = _in_runs(inner)
    kernel = Pointwise(
        dtypes, tuple(outer), tuple(inner or [idle]), reduces_lanes, code, results, target.lanes
    )
    return chunked(kernel, serial_axes(outer))


def _parallel_sums(registers_each: int, code: Code, target: Target) -> int:
    """The vectors to reduce side by side, which hides the latency of adding."""
    tuning = tuning_of(target)
    by_registers = (target.registers - tuning.formula_registers) // registers_each
    by_code = tuning.parallel_instructions // cost(code)
    return max(1, min(tuning.parallel_sums, by_registers, by_code))


def _unroll(axes: list[Axis], copies: int) -> None:
    """Unroll the innermost loops while they are short, into at most this many copies of their body."""
    for number in reversed(range(len(axes))):
        extent = axes[number].extent
        if extent > min(LONGEST_UNROLLED, copies):
            break
        axes[number] = axes[number]._replace(tile=extent)
        copies //= extent


def _in_runs(axes: list[Axis]) -> list[Axis]:
    """Cut a sum of n terms into about sqrt(n) runs, which bounds its rounding error by the same."""
    room = max(SHORTEST_SUM, math.isqrt(math.prod(axis.tiles for axis in axes)))
    cut: list[Axis] = []
    for axis in reversed(axes):
        cut.insert(0, axis._replace(block=max(room, 1) * axis.tile) if axis.tiles > room else axis)
        room //= axis.tiles
    return cut


def transposition(nest: Nest, dtype: str, target: Target) -> Kernel | None:
    """The kernel for a copy whose two sides are contiguous along different axes, if that is what it is."""
    axes = in_memory_order(merged(nest), 0)
    out = next((axis for axis in axes if axis.strides[0] == 1), None)
    source = next((axis for axis in axes if axis.strides[1] == 1), None)
    if out is None or source is None or out is source or min(out.extent, source.extent) < SMALLEST_SQUARE:
        return None
    others = [axis for axis in axes if axis is not out and axis is not source]
    square = source._replace(tile=target.lanes), out._replace(tile=target.lanes)
    return chunked(Transposition((dtype, dtype), (*others, *square)))


@lru_cache(maxsize=4096)
def transform(
    nest: Nest, dtypes: tuple[str, ...], matrices: tuple[Matrix, ...], epilogue: Code, target: Target
) -> Kernel:
    """The nest's first axes are those of the patch."""
    patch = tuple(axis.strides for axis in nest[: len(matrices)])
    *others, lane = in_memory_order(merged(nest[len(matrices) :]), 0) or [idle_axis(len(dtypes))]
    outer = *others, lane._replace(tile=target.lanes)
    return chunked(Transform(dtypes, outer, matrices, patch, epilogue))


@lru_cache(maxsize=4096)
def rounding(
    outer: Nest, inner: Nest, dtypes: tuple[str, ...], dithers: bool, code: Code, target: Target
) -> Kernel:
    """The lanes lie where the pairs are contiguous. A tile has several sums, so that no addition waits."""
    *rows, last_outer = in_memory_order(merged(outer), PAIRS) or [idle_axis(len(dtypes))]
    *terms, paired = inner
    tuning, sums_lanes = tuning_of(target), paired.strides[PAIRS] == 1
    if sums_lanes:
        side, pair = min(target.lanes, tuning.rounded_rows), 2 * target.lanes
    else:
        side, pair = tuning.parallel_sums * target.lanes, 2
    run = side * max(1, int(target.l1 * tuning.rounded_run) // (FLOAT_BYTES * side * volume(inner)))
    outer, inner = (*rows, last_outer._replace(tile=run)), (*terms, paired._replace(tile=pair))
    return chunked(Rounding(dtypes, outer, inner, sums_lanes, side, dithers, code, target.lanes))
