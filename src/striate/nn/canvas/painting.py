"""Runs a picture through a canvas, whole or a tile at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from striate.graph import BATCH, FLOAT, Array, Shape, bind
from striate.graph.leaves import canonical_dtype
from striate.nn.canvas.axis import Margins, Placement, Tile
from striate.nn.canvas.drawing import NEUTRAL, draw
from striate.nn.canvas.form import Form, Pooling
from striate.nn.canvas.layout import Layout
from striate.nn.network import largest_value
from striate.nn.running import Runner


class Design(NamedTuple):
    """All that tells one canvas from another."""

    form: Form
    margins: tuple[Margins, ...]
    space: Shape


class _Piece(NamedTuple):
    """One tile's work. Each pair is an index of the picture's cells and one of the canvas's."""

    settings: Array
    inputs: list[tuple[tuple[slice, ...], tuple[slice, ...]] | None]
    outputs: list[tuple[tuple[slice, ...], tuple[slice, ...]] | None]


class Canvas:
    def __init__(self, design: Design, placements: Sequence[Placement]) -> None:
        pairs = zip(design.space, placements, strict=True)
        lengths = [[length // x.period * step for step in x.steps] for length, x in pairs]
        self.design, self.graph = design, draw(design.form, design.margins, lengths)
        self.run = Runner(self.graph, largest_value(self.graph))


class Painting:
    """How pictures of one size pass through a canvas."""

    def __init__(self, canvas: Canvas, layout: Layout, placements: Sequence[Placement]) -> None:
        self.canvas, self._layout = canvas, layout
        graph, entries = canvas.graph, layout.form.entries
        self._neutrals = [NEUTRAL[entry.op.reduce.kind] for entry in entries if isinstance(entry.op, Pooling)]
        self._count = len(graph.inputs) - len(self._neutrals) - 1  # of the model's inputs, its first entries
        rows = [x.tiles(length) or [] for x, length in zip(placements, canvas.design.space, strict=True)]
        self._pieces = [self._piece(tiles) for tiles in itertools.product(*rows)]

    def _piece(self, tiles: Sequence[Tile]) -> _Piece:
        form, graph = self._layout.form, self.canvas.graph
        bounds = []
        for tile, axis in zip(tiles, self._layout.axes, strict=True):
            for grid, origin, (start, end) in zip(axis.grids, tile.origins, tile.owned, strict=True):
                bounds += [-origin, grid.length - origin, start - origin, end - origin]
        inputs, outputs = [], []
        for entry in form.entries[: self._count]:
            pairs = zip(tiles, self._layout.axes, self.canvas.design.space, strict=True)
            seen = [
                (max(x.origins[0], 0), min(x.origins[0] + n, axis.grids[0].length)) for x, axis, n in pairs
            ]
            inputs.append(_indices(entry.axes, entry.grid, tiles, seen))
        for entry in (form.entries[number] for number in form.outputs):
            outputs.append(_indices(entry.axes, entry.grid, tiles, [x.owned[entry.grid or 0] for x in tiles]))
        settings = np.array([*self._layout.settings, *bounds], FLOAT)
        assert (BATCH, *settings.shape) == graph.inputs[-1].shape
        return _Piece(settings, inputs, outputs)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        graph, batch = self.canvas.graph, len(arrays[0])
        for array in arrays:
            canonical_dtype(array.dtype)  # refuses what is not numbers

        def for_batch(shape: Shape) -> Shape:
            return bind(shape[0], batch), *shape[1:]

        starts = zip(graph.inputs[self._count : -1], self._neutrals, strict=True)
        totals = [np.full(for_batch(x.shape), neutral, FLOAT) for x, neutral in starts]
        shapes = zip(self._layout.output_shapes, graph.outputs, strict=False)
        results = [np.empty(for_batch(shape), y.dtype) for shape, y in shapes]
        for piece in self._pieces:
            laid = list(arrays)
            for position, (indices, x) in enumerate(zip(piece.inputs, graph.inputs, strict=False)):
                if indices is not None:
                    laid[position] = np.zeros(for_batch(x.shape), x.dtype)
                    laid[position][indices[1]] = arrays[position][indices[0]]
            values = self.canvas.run([*laid, *totals, piece.settings[None].repeat(batch, axis=0)])
            for result, value, indices in zip(results, values, piece.outputs, strict=False):
                cells, on_canvas = indices or ((), ())  # a value without space is right after the last tile
                result[cells] = value[on_canvas]
            totals = values[len(results) :]
        return results


def _indices(
    axes: Shape, grid: int | None, tiles: Sequence[Tile], spans: Sequence[tuple[int, int]]
) -> tuple[tuple[slice, ...], tuple[slice, ...]] | None:
    if grid is None:
        return None
    cells, on_canvas = ([slice(None)] * (max(axes) + 1) for _ in range(2))
    for axis, tile, (start, end) in zip(axes, tiles, spans, strict=True):
        first, count = start - tile.origins[grid], max(end - start, 0)
        cells[axis], on_canvas[axis] = slice(start, start + count), slice(first, first + count)
    return tuple(cells), tuple(on_canvas)


def tile_count(placements: Sequence[Placement], space: Shape) -> float:
    """Infinite if the canvas is too small to get any cell right."""
    rows = [placement.tiles(length) for placement, length in zip(placements, space, strict=True)]
    return math.prod(len(row) if row else math.inf for row in rows)
