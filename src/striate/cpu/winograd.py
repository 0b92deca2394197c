"""Winograd's convolution, in any rank, for the forward pass and both gradients.

F(m, r) gives m outputs of an r-tap window with m + r - 1 multiplications, not m * r:

    y = A'[(G w) * (B' x)]              dw = G'[sum over tiles of (A dy) * (B' x)]

Each axis has its own m, and an axis with m = 1 stays a direct convolution. Summed over channels, each cell of
the products is a contraction. The tiles go through in bands, so that the three stages meet in the cache.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu import steps
from striate.cpu.formulas import GIVEN, Formula, moved
from striate.cpu.kernels.transform import Matrix
from striate.cpu.products import Sliding
from striate.cpu.schedules import ceil_div
from striate.cpu.steps import Call, Step
from striate.cpu.views import Buffer, View, dense_strides
from striate.graph import Shape

# Finite points to interpolate at, by the number of cells. Those near 1 in size and in ratio round least.
POINTS = {4: "0 1 -1", 5: "0 1 -1 1/2", 6: "0 5/8 -5/8 3/2 -3/2", 8: "0 1 -1 2 -2 1/2 -1/2"}
PANEL = 64  # filters that are multiplied, and transformed back, together


class Matrices(NamedTuple):
    inputs: Matrix  # B'
    weights: Matrix  # G
    outputs: Matrix  # A


@cache
def matrices(outputs: int, taps: int) -> Matrices:
    """Toom-Cook: G and A evaluate polynomials at the points and at infinity, and B interpolates."""
    points = [Fraction(point) for point in POINTS[outputs + taps - 1].split()]

    def with_roots(roots: list[Fraction]) -> list[Fraction]:
        coefficients = [Fraction(1)]
        for root in roots:
            coefficients = [a - root * b for a, b in zip([0, *coefficients], [*coefficients, 0], strict=True)]
        return coefficients + [Fraction(0)] * (len(points) - len(roots))

    def evaluation(terms: int, scales: list[Fraction]) -> Matrix:
        rows = [[p**power / scale for power in range(terms)] for p, scale in zip(points, scales, strict=True)]
        return as_floats([*rows, [Fraction(power == terms - 1) for power in range(terms)]])

    def as_floats(rows: list[list[Fraction]]) -> Matrix:
        return tuple(tuple(map(float, row)) for row in rows)

    others = [[q for q in points if q != p] for p in points]
    scales = [math.prod((p - q for q in rest), start=Fraction(1)) for p, rest in zip(points, others, strict=True)]
    interpolation = as_floats([*map(with_roots, others), with_roots(points)])
    return Matrices(interpolation, evaluation(taps, scales), evaluation(outputs, [Fraction(1)] * len(points)))


def _transposed(matrices: tuple[Matrix, ...]) -> tuple[Matrix, ...]:
    return tuple(tuple(zip(*matrix, strict=True)) for matrix in matrices)


class Band(NamedTuple):
    """A box of the grid (samples, *tiles)."""

    starts: Shape
    counts: Shape


@dataclass(frozen=True)
class Winograd:
    """`conv` has a stride and a dilation of one wherever `tile` is above one, and a single group."""

    conv: Sliding
    tile: Shape
    target: Target

    @cached_property
    def axes(self) -> list[int]:
        return [axis for axis, outputs in enumerate(self.tile) if outputs > 1]

    @cached_property
    def patch(self) -> Shape:
        return tuple(self.tile[axis] + self.conv.size[axis] - 1 for axis in self.axes)

    @cached_property
    def grid(self) -> Shape:
        return *self.conv.leading, *map(ceil_div, self.conv.space, self.tile)

    @cached_property
    def taps(self) -> Shape:
        """The window that is left, along the direct axes."""
        return tuple(1 if outputs > 1 else size for outputs, size in zip(self.tile, self.conv.size, strict=True))

    @cached_property
    def weight_bytes(self) -> int:
        return 4 * math.prod(self.patch + self.taps) * self.conv.channels * self.conv.filters

    def _matrices(self, name: str) -> tuple[Matrix, ...]:
        return tuple(getattr(matrices(self.tile[axis], self.conv.size[axis]), name) for axis in self.axes)

    def forward(self, y: View, x: View, w: View, epilogue: Formula) -> list[Step]:
        """`x` begins at the first tap. Both it and `y` have room for whole tiles."""
        bands, panels, by_panel = self._divide(x.slices, weights_are_ready=w.buffer.steady)
        weights = [self._cells((*self.taps, self.conv.channels, count)) for _, count in panels]
        products = self._cells((*bands[0].counts, panels[0][1]), private=True)
        spread = self._spread_buffer(self._everything if by_panel else bands[0], x, private=not by_panel)
        if by_panel and not w.buffer.steady:
            shared = self._cells(weights[0].shape[1:], private=True)
            weights = [shared.take(-1, 0, count) for _, count in panels]

        def finish(band: Band, panel: int, inputs: View) -> list[Call]:
            columns = panels[panel]
            sums = products.box([0] * (len(band.counts) + 1), (*band.counts, columns[1]), 1)
            nest = self._nest(band, columns[1])

            def place(view: View) -> View:
                return self._tiles(view.take(-1, *columns), band, self.tile)

            operands = nest.outputs(sums), nest.inputs(inputs), nest.weights(weights[panel])
            back = _transposed(self._matrices("outputs"))
            return [
                steps.contraction(*operands, self.target),
                steps.transform(place(y), self._patches(sums), back, self.target, moved(epilogue, place)),
            ]

        staging = self._cells((*self.conv.size[1:], self.conv.channels, panels[0][1]), True, self.conv.size[0])
        prepare = [self._spread_weights(u, w.take(-1, *p), staging) for u, p in zip(weights, panels, strict=True)]
        if not by_panel:
            strands = []
            for band in bands:
                inputs = self._within(spread, band, moved=False)
                calls = [call for panel in range(len(panels)) for call in finish(band, panel, inputs)]
                strands.append([self._spread_inputs(inputs, x, band), *calls])
            return [Step(prepare), Step(strands)]
        strands = [
            [call for band in bands for call in finish(band, panel, self._within(spread, band, moved=True))]
            for panel in range(len(panels))
        ]
        first = Step.of(self._spread_inputs(spread, x, self._everything))
        if w.buffer.steady:
            return [Step(prepare), first, Step(strands)]
        return [first, Step([a + b for a, b in zip(prepare, strands, strict=True)])]

    def weight_gradient_parts(self, slices: int) -> int:
        """The partial sums that one slice's tiles are shared among."""
        bands, _, by_panel = self._divide(slices)
        if by_panel or slices > 1:
            return 1
        return max(2, min(len(bands), 16, math.prod(self.grid) // 192)) if len(bands) > 1 else 1

    def weight_gradient(self, dw: View, x: View, dy: View) -> list[Step]:
        """`dw` has a first axis of partial sums, and `dy` has zeros up to whole tiles."""
        bands, panels, by_panel = self._divide(x.slices)
        gradients = self._cells((*bands[0].counts, panels[0][1]), private=True)
        spread = self._spread_buffer(self._everything if by_panel else bands[0], x, private=not by_panel)
        shape = *self.taps, self.conv.channels, panels[0][1]
        sums = [self._cells(shape, private=True) for _ in panels[: 1 if by_panel else None]]

        def total(panel: int) -> View:
            return sums[panel % len(sums)].take(-1, 0, panels[panel][1])

        def gather(band: Band, panel: int, inputs: View, first: bool) -> list[Call]:
            columns = panels[panel]
            cells = gradients.box([0] * (len(band.counts) + 1), (*band.counts, columns[1]), 1)
            source, nest = self._tiles(dy.take(-1, *columns), band, self.tile), self._nest(band, columns[1])
            operands = nest.weights(total(panel)), nest.inputs(inputs), nest.outputs(cells)
            return [
                steps.transform(self._patches(cells), source, self._matrices("outputs"), self.target),
                steps.contraction(*operands, self.target, accumulate=not first),
            ]

        def finish(part: int, panel: int) -> Call:
            out = self._taps_first(dw.take(0, part, 1).squeeze(0).take(-1, *panels[panel]))
            return steps.transform(out, self._patches(total(panel)), _transposed(self._matrices("weights")), self.target)

        strands: list[list[Call]] = []
        if by_panel:
            for panel in range(len(panels)):
                calls = [gather(band, panel, self._within(spread, band, moved=True), band is bands[0]) for band in bands]
                strands.append([*(call for pair in calls for call in pair), finish(0, panel)])
            return [Step.of(self._spread_inputs(spread, x, self._everything)), Step(strands)]
        for part in range(dw.shape[0]):
            run = bands[len(bands) * part // dw.shape[0] : len(bands) * (part + 1) // dw.shape[0]]
            strands.append([])
            for band in run:
                inputs = self._within(spread, band, moved=False)
                strands[-1].append(self._spread_inputs(inputs, x, band))
                for panel in range(len(panels)):
                    strands[-1] += gather(band, panel, inputs, band is run[0])
            strands[-1] += [finish(part, panel) for panel in range(len(panels))]
        return [Step(strands)]

    def _divide(self, slices: int, weights_are_ready: bool = False) -> tuple[list[Band], list[tuple[int, int]], bool]:
        """Bands of tiles, panels of filters, and whether a strand is a panel, as suits large weights, or a band."""
        conv, tiles = self.conv, math.prod(self.grid)
        by_panel = slices == 1 and conv.filters >= 2 * PANEL and (self.weight_bytes > 4 * self.target.l2 or tiles < 128)
        width = PANEL // 2 if by_panel and conv.filters < 4 * PANEL else PANEL
        width = conv.filters if conv.filters <= width + self.target.lanes else width
        panels = [(start, min(width, conv.filters - start)) for start in range(0, conv.filters, width)]
        tile_bytes = 4 * math.prod(self.patch) * (conv.channels + width)
        if by_panel:
            size = 256
        else:
            # Weights that do not stay in the cache stream past each band, which must then be large enough to pay.
            size = max(self.target.l2 // 4 // tile_bytes, 24 if self.weight_bytes < 0.6 * self.target.l2 else 56)
            size = min(size, ceil_div(tiles, 2 if tiles < 256 else 8)) if slices == 1 else size
        return list(self._bands(size)), panels, by_panel

    def _bands(self, size: int) -> Iterator[Band]:
        counts = []
        for length in reversed(self.grid):
            counts.append(ceil_div(length, max(1, round(length / max(size, 1)))))
            size = size // length
        counts.reverse()
        for starts in product(*map(range, [0] * len(counts), self.grid, counts)):
            yield Band(starts, tuple(min(n, end - at) for at, n, end in zip(starts, counts, self.grid, strict=True)))

    @property
    def _everything(self) -> Band:
        return Band((0,) * len(self.grid), self.grid)

    def _nest(self, band: Band, filters: int) -> Sliding:
        conv, leading = self.conv, (math.prod(self.patch), band.counts[0])
        return Sliding(leading, band.counts[1:], self.taps, conv.stride, conv.dilation, 1, conv.channels, filters)

    def _cells(self, shape: Shape, private: bool = False, cells: int = 0) -> View:
        """A buffer with this shape for each cell of the patch. An odd pitch spreads them over the cache's sets."""
        room = *shape[:-1], ceil_div(shape[-1], self.target.lanes) * self.target.lanes
        pitch, cells = (ceil_div(math.prod(room), 16) | 1) * 16, cells or math.prod(self.patch)
        return View(Buffer(cells * pitch, private=private), (cells, *shape), (pitch, *dense_strides(room)))

    def _patches(self, cells: View) -> View:
        for axis, length in enumerate(self.patch[:-1]):
            cells = cells.split(axis, length)
        return cells

    def _reach(self, band: Band) -> Band:
        """The positions that a band's windows cover, once transformed."""
        strides, gaps, taps = (1, *self.conv.stride), (1, *self.conv.dilation), (1, *self.taps)
        counts = [(n - 1) * s + (t - 1) * gap + 1 for n, s, t, gap in zip(band.counts, strides, taps, gaps, strict=True)]
        return Band(tuple(start * stride for start, stride in zip(band.starts, strides, strict=True)), tuple(counts))

    def _spread_buffer(self, band: Band, x: View, private: bool) -> View:
        return self._cells((*self._reach(band).counts, x.shape[-1]), private)

    def _within(self, spread: View, band: Band, moved: bool) -> View:
        starts, counts = self._reach(band)
        return spread.box(starts if moved else [0] * len(counts), counts, 1)

    def _tiles(self, view: View, band: Band, sizes: Shape) -> View:
        """(*patch, samples, *tiles, channels) from (samples, *space, channels)."""
        view = view.take(0, band.starts[0], band.counts[0])
        for axis in reversed(range(len(self.tile))):
            start, count, outputs = band.starts[axis + 1], band.counts[axis + 1], self.tile[axis]
            view = view.take(axis + 1, start * outputs, count)
            view = view.windows(axis + 1, count, outputs, sizes[axis]) if outputs > 1 else view
        cells = [axis + 2 + number for number, axis in enumerate(self.axes)]
        return view.permute([*cells, *(axis for axis in range(len(view.shape)) if axis not in cells)])

    def _taps_first(self, w: View) -> View:
        """(*taps along the transformed axes, *self.taps, channels, filters)."""
        lengths, strides = (tuple(values[axis] for axis in self.axes) for values in (w.shape, w.strides))
        return w._replace(shape=(*lengths, *self.taps, *w.shape[-2:]), strides=strides + w.strides)

    def _spread_inputs(self, cells: View, x: View, band: Band) -> Call:
        sizes = tuple(outputs + size - 1 for outputs, size in zip(self.tile, self.conv.size, strict=True))
        source = self._tiles(x, self._reach(band), sizes)
        return steps.transform(self._patches(cells), source, self._matrices("inputs"), self.target, GIVEN)

    def _spread_weights(self, cells: View, w: View, staging: View) -> list[Call]:
        calls = []
        if w.strides[-1] != 1:  # the input gradient's weights come transposed
            staging = staging.take(-1, 0, w.shape[-1])
            calls, w = [steps.assignment(staging, w, self.target)], staging
        return [*calls, steps.transform(self._patches(cells), self._taps_first(w), self._matrices("weights"), self.target)]
