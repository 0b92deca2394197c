"""A mask as classes and as numbered objects, read a window at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from striate.data.cache import release
from striate.data.masks import Mask
from striate.graph import Array, Shape
from striate.tasks.segment.drawing import Preview, Section, marks_of
from striate.tasks.segment.legend import IGNORED, Legend
from striate.tasks.segment.runs import slabs

_PLACES_A_CLASS = 128  # in each sample, for patches to be centred on
_PREVIEW_SIZE = 192  # pixels
_LARGEST_TABLE = 1 << 16  # codes; higher ones, such as colours, are searched for


class Window(NamedTuple):
    """A box of a mask, which may reach past its edges."""

    shape: Shape
    inside: tuple[slice, ...]  # the part of the box that lies on the mask
    source: Any  # the index of that part in the mask

    def filled(self, read: Callable[[Any], Array], outside: int) -> Array:
        part = read(self.source)
        values = np.full(self.shape, outside, part.dtype)
        values[self.inside] = part
        return values


@dataclass(frozen=True, eq=False)
class Truth:
    mask: Mask
    classes_by_code: Array  # for each of the mask's different codes, in their order

    @classmethod
    def of(cls, mask: Mask, legend: Legend) -> "Truth":
        classes = legend.classes_of(mask)
        return cls(mask, np.where(classes < 0, IGNORED, classes).astype(np.uint8))

    @property
    def shape(self) -> Shape:
        return self.mask.codes.shape

    def pixels(self, count: int) -> Array:
        """Those of each of so many classes."""
        return np.bincount(self.classes_by_code, self.mask.census.pixels, IGNORED + 1)[:count].astype(
            np.int64
        )

    @property
    def object_sizes(self) -> Array:
        """The pixels of each code that is neither the first class nor ignored."""
        return self.mask.census.pixels[np.isin(self.classes_by_code, (0, IGNORED), invert=True)]

    def classes(self, place: Any) -> Array:
        """At an index of the mask."""
        return self._translated(place, self.classes_by_code)

    def numbers(self, place: Any) -> Array:
        """Each object's own number; 0 for the background, and -1 for what is ignored."""
        numbers = np.arange(1, len(self.classes_by_code) + 1, dtype=np.int32)
        numbers[self.classes_by_code == 0] = 0
        numbers[self.classes_by_code == IGNORED] = -1
        return self._translated(place, numbers)

    def _translated(self, place: Any, by_code: Array) -> Array:
        codes, known = self.mask.codes[place], self.mask.census.codes
        if known[0] >= 0 and known[-1] < _LARGEST_TABLE:
            table = np.zeros(known[-1] + 1, by_code.dtype)
            table[known] = by_code
            result = table.take(codes)
        else:
            result = by_code[np.searchsorted(known, codes)]
        release(self.mask.codes)
        return result

    def window(self, start: Sequence[int], shape: Shape, scale: Array) -> Window:
        """What lies under a window of a scene that has this scale."""
        inside, sources = [], []
        for first, length, factor, limit in zip(start, shape, scale.tolist(), self.shape, strict=True):
            nearest = np.floor((np.arange(first, first + length) + 0.5) / factor).astype(int)
            low, high = nearest.searchsorted([0, limit]).tolist()
            inside.append(slice(low, high))
            sources.append(nearest[low:high])
        if (scale == 1).all():  # slices are far quicker than lists of indices
            return Window(shape, tuple(inside), tuple(slice(x[0], x[-1] + 1) for x in sources))
        return Window(shape, tuple(inside), np.ix_(*sources))

    def preview(self, legend: Legend) -> Preview:
        """Of a volume, the slice that holds most of the foreground."""
        busiest = self.shape[0] // 2
        if len(self.shape) == 3 and (foreground := self.places[legend.foreground]):
            busiest = int(np.bincount(np.concatenate(foreground)[:, 0], minlength=1).argmax())
        section = Section(self.shape, busiest, _PREVIEW_SIZE)
        if legend.is_numbered:
            return Preview.of(section, self.numbers(section.places()))
        return Preview.of(section, marks_of(self.classes(section.places()), legend))

    @cached_property
    def places(self) -> list[Array]:
        """For each class up to the last that is present, some evenly spread pixels: `(count, rank)`."""
        pixels = self.pixels(IGNORED)
        present = np.flatnonzero(pixels).tolist()
        found = [[np.empty((0, len(self.shape)), np.int32)] for _ in range(max(present, default=0) + 1)]
        for rows in slabs(self.mask.codes):
            classes = self.classes(rows)
            for kind in present:
                some = np.flatnonzero(classes == kind)[:: math.ceil(pixels[kind] / _PLACES_A_CLASS)]
                first, *others = np.unravel_index(some, classes.shape)
                found[kind].append(np.stack([first + rows.start, *others], 1).astype(np.int32))
        return list(map(np.concatenate, found))
