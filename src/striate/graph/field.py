"""Receptive fields: which cells of a network's input each cell of a value depends on.

The input is taken to go on without end, so a field is that of a cell far from the edges.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from striate.graph.shapes import Shape

Span = tuple[float, float]  # the first and the last input cell
# Only an absurd enlargement or reduction passes these, and is then said to see everything.
_LONGEST_PATTERN = 4096
_LONGEST_STEP = 2**53


def _hull(spans: Iterable[Span]) -> Span:
    """The shortest span that covers these. With none, it is empty: its first cell lies past its last."""
    firsts, lasts = zip((math.inf, -math.inf), *spans, strict=True)
    return min(firsts), max(lasts)


@dataclass(frozen=True)
class Reach:
    """The field along one axis. After upsampling, neighbouring cells differ, so it is a repeating pattern."""

    spans: tuple[Span, ...] = ((0, 0),)  # those of the first cells
    step: int = 1  # the input cells by which each repeat moves on

    @property
    def size(self) -> float:
        return max(0, *(last - first + 1 for first, last in self.spans))

    @property
    def stride(self) -> float:
        return self.step / len(self.spans)

    def at(self, cell: int) -> Span:
        repeats, phase = divmod(cell, len(self.spans))
        first, last = self.spans[phase]
        return first + repeats * self.step, last + repeats * self.step

    def unbounded(self) -> Reach:
        return Reach(((-math.inf, math.inf),) * len(self.spans), self.step)

    def gathered(self, size: int, stride: int, dilation: int, before: int) -> Reach:
        """Cell p reads the cells p * stride + tap * dilation - before."""
        period = len(self.spans)
        cells = period // math.gcd(period, stride)
        taps = {*range(size)[:period], *range(size)[-period:]}  # those between reach no further
        if cells * len(taps) > _LONGEST_PATTERN or abs(self.step) > _LONGEST_STEP:
            return self.unbounded()
        spans = (_hull(self.at(p * stride + tap * dilation - before) for tap in taps) for p in range(cells))
        return Reach(tuple(spans), self.step * stride * cells // period)

    def scattered(self, size: int, stride: int, dilation: int, before: int) -> Reach:
        """Cell p adds to the cells p * stride + tap * dilation - before."""
        cells = len(self.spans) * abs(stride)
        if cells * size > _LONGEST_PATTERN:
            return self.unbounded()
        offsets = [[cell + before - tap * dilation for tap in range(size)] for cell in range(cells)]
        spans = (_hull(self.at(n // stride) for n in row if n % stride == 0) for row in offsets)
        return Reach(tuple(spans), self.step if stride > 0 else -self.step)

    def picked(self, firsts: Sequence[int], lasts: Sequence[int], length: int) -> Reach:
        """Cell p reads from firsts[p] to lasts[p] of `length` cells. The whole axis is then one pattern."""
        step = round(length * self.stride)
        if len(firsts) > _LONGEST_PATTERN:
            return Reach(((-math.inf, math.inf),) * len(firsts), step)
        return Reach(tuple(_hull(map(self.at, ends)) for ends in zip(firsts, lasts, strict=True)), step)

    def __or__(self, other: Reach) -> Reach:
        cells = math.lcm(len(self.spans), len(other.spans))
        if self.stride != other.stride or cells > _LONGEST_PATTERN:
            return self.unbounded()
        spans = (_hull((self.at(cell), other.at(cell))) for cell in range(cells))
        return Reach(tuple(spans), self.step * cells // len(self.spans))


@dataclass(frozen=True)
class Field:
    """The receptive field of a value that is laid out as (batch, *space), with any channels after that."""

    space: Shape
    reaches: tuple[Reach, ...]

    def moved(
        self, old: Shape, new: Shape, taps: Iterable[tuple[int, int, int, int]], *, scatter: bool = False
    ) -> Field:
        """The field once a window, (size, stride, dilation, before) on each axis, has turned old into new."""
        if not self.space or old[1:-1] != self.space:
            return EVERYTHING
        move = Reach.scattered if scatter else Reach.gathered
        return Field(new[1:-1], tuple(move(x, *tap) for x, tap in zip(self.reaches, taps, strict=True)))

    def __or__(self, other: Field) -> Field:
        if self.space == other.space:
            return Field(self.space, tuple(a | b for a, b in zip(self.reaches, other.reaches, strict=True)))
        located = self if self.space else other
        return Field(located.space, tuple(reach.unbounded() for reach in located.reaches))


EVERYTHING = Field((), ())  # of a value that has no cells of its own, such as a dense layer's
Fields = Sequence[Field | None]  # one for each operand; None if it does not depend on the network's input
