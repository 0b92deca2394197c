"""The loop nest that every kernel runs over, and the loops that walk one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from striate.codegen import Builder, Index, Pointer
from striate.cpu.integers import ceil_div


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # how far each operand moves, in elements, from one index to the next
    block: int = 0  # the indices that are taken together, for a cache or as a chunk; 0 is all of them
    tile: int = 1  # the indices that are held in registers at once

    @property
    def blocks(self) -> int:
        return ceil_div(self.extent, self.block) if self.block else 1

    @property
    def block_length(self) -> int:
        return self.block or self.extent

    @property
    def tiles(self) -> int:
        return ceil_div(self.extent, self.tile)


class Span(NamedTuple):
    """The part of an axis that a block covers."""

    axis: Axis
    start: Index
    stop: Index

    @staticmethod
    def of_block(k: Builder, axis: Axis, start: Index) -> "Span":
        if axis.blocks == 1:
            return Span(axis, 0, axis.extent)
        return Span(axis, start, k.minimum(start + axis.block, axis.extent))


Pointers = Sequence[Pointer]


@dataclass(frozen=True)
class Kernel(ABC):
    """A nest over strided operands. Each block of its `outer` axes is a chunk, which any thread may run."""

    dtypes: tuple[str, ...]
    outer: tuple[Axis, ...]

    @property
    def chunks(self) -> int:
        return math.prod(axis.blocks for axis in self.outer)

    @property
    def flops(self) -> int:
        """The floating-point operations of sums of products. Other arithmetic is not counted."""
        return 0

    @property
    @abstractmethod
    def cycles(self) -> float:
        """A rough cost, which decides what is worth sharing among threads."""

    @abstractmethod
    def describe(self) -> str:
        """The schedule, for a profile."""

    @abstractmethod
    def emit(self, k: Builder) -> None: ...

    def operands(self, k: Builder) -> Pointers:
        return [k.arguments.follow(position, dtype) for position, dtype in enumerate(self.dtypes)]

    def chunk_spans(self, k: Builder) -> Iterator[list[Span]]:
        """Loop over the chunks that this call was asked for."""
        asked_for = k.loop(k.first, k.last) if self.chunks > 1 else k.loop(0, 1)
        with asked_for as chunk:
            spans = []
            for axis in reversed(self.outer):
                spans.append(Span.of_block(k, axis, chunk % axis.blocks * axis.block))
                chunk = chunk // axis.blocks
            yield spans[::-1]

    def outer_tiles(self, k: Builder, operands: Pointers) -> Iterator[tuple[Pointers, tuple[int, ...]]]:
        for spans in self.chunk_spans(k):
            yield from tiles(k, operands, spans)


def advance(operands: Pointers, axis: Axis, index: Index) -> list[Pointer]:
    return [at + index * stride if stride else at for at, stride in zip(operands, axis.strides, strict=True)]


def blocks(k: Builder, axes: Sequence[Axis]) -> Iterator[list[Span]]:
    """Loop over the blocks of some axes."""
    if not axes:
        yield []
        return
    with k.loop(0, axes[0].extent, axes[0].block_length) as start:
        span = Span.of_block(k, axes[0], start)
        for others in blocks(k, axes[1:]):
            yield [span, *others]


def tiles(
    k: Builder, operands: Pointers, spans: Sequence[Span]
) -> Iterator[tuple[Pointers, tuple[int, ...]]]:
    """Loop over the tiles of a block, the first axis outermost. Yields the operands and each axis's length.

    The caller's body is emitted once for whole tiles, and once more for each kind of smaller tile at an edge.
    """
    if not spans:
        yield operands, ()
        return
    (axis, start, stop), *others = spans
    edge = axis.extent % axis.tile
    if axis.extent >= axis.tile:
        whole_tiles_end = k.minimum(stop, axis.extent - edge) if edge else stop
        with k.loop(start, whole_tiles_end, axis.tile) as position:
            for inside, lengths in tiles(k, advance(operands, axis, position), others):
                yield inside, (axis.tile, *lengths)
    if edge:
        with k.when(stop >= axis.extent):
            for inside, lengths in tiles(k, advance(operands, axis, axis.extent - edge), others):
                yield inside, (edge, *lengths)


class Spot(NamedTuple):
    """One vector of a tile: where it lies in each operand, and how many of its lanes are in use."""

    offsets: tuple[int, ...]
    lanes: int

    def plus(self, other: "Spot") -> "Spot":
        """The two lie along different axes, so at most one of them has several lanes."""
        offsets = tuple(a + b for a, b in zip(self.offsets, other.offsets, strict=True))
        return Spot(offsets, self.lanes * other.lanes)


def spots(axes: Sequence[Axis], lengths: Sequence[int], lane_axis: int | None, lanes: int) -> list[Spot]:
    """The vectors of a tile, the last axis fastest. With no lane axis, each holds a single element."""
    found = [Spot((0,) * len(axes[0].strides), 1)]
    for number, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
        width = lanes if number == lane_axis else 1
        along = [
            Spot(tuple(index * stride for stride in axis.strides), min(width, length - index))
            for index in range(0, length, width)
        ]
        found = [spot.plus(move) for spot in found for move in along]
    return found


def volume(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def outline(axes: Sequence[Axis]) -> str:
    """Each axis as extent/block:tile, leaving out what is trivial."""
    words = []
    for axis in axes:
        block = f"/{axis.block}" if axis.blocks > 1 else ""
        tile = f":{axis.tile}" if axis.tile > 1 else ""
        words.append(f"{axis.extent}{block}{tile}")
    return " ".join(words)
