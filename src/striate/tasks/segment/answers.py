"""A predicted mask."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from striate import data
from striate.data.log_signal import LogSignal
from striate.graph import Array
from striate.tasks.segment import objects
from striate.tasks.segment.drawing import Preview, Section, marks_of
from striate.tasks.segment.legend import IGNORED, Legend
from striate.tasks.segment.runs import Runs, slabs

_AXES = {1: ["step"], 2: ["y", "x"], 3: ["z", "y", "x"]}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """In the pixels of the upright source."""

    scene: data.Scene
    legend: Legend
    classes: Array  # each pixel's, by its position in the legend
    separated: Runs | None = None  # the objects, if the model tells touching ones apart
    mask_file: Path | None = None  # once it is written
    table_file: Path | None = None

    @cached_property
    def objects(self) -> Runs:
        """Numbered from 1, in the order of their first pixels."""
        if self.separated is not None:
            return self.separated
        offset = np.uint8(0 if self.legend.has_background else 1)  # only what is not 0 makes a run
        parts = (self.classes[rows] + offset for rows in slabs(self.classes))
        return Runs.of_slabs(self.classes.shape, parts).components()

    def codes(self) -> Array:
        """The mask as the training masks were: values, colours along a last axis, or objects' numbers.

        A signal's may also be words.
        """
        if self.legend.is_named and self.classes.ndim == 1:
            return np.array(self.legend.names)[self.classes]
        if self.legend.is_numbered:
            is_few = self.objects.values.max(initial=0) <= np.iinfo(np.uint16).max
            return self.objects.painted(dtype=np.uint16 if is_few else np.uint32)
        table = self.legend.table
        mask = np.empty((*self.classes.shape, *table.shape[1:]), table.dtype)
        for rows in slabs(self.classes):  # NumPy would first make 64-bit indices of them all
            mask[rows] = table.take(self.classes[rows], axis=0)
        return mask

    @property
    def counts(self) -> dict[str, int]:
        """The objects of each class."""
        kinds, _, _ = objects.measured(self.objects, self.classes)
        counts, foreground = np.bincount(kinds, minlength=len(self.legend.names)), self.legend.foreground
        return dict(zip(self.legend.names[foreground], counts[foreground].tolist(), strict=True))

    def preview(self, section: Section) -> Preview:
        if self.legend.is_numbered:
            places = np.ravel_multi_index(section.places(), self.classes.shape)
            return Preview.of(section, self.objects.at(places))
        shown = self.classes[section.places()]
        return Preview.of(section, marks_of(shown, self.legend))

    def table(self) -> dict[str, list[Any]]:
        """A row for each object: its number, class, size and centre."""
        kinds, sizes, centres = objects.measured(self.objects, self.classes)
        columns = {
            "object": list(range(1, len(sizes) + 1)),
            "class": [self.legend.names[kind] for kind in kinds.tolist()],
            "size": sizes.tolist(),
        }
        if self.scene.spacing:
            measures = (sizes * np.prod(self.scene.spacing)).tolist()
            columns[f"size_mm{len(self.scene.spacing)}"] = [float(f"{measure:.6g}") for measure in measures]
        axes = _AXES[self.classes.ndim]
        columns |= {axis: centres[:, axes.index(axis)].round(2).tolist() for axis in reversed(axes)}
        if self.classes.ndim == 1:  # each object is one run
            columns |= {"start": self.objects.starts.tolist(), "end": self.objects.ends.tolist()}
        return columns

    def as_input(self) -> "Segmentation":
        """Itself, but for a log, whose steps go back to the rows that they came from."""
        if not isinstance(self.scene.item, LogSignal):
            return self
        return LogSegmentation(self.scene, self.legend, self.scene.item.by_row(self.classes, IGNORED))


class LogSegmentation(Segmentation):
    """It has a class for each row of a log, or `IGNORED` where the row lacks values."""

    @cached_property
    def objects(self) -> Runs:
        is_object = (self.classes >= self.legend.foreground.start) & (self.classes != IGNORED)
        return Runs.of(np.where(is_object, self.classes + 1, 0)).components()

    def codes(self) -> Array:
        """A masked array, if any row has no answer."""
        is_missing = self.classes == IGNORED
        codes = Segmentation(self.scene, self.legend, np.where(is_missing, 0, self.classes)).codes()
        return np.ma.masked_array(codes, is_missing) if is_missing.any() else codes
