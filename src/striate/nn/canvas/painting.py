"""Runs a picture through a canvas, whole or a tile at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from striate.graph import FLOAT, Array, Node, Shape, bind
from striate.graph.leaves import canonical_dtype
from striate.nn.canvas.axis import Margins, Placement, Tile
from striate.nn.canvas.drawing import Cue, Drawing, Mask, Mirror
from striate.nn.canvas.form import Entry, Form, Setting
from striate.nn.canvas.layout import Layout
from striate.nn.network import largest_value
from striate.nn.running import Runner

_Index: TypeAlias = tuple[slice, ...]


class Design(NamedTuple):
    """All that tells one canvas from another."""

    form: Form
    margins: tuple[Margins, ...]
    space: Shape


class Canvas:
    def __init__(self, design: Design, placements: Sequence[Placement], precision: str | None = None) -> None:
        pairs = zip(design.space, placements, strict=True)
        lengths = [[length // x.period * step for step in x.steps] for length, x in pairs]
        self.design, self.drawing = design, Drawing(design.form, design.margins, lengths)
        self.run = Runner(self.drawing.graph, largest_value(self.drawing.graph), precision)


def paint(
    canvas: Canvas, layout: Layout, placements: Sequence[Placement], arrays: Sequence[Array]
) -> list[Array]:
    """The model's outputs for a batch of pictures of the layout's size."""
    drawing, entries, batch = canvas.drawing, layout.form.entries, len(arrays[0])
    for array in arrays:
        canonical_dtype(array.dtype)  # refuses what is not numbers
    totals = [np.full(_bound(x.shape, batch), start, FLOAT) for x, start in drawing.carried.items()]
    shapes = zip(layout.output_shapes, drawing.graph.outputs, strict=False)
    results = [np.empty(_bound(shape, batch), y.dtype) for shape, y in shapes]
    rows = [x.tiles(length) or [] for x, length in zip(placements, canvas.design.space, strict=True)]
    for tiles in itertools.product(*rows):
        spot = _Spot(layout, tiles, batch)
        laid = list(map(spot.laid, arrays, entries, drawing.inputs))  # the inputs are the first entries
        values = canvas.run([*laid, *totals, *map(spot.cue, drawing.cues, drawing.cues.values())])
        for result, value, number in zip(results, values, layout.form.outputs, strict=False):
            spot.lift(value, entries[number], result)
        totals = values[len(results) :]
    return results


class _Spot(NamedTuple):
    """Where the canvas lies on the picture just now: a tile on each axis."""

    layout: Layout
    tiles: Sequence[Tile]
    batch: int

    def laid(self, array: Array, entry: Entry, formal: Node) -> Array:
        if entry.grid is None:
            return array
        canvas = np.zeros(_bound(formal.shape, self.batch), formal.dtype)
        cells, on_canvas = self._overlap(entry.grid, entry.axes, canvas.shape, only_owned=False)
        canvas[on_canvas] = array[cells]
        return canvas

    def lift(self, canvas: Array, entry: Entry, result: Array) -> None:
        if entry.grid is None:  # it follows from poolings, and is right after the last tile
            result[...] = canvas
        else:
            cells, on_canvas = self._overlap(entry.grid, entry.axes, canvas.shape, only_owned=True)
            result[cells] = canvas[on_canvas]

    def cue(self, cue: Cue, formal: Node) -> Array:
        array = np.zeros(_bound(formal.shape, self.batch), formal.dtype)
        match cue:
            case Setting(number):
                array[...] = self.layout.settings[number]
            case Mask(grid, axes, _, is_for_pooling):
                array[self._overlap(grid, axes, array.shape, only_owned=is_for_pooling)[1]] = True
            case Mirror(grid, order, axis, _, reflects):
                origin, length = self.tiles[order].origins[grid], self.layout.axes[order].grids[grid].length
                cells = np.arange(array.shape[axis]) + origin
                nearest = cells.clip(0, length - 1)
                copied = 2 * nearest - cells if reflects else nearest
                array[...] = (copied - origin).clip(0, len(cells) - 1).reshape(array.shape[1:])
        return array

    def _overlap(self, grid: int, axes: Shape, shape: Shape, *, only_owned: bool) -> tuple[_Index, _Index]:
        """The cells that lie on a canvas of this shape: as an index of the picture, and of the canvas."""
        cells, on_canvas = [slice(None)] * len(shape), [slice(None)] * len(shape)
        for axis, tile, geometry in zip(axes, self.tiles, self.layout.axes, strict=True):
            origin = tile.origins[grid]
            start, end = tile.owned[grid] if only_owned else (0, geometry.grids[grid].length)
            start = max(start, origin)
            end = max(start, min(end, origin + shape[axis]))
            cells[axis], on_canvas[axis] = slice(start, end), slice(start - origin, end - origin)
        return tuple(cells), tuple(on_canvas)


def _bound(shape: Shape, batch: int) -> Shape:
    return bind(shape[0], batch), *shape[1:]


def tile_count(placements: Sequence[Placement], space: Shape) -> float:
    """Infinite if the canvas is too small to get any cell right."""
    rows = [placement.tiles(length) for placement, length in zip(placements, space, strict=True)]
    return math.prod(len(row) if row else math.inf for row in rows)
