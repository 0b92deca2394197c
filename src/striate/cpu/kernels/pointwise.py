"""Fused element-wise arithmetic, with any number of results, each of them stored or reduced:

    out[outer] = f(operands[outer])        or        out[outer] = sum over inner of f(operands[outer, inner])

Pooling, padding and copying are this kernel too, on suitable strides.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from striate.codegen import Builder, Cell, Value
from striate.cpu.kernels.arithmetic import Code, beats, cost, evaluate, maximum
from striate.cpu.kernels.nest import Axis, Kernel, Pointers, Spot, blocks, outline, spots, tiles, volume
from striate.cpu.tuning import INSTRUCTION

# "add" adds to what is there. "winner" is the row-major position, among the inner axes, of the first maximum.
# "at_winner" is a value at that position, in a kernel that also finds the winner.
Effect = Literal["store", "add", "sum", "max", "winner", "at_winner"]
AT_MAXIMUM = ("winner", "at_winner")
REDUCTIONS = ("sum", "max", *AT_MAXIMUM)
# The elements by which a prefetch runs ahead of the stores. Without it, a line that another core holds, as it
# may the weights', would be claimed only when each store reaches it.
WRITE_AHEAD = 512
LOOP_CYCLES = 2  # for a vector, besides its formula: the store, and the loop itself
Held = dict[tuple[int, int, int], Value]  # vectors already in registers, by operand, offset and lanes in use


def vector_cycles(code: Code) -> float:
    return LOOP_CYCLES + cost(code) * INSTRUCTION


class Result(NamedTuple):
    effect: Effect
    operand: int
    instruction: int


@dataclass(frozen=True)
class Pointwise(Kernel):
    inner: tuple[Axis, ...]
    reduces_lanes: bool  # the lanes lie along the last inner axis, and not along the last outer one
    code: Code
    results: tuple[Result, ...]
    lanes: int

    @property
    def lane(self) -> Axis:
        return self.inner[-1] if self.reduces_lanes else self.outer[-1]

    @property
    def cycles(self) -> float:
        vectors = volume(self.outer) * volume(self.inner) / min(self.lanes, self.lane.extent)
        return vectors * vector_cycles(self.code)

    def describe(self) -> str:
        effects = "+".join(result.effect for result in self.results)
        reduced = f" over {outline(self.inner)}" if volume(self.inner) > 1 else ""
        return f"{effects} {outline(self.outer)}{reduced}"

    def emit(self, k: Builder) -> None:
        operands, lane_axis = self.operands(k), None if self.reduces_lanes else len(self.outer) - 1
        looped = [axis for axis in self.outer if axis.extent > axis.tile]
        fixed: Held = {}
        if self.lane not in looped:  # then per-channel operands stay in registers throughout
            first_lengths = [min(axis.tile, axis.extent) for axis in self.outer]
            first_tile = spots(self.outer, first_lengths, lane_axis, k.lanes)
            fixed = self._load_invariant(operands, first_tile, looped, {})
        for corner, lengths in self.outer_tiles(k, operands):
            self._emit_tile(k, corner, spots(self.outer, lengths, lane_axis, k.lanes), fixed)

    def _emit_tile(self, k: Builder, corner: Pointers, tile: list[Spot], fixed: Held) -> None:
        held = self._load_invariant(corner, tile, [], fixed)
        lane_axis = len(self.inner) - 1 if self.reduces_lanes else None
        reducers = {(spot, result): self._reducer(k, result) for spot in tile for result in self._reductions}
        for inner in blocks(k, self.inner):
            for at, lengths in tiles(k, corner, inner):
                for term, spot in product(spots(self.inner, lengths, lane_axis, k.lanes), tile):
                    values = self._compute(k, at, spot.plus(term), held)
                    for result in self._reductions:
                        reducers[spot, result].include(values, term.lanes if self.reduces_lanes else k.lanes)
            for reducer in reducers.values():
                reducer.end_block()
        for (spot, result), reducer in reducers.items():
            out = corner[result.operand] + spot.offsets[result.operand]
            out.store(reducer.total(self.reduces_lanes), spot.lanes, self.lane.strides[result.operand])

    @property
    def _reductions(self) -> list[Result]:
        return [result for result in self.results if result.effect in REDUCTIONS]

    def _reducer(self, k: Builder, result: Result) -> "_Reducer":
        return _WinnerTracker(k, result, self) if result.effect in AT_MAXIMUM else _Reducer(k, result, self)

    def _load_invariant(self, at: Pointers, tile: list[Spot], looped: list[Axis], held: Held) -> Held:
        """Load, ahead of some loops, the operands that move along neither them nor the inner axes."""
        held = dict(held)
        for operand in (arguments[0] for name, arguments, _ in self.code if name == "load"):
            if not any(axis.strides[operand] for axis in (*looped, *self.inner)):
                for spot in tile:
                    held[self._key(operand, spot)] = self._load(at, operand, spot, held)
        return held

    def _key(self, operand: int, spot: Spot) -> tuple[int, int, int]:
        return operand, spot.offsets[operand], spot.lanes if self.lane.strides[operand] else 1

    def _load(self, at: Pointers, operand: int, spot: Spot, held: Held) -> Value:
        address = at[operand] + spot.offsets[operand]
        return held.get(self._key(operand, spot)) or address.load(spot.lanes, self.lane.strides[operand])

    def _compute(self, k: Builder, at: Pointers, spot: Spot, held: Held) -> Sequence[Value]:
        """Write one vector of each result that is stored, and return the value of every instruction."""
        values = evaluate(k, self.code, lambda operand: self._load(at, operand, spot, held))
        for effect, operand, instruction in self.results:
            if effect not in REDUCTIONS:
                out, stride = at[operand] + spot.offsets[operand], self.lane.strides[operand]
                if stride == 1 and self.lane.extent >= 2 * WRITE_AHEAD:
                    (out + WRITE_AHEAD).prefetch(to_write=True)
                value = values[instruction]
                if effect == "add":
                    value += out.load(spot.lanes, stride)
                out.store(value, spot.lanes, stride)
        return values


class _Reducer:
    """One vector's running sum or maximum."""

    def __init__(self, k: Builder, result: Result, kernel: Pointwise) -> None:
        dtype = kernel.code[result.instruction].dtype
        lowest = -math.inf if dtype == "float32" else -(2**63)
        self.k, self.effect, self.instruction = k, result.effect, result.instruction
        self.neutral = k.constant(0 if self.effect == "sum" else lowest, dtype)
        self.combine = operator.add if self.effect == "sum" else maximum
        self.running, self.earlier = Cell(self.neutral), Cell(self.neutral)

    def include(self, values: Sequence[Value], count: int) -> None:
        value = values[self.instruction]
        if count < self.k.lanes:
            value = self.k.first_lanes(count).select(value, self.neutral)
        self.running.value = self.combine(self.running.value, value)

    def end_block(self) -> None:
        """A long sum restarts with each block, so that small terms are not lost beside a large total."""
        if self.effect == "sum":
            self.earlier.value, self.running.value = self.earlier.value + self.running.value, self.neutral

    def total(self, across_lanes: bool) -> Value:
        value = (self.earlier if self.effect == "sum" else self.running).value
        return self.k.across_lanes(value, self.combine) if across_lanes else value


class _WinnerTracker(_Reducer):
    """Beside a running maximum, the position of the term that gave it, or another value of that term."""

    def __init__(self, k: Builder, result: Result, kernel: Pointwise) -> None:
        super().__init__(k, next(other for other in kernel.results if other.effect == "winner"), kernel)
        self.result = result
        zero = k.constant(0, kernel.dtypes[result.operand])
        self.chosen, self.position = Cell(zero), Cell(zero)

    def include(self, values: Sequence[Value], count: int) -> None:
        position, wins = self.position.value, beats(values[self.instruction], self.running.value)
        if self.result.effect == "winner":
            candidate = position
        else:
            candidate = values[self.result.instruction]
            wins |= position.equals(0)  # even if it is minus infinity
        self.chosen.value = wins.select(candidate, self.chosen.value)
        self.position.value = position + 1
        super().include(values, count)

    def total(self, across_lanes: bool) -> Value:
        return self.chosen.value
