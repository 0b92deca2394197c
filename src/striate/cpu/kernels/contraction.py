"""The one multiply-add kernel. Dense layers, convolution, both gradients and Winograd's products are all

    out[outer] = epilogue(sum over inner of left[outer, inner] * right[outer, inner])

and differ only in their strides. The loops, outermost first:

    chunks (blocks of the outer axes) > blocks of the inner axes > tiles of the outer axes > the inner axes

A tile of sums stays in registers throughout the innermost loops. Operands of int32 hold pairs of 16-bit
integers, as `rounding` makes them: their sums are exact, and become floats by the two operands' scales.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice

from striate.codegen import Builder, Cell, Value, pairs
from striate.cpu.kernels.arithmetic import Code, finish
from striate.cpu.kernels.nest import (
    Axis,
    Kernel,
    Pointers,
    Span,
    Spot,
    blocks,
    outline,
    spots,
    tiles,
    volume,
)
from striate.cpu.tuning import MULTIPLY_ADD

OUT, LEFT, RIGHT = 0, 1, 2  # the epilogue's operands follow
SCALES = 3, 4  # or first, for pairs, the scales of the left and of the right
STORE_CYCLES = 2  # to clear a vector of sums and to store it


@dataclass(frozen=True)
class Contraction(Kernel):
    inner: tuple[Axis, ...]
    # The outer axis that lies in the lanes. With None the last inner axis does, as in a dot product.
    lane_axis: int | None
    accumulate: bool  # add to what `out` holds
    epilogue: Code
    lanes: int
    # (lead, pace) in bytes: prefetch the right operand from this far ahead, by this much each iteration.
    streaming: tuple[int, int] | None = None
    # Further arguments that are only prefetched, by this many bytes each iteration.
    prefetches: tuple[int, ...] = ()

    @property
    def iterations(self) -> int:
        """Of the innermost loop, over all chunks. Each adds one term to a tile of sums."""
        return math.prod(axis.tiles for axis in (*self.outer, *self.inner))

    @property
    def of_pairs(self) -> bool:
        return self.dtypes[LEFT] == "int32"

    @property
    def flops(self) -> int:
        terms = 2 * volume(self.inner) if self.of_pairs else volume(self.inner)
        return 2 * volume(self.outer) * terms

    @property
    def cycles(self) -> float:
        results = volume(self.outer) / min(self.lanes, self.lane.extent)
        return results * (volume(self.inner) * MULTIPLY_ADD + STORE_CYCLES)

    @property
    def lane(self) -> Axis:
        return self.inner[-1] if self.lane_axis is None else self.outer[self.lane_axis]

    def describe(self) -> str:
        kind = "dot" if self.lane_axis is None else "product"
        unit = " pairs" if self.of_pairs else ""
        return f"{kind} {outline(self.outer)} over {outline(self.inner)}{unit}"

    def emit(self, k: Builder) -> None:
        operands, iteration = self.operands(k), Cell(k.scalar(0))
        streams = [
            (k.arguments.follow(at, "uint8"), pace) for at, pace in enumerate(self.prefetches, len(operands))
        ]
        if self.streaming:
            lead, pace = self.streaming
            skipped = k.first * (self.iterations // self.chunks * pace)
            streams.append((k.arguments.follow(RIGHT, "uint8") + skipped + lead, pace))

        def prefetch() -> None:
            for start, pace in streams:
                (start + iteration.value * pace).prefetch()
            iteration.value += 1

        for spans in self.chunk_spans(k):
            self._emit_chunk(k, operands, spans, prefetch)

    def _emit_chunk(
        self, k: Builder, operands: Pointers, spans: list[Span], prefetch: Callable[[], None]
    ) -> None:
        for inner in blocks(k, self.inner):
            # Where a sum comes in several blocks, `out` carries it from each to the next.
            split = [span for span in inner if span.axis.blocks > 1]
            resumed = self.accumulate or _any([k.scalar(span.start) > 0 for span in split])
            unfinished = _any([k.scalar(span.stop) < span.axis.extent for span in split])
            for start, lengths in tiles(k, operands, spans):
                corner = [pointer.opaque() for pointer in start]
                tile = spots(self.outer, lengths, self.lane_axis, k.lanes)
                sums = [Cell(k.constant(0, self.dtypes[LEFT])) for _ in tile]
                if resumed is not False and not self.of_pairs:
                    with k.when(resumed):
                        for spot, total in zip(tile, sums, strict=True):
                            total.value = (corner[OUT] + spot.offsets[OUT]).load(spot.lanes, self._out_stride)
                for at, depths in tiles(k, corner, inner):
                    prefetch()
                    for term in spots(self.inner, depths, self._summed_lane_axis, k.lanes):
                        self._multiply_add(at, term, tile, sums)
                self._store(k, corner, lengths, sums, resumed, unfinished)

    @property
    def _summed_lane_axis(self) -> int | None:
        return len(self.inner) - 1 if self.lane_axis is None else None

    @property
    def _out_stride(self) -> int:
        return 1 if self.lane_axis is None else self.lane.strides[OUT]

    def _multiply_add(self, at: Pointers, term: Spot, tile: list[Spot], sums: list[Cell]) -> None:
        """One term of every sum. The operand with fewer values is held, and the other streams past it."""
        loaded: dict[tuple[int, int, int], Value] = {}

        def load(operand: int, spot: Spot) -> Value:
            offset, stride = term.offsets[operand] + spot.offsets[operand], self.lane.strides[operand]
            count = spot.lanes * term.lanes if stride else 1
            if (operand, offset, count) not in loaded:
                loaded[operand, offset, count] = (at[operand] + offset).load(count, stride)
            return loaded[operand, offset, count]

        def values_in_tile(operand: int) -> int:
            return len({spot.offsets[operand] for spot in tile})

        held, streamed = sorted((RIGHT, LEFT), key=values_in_tile)
        times_plus = pairs.times_plus if self.of_pairs else Value.times_plus
        for spot in tile:
            load(held, spot)
        for spot, total in sorted(zip(tile, sums, strict=True), key=lambda pair: pair[0].offsets[streamed]):
            total.value = times_plus(load(streamed, spot), load(held, spot), total.value)

    def _store(
        self,
        k: Builder,
        corner: Pointers,
        lengths: tuple[int, ...],
        sums: list[Cell],
        resumed: Value | bool,
        unfinished: Value | bool,
    ) -> None:
        along, values = self.lane_axis, [total.value for total in sums]
        if along is None:  # each sum still lies across lanes, so a row of the tile folds into one vector
            along = max((number for number, length in enumerate(lengths) if length > 1), default=0)
            rows, remaining = spots(self.outer, lengths, along, k.lanes), iter(values)
            values = [k.totals(list(islice(remaining, row.lanes))) for row in rows]
        axis, tile = self.outer[along], spots(self.outer, lengths, along, k.lanes)
        if self.of_pairs:
            values = _as_floats(k, values, corner, tile, axis, resumed)

        def write(epilogue: Code) -> None:
            for spot, value in zip(tile, values, strict=True):
                finished = finish(k, epilogue, value, corner, spot, axis)
                (corner[OUT] + spot.offsets[OUT]).store(finished, spot.lanes, axis.strides[OUT])

        if isinstance(unfinished, bool) or not self.epilogue:
            write(self.epilogue)
        else:
            with k.when(unfinished):
                write(())
            with k.when(~unfinished):
                write(self.epilogue)


def _as_floats(
    k: Builder, sums: list[Value], corner: Pointers, tile: list[Spot], lane: Axis, resumed: Value | bool
) -> list[Value]:
    """Sums of integers times their scales, and added to what `out` holds if they resume it."""

    @cache
    def load(operand: int, offset: int, lanes: int) -> Value:
        return (corner[operand] + offset).load(lanes, lane.strides[operand])

    cells = []
    for spot, total in zip(tile, sums, strict=True):
        left, right = (load(operand, spot.offsets[operand], spot.lanes) for operand in SCALES)
        cells.append(Cell(total.astype("float32") * right * left))  # the scales' own product could underflow
    if resumed is not False:
        with k.when(resumed):
            for spot, cell in zip(tile, cells, strict=True):
                cell.value += load(OUT, spot.offsets[OUT], spot.lanes)
    return [cell.value for cell in cells]


def _any(conditions: list[Value]) -> Value | bool:
    return conditions[0] | _any(conditions[1:]) if conditions else False
