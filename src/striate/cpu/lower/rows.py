"""A large input that must be padded or computed first goes to its convolution in bands of rows.

A whole copy would pass through memory twice more, which takes longer than a layer with few weights does. Each
band is made in the thread's scratch instead, just before it is used.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from striate.cpu.ir.formulas import Formula, is_interleaved, literal, moved
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Margins, View, allocate, borders
from striate.cpu.lower.site import Site
from striate.cpu.plan.bands import boxes
from striate.cpu.plan.plans import ConvShape
from striate.cpu.schedule import calls
from striate.cpu.tuning import FLOAT_BYTES, tuning_of
from striate.graph import Input, Node

ROWS = 1  # the first axis of space

# Makes the steps of one band, from its range of output rows, its nest, and its input.
BandSteps = Callable[[range, Sliding, View], list[Step]]


def row_bands(site: Site, node: Node, halo: Margins) -> list[range]:
    """The output rows of each band, or none if this convolution should take its input whole."""
    conv, plan, x = ConvShape.of(node), site.context.plans[node], node.inputs[0]
    tuning, window = tuning_of(site.target), conv.window
    if not window.rank or plan.winograd or plan.interleaved or is_interleaved(site.values[x]):
        return []
    slice_bytes = FLOAT_BYTES * plan.samples * math.prod(conv.x[1:])
    is_large = slice_bytes > tuning.largest_whole_copy * site.target.l2
    if not is_large or conv.weights > tuning.most_banded_weights:
        return []
    # An argument is copied even if it need not be: it is in no cache, and bands can be prefetched.
    if site.is_in_memory(x, False, halo) and not isinstance(x.op, Input):
        return []
    rows = conv.y_space[0]
    cached = rows * tuning.row_band * site.target.l2 / slice_bytes
    shared = (window.span[0] - window.stride[0]) / window.stride[0]  # with the next band, and so made twice
    bands = boxes((rows,), math.ceil(max(cached, shared / tuning.most_repeated_rows)))
    return [range(start, start + count) for (start,), (count,) in bands] if len(bands) > 1 else []


def band_by_band(
    site: Site, node: Node, bands: list[range], halo: Margins, steps_of: BandSteps
) -> list[Step]:
    """Each band's input is placed as the whole input would be, with its padding in its margins."""
    conv, samples = ConvShape.of(node), site.context.plans[node].samples
    window, whole = conv.window, conv.sliding((samples,))
    source = moved(site.values[node.inputs[0]], lambda view: view.cut(samples))
    stride, span, (padding, _) = window.stride[0], window.span[0], window.padding[0]

    def rows_read(band: range) -> int:
        return (len(band) - 1) * stride + span

    sides = (0, 0), (0, 0), *halo[ROWS + 1 :]
    room = allocate((samples, rows_read(bands[0]), *conv.x[ROWS + 1 :]), margins=sides)
    room.buffer.private, room.buffer.steady = True, False
    room = room._replace(slices=conv.batch // samples)

    beforehand: list[list[Step]] = []  # packing, which does not need the band
    strands = []
    for band in bands:
        first = band.start * stride - padding
        filling = _fill(site, room.take(ROWS, 0, rows_read(band)), source, first, conv.x_space[0], sides)
        nest = replace(whole, space=(len(band), *whole.space[1:]))
        steps = steps_of(band, nest, room.take(ROWS, padding, rows_read(band)))
        first_reader = next(number for number, step in enumerate(steps) if room.buffer in step.touched)
        beforehand.append(steps[:first_reader])
        strands.append(filling + [call for step in steps[first_reader:] for call in step.calls])
    return [*Step.side_by_side(beforehand), Step(strands)]


def _fill(site: Site, room: View, source: Formula, first: int, height: int, sides: Margins) -> list[Call]:
    """Write the source's rows from `first` on, with zeros for those that lie above it or below."""
    length = room.shape[ROWS]
    above = min(max(-first, 0), length)
    below = min(max(first + length - height, 0), length)
    inside = room.take(ROWS, above, length - above - below)
    rows = moved(source, partial(View.take, axis=ROWS, start=first + above, count=inside.shape[ROWS]))
    zeros = borders(inside, (sides[0], (above, below), *sides[ROWS + 1 :]))
    parts = [(inside, rows), *((side, literal(0)) for side in zeros)]
    return [calls.assignment(out, formula, site.target) for out, formula in parts if out.size]
