"""A convolution as a grid of patches, and the calls that transform and multiply them.

Activations are (samples, *space, groups, channels) and weights (*taps, groups, channels, filters). Their
transformed forms have one more axis in front, with an entry for each point of the patch.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from striate.codegen import Target
from striate.cpu.integers import ceil_div, round_up
from striate.cpu.ir.formulas import GIVEN, Formula, moved
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import Buffer, View, dense, dense_strides
from striate.cpu.kernels.transform import Matrix
from striate.cpu.lower import int16
from striate.cpu.lower.int16 import Room
from striate.cpu.plan.bands import Band, Division, divide
from striate.cpu.plan.winograd import matrices
from striate.cpu.schedule import calls
from striate.cpu.tuning import LINE_FLOATS, tuning_of
from striate.forks import cached_property
from striate.graph import Shape

Side = Literal["inputs", "weights", "outputs"]


class Product(NamedTuple):
    """A contraction, and the calls that must round each of its operands first, if it is in int16."""

    round_left: list[Call]
    round_right: list[Call]
    contraction: Call


@dataclass(frozen=True)
class Patches:
    """`conv` has a stride of one wherever a patch has more than one output."""

    conv: Sliding
    outputs: Shape  # of a patch, along each axis of space
    interleaved: bool
    int16: bool
    target: Target

    @cached_property
    def axes(self) -> list[int]:
        """The axes of space that are transformed."""
        return [axis for axis, outputs in enumerate(self.outputs) if outputs > 1]

    @cached_property
    def points(self) -> Shape:
        """Of a patch, along each of those axes."""
        return tuple(self.outputs[axis] + self.conv.size[axis] - 1 for axis in self.axes)

    @cached_property
    def per_point(self) -> Sliding:
        """The direct convolution that remains for each point.

        A dilated convolution is several undilated ones, on alternate positions. Those become further axes
        of samples.
        """
        conv = self.conv
        leading, space, size = list(conv.leading), list(conv.space), list(conv.size)
        for axis in self.axes:
            leading.append(conv.dilation[axis])
            space[axis] = ceil_div(space[axis], self.outputs[axis] * conv.dilation[axis])
            size[axis] = 1
        return replace(conv, leading=tuple(leading), space=tuple(space), size=tuple(size))

    @cached_property
    def grid(self) -> Band:
        """All the patches."""
        counts = *self.per_point.leading, *self.per_point.space
        return Band((0,) * len(counts), counts)

    def divide(self, slices: int, *, sums_bands: bool = False) -> Division:
        rescales = self.int16 and sums_bands
        return divide(self.per_point, math.prod(self.points), slices, self.interleaved, rescales, self.target)

    def reach(self, band: Band) -> Band:
        """The transformed inputs that a band's windows cover, along the axes that stay direct."""
        conv, starts, counts = self.per_point, list(band.starts), list(band.counts)
        for axis in range(-len(conv.space), 0):
            span = (conv.size[axis] - 1) * conv.dilation[axis] + 1
            starts[axis] *= conv.stride[axis]
            counts[axis] = (counts[axis] - 1) * conv.stride[axis] + span
        return Band(tuple(starts), tuple(counts))

    # Memory for points

    def activation_points(self, band: Band, channels: int, *, private: bool = True) -> View:
        samples, *grid = band.counts
        shape = *grid, self.conv.groups, channels
        if not self.interleaved:
            return self._allocate((samples, *shape), private)
        samples_last = self._allocate((*shape, samples), private)
        return samples_last.permute([0, -1, *range(1, len(shape) + 1)])

    def weight_points(self, rows: int, columns: int, *, private: bool = False) -> View:
        return self._allocate((*self.per_point.size, self.conv.groups, rows, columns), private)

    def _allocate(self, shape: Shape, private: bool) -> View:
        """Rows start on a vector. Points lie an odd number of lines apart, and so in different cache sets."""
        room = *shape[:-1], round_up(shape[-1], self.target.lanes)
        odd_lines = ceil_div(math.prod(room), LINE_FLOATS) | 1
        pitch, points = odd_lines * LINE_FLOATS, math.prod(self.points)
        return View(Buffer(points * pitch, private=private), (points, *shape), (pitch, *dense_strides(room)))

    # Calls

    def multiply(
        self,
        out: Side,
        band: Band,
        x: View,
        w: View,
        y: View,
        rooms: tuple[Room, Room],
        *,
        accumulate: bool = False,
    ) -> Product:
        """Compute the points of one side from those of the other two, which are rounded into `rooms`."""
        sample_axes = len(self.per_point.leading)
        leading = math.prod(self.points), *band.counts[:sample_axes]
        nest = replace(self.per_point, leading=leading, space=band.counts[sample_axes:], filters=w.shape[-1])
        for _ in range(sample_axes - 1):  # the weights vary with the point, and with no axis of samples
            w = w.unsqueeze(1)
        x, w, y = nest.inputs(x), nest.weights(w), nest.outputs(y)
        operands = {"outputs": (y, x, w), "inputs": (x, y, w), "weights": (w, x, y)}[out]
        if not self.int16:
            return Product([], [], calls.contraction(*operands, self.target, accumulate=accumulate))
        arranged, dithers = int16.arrange(*operands, self.target), out == "weights"
        left = int16.rounded(arranged.left, arranged.kept, rooms[0], self.target, dithers=dithers)
        right = int16.rounded(arranged.right, arranged.kept, rooms[1], self.target, dithers=dithers)
        contraction = int16.contraction(arranged, left, right, self.target, accumulate=accumulate)
        return Product(left.calls, right.calls, contraction)

    def to_points(self, side: Side, points: View, source: View, band: Band | None = None) -> Call:
        """Transform weights, or a band of activations, into points."""
        patches = self._as_patches(side, band, source)
        return calls.transform(self._by_axis(points), patches, self._matrices(side), self.target)

    @property
    def rounds_each_patch(self) -> bool:
        """Whether `to_rounded_points` applies, and pays. No terms that share a scale may span two patches."""
        conv = self.per_point
        has_direct_windows = math.prod(conv.size + conv.stride) > 1
        is_wide = conv.channels >= tuning_of(self.target).rounded_patch_channels
        return self.int16 and is_wide and not self.interleaved and not has_direct_windows

    def to_rounded_points(self, room: Room, x: View, band: Band) -> Call:
        """As `to_points` followed by the `round_left` of `multiply`, which lays out the room like this."""
        rows, channels = (*self.points, *band.counts, self.conv.groups), self.conv.channels
        pairs = dense((*rows, ceil_div(channels, 2)), room.pairs)
        scales = dense((*rows, 1), room.scales).broadcast(pairs.shape)
        one_patch = self.activation_points(band._replace(counts=(1,) * len(band.counts)), channels)
        points = self._by_axis(one_patch).broadcast((*rows, channels))
        patches = self._as_patches("inputs", band, x)
        return calls.rounded_transform(pairs, scales, points, patches, self._matrices("inputs"), self.target)

    def from_points(
        self, side: Side, out: View, points: View, band: Band | None = None, epilogue: Formula = GIVEN
    ) -> Call:
        """The transpose of `to_points`."""
        transposed = tuple(tuple(zip(*matrix, strict=True)) for matrix in self._matrices(side))
        as_patches = partial(self._as_patches, side, band)
        epilogue = moved(epilogue, as_patches)
        return calls.transform(as_patches(out), self._by_axis(points), transposed, self.target, epilogue)

    def _matrices(self, side: Side) -> tuple[Matrix, ...]:
        return tuple(getattr(matrices(self.outputs[axis], self.conv.size[axis]), side) for axis in self.axes)

    def _by_axis(self, points: View) -> View:
        """The first axis, split into one for each axis that is transformed."""
        for axis, length in enumerate(self.points[:-1]):
            points = points.split(axis, length)
        return points

    def _as_patches(self, side: Side, band: Band | None, view: View) -> View:
        """An untransformed view with the axes of a patch in front, followed by those that points have."""
        if band is None:  # weights, whose patch is their taps
            taps = [view.shape[axis] for axis in self.axes]
            tap_strides = [view.strides[axis] for axis in self.axes]
            shape = *taps, *self.per_point.size, *view.shape[-3:]
            return view._replace(shape=shape, strides=(*tap_strides, *view.strides))

        sample_stride, *space_strides, group_stride, channel_stride = view.strides
        between_alternates = [space_strides[axis] for axis in self.axes]
        within_patch = [space_strides[axis] * self.conv.dilation[axis] for axis in self.axes]
        between_patches = list(space_strides)
        for axis, stride in zip(self.axes, within_patch, strict=True):
            between_patches[axis] = stride * self.outputs[axis]
        grid_strides = sample_stride, *between_alternates, *between_patches
        if side == "inputs":
            patch, band = self.points, self.reach(band)
        else:
            patch = tuple(self.outputs[axis] for axis in self.axes)
        whole = view._replace(
            shape=(*patch, *self.grid.counts, *view.shape[-2:]),
            strides=(*within_patch, *grid_strides, group_stride, channel_stride),
        )
        return whole.box(band.starts, band.counts, first_axis=len(patch))
