"""The cost model of the contraction: what lies in the lanes, the register tile, and the cache blocks.

Costs are cycles of a core that starts two multiply-adds and two loads each cycle.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.arithmetic import Code
from striate.cpu.kernels.contraction import LEFT, OUT, RIGHT, Contraction
from striate.cpu.kernels.nest import Axis, volume
from striate.cpu.schedule.streaming import (
    CHUNKS,
    GRAIN,
    Nest,
    collisions,
    halved,
    idle_axis,
    in_memory_order,
    merged,
)
from striate.graph import Shape

LATENCY = 4  # cycles before a sum can take its next product
LINE = 16  # floats in a cache line


def lane_cost(axes: Sequence[Axis], lane: Axis, lanes: int) -> float:
    """The cycles that a contraction takes with this axis in the lanes."""
    products = volume(axes) / lane.extent * ceil_div(lane.extent, lanes)
    outputs = volume([axis for axis in axes if axis.strides[OUT]])
    gathers = sum(lane.strides[operand] not in (0, 1) for operand in (LEFT, RIGHT))
    stores = {0: 3 * outputs, 1: 0}.get(lane.strides[OUT], outputs)
    return products * (0.5 + gathers * min(lanes, lane.extent) / 4) + stores


@lru_cache(maxsize=4096)
def schedule_contraction(
    nest: Nest, dtypes: tuple[str, ...], accumulate: bool, epilogue: Code, target: Target
) -> Contraction:
    axes, idle = merged(nest), idle_axis(len(dtypes))
    lane = min(axes or [idle], key=lambda axis: lane_cost(axes, axis, target.lanes))
    outer = in_memory_order([axis for axis in axes if axis.strides[OUT]], OUT) or [idle]
    inner = in_memory_order([axis for axis in axes if not axis.strides[OUT]], LEFT) or [idle]
    if lane in outer:
        outer = outer if lane.strides[LEFT] else _loop_order(outer, inner, target)
        lane_axis = outer.index(lane)
    else:
        inner.remove(lane)
        inner.append(lane._replace(tile=target.lanes))
        lane_axis = None

    outer = _register_tile(outer, lane, lane_axis, target)
    outer, inner = _cache_blocks(outer, inner, lane, target)
    kernel = Contraction(dtypes, tuple(outer), tuple(inner), lane_axis, accumulate, epilogue, target.lanes)
    return replace(kernel, streaming=_streaming(kernel, target))


def _streaming(kernel: Contraction, target: Target) -> tuple[int, int] | None:
    """Large packed weights are read in bursts, by the first tile of each block. Asking for the next block's
    a little at a time hides the wait."""
    first, axes = kernel.outer[0], (*kernel.outer, *kernel.inner)
    size, floats = 4 * first.extent * first.strides[RIGHT], volume([a for a in axes if a.strides[RIGHT]])
    pace = ceil_div(size, kernel.steps)
    contiguous, reused = size <= 4 * 1.1 * floats, floats < volume(axes)
    if size >= target.l2 / 8 and contiguous and reused and pace <= 4 * LINE:
        return min(size // first.blocks, target.l2 // 4), pace
    return None


def _loop_order(outer: list[Axis], inner: list[Axis], target: Target) -> list[Axis]:
    """Axes that move both operands come first. Then the larger operand passes once, past all of the smaller,
    which also gives each thread its own part of it."""
    left, right = (_footprint([*outer, *inner], operand) for operand in (LEFT, RIGHT))
    larger = LEFT if right < left and 4 * right < target.l2 / 4 else RIGHT
    return sorted(
        outer, key=lambda axis: (not axis.strides[larger], -abs(axis.strides[larger]) * (larger == RIGHT))
    )


def _register_tile(outer: list[Axis], lane: Axis, lane_axis: int | None, target: Target) -> list[Axis]:
    units = [target.lanes if number == lane_axis else 1 for number in range(len(outer))]
    extents = [ceil_div(axis.extent, unit) for axis, unit in zip(outer, units, strict=True)]
    moves = [[bool(axis.strides[operand]) for axis in outer] for operand in (LEFT, RIGHT)]
    distances = [math.log2(abs(axis.strides[OUT]) or 1) for axis in outer]
    clashes, room = collisions(outer), target.registers - _spare_registers(lane, target)

    def fits(tile: Shape) -> bool:
        """The sums and the held operand have registers, and no two sums are for one element."""
        held = min(math.prod(compress(tile, moving)) for moving in moves)
        overlaps = any(min(tile[a] * units[a], tile[b] * units[b]) > 1 for a, b in clashes)
        return math.prod(tile) + held <= room and not overlaps

    def cycles(tile: Shape) -> float:
        counts = list(map(ceil_div, extents, tile))
        steps = math.prod(counts)
        loads = [steps / math.prod(compress(counts, m)) * math.prod(compress(extents, m)) for m in moves]
        vectors = sum(
            compress(loads, lane.strides[LEFT:])
        )  # a whole line each, where a scalar shares its line
        busy = max(math.prod(extents) / 2, sum(loads) / 2, steps * LATENCY)
        busy += 0.15 * sum(loads) + 0.2 * vectors + steps / 2
        # Among near equals, prefer fewer edges, which cost code, and tiles that lie together in memory.
        edges = sum(n % size > 0 for n, size in zip(extents, tile, strict=True))
        penalty = 0.015 * edges + 0.001 * sum(compress(distances, (size > 1 for size in tile)))
        if lane_axis is not None and lane.strides[LEFT] and lane.strides[RIGHT]:
            penalty += 1 / tile[lane_axis]  # a depthwise layer reuses little, so long runs matter most
        return busy * (1 + penalty)

    best = min(filter(fits, _tiles(extents, room - 1, 3)), key=cycles)
    return [axis._replace(tile=size * unit) for axis, size, unit in zip(outer, best, units, strict=True)]


def _spare_registers(lane: Axis, target: Target) -> int:
    """One takes the streamed value. The others were found by reading the assembly for spills."""
    product = target.name == "sse"  # it has no fused multiply-add
    mask = target.name == "avx2" and lane.extent % target.lanes > 0
    early_loads = 2 * (target.name == "avx512" and lane.strides[LEFT] != 0)
    return 1 + product + mask + early_loads


def _tiles(extents: Sequence[int], room: int, axes: int) -> Iterator[tuple[int, ...]]:
    """Tiles of up to `room` sums, along a few axes, that cut each axis about evenly."""
    if not extents or room == 1 or axes == 0:
        yield (1,) * len(extents)
        return
    for size in range(1, min(room, extents[0]) + 1):
        if size == ceil_div(extents[0], ceil_div(extents[0], size)):
            for others in _tiles(extents[1:], room // size, axes - (size > 1)):
                yield size, *others


def _footprint(axes: Sequence[Axis], operand: int) -> float:
    """The floats that one block touches, in whole cache lines, counting overlaps once."""
    touched = span = float(LINE)
    for stride, length in sorted((abs(axis.strides[operand]), axis.block or axis.extent) for axis in axes):
        wider = span + stride * (length - 1)
        touched, span = touched * min(length, wider / span), wider
    return touched


def _cache_blocks(
    outer: list[Axis], inner: list[Axis], lane: Axis, target: Target
) -> tuple[list[Axis], list[Axis]]:
    """Halve the axis that adds the least traffic, until a block fits the cache and chunks are enough."""
    axes = [*outer, *inner]
    serial = {axis for pair in collisions(outer) for axis in pair}
    cycles = volume(axes) / min(target.lanes, lane.extent) / 2
    chunks = min(CHUNKS, cycles / GRAIN)

    def halve(numbers: Sequence[int]) -> bool:
        options = [
            [*axes[:n], halved(axes[n]), *axes[n + 1 :]]
            for n in numbers
            if n not in serial
            and (axes[n].block or axes[n].extent) > max(axes[n].tile, 1 if n < len(outer) else 16)
        ]
        axes[:] = min(options, key=traffic, default=axes)
        return bool(options)

    def footprint(option: list[Axis]) -> float:
        return sum(_footprint(option, operand) for operand in (OUT, LEFT, RIGHT))

    def traffic(option: list[Axis]) -> float:
        return footprint(option) * math.prod(axis.extent / (axis.block or axis.extent) for axis in option)

    while 4 * footprint(axes) > target.l2 / 2 and halve(range(len(axes))):
        pass
    streams = any(axis.blocks > 1 for axis in axes[len(outer) :])  # so no chunk finds another's data cached
    while 2 * (count := math.prod(axis.blocks for axis in axes[: len(outer)])) <= chunks:
        starved = streams and count >= 4 and traffic(axes) / LINE * 12 > cycles / 2
        if starved or not halve(range(len(outer))):
            break
    return axes[: len(outer)], axes[len(outer) :]
