"""Masks drawn over their samples. A volume is shown by the slice that holds most of its objects."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from striate import data
from striate.data.cache import release
from striate.graph import Array, Shape
from striate.report import outlines
from striate.report.canvas import grid, plot
from striate.report.pictures import filled
from striate.tasks.segment.legend import IGNORED, Legend

COLOURS = np.array([ImageColor.getrgb(colour) for colour in outlines.COLOURS], np.uint8)

_OPACITY = 0.35
_OUTLIERS = 0.001  # the fraction of the values, at each end, that may be shown as black or white
_MOST_LINES = 4  # channels of a signal
_PAPER, _IGNORED_GREY = 242, 128  # levels of grey


class Section(NamedTuple):
    """The pixels of a source that a picture shows."""

    shape: Shape  # of the source
    slice: int  # of a volume
    size: int  # the longer side

    def places(self, shape: Shape | None = None) -> tuple[Array, ...]:
        """Into the source, or into an array of another shape that covers the same space."""
        plane = self.shape[-2:]
        counts = [max(1, round(self.size * length / max(plane))) for length in plane]
        fractions = [(np.arange(count) + 0.5) / count for count in counts]
        if len(self.shape) == 3:
            fractions.insert(0, np.array([(self.slice + 0.5) / self.shape[0]]))
        return np.ix_(
            *((x * length).astype(int) for x, length in zip(fractions, shape or self.shape, strict=True))
        )

    def cut(self, values: Array) -> Array:
        shown = values[self.places(values.shape[: len(self.shape)])]
        release(values)
        return shown[0] if len(self.shape) == 3 else shown


class Preview(NamedTuple):
    """A section of a mask, compressed, since scores keep two for each sample."""

    section: Section
    shape: Shape
    content: bytes

    @classmethod
    def of(cls, section: Section, shown: Array) -> "Preview":
        """From the mask at `section.places()`."""
        return cls(section, shown.shape[-2:], zlib.compress(shown.astype(np.int32).tobytes(), 1))

    def drawn(self, scene: data.Scene) -> Image.Image:
        marks = np.frombuffer(zlib.decompress(self.content), np.int32).reshape(self.shape)
        return overlaid(self.section.cut(scene.pixels), marks)


def marks_of(classes: Array, legend: Legend) -> Array:
    """What `overlaid` takes."""
    marks = classes.astype(np.int32) + (0 if legend.has_background else 1)
    return np.where(classes == IGNORED, -1, marks)


def overlaid(pixels: Array, marks: Array) -> Image.Image:
    """Each positive mark gets a colour, with its edge in full. What is below 0 is greyed."""
    colours = np.where(marks[..., None] > 0, COLOURS[(marks - 1) % len(COLOURS)], _IGNORED_GREY)
    levels = _levels(pixels)
    if marks.ndim == 1:
        backdrop = np.where(marks[:, None] != 0, (colours + _PAPER) / 2, _PAPER)
        return plot(
            levels[:, :_MOST_LINES], (len(marks), math.ceil(len(marks) / 3)), zero=-1, backdrop=backdrop
        )
    padded = np.pad(marks, 1, "edge")
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    is_edge = (marks > 0) & (np.array(neighbours) != marks).any(0)
    opacity = np.select([is_edge, marks != 0], [1, _OPACITY], 0)[..., None]
    photo = 255 * (levels if levels.shape[-1] == 3 else levels[..., :1])
    return Image.fromarray(np.rint(photo + (colours - photo) * opacity).astype(np.uint8))


def _levels(pixels: Array) -> Array:
    """From 0 to 1. Colour photos stay as they are, and anything else is stretched."""
    if pixels.dtype == np.uint8 and pixels.shape[-1] == 3 and np.ptp(pixels, axis=-1).any():
        return pixels / 255
    values = filled(pixels)
    low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], axis=0 if values.ndim == 2 else None)
    return ((values - low) / np.where(high > low, high - low, 1)).clip(0, 1)


def side_by_side(pictures: list[Image.Image]) -> Array:
    """Wide ones go one above the other."""
    is_wide = pictures[0].width > 1.5 * pictures[0].height
    return np.asarray(grid(pictures, 1 if is_wide else len(pictures)))
