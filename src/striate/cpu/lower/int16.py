"""Sums of products in 16-bit integers: both operands are rounded, and the contraction applies their scales.

An operand is rounded as the contraction sees it. So where windows overlap, each gets a copy and a scale of
its own.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.integers import ceil_div, round_up
from striate.cpu.ir.formulas import GIVEN, Formula, instruction_count, largest_view, moved, views
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, View, dense_strides
from striate.cpu.kernels.contraction import LEFT, OUT
from striate.cpu.kernels.nest import Axis
from striate.cpu.lower.products import on_nest, panel_width
from striate.cpu.plan.bands import Band, boxes
from striate.cpu.schedule import calls
from striate.cpu.schedule.axes import idle_axis, in_memory_order, merged
from striate.cpu.tuning import INT16_BYTES, LONGEST_INT16_SUM, tuning_of

CHEAP = 6  # instructions in a formula that is quicker to compute in both passes of a rounding than to store


class Room:
    """Memory for a rounded operand. Operands that take turns share a private room, which fits the largest."""

    def __init__(self, *, private: bool = False) -> None:
        self.pairs, self.scales = Buffer(0, "int32", private=private), Buffer(0, private=private)


class Operands(NamedTuple):
    """Views of one shape. Its first `kept` axes are those of the result, and the others are summed."""

    out: View
    left: Formula
    right: View
    epilogue: Formula
    kept: int

    def moved(self, change: Callable[[View], View]) -> "Operands":
        out, left, right, epilogue, kept = self
        return Operands(change(out), moved(left, change), change(right), moved(epilogue, change), kept)


class Rounded(NamedTuple):
    calls: list[Call]
    pairs: View
    scales: View


def can_compute(formula: Formula) -> bool:
    """Whether a rounding should compute this formula of activations as it goes. Its loads must not gather."""
    operands = views(formula)
    along_channels = all(view.strides[-1] in (0, 1) and not view.interleaved for view in operands)
    has_whole = any(view.distinct == view.size for view in operands)
    return along_channels and has_whole and instruction_count(formula) <= CHEAP


def arrange(out: View, left: Formula, right: View, target: Target, epilogue: Formula = GIVEN) -> Operands:
    """The operands on the fewest axes, with the columns in panels and the axis that makes the pairs last."""
    operands = [out, largest_view(left), right, *views(left), *views(epilogue)]
    axes = merged(calls.nest_of(operands))
    kept = in_memory_order([axis for axis in axes if axis.strides[OUT]], OUT)
    summed = in_memory_order([axis for axis in axes if not axis.strides[OUT]], LEFT)
    summed = summed or [idle_axis(len(operands))]
    if summed[-1].strides[LEFT] != 1:  # then any axis can make the pairs, and an even one wastes nothing
        summed.sort(key=lambda axis: axis.extent % 2 / axis.extent, reverse=True)
    if kept and not kept[-1].strides[LEFT]:
        columns = kept[-1]
        width = panel_width(columns.extent, target)
        if columns.extent % width == 0:  # each register tile then reads the right operand in one run
            panel_strides = tuple(stride * width for stride in columns.strides)
            kept[-1:] = Axis(columns.extent // width, panel_strides), columns._replace(extent=width)
    arranged = {view: on_nest(view, [*kept, *summed], number) for number, view in enumerate(operands)}
    return Operands(out, left, right, epilogue, len(kept)).moved(lambda view: arranged[view])


def rounded(source: Formula, kept: int, room: Room, target: Target, *, dithers: bool) -> Rounded:
    """Round one operand, whose first `kept` axes are the result's, into a room.

    An axis of the result that is contiguous in the source stays so. If there is none, the summed axes are.
    """
    largest = largest_view(source)
    *lengths, terms = largest.shape
    outer = [axis for axis in _moving_axes(source) if axis < kept]
    lane = [axis for axis in outer if largest.strides[axis] == 1][-1:]
    rows = [axis for axis in outer if axis not in lane]
    like = largest._replace(shape=(*lengths, ceil_div(terms, 2)))
    pairs = _place(
        room.pairs, like, [*rows, *range(kept, len(like.shape)), *lane], target.lanes if lane else 1
    )
    scales = _place(room.scales, like, [*rows, *lane], 1)
    return Rounded([calls.rounding(pairs, scales, source, kept, target, dithers=dithers)], pairs, scales)


def contraction(
    operands: Operands, left: Rounded, right: Rounded, target: Target, *, accumulate: bool
) -> Call:
    out, _, _, epilogue, _ = operands.moved(lambda view: view.take(-1, 0, left.pairs.shape[-1]))
    scales = left.scales, right.scales
    return calls.contraction(
        out, left.pairs, right.pairs, target, epilogue, accumulate=accumulate, scales=scales
    )


def multiply(
    out: View, left: Formula, right: View, target: Target, epilogue: Formula = GIVEN, *, dithers: bool
) -> list[Step]:
    """As `products.multiply`, with a long sum cut into runs that have scales of their own.

    All of the right operand is rounded first. The left is rounded in bands, each just before it is used.
    """
    whole = arrange(out, left, right, target, epilogue)
    runs = boxes(whole.out.shape[whole.kept :], LONGEST_INT16_SUM, multiple=2 * target.lanes)
    bands = _bands(whole, math.prod(runs[0].counts), target)
    # Threads share the bands or slices as strands. With just one, they share the chunks of each call.
    in_strands, private_room = len(bands) > 1 or out.slices > 1, Room(private=True)
    rights: list[Rounded] = []
    strands: list[list[Call]] = [[] for _ in bands]
    for number, run in enumerate(runs):
        of_run = whole.moved(partial(_box, run, whole.kept))
        if number < len(runs) - 1:
            of_run = of_run._replace(epilogue=GIVEN)
        rights.append(_right_operand(of_run, target, dithers))
        for band, strand in zip(bands, strands, strict=True):
            in_band = partial(_box, band, 0)
            part = of_run.moved(in_band)
            room = private_room if in_strands else Room()
            its_left = rounded(part.left, part.kept, room, target, dithers=dithers)
            its_right = Rounded([], in_band(rights[-1].pairs), in_band(rights[-1].scales))
            strand += [*its_left.calls, contraction(part, its_left, its_right, target, accumulate=number > 0)]

    steps = [Step.of(*stage) for stage in zip(*(right.calls for right in rights), strict=True)]
    return [*steps, Step(strands)] if in_strands else [*steps, *map(Step.of, strands[0])]


def _bands(operands: Operands, terms: int, target: Target) -> list[Band]:
    """Boxes of the result, which cut only the axes that the left operand moves along."""
    tuning, moving = tuning_of(target), _moving_axes(operands.left)
    shape = operands.out.shape[: operands.kept]
    rows = tuple(length if axis in moving else 1 for axis, length in enumerate(shape))
    size = max(int(target.l2 * tuning.rounded_band) // (INT16_BYTES * terms), tuning.least_band)
    if operands.out.slices == 1:  # the bands are then all that threads can share
        if math.prod(rows) <= tuning.most_bands * tuning.least_streaming_band:
            return [Band((0,) * len(shape), shape)]
        size = min(size, math.prod(rows) // tuning.most_bands)
    return [
        Band(starts, tuple(count if axis in moving else shape[axis] for axis, count in enumerate(counts)))
        for starts, counts in boxes(rows, size, multiple=target.lanes)
    ]


def _right_operand(operands: Operands, target: Target, dithers: bool) -> Rounded:
    """Weights that lie the wrong way, as for an input gradient, are transposed after they are rounded."""
    right = rounded(operands.right, operands.kept, Room(), target, dithers=dithers)
    columns = operands.kept - 1
    if columns < 0 or columns in _moving_axes(operands.left) or operands.right.strides[columns] in (0, 1):
        return right
    order = [axis for axis in _moving_axes(right.pairs) if axis != columns]
    pairs = _place(Room().pairs, right.pairs, [*order, columns], target.lanes)
    once = tuple(length if stride else 1 for length, stride in zip(pairs.shape, pairs.strides, strict=True))
    copy = calls.assignment(pairs._replace(shape=once), right.pairs._replace(shape=once), target)
    return Rounded([*right.calls, copy], pairs, right.scales)


def _place(buffer: Buffer, like: View, order: list[int], multiple: int) -> View:
    """A view with the shape and slices of `like`, dense along the axes in `order` and broadcast along others.

    The last of those axes is innermost, and is padded to a multiple. The buffer grows to hold it.
    """
    lengths = [like.shape[axis] for axis in order] or [1]
    lengths[-1] = round_up(lengths[-1], multiple)
    size, slices = math.prod(lengths), 1 if buffer.private else like.slices
    buffer.size = max(buffer.size, size * slices)
    by_axis = dict(zip(order, dense_strides(lengths), strict=False))
    strides = tuple(by_axis.get(axis, 0) for axis in range(len(like.shape)))
    return View(buffer, like.shape, strides, slices=slices, slice_stride=size if slices > 1 else 0)


def _box(box: Band, first_axis: int, view: View) -> View:
    return view.box(box.starts, box.counts, first_axis)


def _moving_axes(formula: Formula) -> list[int]:
    """The axes along which the formula's value changes, as it is not broadcast along them."""
    along = zip(largest_view(formula).shape, *(view.strides for view in views(formula)), strict=True)
    return [axis for axis, (length, *strides) in enumerate(along) if length > 1 and any(strides)]
