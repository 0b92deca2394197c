"""The boxes of one picture, as a file states them and then in the upright picture's pixels."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from striate.data.annotation import Annotation
from striate.data.formats import pictures, registry
from striate.data.samples import Array, Shape
from striate.data.scenes import Scene
from striate.errors import StriateError
from striate.graph.shapes import format_shape
from striate.text import excerpt

MOST_BOXES = 100_000  # in one picture
FRACTIONS = (1, 1)  # as a canvas: the numbers are fractions of the picture's sides
LARGEST_FRACTION = 1.5  # a box may overhang its picture; past this its numbers are pixels

_DECIMALS = 2  # of a pixel; so YOLO's six places give the very numbers of the other layouts
_LONGEST_NAME = 255
_FARTHEST = 2**32  # pixels; no picture is so large, and the areas of such boxes would overflow
_ASPECT_TOLERANCE = 0.02  # resizing rounds each side
_OVERHANG = 2  # pixels; tools that count from 1 let a box pass the edge by so much

# Finding a difficult object earns nothing, nor does missing it cost. A crowd is a region of unmarked objects.
Kind = Literal["plain", "difficult", "crowd"]


class Box(NamedTuple):
    name: str  # of its class
    corners: tuple[float, ...]  # left, top, right, bottom
    kind: Kind = "plain"

    @classmethod
    def checked(cls, name: Any, corners: Iterable[Any], kind: Kind = "plain") -> "Box":
        try:
            left, top, right, bottom = map(float, corners)
        except (TypeError, ValueError, OverflowError):
            raise StriateError(f"a box must be four numbers, not {excerpt(corners)}") from None
        if not are_coordinates([left, top, right, bottom]):
            raise StriateError(f"a box must be four finite coordinates, not {[left, top, right, bottom]}")
        # Whoever drags a box up or to the left gets its corners the other way round.
        in_order = min(left, right), min(top, bottom), max(left, right), max(top, bottom)
        return cls(class_name(name), in_order, kind)


def are_coordinates(numbers: Any) -> bool:
    return bool((np.abs(numbers) < _FARTHEST).all())


def class_name(name: Any) -> str:
    """With single spaces, and without the NULs that pad a fixed-width field."""
    is_missing = name is None or (isinstance(name, float) and math.isnan(name))
    words = [] if is_missing else str(name).replace("\0", " ").split()
    if not words:
        raise StriateError("an object has no class")
    text = unicodedata.normalize("NFC", " ".join(words))
    if len(text) > _LONGEST_NAME:
        raise StriateError(f"an object's class has a name of more than {_LONGEST_NAME} characters")
    return text


@dataclass(frozen=True, eq=False)
class Boxes(Annotation):
    boxes: tuple[Box, ...] = ()
    canvas: Shape | None = None  # the height and width that the numbers refer to, if the file says
    loaded_shape: Shape = ()  # of its picture, once that has been loaded
    dropped: int = 0  # those that loading found to have no area in the picture

    @classmethod
    def of(cls, boxes: Iterable[Box], canvas: Shape | None = None) -> "Boxes":
        listed = tuple(boxes)
        if len(listed) > MOST_BOXES:
            raise StriateError(f"it has more than the limit of {MOST_BOXES:,} boxes")
        return cls(listed, canvas)

    @property
    def corners(self) -> Array:
        return np.array([box.corners for box in self.boxes], np.float64).reshape(-1, 4)

    def key(self) -> Any:
        return self.boxes, self.canvas

    def decode(self, source_shape: Shape, item: Any) -> Array:
        height, width = source_shape
        corners = _in_pixels(self.corners, self.canvas, source_shape, item)
        is_outside = (corners[:, 0] >= width) | (corners[:, 1] >= height)
        if len(corners) and is_outside.all():
            raise StriateError(f"all its boxes lie outside its {width}x{height} pixels")
        return corners

    def loaded(self, scene: Scene, decoded: Array | None) -> "Boxes":
        """Clipped to the picture, and in an order that does not depend on the file's."""
        assert decoded is not None
        height, width = scene.source_shape[:2]
        corners = np.clip(decoded, 0, [width, height, width, height]).round(_DECIMALS)
        has_area = (corners[:, 2:] - corners[:, :2]).min(1) > 0
        moved = [
            box._replace(corners=tuple(row)) for box, row in zip(self.boxes, corners.tolist(), strict=True)
        ]
        kept = sorted(box for box, is_kept in zip(moved, has_area, strict=True) if is_kept)
        return replace(
            self, boxes=tuple(kept), canvas=None, loaded_shape=scene.shape, dropped=len(moved) - len(kept)
        )


def _in_pixels(corners: Array, canvas: Shape | None, size: Shape, item: Any) -> Array:
    """A stated size that is not the picture's shows how the picture has changed since it was marked."""
    if canvas is None or canvas == size or not len(corners):
        return corners
    down, across = np.divide(size, canvas)
    scaled = corners * [across, down, across, down]
    if canvas == FRACTIONS:
        return scaled
    fit_only_the_picture = _fit(corners, size) and not _fit(corners, canvas)
    if _have_one_aspect(canvas, size):
        return corners if fit_only_the_picture else scaled
    orientation = _orientation(item)
    if pictures.is_sideways(orientation) and _have_one_aspect(canvas[::-1], size):
        return _in_pixels(turned(corners, canvas, orientation), canvas[::-1], size, item)
    are_sides_swapped = canvas == size[::-1] and _fit(corners, size)  # a common slip of converters
    if fit_only_the_picture or are_sides_swapped:
        return corners
    raise StriateError(
        f"its boxes were drawn on {format_shape(canvas[::-1])} pixels, but it has {format_shape(size[::-1])}"
    )


def turned(corners: Array, stored: Shape, orientation: int) -> Array:
    """Boxes on a picture as it is stored, moved as `pictures.upright` moves its pixels."""
    (height, width), (left, top, right, bottom) = stored, corners.T
    if orientation in (2, 3, 7, 8):
        left, right = width - right, width - left
    if orientation in (3, 4, 6, 7):
        top, bottom = height - bottom, height - top
    if pictures.is_sideways(orientation):
        return np.stack([top, left, bottom, right], axis=1)
    return np.stack([left, top, right, bottom], axis=1)


def _have_one_aspect(first: Shape, second: Shape) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < _ASPECT_TOLERANCE


def _fit(corners: Array, size: Shape) -> bool:
    return bool((corners[:, 2:] <= np.add(size[::-1], _OVERHANG)).all())


def _orientation(item: Any) -> int:
    if not isinstance(item, Path):
        return 1
    try:
        with registry.reasons(), item.open("rb") as file:
            return pictures.orientation_of(pictures.opened(file))
    except StriateError:  # a format that Pillow does not read, and so one with no EXIF
        return 1
