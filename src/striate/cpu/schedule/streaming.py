"""Loop orders and chunks for the kernels that only stream memory. `tiling` schedules the contraction.

Each schedule is a pure function of strides and the target, so results depend on nothing else.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, permutations
from typing import TypeVar

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.arithmetic import Code, cost
from striate.cpu.kernels.nest import Axis, Kernel, volume
from striate.cpu.kernels.pointwise import REDUCTIONS, Pointwise, Result
from striate.cpu.kernels.transform import Matrix, Transform
from striate.cpu.kernels.transpose import Transposition

Nest = tuple[Axis, ...]
K = TypeVar("K", bound=Kernel)

CHUNKS = 32  # enough for as many cores
SHORTEST_RUN = 64  # elements
UNROLLED = 160  # instructions
GRAIN = 3_000  # the fewest cycles that are worth handing to another thread


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """Drop axes of one step, and join any two that every operand walks as one."""
    left = [axis for axis in axes if axis.extent > 1]
    for outer, inner in permutations(range(len(left)), 2):
        if left[outer].strides == tuple(stride * left[inner].extent for stride in left[inner].strides):
            left[inner] = Axis(left[outer].extent * left[inner].extent, left[inner].strides)
            return merged(left[:outer] + left[outer + 1 :])
    return left


def idle_axis(operands: int) -> Axis:
    return Axis(1, (0,) * operands)


def collisions(axes: Sequence[Axis]) -> list[tuple[int, int]]:
    """The pairs of axes along which the first operand's windows overlap."""
    pairs = []
    for a, b in combinations(range(len(axes)), 2):
        (small, extent), (large, _) = sorted((abs(axes[i].strides[0]), axes[i].extent) for i in (a, b))
        if large < small * extent:
            pairs.append((a, b))
    return pairs


def in_memory_order(axes: Sequence[Axis], operand: int) -> list[Axis]:
    return sorted(axes, key=lambda axis: (-abs(axis.strides[operand]), -max(map(abs, axis.strides))))


def halved(axis: Axis) -> Axis:
    """The axis with blocks of half as many tiles."""
    return axis._replace(block=ceil_div(ceil_div(axis.extent, axis.tile), 2 * axis.blocks) * axis.tile)


def chunked(kernel: K, serial: Collection[int] = ()) -> K:
    """Cut the outermost axes into blocks, so that each thread works on a run of memory."""
    wanted, outer = min(CHUNKS, int(kernel.cycles / GRAIN)), list(kernel.outer)
    for number, axis in enumerate(outer):
        # A chunk that took only part of a short row would hop through memory.
        pieces = min(wanted, axis.extent // SHORTEST_RUN) if axis.strides[0] == 1 else wanted
        if pieces > 1 and number not in serial:
            outer[number] = axis._replace(
                block=ceil_div(ceil_div(axis.extent, axis.tile), pieces) * axis.tile
            )
            wanted //= outer[number].blocks
    return replace(kernel, outer=tuple(outer))


@lru_cache(maxsize=4096)
def pointwise(
    nest: Nest, dtypes: tuple[str, ...], code: Code, results: tuple[Result, ...], target: Target
) -> Kernel:
    idle, reductions = idle_axis(len(dtypes)), [result for result in results if result.effect in REDUCTIONS]
    ordered = any(result.effect == "winner" for result in results)  # it counts along the inner axes as given
    inner = [
        axis for axis in nest if reductions and not axis.strides[reductions[0].operand] and axis.extent > 1
    ]
    largest = max(range(len(dtypes)), key=lambda operand: volume([a for a in nest if a.strides[operand]]))
    outer = in_memory_order(merged([axis for axis in nest if axis not in inner]), largest) or [idle]
    inner = inner if ordered else in_memory_order(merged(inner), largest)

    def cycles_per_element(axis: Axis) -> float:
        gathers = sum(stride not in (0, 1) for stride in axis.strides) * min(target.lanes, axis.extent)
        lane_sums = 8 * len(reductions) / volume(inner) if axis in inner else 0
        return (2 + cost(code) / 2 + gathers) * ceil_div(axis.extent, target.lanes) / axis.extent + lane_sums

    lane = min(outer[::-1] + ([] if ordered else inner[::-1]), key=cycles_per_element)
    reduces_lanes = lane in inner
    if reductions and not reduces_lanes:  # several sums at once hide the latency of adding
        held = sum(not any(axis.strides[operand] for axis in inner) for operand in range(len(dtypes)))
        vectors = max(
            1, min(4, (target.registers - 4) // (held + len(reductions) + ordered), 100 // cost(code))
        )
    else:
        vectors = 2 if lane.extent <= 2 * target.lanes and not reduces_lanes else 1
    (inner if reduces_lanes else outer).remove(lane)
    lane = lane._replace(tile=vectors * target.lanes)

    copies = UNROLLED // (cost(code) * ceil_div(lane.extent, target.lanes)) if lane.extent <= lane.tile else 1
    outer, inner = (outer, _unrolled(inner, copies)) if reductions else (_unrolled(outer, copies), inner)
    (inner if reduces_lanes else outer).append(lane)
    inner = inner if ordered else _in_runs(inner)
    kernel = Pointwise(
        dtypes, tuple(outer), tuple(inner or [idle]), reduces_lanes, code, results, target.lanes
    )
    return chunked(kernel, {axis for pair in collisions(outer) for axis in pair})


def _unrolled(axes: list[Axis], copies: int) -> list[Axis]:
    """Unroll the innermost loops while they are short. The order of the steps stays as it is."""
    if not axes or axes[-1].extent > min(3, copies):
        return axes
    return [*_unrolled(axes[:-1], copies // axes[-1].extent), axes[-1]._replace(tile=axes[-1].extent)]


def _in_runs(axes: list[Axis]) -> list[Axis]:
    """Cut a sum of n terms into about sqrt(n) runs, which bounds its rounding error by the same."""
    room = max(1024, math.isqrt(math.prod(ceil_div(axis.extent, axis.tile) for axis in axes)))
    blocked: list[Axis] = []
    for axis in reversed(axes):
        steps = ceil_div(axis.extent, axis.tile)
        blocked.insert(0, axis._replace(block=max(room, 1) * axis.tile) if steps > room else axis)
        room //= steps
    return blocked


def transposition(nest: Nest, dtype: str, target: Target) -> Kernel | None:
    """The kernel for a copy whose two sides are contiguous along different axes, if that is what it is."""
    axes = in_memory_order(merged(nest), 0)
    out, source = (next((axis for axis in axes if axis.strides[side] == 1), None) for side in (0, 1))
    if out is None or source is None or out is source or min(out.extent, source.extent) < 4:
        return None
    others = [axis for axis in axes if axis is not out and axis is not source]
    square = source._replace(tile=target.lanes), out._replace(tile=target.lanes)
    return chunked(Transposition((dtype, dtype), (*others, *square)))


@lru_cache(maxsize=4096)
def transform(
    nest: Nest, dtypes: tuple[str, ...], matrices: tuple[Matrix, ...], epilogue: Code, target: Target
) -> Kernel:
    """The nest's first axes are those of the patch."""
    *others, lane = in_memory_order(merged(nest[len(matrices) :]), 0) or [idle_axis(len(dtypes))]
    patch = tuple(axis.strides for axis in nest[: len(matrices)])
    return chunked(Transform(dtypes, (*others, lane._replace(tile=target.lanes)), matrices, patch, epilogue))
