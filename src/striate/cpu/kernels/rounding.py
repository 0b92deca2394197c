"""Rounds one operand of a contraction to pairs of 16-bit integers, with a scale for each sum's terms:

    scales[outer] = sqrt(sum over inner of f[outer, inner] ** 2) / NORM
    pairs[outer, inner] = round(f[outer, inner] / scales[outer])

where f is an element-wise formula of the other operands. By Cauchy and Schwarz, the products of two such
operands add up to little more than NORM ** 2, which int32 holds: so no data can make a sum overflow. A NaN or
an infinity goes into the scale, and from there into every sum that it takes part in.

A sum over positions can meet one small value thousands of times, as batch norm leaves it in a gradient
wherever ReLU was off. Those would all round the same way, and their errors add up. So such terms are
*dithered*: first moved by up to half a step, by amounts that spread evenly. Zeros stay zeros.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from striate.codegen import Builder, Cell, Value, pairs
from striate.codegen.functions import ROUNDER
from striate.cpu.integers import ceil_div
from striate.cpu.kernels.arithmetic import Code, cost, evaluate
from striate.cpu.kernels.nest import Axis, Kernel, Pointers, Span, Spot, outline, spots, tiles, volume
from striate.cpu.tuning import INSTRUCTION
from striate.ops.hashing import GOLDEN

PAIRS, SCALES = 0, 1  # the formula's operands follow
NORM = 32_700  # a term that has the whole norm to itself still fits in 16 bits
# A sum of squares outside these bounds may have lost terms or overflowed. The terms are then brought within
# them, by multiplying or dividing by SHIFT, and summed again.
LEAST_SQUARES, MOST_SQUARES, SHIFT = 2.0**-80, 2.0**120, 2.0**86
LEAST_SCALE = 2.0**-126  # the smallest normal float
VECTOR_CYCLES = 2  # besides the formula, for both passes over a vector


class _Dither:
    """Multiples of the golden ratio, wrapped to between -1/2 and 1/2. Any run of them spreads evenly."""

    def __init__(self, k: Builder, terms_a_vector: int) -> None:
        self._fraction, self._step = Cell(k.lane_numbers() * GOLDEN), terms_a_vector * GOLDEN % 2**32

    def next(self) -> Value:
        self._fraction.value += self._step
        return self._fraction.value.astype("float32") * 2.0**-32


@dataclass(frozen=True)
class Rounding(Kernel):
    """Neighbours along the last inner axis make a pair, and an odd one out is paired with zero.

    The strides of the pairs count halves, so that one nest serves all operands.
    """

    inner: tuple[Axis, ...]
    sums_lanes: bool  # the lanes lie along the last inner axis, and not along the last outer one
    side: int  # the indices of the last outer axis that are in registers at once; its `tile` is a run
    dithers: bool
    code: Code
    lanes: int

    @property
    def lane(self) -> Axis:
        return self.inner[-1] if self.sums_lanes else self.outer[-1]

    @property
    def cycles(self) -> float:
        vectors = volume(self.outer) * volume(self.inner) / min(self.lanes, self.lane.extent)
        return vectors * (VECTOR_CYCLES + cost(self.code) * INSTRUCTION)

    def describe(self) -> str:
        return f"round {outline(self.outer)} over {outline(self.inner)}"

    def emit(self, k: Builder) -> None:
        """A run of tiles finds all its scales before it uses any, which hides the square roots' latency."""
        last, stride = len(self.outer) - 1, self.outer[-1].strides[SCALES]
        for start, (*_, length) in self.outer_tiles(k, self.operands(k)):
            axis = self.outer[last]._replace(extent=length, tile=self.side)
            for corner, tile, vectors in self._tiles(k, start, axis):
                for spot, scale in zip(vectors, self._scales(k, corner, tile), strict=True):
                    (corner[SCALES] + spot.offsets[SCALES]).store(scale, spot.lanes, stride)
            for corner, tile, vectors in self._tiles(k, start, axis):
                stored = corner[SCALES]
                scales = [(stored + spot.offsets[SCALES]).load(spot.lanes, stride) for spot in vectors]
                self._round(k, corner, tile, self._by_spot([1 / scale for scale in scales], tile))

    def _tiles(
        self, k: Builder, start: Pointers, axis: Axis
    ) -> Iterator[tuple[Pointers, list[Spot], list[Spot]]]:
        """Loop along an outer axis. Yields the operands, and the spots of a tile's sums and of its scales."""
        for corner, lengths in tiles(k, start, [Span(axis, 0, axis.extent)]):
            vectors = spots([axis], lengths, 0, k.lanes)
            sums = spots([axis], lengths, None, k.lanes) if self.sums_lanes else vectors
            yield corner, sums, vectors

    def _scales(self, k: Builder, corner: Pointers, tile: list[Spot]) -> list[Value]:
        """Vectors along the last outer axis."""
        squares = self._squares(k, corner, tile, None)
        scales = [Cell(total.intrinsic("sqrt") * (1 / NORM)) for total in squares]
        safe = [(total >= LEAST_SQUARES) & (total <= MOST_SQUARES) for total in squares]
        if not self.sums_lanes:  # idle lanes hold zeros
            safe = [mask | ~k.first_lanes(spot.lanes) for mask, spot in zip(safe, tile, strict=True)]
        with k.when((~reduce(operator.and_, safe)).any()):
            shifts = [_shift(total) for total in squares]
            shifted = self._squares(k, corner, tile, self._by_spot(shifts, tile))
            for scale, total, shift in zip(scales, shifted, shifts, strict=True):
                exact = total.intrinsic("sqrt") * (1 / NORM) / shift
                scale.value = (exact < LEAST_SCALE).select(LEAST_SCALE, exact)
        return [scale.value for scale in scales]

    def _squares(
        self, k: Builder, corner: Pointers, tile: list[Spot], shifts: list[Value] | None
    ) -> list[Value]:
        totals = [Cell(k.constant(0)) for _ in tile]
        for at, terms in self._terms(k, corner):
            for term in terms:
                for number, (spot, total) in enumerate(zip(tile, totals, strict=True)):
                    value = self._value(k, at, spot, term)
                    if shifts:
                        value *= shifts[number]
                    total.value = value.times_plus(value, total.value)
        values = [total.value for total in totals]
        return [k.totals(values)] if self.sums_lanes else values

    def _round(self, k: Builder, corner: Pointers, tile: list[Spot], factors: list[Value]) -> None:
        dither = _Dither(k, self.lanes if self.sums_lanes else 1) if self.dithers else None

        def rounded(at: Pointers, term: Spot) -> list[Value]:
            """One term of each sum, with its integer in the low bits."""
            values = zip((self._value(k, at, spot, term) for spot in tile), factors, strict=True)
            if dither is None:
                return [value.times_plus(factor, ROUNDER) for value, factor in values]
            offset = dither.next()
            return [value.times_plus(factor, offset) + ROUNDER for value, factor in values]

        for at, terms in self._terms(k, corner):
            # All loads come before any store, so that LLVM may share those of a formula's small operands.
            by_term = [rounded(at, term) for term in terms]
            for spot, *values in zip(tile, *by_term, strict=True):
                first = values[0]
                second = values[1] if len(values) > 1 else k.constant(0)
                out = (at[PAIRS] + spot.offsets[PAIRS]).to("int32")
                if self.sums_lanes:
                    count = ceil_div(sum(term.lanes for term in terms), 2)
                    out.store(pairs.of_neighbours(first, second), count)
                else:
                    out.store(pairs.of_lanes(first, second), spot.lanes)

    def _terms(self, k: Builder, corner: Pointers) -> Iterator[tuple[Pointers, list[Spot]]]:
        """Loop over the inner axes, two vectors at a time. The last may come alone."""
        lane_axis = len(self.inner) - 1 if self.sums_lanes else None
        for at, lengths in tiles(k, corner, [Span(axis, 0, axis.extent) for axis in self.inner]):
            yield at, spots(self.inner, lengths, lane_axis, k.lanes)

    def _value(self, k: Builder, at: Pointers, spot: Spot, term: Spot) -> Value:
        offsets, lanes = spot.plus(term)

        def load(operand: int) -> Value:
            return (at[operand] + offsets[operand]).load(lanes, self.lane.strides[operand])

        value = evaluate(k, self.code, load)[-1]
        return k.first_lanes(lanes).select(value, 0) if lanes < k.lanes else value

    def _by_spot(self, vectors: list[Value], tile: list[Spot]) -> list[Value]:
        """From vectors along the last outer axis, one for each spot."""
        if not self.sums_lanes:
            return vectors
        (vector,) = vectors
        return [vector.shuffle(vector, [number] * self.lanes) for number in range(len(tile))]


def _shift(squares: Value) -> Value:
    """The factor on the terms that brings a sum of their squares within its bounds."""
    not_small = (squares > MOST_SQUARES).select(1 / SHIFT, squares.like(1))
    return (squares < LEAST_SQUARES).select(SHIFT, not_small)
