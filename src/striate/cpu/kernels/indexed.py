"""Reading and adding at positions that the kernel computes itself:

    Gather:     out[outer] = sum over taps of weight * table[outer, position]
    Scatter:    table[outer, position] += weight * values[outer], for each tap

A whole position has one tap. A position between cells has one for each corner around it. Positions are
clamped, so no value of any operand can lead outside the table.

Positions are worked out a vector at a time. Where a whole *row* of the table, such as a pixel's channels,
shares one position, each lane then takes its turn, and moves its row in vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from striate.codegen import Builder, Index, Pointer, Value
from striate.codegen.gathering import gather, spilled, to_int32
from striate.cpu.kernels.arithmetic import Code, cost, evaluate
from striate.cpu.kernels.nest import Axis, Kernel, Pointers, Span, advance, outline, tiles, volume

WRITTEN, READ = 0, 1  # the operands of the positions' formulas follow
Mode = Literal["index", "nearest", "linear"]


class Lookup(NamedTuple):
    """An axis of the table that is indexed."""

    instruction: int  # whose result is the position
    length: int
    stride: int


class Tap(NamedTuple):
    offset: Value  # into the table
    weight: Value | None  # None is 1


@dataclass(frozen=True)
class Indexed(Kernel):
    """The lanes lie along the last outer axis, or, if that is the row, along the one before it."""

    has_row: bool
    code: Code
    lookups: tuple[Lookup, ...]
    mode: Mode
    zeros_outside: bool
    offset_dtype: str  # int32 wherever the table allows, since a vector then fills one register
    lanes: int

    @property
    def lane(self) -> Axis:
        return self.outer[-2] if self.has_row else self.outer[-1]

    @property
    def cycles(self) -> float:
        taps = 2 ** len(self.lookups) if self.mode == "linear" else 1
        moves = volume(self.outer) / min(self.lanes, self.outer[-1].extent if self.has_row else 1)
        return moves * (1 + taps + cost(self.code) / self.lanes)

    def describe(self) -> str:
        return f"{type(self).__name__.lower()} {self.mode} {outline(self.outer)}"

    def taps(self, k: Builder, at: Pointers, count: int) -> list[Tap]:
        """The taps of the next `count` positions."""
        results = evaluate(k, self.code, lambda operand: at[operand].load(count, self.lane.strides[operand]))
        along_axes = [self._taps_along(results[lookup.instruction], lookup) for lookup in self.lookups]
        taps = []
        for (offset, weight), *others in product(*along_axes):
            for other in others:
                offset += other.offset
                if weight is not None and other.weight is not None:
                    weight *= other.weight
            taps.append(Tap(offset, weight))
        return taps

    def _taps_along(self, position: Value, lookup: Lookup) -> list[Tap]:
        def tap(cell: Value, weight: Value | None) -> Tap:
            clamped = _clamped(cell, 0, lookup.length - 1)
            if self.zeros_outside:
                inside = clamped.equals(cell).select(position.like(1), 0)
                weight = inside if weight is None else weight * inside
            return Tap(clamped.astype(self.offset_dtype) * lookup.stride, weight)

        if self.mode == "index":
            return [tap((position < 0).select(position + lookup.length, position), None)]
        near = _clamped(position, -2, lookup.length + 2)  # as good as any farther out, and fits an int32
        if self.mode == "nearest":
            return [tap(to_int32((near + 0.5).intrinsic("floor")), None)]
        floor = near.intrinsic("floor")
        fraction = position.equals(position).select(near - floor, position)  # keeps a NaN
        return [tap(to_int32(floor), 1 - fraction), tap(to_int32(floor) + 1, fraction)]

    def weighted(self, value: Value, weight: Value | None) -> Value:
        """A weight of zero gives zero, whatever the value."""
        if weight is None:
            return value
        return weight.equals(0).select(0, value * weight if self.mode == "linear" else value)

    def row_vectors(self, k: Builder) -> Iterator[tuple[Pointers, int, list[Tap]]]:
        """Loop over the positions in order, and over each one's row. Yields the operands, the lanes in use,
        and taps whose offsets are scalars."""
        operands = self.operands(k)
        for *spans, row in self.chunk_spans(k):
            for corner, lengths in tiles(k, operands, spans):
                taps = [_Spilled(tap) for tap in self.taps(k, corner, lengths[-1])]
                yield from self._lane_by_lane(k, corner, lengths[-1], row, taps)

    def _lane_by_lane(
        self, k: Builder, corner: Pointers, count: int, row: Span, taps: list["_Spilled"]
    ) -> Iterator[tuple[Pointers, int, list[Tap]]]:
        with k.loop(0, count) as lane:
            own = [tap.of_lane(lane) for tap in taps]
            for at, (width,) in tiles(k, advance(corner, self.lane, lane), [row]):
                yield at, width, own


class _Spilled:
    """A vector of taps on the stack."""

    def __init__(self, tap: Tap) -> None:
        self.offsets = spilled(tap.offset)
        self.weights: Pointer | None = None if tap.weight is None else spilled(tap.weight)

    def of_lane(self, lane: Index) -> Tap:
        weight = None if self.weights is None else (self.weights + lane).load(1, stride=0)
        return Tap(self.offsets[lane].astype("int64"), weight)


def _clamped(x: Value, low: int, high: int) -> Value:
    """NaN becomes `low`."""
    raised = (x > low).select(x, low)
    return (raised < high).select(raised, high)


@dataclass(frozen=True)
class Gather(Indexed):
    """The operands are the result and the table."""

    def emit(self, k: Builder) -> None:
        if self.has_row:
            for at, width, taps in self.row_vectors(k):
                self._store(at, width, [(at[READ] + tap.offset).load(width) for tap in taps], taps)
            return
        for at, (*_, count) in self.outer_tiles(k, self.operands(k)):
            taps, stride = self.taps(k, at, count), self.lane.strides[READ]
            self._store(at, count, [gather(at[READ], tap.offset, count, stride) for tap in taps], taps)

    def _store(self, at: Pointers, count: int, values: list[Value], taps: list[Tap]) -> None:
        first, *others = (self.weighted(value, tap.weight) for value, tap in zip(values, taps, strict=True))
        at[WRITTEN].store(sum(others, first), count, self.outer[-1].strides[WRITTEN])


@dataclass(frozen=True)
class Scatter(Indexed):
    """The operands are the table and the values. It always has a row, if only of one element."""

    def emit(self, k: Builder) -> None:
        for at, width, taps in self.row_vectors(k):
            values = at[READ].load(width, self.outer[-1].strides[READ])
            for offset, weight in taps:
                cells = at[WRITTEN] + offset
                cells.store(cells.load(width) + self.weighted(values, weight), width)
