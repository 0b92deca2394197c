"""Tidying and ordering the axes of a loop nest, for any kernel's schedule."""

from collections.abc import Sequence
from itertools import combinations, permutations

from striate.cpu.integers import ceil_div
from striate.cpu.kernels.nest import Axis

Nest = tuple[Axis, ...]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """Drop axes of extent one, and join any two that every operand walks as one."""
    kept = [axis for axis in axes if axis.extent > 1]
    for (outer_number, outer), (inner_number, inner) in permutations(enumerate(kept), 2):
        if outer.strides == tuple(stride * inner.extent for stride in inner.strides):
            kept[inner_number] = Axis(outer.extent * inner.extent, inner.strides)
            del kept[outer_number]
            return merged(kept)
    return kept


def idle_axis(operands: int) -> Axis:
    """It stands in where a kernel needs an axis and has none."""
    return Axis(1, (0,) * operands)


def collisions(axes: Sequence[Axis]) -> list[tuple[int, int]]:
    """The pairs of axes along which the first operand's windows overlap, as a scatter's do."""
    pairs = []
    for a, b in combinations(range(len(axes)), 2):
        fine, coarse = sorted((axes[a], axes[b]), key=lambda axis: (abs(axis.strides[0]), axis.extent))
        if abs(coarse.strides[0]) < abs(fine.strides[0]) * fine.extent:
            pairs.append((a, b))
    return pairs


def serial_axes(axes: Sequence[Axis]) -> set[int]:
    """Those that threads may not share, as two of them would add to one element."""
    return {number for pair in collisions(axes) for number in pair}


def in_memory_order(axes: Sequence[Axis], operand: int) -> list[Axis]:
    """This operand's largest strides first. The other operands' settle a tie."""
    return sorted(axes, key=lambda axis: (-abs(axis.strides[operand]), -max(map(abs, axis.strides))))


def in_blocks(axis: Axis, count: int) -> Axis:
    """The axis, cut into about this many blocks of whole tiles."""
    return axis._replace(block=ceil_div(axis.tiles, count) * axis.tile)
