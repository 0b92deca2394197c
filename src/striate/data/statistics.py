"""A quick look at raw samples, from which a network and an input size can be chosen."""

from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from striate.data.formats import pictures, video
from striate.data.names import is_video
from striate.data.samples import KINDS, Samples, Shape
from striate.data.units import Extent, Units
from striate.errors import StriateError
from striate.text import listed

_ENOUGH_FILES = 256


@dataclass(frozen=True)
class Survey:
    shape: Shape  # the median size of each axis of space, then the channels
    uniform: bool  # whether every sample that was looked at has that size
    units: Units
    files: bool  # whether there are pictures or clips to decode

    @property
    def rank(self) -> int:
        return len(self.shape) - 1


def survey(samples: Samples) -> Survey:
    """Arrays are measured in full. Of files, only some evenly spread headers are read."""
    items = samples.items
    if isinstance(items, list):
        arrays = [item for item in items if isinstance(item, np.ndarray)]
        shapes = [array.shape for array in arrays] if len(arrays) == len(items) else _some_shapes(samples)
        files = len(arrays) < len(items)
    else:
        arrays, shapes, files = [items], [items.shape[1:]], False
    if len(ranks := {len(shape) - 1 for shape in shapes}) > 1:
        kinds = " and ".join(f"{KINDS[rank]}s".replace("volumes", "clips") for rank in sorted(ranks))
        raise StriateError(f"the samples mix {kinds}, but a model takes one kind")
    *lengths, channels = zip(*shapes, strict=True)
    units: Units = "bytes" if files else "raw" if ranks == {1} else Extent.of(arrays).units
    uniform = len({shape[:-1] for shape in shapes}) == 1
    return Survey((*map(median_low, lengths), max(channels)), uniform, units, files)


def _some_shapes(samples: Samples) -> list[Shape]:
    # A few clips among photos, as phones leave them, are passed over here and reported when they are loaded.
    clips = [row for row, item in enumerate(samples.items) if is_video(item)]
    rows = clips if 2 * len(clips) > len(samples) else sorted(set(range(len(samples))) - set(clips))
    shapes, problems = [], []
    for place in np.linspace(0, len(rows) - 1, min(len(rows), _ENOUGH_FILES)).astype(int):
        try:
            shapes.append(_shape(samples.items[rows[place]]))
        except StriateError as error:
            problems.append(f"{samples.name(rows[place])} ({error})")
    if not shapes:
        raise StriateError(f"none of the files can be read: {listed(problems, 3)}")
    return shapes


def _shape(item: Any) -> Shape:
    if isinstance(item, StriateError):
        raise item
    if isinstance(item, np.ndarray):
        return item.shape
    return video.native_shape(item) if is_video(item) else pictures.native_shape(item)
