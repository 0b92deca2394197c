"""The steps of the three passes. `x` begins at its first tap, and it and `y` have room for whole tiles."""

import math
from itertools import chain, groupby

from striate.cpu.ir.formulas import GIVEN, Formula, combine, literal, moved
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, View, dense, per_slice
from striate.cpu.lower.winograd.patches import Band, Division, Panel, Tiles
from striate.cpu.schedule import calls
from striate.graph import FLOAT


def _corner(cells: View, band: Band, channels: int) -> View:
    """As much of a reused buffer as this band needs."""
    return cells.box([0] * len(band.counts), band.counts, first_axis=1).take(-1, 0, channels)


class _Inputs:
    """The cells of x: all made beforehand where every panel reads them, and else made band by band."""

    def __init__(self, tiles: Tiles, x: View, division: Division) -> None:
        self.tiles, self.x, self.shared = tiles, x, division.by_panel
        room = tiles.reach(tiles.grid if self.shared else division.bands[0])
        self.cells = tiles.activation_cells(room, x.shape[-1], private=not self.shared)
        self.steps = [Step.of(tiles.spread("inputs", self.cells, x, tiles.grid))] if self.shared else []

    def of(self, band: Band) -> View:
        reach = self.tiles.reach(band)
        if self.shared:
            return self.cells.box(*reach, first_axis=1)
        return _corner(self.cells, reach, self.x.shape[-1])

    def spread(self, band: Band) -> Call:
        return self.tiles.spread("inputs", self.of(band), self.x, band)


def _weight_cells(
    tiles: Tiles, panels: list[Panel], *, one_at_a_time: bool, private: bool
) -> dict[Panel, View]:
    channels = tiles.conv.channels
    if one_at_a_time:
        reused = tiles.weight_cells(channels, panels[0].width, private=True)
        return {panel: reused.take(-1, 0, panel.width) for panel in panels}
    return {panel: tiles.weight_cells(channels, panel.width, private=private) for panel in panels}


def _spread_weights(tiles: Tiles, cells: View, w: View) -> list[Call]:
    if w.strides[-1] == 1 or w.shape[-1] == 1:
        return [tiles.spread("weights", cells, w)]
    transposed = dense(w.shape, Buffer(w.size, private=True))
    return [calls.assignment(transposed, w, tiles.target), tiles.spread("weights", cells, transposed)]


def forward(tiles: Tiles, y: View, x: View, w: View, epilogue: Formula) -> list[Step]:
    bands, panels, by_panel = division = tiles.divide(x.slices)
    inputs, width = _Inputs(tiles, x, division), panels[0].width
    sums = tiles.activation_cells(bands[0], width)
    just_in_time = by_panel and not w.buffer.steady  # all panels' cells at once would not fit in any cache
    weights = _weight_cells(tiles, panels, one_at_a_time=just_in_time, private=False)
    prepare = {panel: _spread_weights(tiles, weights[panel], w.take(-1, *panel)) for panel in panels}

    def finish(band: Band, panel: Panel) -> list[Call]:
        cells, after = _corner(sums, band, panel.width), moved(epilogue, lambda view: view.take(-1, *panel))
        return [
            tiles.multiply("outputs", band, inputs.of(band), weights[panel], cells),
            tiles.gather("outputs", y.take(-1, *panel), cells, band, after),
        ]

    if by_panel:
        strands = [list(chain(*(finish(band, panel) for band in bands))) for panel in panels]
    else:
        strands = [
            [inputs.spread(band), *chain(*(finish(band, panel) for panel in panels))] for band in bands
        ]
    if just_in_time:
        return [*inputs.steps, Step([prepare[p] + strand for p, strand in zip(panels, strands, strict=True)])]
    return [Step(list(prepare.values())), *inputs.steps, Step(strands)]


def input_gradient(tiles: Tiles, dx: View, dy: View, w: View) -> list[Step]:
    """The forward pass transposed, which adds each tile's patch to dx. It multiplies none of dy's padding."""
    bands, (channels, filters) = tiles.divide(dx.slices).bands, w.shape[-2:]
    weights = tiles.weight_cells(filters, channels)
    gradients = tiles.activation_cells(bands[0], filters)
    sums = tiles.activation_cells(tiles.reach(bands[0]), channels)
    scatters = math.prod(tiles.inner.size + tiles.inner.stride) > 1  # along the axes that stay direct

    def one_band(band: Band) -> list[Call]:
        cells, total = _corner(gradients, band, filters), _corner(sums, tiles.reach(band), channels)
        return [
            tiles.spread("outputs", cells, dy, band),
            *[calls.assignment(total, literal(0), tiles.target)] * scatters,
            tiles.multiply("inputs", band, total, weights.swap(-1, -2), cells, accumulate=scatters),
            tiles.gather("inputs", dx, total, band, combine("add", (GIVEN, dx), FLOAT)),
        ]

    # Neighbouring patches overlap, so one thread takes all the bands of a sample.
    strands = [list(chain(*map(one_band, own))) for _, own in groupby(bands, lambda band: band.starts[0])]
    return [Step([_spread_weights(tiles, weights, w.swap(-1, -2))]), Step(strands)]


def weight_gradient(tiles: Tiles, x: View, dy: View) -> tuple[list[Step], View]:
    """Also returns the partial sums, (parts, *taps, channels, filters) for each slice."""
    bands, panels, by_panel = division = tiles.divide(x.slices)
    inputs, width, conv = _Inputs(tiles, x, division), panels[0].width, tiles.conv
    affordable = max(2, math.prod(tiles.grid.counts) // 192)  # each part costs as much as some 20 tiles
    parts = 1 if by_panel or x.slices > 1 else min(len(bands), 16, affordable)
    partial = per_slice((parts, *conv.size, conv.channels, conv.groups * conv.filters), x.slices)
    gradients = tiles.activation_cells(bands[0], width)
    sums = _weight_cells(tiles, panels, one_at_a_time=by_panel, private=True)

    def include(band: Band, panel: Panel, first: Band) -> list[Call]:
        cells, resumed = _corner(gradients, band, panel.width), band is not first
        return [
            tiles.spread("outputs", cells, dy.take(-1, *panel), band),
            tiles.multiply("weights", band, inputs.of(band), sums[panel], cells, accumulate=resumed),
        ]

    def finish(part: int, panel: Panel) -> Call:
        dw = conv.grouped_weights(partial.take(0, part, 1).squeeze(0))
        return tiles.gather("weights", dw.take(-1, *panel), sums[panel])

    def one_panel(panel: Panel) -> list[Call]:
        return [*chain(*(include(band, panel, bands[0]) for band in bands)), finish(0, panel)]

    def one_part(part: int) -> list[Call]:
        run, strand = bands[len(bands) * part // parts : len(bands) * (part + 1) // parts], []
        for band in run:
            strand += [inputs.spread(band), *chain(*(include(band, panel, run[0]) for panel in panels))]
        return strand + [finish(part, panel) for panel in panels]

    strands = map(one_panel, panels) if by_panel else map(one_part, range(parts))
    return [*inputs.steps, Step(list(strands))], partial
