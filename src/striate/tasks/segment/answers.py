"""A predicted mask."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from striate import data
from striate.graph import Array
from striate.tasks.segment import objects
from striate.tasks.segment.drawing import Preview, Section, marks_of
from striate.tasks.segment.legend import Legend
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
        """The mask as the training masks were: values, colours along a last axis, or objects' numbers."""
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
        return columns | {axis: centres[:, axes.index(axis)].round(2).tolist() for axis in reversed(axes)}
