"""How a convolution is cut into tiles, bands and panels, and the calls that transform and multiply them.

Activations are (samples, *space, groups, channels) and weights (*taps, groups, channels, filters). Their
transformed forms, called cells, have one more axis in front, with an entry for each cell of the patch.
"""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Literal, NamedTuple

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.ir.formulas import GIVEN, Formula, moved
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import Buffer, View, dense_strides
from striate.cpu.kernels.transform import Matrix
from striate.cpu.plan.winograd import matrices
from striate.cpu.schedule import calls
from striate.graph import Shape

Side = Literal["inputs", "weights", "outputs"]
PANEL = 64  # filters that are multiplied, and transformed back, together


class Band(NamedTuple):
    """A box of the grid of tiles."""

    starts: Shape
    counts: Shape


class Panel(NamedTuple):
    """A range of each group's filters."""

    start: int
    width: int


class Division(NamedTuple):
    bands: list[Band]
    panels: list[Panel]
    by_panel: bool  # a thread takes a panel through all bands, as suits large weights, and not the reverse


@dataclass(frozen=True)
class Tiles:
    """`conv` has a stride of one wherever `tile` is above one."""

    conv: Sliding
    tile: Shape
    interleaved: bool
    target: Target

    @cached_property
    def axes(self) -> list[int]:
        return [axis for axis, outputs in enumerate(self.tile) if outputs > 1]

    @cached_property
    def patch(self) -> Shape:
        return tuple(self.tile[axis] + self.conv.size[axis] - 1 for axis in self.axes)

    @cached_property
    def inner(self) -> Sliding:
        """The direct convolution that remains for each cell.

        Dilation interleaves several undilated convolutions. Their phases become further axes of samples.
        """
        conv = self.conv
        leading, space, size = list(conv.leading), list(conv.space), list(conv.size)
        for axis in self.axes:
            leading.append(conv.dilation[axis])
            space[axis], size[axis] = ceil_div(space[axis], self.tile[axis] * conv.dilation[axis]), 1
        return replace(conv, leading=tuple(leading), space=tuple(space), size=tuple(size))

    @cached_property
    def grid(self) -> Band:
        counts = *self.inner.leading, *self.inner.space
        return Band((0,) * len(counts), counts)

    def divide(self, slices: int) -> Division:
        conv, l2, cells = self.inner, self.target.l2, math.prod(self.patch)
        lanes = conv.leading[0] if self.interleaved else 1
        tiles = math.prod(self.grid.counts) // lanes
        weight_bytes = 4 * cells * math.prod(conv.size) * conv.groups * conv.channels * conv.filters
        weights_dominate = weight_bytes > 4 * l2 or tiles < 128
        by_panel = slices == lanes == 1 and conv.filters >= 2 * PANEL and weights_dominate
        width = PANEL // 2 if by_panel and conv.filters < 4 * PANEL else PANEL
        width = conv.filters if conv.filters <= width + self.target.lanes else width
        panels = [Panel(start, min(width, conv.filters - start)) for start in range(0, conv.filters, width)]
        if by_panel:
            return Division(list(self._bands(256)), panels, True)
        # Weights that do not stay in the cache stream past each band, which must then be large enough to pay.
        tile_bytes = 4 * lanes * cells * conv.groups * (conv.channels + width)
        size = max(l2 // 3 // tile_bytes, 24 if weight_bytes < 0.6 * l2 else 56)
        if slices == 1:
            size = min(size, ceil_div(tiles, 2 if tiles < 256 else 8))
        return Division(list(self._bands(size)), panels, False)

    def _bands(self, size: int) -> Iterator[Band]:
        grid, counts = self.grid.counts, list[int]()
        for length in reversed(grid):
            counts.insert(0, ceil_div(length, max(1, round(length / max(size, 1)))))
            size //= length
        if self.interleaved:
            counts[0] = grid[0]
        for starts in product(*map(range, self.grid.starts, grid, counts)):
            yield Band(starts, tuple(map(min, counts, map(operator.sub, grid, starts))))

    def reach(self, band: Band) -> Band:
        """The transformed inputs that a band's windows cover."""
        conv, starts, counts = self.inner, list(band.starts), list(band.counts)
        for axis in range(-len(conv.space), 0):
            starts[axis] *= conv.stride[axis]
            counts[axis] = (
                (counts[axis] - 1) * conv.stride[axis] + (conv.size[axis] - 1) * conv.dilation[axis] + 1
            )
        return Band(tuple(starts), tuple(counts))

    def activation_cells(self, band: Band, channels: int, *, private: bool = True) -> View:
        samples, shape = band.counts[0], (*band.counts[1:], self.conv.groups, channels)
        if self.interleaved:
            return self._cells((*shape, samples), private).permute([0, -1, *range(1, len(shape) + 1)])
        return self._cells((samples, *shape), private)

    def weight_cells(self, rows: int, columns: int, *, private: bool = False) -> View:
        return self._cells((*self.inner.size, self.conv.groups, rows, columns), private)

    def _cells(self, shape: Shape, private: bool) -> View:
        """Rows start on a vector, and an odd pitch spreads the cells over the cache's sets."""
        room = *shape[:-1], ceil_div(shape[-1], self.target.lanes) * self.target.lanes
        pitch, cells = (ceil_div(math.prod(room), 16) | 1) * 16, math.prod(self.patch)
        return View(Buffer(cells * pitch, private=private), (cells, *shape), (pitch, *dense_strides(room)))

    def multiply(self, out: Side, band: Band, x: View, w: View, y: View, *, accumulate: bool = False) -> Call:
        """Compute the cells of one side from those of the other two."""
        split = len(self.inner.leading)
        leading, space = (math.prod(self.patch), *band.counts[:split]), band.counts[split:]
        nest = replace(self.inner, leading=leading, space=space, filters=w.shape[-1])
        for _ in range(split - 1):
            w = w.unsqueeze(1)
        x, w, y = nest.inputs(x), nest.weights(w), nest.outputs(y)
        operands = {"outputs": (y, x, w), "inputs": (x, y, w), "weights": (w, x, y)}[out]
        return calls.contraction(*operands, self.target, accumulate=accumulate)

    def spread(self, side: Side, cells: View, source: View, band: Band | None = None) -> Call:
        """Transform weights, or a band of activations, into cells."""
        return calls.transform(
            self._patches(cells), self._place(side, band, source), self._matrices(side), self.target
        )

    def gather(
        self, side: Side, out: View, cells: View, band: Band | None = None, epilogue: Formula = GIVEN
    ) -> Call:
        """The transpose of `spread`."""
        back = tuple(tuple(zip(*matrix, strict=True)) for matrix in self._matrices(side))
        place = partial(self._place, side, band)
        return calls.transform(place(out), self._patches(cells), back, self.target, moved(epilogue, place))

    def _matrices(self, side: Side) -> tuple[Matrix, ...]:
        return tuple(getattr(matrices(self.tile[axis], self.conv.size[axis]), side) for axis in self.axes)

    def _patches(self, cells: View) -> View:
        for axis, length in enumerate(self.patch[:-1]):
            cells = cells.split(axis, length)
        return cells

    def _place(self, side: Side, band: Band | None, view: View) -> View:
        """An untransformed view with the axes of a patch in front, followed by those that cells have."""
        if band is None:
            shape = *(view.shape[axis] for axis in self.axes), *self.inner.size, *view.shape[-3:]
            return view._replace(
                shape=shape, strides=(*(view.strides[axis] for axis in self.axes), *view.strides)
            )
        samples, *space, group, channel = view.strides
        phases = [space[axis] for axis in self.axes]
        within = [space[axis] * self.conv.dilation[axis] for axis in self.axes]
        for axis, stride in zip(self.axes, within, strict=True):
            space[axis] = stride * self.tile[axis]
        sizes = self.patch if side == "inputs" else tuple(self.tile[axis] for axis in self.axes)
        placed = view._replace(
            shape=(*sizes, *self.grid.counts, *view.shape[-2:]),
            strides=(*within, samples, *phases, *space, group, channel),
        )
        return placed.box(*(self.reach(band) if side == "inputs" else band), first_axis=len(sizes))
