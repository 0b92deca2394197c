"""Winograd's transforms: a small fixed matrix applied along each axis of a patch.

out[outer, i, j] = epilogue(sum over a, b of first[i, a] * second[j, b] * source[outer, a, b])
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from striate.codegen import Builder, Value
from striate.cpu.kernels.arithmetic import Code, finish
from striate.cpu.kernels.nest import Axis, Kernel, Pointers, Spot, outline, volume

Matrix = tuple[tuple[float, ...], ...]
OUT, SOURCE = 0, 1  # the epilogue's operands follow
POINT_CYCLES = 3  # for a vector: its load, its share of the arithmetic and its store


@dataclass(frozen=True)
class Transform(Kernel):
    """The last outer axis lies in the lanes."""

    matrices: tuple[Matrix, ...]
    patch: tuple[tuple[int, ...], ...]  # for each matrix, every operand's stride along its axis
    epilogue: Code

    @property
    def cycles(self) -> float:
        points = math.prod(max(len(matrix), len(matrix[0])) for matrix in self.matrices)
        return POINT_CYCLES * points * volume(self.outer) / min(self.outer[-1].tile, self.outer[-1].extent)

    def describe(self) -> str:
        shapes = (f"{len(matrix[0])}>{len(matrix)}" for matrix in self.matrices)
        return f"transform {' '.join(shapes)} on {outline(self.outer)}"

    def emit(self, k: Builder) -> None:
        lane = self.outer[-1]
        for corner, (*_, count) in self.outer_tiles(k, self.operands(k)):
            at = [pointer.opaque() for pointer in corner]
            for entry, value in self._transformed(at, lane, count, 0, 0):
                offsets = tuple(
                    sum(index * strides[operand] for index, strides in zip(entry, self.patch, strict=True))
                    for operand in range(len(at))
                )
                value = finish(k, self.epilogue, value, at, Spot(offsets, count), lane)
                (at[OUT] + offsets[OUT]).store(value, count, lane.strides[OUT])

    def _transformed(
        self, at: Pointers, lane: Axis, count: int, axis: int, offset: int
    ) -> Iterator[tuple[tuple[int, ...], Value]]:
        """The entries of a patch, transformed along this axis and all after it, as each becomes ready."""
        if axis == len(self.matrices):
            yield (), (at[SOURCE] + offset).load(count, lane.strides[SOURCE])
            return
        matrix, stride = self.matrices[axis], self.patch[axis][SOURCE]
        rows = [
            dict(self._transformed(at, lane, count, axis + 1, offset + index * stride))
            for index in range(len(matrix[0]))
        ]
        for entry in rows[0]:
            for index, value in enumerate(_multiply(matrix, [row[entry] for row in rows])):
                yield (index, *entry), value


def _multiply(matrix: Matrix, vector: Sequence[Value]) -> list[Value]:
    """matrix @ vector. The rows or columns of the points +p and -p share half their work."""
    rows, values = [list(row) for row in matrix], list(vector)
    for a, b in _twins(list(zip(*matrix, strict=True))):
        # Twin columns take the sum and the difference of their values, and half their entries vanish.
        values[a], values[b] = values[a] + values[b], values[a] - values[b]
        for row in rows:
            row[a], row[b] = (row[a] + row[b]) / 2, (row[a] - row[b]) / 2
    results = {}
    for a, b in _twins(rows):  # twin rows give even + odd and even - odd
        _, even = _dot([(x + y) / 2 for x, y in zip(rows[a], rows[b], strict=True)], values, exact=True)
        scale, odd = _dot([(x - y) / 2 for x, y in zip(rows[a], rows[b], strict=True)], values, exact=False)
        results[a], results[b] = _add_scaled(even, scale, odd), _add_scaled(even, -scale, odd)
    return [results.get(number) or _dot(row, values, exact=True)[1] for number, row in enumerate(rows)]


def _twins(lines: Sequence[Sequence[float]]) -> Iterator[tuple[int, int]]:
    """Neighbouring lines that differ in some signs and in nothing else."""
    for a in range(len(lines) - 1):
        first, second = lines[a], lines[a + 1]
        same = [x == y for x, y in zip(first, second, strict=True) if x]
        if list(map(abs, first)) == list(map(abs, second)) and any(same) and not all(same):
            yield a, a + 1


def _dot(row: Sequence[float], values: Sequence[Value], *, exact: bool) -> tuple[float, Value]:
    """The product as (scale, value). Unless it must be exact, one factor is left for the caller to fuse."""
    terms = [(factor, value) for factor, value in zip(row, values, strict=True) if factor]
    (scale, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    if exact and scale != 1:
        scale, total = 1, total * scale
    for factor, value in others:
        total = _add_scaled(total, factor / scale, value)
    return scale, total


def _add_scaled(total: Value, factor: float, value: Value) -> Value:
    if abs(factor) == 1:
        return total + value if factor > 0 else total - value
    return value.times_plus(factor, total)
