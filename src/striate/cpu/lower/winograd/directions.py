"""The steps of the three directions. `x` begins at its first tap. It and `y` have room for whole patches."""

import math
from collections.abc import Iterable
from typing import TypeVar

from striate.cpu.ir.formulas import GIVEN, Formula, combine, literal, moved
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, View, dense, per_slice
from striate.cpu.lower.int16 import Room
from striate.cpu.lower.winograd.patches import Patches, Product
from striate.cpu.plan.bands import Band, Division, Panel, gradient_parts
from striate.cpu.schedule import calls
from striate.graph import FLOAT

Key = TypeVar("Key")


def forward(patches: Patches, y: View, x: View, w: View, epilogue: Formula) -> list[Step]:
    bands, panels, by_panel = division = patches.divide(x.slices)
    inputs = _InputPoints(patches, x, division)
    reused_sums = patches.activation_points(bands[0], panels[0].width)
    just_in_time = by_panel and not w.buffer.steady  # all panels' points at once would not fit in any cache
    # In int16 only the rounded weights are kept, so their points need no more room than one panel's.
    weights = _weight_points(patches, panels, one_at_a_time=just_in_time or patches.int16, private=False)
    weight_rooms = _rooms(panels, one_at_a_time=just_in_time)
    purpose, is_made = (w, patches, *bands, *panels), False
    if not just_in_time:
        is_made = purpose in w.buffer.transformed
        weights, weight_rooms = w.buffer.transformed.setdefault(purpose, (weights, weight_rooms))

    def multiply(band: Band, panel: Panel) -> Product:
        sums, rooms = _corner(reused_sums, band, panel.width), (inputs.rooms[band], weight_rooms[panel])
        return patches.multiply("outputs", band, inputs.of(band), weights[panel], sums, rooms)

    products = {(band, panel): multiply(band, panel) for band in bands for panel in panels}
    round_inputs = {band: products[band, panels[0]].round_left for band in bands}

    def input_calls(band: Band) -> list[Call]:
        if patches.rounds_each_patch:
            return [patches.to_rounded_points(inputs.rooms[band], x, band)]
        return [inputs.transform(band), *round_inputs[band]]

    def transform_weights(panel: Panel) -> list[Call]:
        rounding = products[bands[0], panel].round_right
        return _transform_weights(patches, weights[panel], _filters(w, panel)) + rounding

    def outputs(band: Band, panel: Panel) -> list[Call]:
        sums = _corner(reused_sums, band, panel.width)
        its_epilogue = moved(epilogue, lambda view: _filters(view, panel))
        return [
            products[band, panel].contraction,
            patches.from_points("outputs", _filters(y, panel), sums, band, its_epilogue),
        ]

    def one_panel(panel: Panel) -> list[Call]:
        strand = transform_weights(panel) if just_in_time else []
        for band in bands:
            strand += outputs(band, panel)
        return strand

    def one_band(band: Band) -> list[Call]:
        strand = input_calls(band)
        for panel in panels:
            strand += outputs(band, panel)
        return strand

    weight_steps = [] if just_in_time or is_made else [Step([transform_weights(panel) for panel in panels])]
    strands = [one_panel(panel) for panel in panels] if by_panel else [one_band(band) for band in bands]
    if by_panel and patches.rounds_each_patch:
        return [*weight_steps, Step([input_calls(band) for band in bands]), Step(strands)]
    return [*weight_steps, *inputs.steps(round_inputs), Step(strands)]


def input_gradient(patches: Patches, dx: View, dy: View, w: View) -> list[Step]:
    """The forward pass transposed, which adds each patch to dx. It multiplies none of dy's padding."""
    bands = patches.divide(dx.slices).bands
    channels, filters = w.shape[-2:]
    weights = patches.weight_points(filters, channels, private=patches.int16)
    rooms = Room(private=True), Room()
    reused_gradients = patches.activation_points(bands[0], filters)
    reused_sums = patches.activation_points(patches.reach(bands[0]), channels)
    # Along an axis that stays direct, the taps overlap or leave gaps, so the sums must start from zero.
    scatters = math.prod(patches.per_point.size + patches.per_point.stride) > 1

    by_first_sample: dict[int, list[Call]] = {}  # patches overlap, so one thread takes all bands of a sample
    for band in bands:
        gradients = _corner(reused_gradients, band, filters)
        sums = _corner(reused_sums, patches.reach(band), channels)
        strand = by_first_sample.setdefault(band.starts[0], [])
        operands = sums, weights.swap(-1, -2), gradients
        product = patches.multiply("inputs", band, *operands, rooms, accumulate=scatters)
        strand += [patches.to_points("outputs", gradients, dy, band), *product.round_left]
        if scatters:
            strand.append(calls.assignment(sums, literal(0), patches.target))
        strand.append(product.contraction)
        strand.append(patches.from_points("inputs", dx, sums, band, combine("add", (GIVEN, dx), FLOAT)))
    # Every band's product reads the same rounded weights, so the last one's rounding serves them all.
    prepare_weights = _transform_weights(patches, weights, w.swap(-1, -2)) + product.round_right
    return [Step([prepare_weights]), Step(list(by_first_sample.values()))]


def weight_gradient(patches: Patches, x: View, dy: View) -> tuple[list[Step], View]:
    """Also returns the partial sums, (parts, *taps, channels, filters) for each slice."""
    bands, panels, by_panel = division = patches.divide(x.slices, sums_bands=True)
    inputs, conv = _InputPoints(patches, x, division), patches.conv
    parts = gradient_parts(division, x.slices, patches.target)
    partial = per_slice((parts, *conv.size, conv.channels, conv.groups * conv.filters), x.slices)
    reused_gradients = patches.activation_points(bands[0], panels[0].width)
    sums = _weight_points(patches, panels, one_at_a_time=by_panel, private=True)
    gradient_room = Room(private=True)

    def multiply(band: Band, panel: Panel, *, resumed: bool) -> Product:
        operands = inputs.of(band), sums[panel], _corner(reused_gradients, band, panel.width)
        rooms = inputs.rooms[band], gradient_room
        return patches.multiply("weights", band, *operands, rooms, accumulate=resumed)

    round_inputs = {band: multiply(band, panels[0], resumed=False).round_left for band in bands}

    def include(band: Band, panel: Panel, *, resumed: bool) -> list[Call]:
        gradients = _corner(reused_gradients, band, panel.width)
        product = multiply(band, panel, resumed=resumed)
        transform = patches.to_points("outputs", gradients, _filters(dy, panel), band)
        return [transform, *product.round_right, product.contraction]

    def finish(part: int, panel: Panel) -> Call:
        dw = conv.grouped_weights(partial.take(0, part, 1).squeeze(0))
        return patches.from_points("weights", _filters(dw, panel), sums[panel])

    def one_panel(panel: Panel) -> list[Call]:
        strand = []
        for number, band in enumerate(bands):
            strand += include(band, panel, resumed=number > 0)
        return [*strand, finish(0, panel)]

    def one_part(part: int) -> list[Call]:
        start, stop = len(bands) * part // parts, len(bands) * (part + 1) // parts
        strand = []
        for number, band in enumerate(bands[start:stop]):
            strand += [inputs.transform(band), *round_inputs[band]]
            for panel in panels:
                strand += include(band, panel, resumed=number > 0)
        return strand + [finish(part, panel) for panel in panels]

    strands = map(one_panel, panels) if by_panel else map(one_part, range(parts))
    return [*inputs.steps(round_inputs), Step(list(strands))], partial


class _InputPoints:
    """The points of x: all made beforehand where every panel reads them, and else made band by band."""

    def __init__(self, patches: Patches, x: View, division: Division) -> None:
        self.patches, self.x, self.shared = patches, x, division.by_panel
        room = patches.reach(patches.grid if self.shared else division.bands[0])
        self.points = patches.activation_points(room, x.shape[-1], private=not self.shared)
        self.rooms = _rooms(division.bands, one_at_a_time=not self.shared)

    def steps(self, roundings: dict[Band, list[Call]]) -> list[Step]:
        """Those that come beforehand."""
        if not self.shared:
            return []
        transform = Step.of(self.transform(self.patches.grid))
        return [transform, Step(list(roundings.values()))] if self.patches.int16 else [transform]

    def of(self, band: Band) -> View:
        reach = self.patches.reach(band)
        if self.shared:
            return self.points.box(reach.starts, reach.counts, first_axis=1)
        return _corner(self.points, reach, self.x.shape[-1])

    def transform(self, band: Band) -> Call:
        return self.patches.to_points("inputs", self.of(band), self.x, band)


def _weight_points(
    patches: Patches, panels: list[Panel], *, one_at_a_time: bool, private: bool
) -> dict[Panel, View]:
    channels = patches.conv.channels
    if one_at_a_time:
        reused = patches.weight_points(channels, panels[0].width, private=True)
        return {panel: reused.take(-1, 0, panel.width) for panel in panels}
    return {panel: patches.weight_points(channels, panel.width, private=private) for panel in panels}


def _rooms(keys: Iterable[Key], *, one_at_a_time: bool) -> dict[Key, Room]:
    reused = Room(private=True)
    return {key: reused if one_at_a_time else Room() for key in keys}


def _transform_weights(patches: Patches, points: View, w: View) -> list[Call]:
    """The transform loads vectors along the last axis, so weights that lie otherwise are copied first."""
    if w.strides[-1] == 1 or w.shape[-1] == 1:
        return [patches.to_points("weights", points, w)]
    copy = dense(w.shape, Buffer(w.size, private=True))
    return [calls.assignment(copy, w, patches.target), patches.to_points("weights", points, copy)]


def _corner(points: View, band: Band, channels: int) -> View:
    """As much of a reused buffer as this band needs."""
    return points.box([0] * len(band.counts), band.counts, first_axis=1).take(-1, 0, channels)


def _filters(view: View, panel: Panel) -> View:
    return view.take(-1, panel.start, panel.width)
