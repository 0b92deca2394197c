"""The register tile of a contraction: the sums that stay in registers through its innermost loops."""

import math
from collections.abc import Iterator, Sequence

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.contraction import LEFT, OUT, RIGHT
from striate.cpu.kernels.nest import Axis
from striate.cpu.schedule.axes import collisions
from striate.cpu.tuning import LATENCY, PAGE_FLOATS, tuning_of
from striate.graph import Shape

MOST_TILED_AXES = 3


def with_register_tile(
    outer: list[Axis], lane: Axis, lane_axis: int | None, target: Target, *, of_pairs: bool
) -> list[Axis]:
    """The outer axes, each with its side of the cheapest tile that fits the registers."""
    search = _Search(outer, lane, lane_axis, target, of_pairs)
    fitting = filter(search.fits, _tiles(search.extents, search.registers - 1, MOST_TILED_AXES))
    best = min(fitting, key=search.cycles)
    return [
        axis._replace(tile=side * unit) for axis, side, unit in zip(outer, best, search.units, strict=True)
    ]


class _Search:
    """Tiles and extents count registers: vectors along the lane axis, and single indices along the others."""

    def __init__(
        self, outer: list[Axis], lane: Axis, lane_axis: int | None, target: Target, of_pairs: bool
    ) -> None:
        self.lane, self.lane_axis, self.tuning = lane, lane_axis, tuning_of(target)
        self.units = [target.lanes if number == lane_axis else 1 for number in range(len(outer))]
        self.extents = [ceil_div(axis.extent, unit) for axis, unit in zip(outer, self.units, strict=True)]
        self.registers = target.registers - _spare_registers(lane, target, of_pairs)
        self.collisions = collisions(outer)
        self.log_distances = [math.log2(abs(axis.strides[OUT]) or 1) for axis in outer]
        self.far_axes = [number for number, axis in enumerate(outer) if abs(axis.strides[LEFT]) > PAGE_FLOATS]
        self.moving_axes = {
            operand: [number for number, axis in enumerate(outer) if axis.strides[operand]]
            for operand in (LEFT, RIGHT)
        }

    def fits(self, tile: Shape) -> bool:
        """The sums and the held operand have registers, and no two sums are for one element."""
        held = min(self._values(LEFT, tile), self._values(RIGHT, tile))
        if math.prod(tile) + held > self.registers:
            return False
        return not any(
            tile[a] * self.units[a] > 1 and tile[b] * self.units[b] > 1 for a, b in self.collisions
        )

    def cycles(self, tile: Shape) -> float:
        """For one term of all the sums."""
        counts = list(map(ceil_div, self.extents, tile))
        tiles = math.prod(counts)
        loads = vector_loads = 0.0
        for operand in LEFT, RIGHT:
            repeats = tiles / self._values(operand, counts)  # the tiles that read each of its values
            its_loads = repeats * self._values(operand, self.extents)
            loads += its_loads
            if self.lane.strides[operand]:
                vector_loads += its_loads
        arithmetic = math.prod(self.extents) * self.tuning.multiply_add
        bottleneck = max(arithmetic, loads * self.tuning.load, tiles * LATENCY)
        stalls = self.tuning.load_stall * loads + self.tuning.vector_load_stall * vector_loads
        loop_overhead = tiles * self.tuning.loop_turn
        return (bottleneck + (stalls + loop_overhead)) * (1 + self._penalty(tile))

    def _penalty(self, tile: Shape) -> float:
        edges = sum(extent % side > 0 for extent, side in zip(self.extents, tile, strict=True))
        spread = sum(distance for distance, side in zip(self.log_distances, tile, strict=True) if side > 1)
        penalty = self.tuning.edge_penalty * edges + self.tuning.distance_penalty * spread
        pages = math.prod(tile[number] for number in self.far_axes)
        penalty += self.tuning.page_penalty * max(pages - self.tuning.followed_pages, 0)
        if self.lane_axis is not None and self.lane.strides[LEFT] and self.lane.strides[RIGHT]:
            penalty += 1 / tile[self.lane_axis]  # a depthwise layer reuses little, so long runs matter most
        return penalty

    def _values(self, operand: int, box: Sequence[int]) -> int:
        """The different values that an operand has in a box."""
        return math.prod([box[number] for number in self.moving_axes[operand]])


def _spare_registers(lane: Axis, target: Target, of_pairs: bool) -> int:
    tuning = tuning_of(target)
    spare = 1  # for the value that streams past the held ones
    spare += tuning.paired_load_registers
    spare += tuning.pair_product_registers if of_pairs else tuning.product_registers
    if lane.extent % target.lanes:
        spare += tuning.mask_registers
    if lane.strides[LEFT]:
        spare += tuning.early_load_registers
    return spare


def _tiles(extents: Sequence[int], room: int, axes: int) -> Iterator[Shape]:
    """Tiles of up to `room` sums, along up to this many axes, that cut each axis about evenly."""
    if not extents or room == 1 or axes == 0:
        yield (1,) * len(extents)
        return
    for side in range(1, min(room, extents[0]) + 1):
        count = ceil_div(extents[0], side)
        if side == ceil_div(extents[0], count):  # no shorter side makes as few tiles
            for others in _tiles(extents[1:], room // side, axes if side == 1 else axes - 1):
                yield side, *others
