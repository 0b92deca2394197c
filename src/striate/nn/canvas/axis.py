"""One axis of space through a network: how a canvas lies on it, and which of the canvas's cells are right.

Values that share their cells lie on one grid, and each window or change of resolution makes a new grid.
A grid's origin is the cell of the picture on which the canvas's first cell lies. A canvas keeps its own
padding, so where a picture needs another ("same" with a stride), the origins move instead.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[float, float]  # the first cell, and the one after the last
Margins: TypeAlias = tuple[tuple[int, ...], ...]  # a canvas's padding before each link, by grid
_AXES_KEPT = 256  # many pictures share a height or a width
_NOTHING: Span = (math.inf, -math.inf)


class Link(NamedTuple):
    """Cell p reads the parent's `span` cells from p * stride - before. Scattering is the transpose."""

    parent: int
    span: int = 1
    stride: int = 1
    before: int = 0
    scatters: bool = False
    mirrored: int = 0  # the cells from each end of the parent that its padding copies

    @property
    def magnification(self) -> Fraction:
        return Fraction(self.stride) if self.scatters else Fraction(1, self.stride)


class Grid(NamedTuple):
    length: int
    links: tuple[Link, ...] = ()  # none for the input's grid, and several where branches meet


class Axis(NamedTuple):
    grids: tuple[Grid, ...]
    sinks: tuple[int, ...]  # the grids of the outputs, and of what is pooled over all of space


class Tile(NamedTuple):
    """For each grid: the canvas's origin, and the picture's cells for which this tile answers."""

    origins: list[int]
    owned: list[tuple[int, int]]


def rates(axis: Axis) -> list[Fraction] | None:
    """Each grid's cells for one of the input's. None if branches meet at different resolutions."""
    found = [Fraction(1)]
    for grid in axis.grids[1:]:
        ways = {found[link.parent] * link.magnification for link in grid.links}
        if len(ways) > 1:
            return None
        found.append(ways.pop())
    return found


def _period(per_cell: Sequence[Fraction]) -> int:
    """The fewest input cells that make whole cells on every grid."""
    return math.lcm(*(rate.denominator for rate in per_cell))


@lru_cache(maxsize=_AXES_KEPT)
def own_margins(axis: Axis) -> Margins | None:
    """The padding for a canvas that suits this picture, or None if there is none.

    Each window's is near its own padding. Where branches meet, it is the shift that lines them up.
    """
    found = (_margins_from(axis, start) for start in range(_period(rates(axis) or [])))
    return next(filter(None, found), None)


def _margins_from(axis: Axis, start: int) -> Margins | None:
    margins: list[tuple[int, ...]] = [()]
    origins = [start]
    for grid in axis.grids[1:]:
        first, *others = grid.links
        own = min(max(first.before, 0), first.span - 1)
        nearby = range(max(own - first.stride, 0), min(own + first.stride, first.span))
        choices = {margin: _origin(first, margin, origins) for margin in (own, *reversed(nearby))}
        for margin, origin in choices.items():
            if origin is not None:
                margins.append((margin, *(origins[link.parent] - origin for link in others)))
                origins.append(origin)
                break
        else:
            return None
    return tuple(margins)


def _origin(link: Link, margin: int, origins: Sequence[int]) -> int | None:
    """None if the canvas's windows would fall between the picture's."""
    if link.scatters:
        return origins[link.parent] * link.stride - link.before + margin
    origin, spare = divmod(origins[link.parent] + link.before - margin, link.stride)
    return None if spare else origin


def _origins(axis: Axis, margins: Margins, start: int) -> list[int] | None:
    origins = [start]
    for grid, own in zip(axis.grids[1:], margins[1:], strict=True):
        ways = {_origin(link, margin, origins) for link, margin in zip(grid.links, own, strict=True)}
        if (origin := ways.pop()) is None or ways:
            return None
        origins.append(origin)
    return origins


class Placement:
    """The places on an axis at which canvases with these margins can start: one in each `period` cells."""

    def __init__(self, axis: Axis, origins: list[int], per_cell: list[Fraction]) -> None:
        self.axis, self._origins = axis, origins
        self.period = _period(per_cell)
        self.steps = [int(rate * self.period) for rate in per_cell]  # each grid's cells in a period
        # In periods: the latest start and the earliest end that leave out no cell of any grid.
        grids = list(zip(axis.grids, origins, self.steps, strict=True))
        self._first = min(-origin // step for _, origin, step in grids)
        end = max(math.ceil((grid.length - origin) / step) for grid, origin, step in grids)
        self.whole = (end - self._first) * self.period  # the shortest canvas that needs no tiles
        self._tiles: dict[int, list[Tile] | None] = {}

    def tiles(self, length: int) -> list[Tile] | None:
        """Those that cover the picture with a canvas of this length. None if it is too short for any."""
        if length not in self._tiles:
            self._tiles[length] = self._cover(length // self.period)
        return self._tiles[length]

    def _cover(self, periods: int) -> list[Tile] | None:
        """Lay tiles from the start, each as far on as leaves no gap after the outputs done so far."""
        grids, sinks = self.axis
        done, tiles, start = [0] * len(grids), [], self._first

        def leaves_gap(candidate: int) -> bool:
            correct = self._correct_spans(candidate, periods)
            return any(correct[sink][0] > done[sink] for sink in sinks if done[sink] < grids[sink].length)

        while True:
            correct, owned = self._correct_spans(start, periods), [(0, 0)] * len(grids)
            for sink in sinks:
                if correct[sink][0] <= done[sink] < correct[sink][1]:
                    owned[sink] = done[sink], int(min(correct[sink][1], grids[sink].length))
                    done[sink] = owned[sink][1]
            tiles.append(Tile(self._moved(start), owned))
            if all(done[sink] == grids[sink].length for sink in sinks):
                return tiles
            advance = bisect_left(range(start + 1, start + periods + 1), True, key=leaves_gap)
            if advance == 0 or leaves_gap(start + advance):
                return None
            start += advance

    def _moved(self, periods: int) -> list[int]:
        return [origin + periods * step for origin, step in zip(self._origins, self.steps, strict=True)]

    def _correct_spans(self, start: int, periods: int) -> list[Span]:
        """The cells of each grid that a canvas gets right. Past an end that is right, the padding is too."""
        spans: list[Span] = []
        for grid, origin, step in zip(self.axis.grids, self._moved(start), self.steps, strict=True):
            first: float = origin
            end: float = origin + periods * step
            for link in grid.links:
                low, high = _through(link, spans[link.parent], self.axis.grids[link.parent].length)
                first, end = max(first, low), min(end, high)
            if max(first, 0) >= min(end, grid.length):
                spans.append(_NOTHING)
            else:
                spans.append((first if first > 0 else -math.inf, end if end < grid.length else math.inf))
        return spans


def _through(link: Link, parent: Span, length: int) -> Span:
    """The cells that depend only on these of the parent."""
    first, end = parent
    if link.mirrored and (end < min(link.mirrored, length) or first > max(length - link.mirrored, 0)):
        return _NOTHING
    if math.isfinite(first):
        if link.scatters:
            first = (first - 1) * link.stride + link.span - link.before
        else:
            first = math.ceil((first + link.before) / link.stride)
    if math.isfinite(end):
        if link.scatters:
            end = end * link.stride - link.before
        else:
            end = (end + link.before - link.span) // link.stride + 1
    return first, end


@lru_cache(maxsize=_AXES_KEPT)
def place(axis: Axis, margins: Margins) -> Placement | None:
    """None if no start makes the canvas's windows fall on the picture's."""
    if (per_cell := rates(axis)) is None:
        return None
    for start in range(_period(per_cell)):
        if (origins := _origins(axis, margins, start)) is not None:
            return Placement(axis, origins, per_cell)
    return None
