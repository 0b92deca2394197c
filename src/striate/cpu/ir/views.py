"""Buffers, and strided views of them. Slicing, windows, broadcasting and layouts are all views."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from striate.forks import cached_property
from striate.graph import FLOAT, Array, Shape, Variable
from striate.graph.shapes import aligned_empty

Margins = tuple[tuple[int, int], ...]  # elements before and after, for each axis


@dataclass(eq=False)
class Reserved:
    """Memory outside the arena, in which steady results last from call to call."""

    size: int
    dtype: str

    @cached_property
    def storage(self) -> Array:
        return aligned_empty((self.size,), self.dtype)


Home = Variable | Array | Reserved  # an array is a constant


@dataclass(eq=False)
class Buffer:
    size: int
    dtype: str = FLOAT
    home: Home | int | None = None  # a number is that of an input or output, and None is the arena
    steady: bool = True  # it changes only when a variable does, so it need not be computed on every call
    private: bool = False  # each thread has its own
    interior: View | None = None  # a view that has `margins` of zeros around it
    margins: Margins = ()
    # Forms of these weights that earlier steps have made, for a layer that is used again.
    transformed: dict[Hashable, Any] = field(default_factory=dict, repr=False)


def all_steady(buffers: Iterable[Buffer]) -> bool:
    return all(buffer.steady for buffer in buffers)


class View(NamedTuple):
    """Element i of the view is buffer[offset + sum(i * strides)].

    Channels normally lie innermost. In an *interleaved* view samples do, a vector of them at a time, and
    kernels see it only after `cut`.
    """

    buffer: Buffer
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    vector_stride: int = 0  # from one vector of samples to the next; 0 if the view is not interleaved
    slices: int = 1  # a cut view stands for this many slices of the batch,
    slice_stride: int = 0  # which lie this far apart

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def interleaved(self) -> bool:
        return self.vector_stride != 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct(self) -> int:
        """The number of elements, not counting those that broadcasting repeats."""
        return math.prod(length for length, stride in zip(self.shape, self.strides, strict=True) if stride)

    @property
    def reach(self) -> tuple[int, int]:
        """The lowest and the highest position in the buffer, for the first slice."""
        low = high = self.offset
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    def cut(self, samples: int) -> View:
        """The first of the batch's slices of this many samples."""
        slices = self.shape[0] // samples
        apart = self.vector_stride if self.interleaved else samples * self.strides[0]
        first = View(self.buffer, (samples, *self.shape[1:]), self.strides, self.offset)
        return first._replace(slices=slices, slice_stride=apart) if slices > 1 else first

    def with_vector_axis(self, lanes: int) -> View:
        """A whole interleaved view, as (vectors of samples, lanes, ...)."""
        split = self._with(0, (self.shape[0] // lanes, lanes), (self.vector_stride, 1))
        return split._replace(vector_stride=0)

    def _with(self, axis: int, lengths: Shape, strides: tuple[int, ...], move: int = 0) -> View:
        """Put these axes in the place of one, and move the view along its buffer."""
        axis %= len(self.shape)
        new_shape = (*self.shape[:axis], *lengths, *self.shape[axis + 1 :])
        new_strides = (*self.strides[:axis], *strides, *self.strides[axis + 1 :])
        slicing = self.vector_stride, self.slices, self.slice_stride
        return View(self.buffer, new_shape, new_strides, self.offset + move, *slicing)

    def take(self, axis: int, start: int, count: int, spacing: int = 1) -> View:
        """Part of an axis. It may reach into the margins."""
        stride = self.strides[axis]
        return self._with(axis, (count,), (stride * spacing,), start * stride)

    def box(self, starts: Iterable[int], counts: Iterable[int], first_axis: int = 0) -> View:
        for axis, (start, count) in enumerate(zip(starts, counts, strict=True), first_axis):
            self = self.take(axis, start, count)
        return self

    def grown(self, margins: Margins) -> View:
        lengths = [length + sum(pair) for length, pair in zip(self.shape, margins, strict=True)]
        return self.box([-before for before, _ in margins], lengths)

    def lattice(self, starts: Shape, counts: Shape, spacings: Shape, first_axis: int = 0) -> View:
        for axis, along in enumerate(zip(starts, counts, spacings, strict=True), first_axis):
            self = self.take(axis, *along)
        return self

    def windows(self, axis: int, count: int, spacing: int, size: int, dilation: int = 1) -> View:
        """Replace an axis by two: `count` windows, `spacing` apart, each of `size` taps, `dilation` apart."""
        stride = self.strides[axis]
        return self._with(axis, (count, size), (stride * spacing, stride * dilation))

    def split(self, axis: int, parts: int) -> View:
        length = self.shape[axis] // parts
        return self.windows(axis, parts, length, length)

    def with_stride(self, axis: int, stride: int) -> View:
        return self._with(axis, (self.shape[axis],), (stride,))

    def unsqueeze(self, axis: int) -> View:
        axis %= len(self.shape) + 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return self._replace(shape=shape, strides=(*self.strides[:axis], 0, *self.strides[axis:]))

    def squeeze(self, axis: int) -> View:
        return self._with(axis, (), ())

    def permute(self, order: Iterable[int]) -> View:
        pairs = [(self.shape[axis], self.strides[axis]) for axis in order]
        return self._replace(shape=tuple(n for n, _ in pairs), strides=tuple(stride for _, stride in pairs))

    def swap(self, a: int, b: int) -> View:
        order = list(range(len(self.shape)))
        order[a], order[b] = order[b], order[a]
        return self.permute(order)

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        new_axes = len(shape) - len(self.shape)
        along = zip(self.shape, self.strides, shape[new_axes:], strict=True)
        strides = tuple(stride if length == wanted else 0 for length, stride, wanted in along)
        return self._replace(shape=shape, strides=(0,) * new_axes + strides)

    def reshape(self, shape: Shape) -> View | None:
        """The same elements in another shape, or None where strides cannot express that."""
        first = 1 if self.interleaved else 0  # interleaved samples stay as they are
        along = zip(self.shape[first:], self.strides[first:], strict=True)
        old_axes = [(length, stride) for length, stride in along if length != 1]
        # From the last axis on, old axes join a run of evenly spaced elements, and new axes are cut from it.
        run, spacing = 1, 0
        strides: list[int] = []
        for length in reversed(shape[first:]):
            while run % length:
                old_length, old_stride = old_axes.pop()
                if run == 1:
                    spacing = old_stride
                elif old_stride != run * spacing:
                    return None
                run *= old_length
            strides.insert(0, spacing if length > 1 else 0)
            run, spacing = run // length, spacing * length
        return self._replace(shape=shape, strides=(*self.strides[:first], *strides))


def dense_strides(shape: Sequence[int], innermost: int = 1) -> tuple[int, ...]:
    return tuple(innermost * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dense(shape: Shape, buffer: Buffer) -> View:
    return View(buffer, shape, dense_strides(shape))


def constant(array: Array) -> View:
    return dense(array.shape, Buffer(array.size, array.dtype.name, np.asarray(array, order="C")))


def allocate(shape: Shape, dtype: str = FLOAT, *, margins: Margins = (), interleave: int = 0) -> View:
    """A new buffer with room for margins. With `interleave`, that many samples lie innermost."""
    margins = margins or ((0, 0),) * len(shape)
    room = [length + sum(pair) for length, pair in zip(shape, margins, strict=True)]
    strides = (1, *dense_strides(room[1:], interleave)) if interleave else dense_strides(room)
    offset = sum(before * stride for (before, _), stride in zip(margins, strides, strict=True))
    return View(Buffer(math.prod(room), dtype), shape, strides, offset, interleave * math.prod(room[1:]))


def per_slice(shape: Shape, slices: int, dtype: str = FLOAT) -> View:
    """A new buffer that holds this shape once for each slice of the batch."""
    size = math.prod(shape)
    first = dense(shape, Buffer(size * slices, dtype))
    return first._replace(slices=slices, slice_stride=size) if slices > 1 else first


def has_margins(margins: Margins) -> bool:
    return any(before or after for before, after in margins)


def widest(a: Margins, b: Margins) -> Margins:
    """Margins that cover both."""
    if not a or not b:
        return a or b
    return tuple((max(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


def borders(view: View, margins: Margins) -> Iterator[View]:
    """Views that together cover the margins, each element once."""
    for axis in reversed(range(len(margins))):
        (before, after), length = margins[axis], view.shape[axis]
        if before == after > 0 and axis > 0:  # one view takes both sides
            yield view.take(axis, -before, before).windows(axis, 2, before + length, before)
        else:
            if before:
                yield view.take(axis, -before, before)
            if after:
                yield view.take(axis, length, after)
        view = view.take(axis, -before, before + length + after)
