"""LabelMe's JSON, a file a picture. Each shape is read as a polygon, and its box is the one around that."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.data.boxes import Box, Boxes, are_coordinates
from striate.data.samples import Array, Shape
from striate.errors import StriateError
from striate.text import excerpt

_MOST_BYTES = 1 << 28  # it may hold a copy of the picture
_CIRCLE_CORNERS = 64


class Drawn(NamedTuple):
    label: Any
    kind: str  # LabelMe's `shape_type`
    corners: Array  # (count, 2), as x and y
    group: str | None  # the shapes of one label and one group are one object
    mask: Any  # of the kind "mask": a PNG in base 64, which starts at the first corner


def read_shapes(path: Path) -> tuple[list[Drawn], Shape | None]:
    """Also the size of the picture, if the file states it."""
    if path.stat().st_size > _MOST_BYTES:
        raise StriateError("it is larger than the limit of 256 MiB")
    try:
        document = json.loads(path.read_bytes())
        size = int(document.get("imageHeight") or 0), int(document.get("imageWidth") or 0)
        return list(map(_drawn, document["shapes"])), size if min(size) > 1 else None
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise StriateError(f"not LabelMe's JSON, or damaged ({excerpt(error)})") from None


def read_boxes(path: Path) -> Boxes:
    shapes, size = read_shapes(path)
    return Boxes.of([Box.checked(x.label, [*x.corners.min(0), *x.corners.max(0)]) for x in shapes], size)


def rectangle(left: float, top: float, right: float, bottom: float) -> Array:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def _drawn(shape: dict[str, Any]) -> Drawn:
    kind, group = str(shape.get("shape_type") or "polygon"), shape.get("group_id")
    corners = np.array(shape["points"], np.float64)
    if not are_coordinates(corners):
        raise ValueError("a point is not two finite numbers of pixels")
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    if kind == "rectangle":
        corners = rectangle(left, top, right, bottom)
    elif kind == "circle":  # its centre, and a point on it
        angles = np.linspace(0, math.tau, _CIRCLE_CORNERS, endpoint=False)
        corners = corners[0] + math.dist(*corners) * np.stack([np.cos(angles), np.sin(angles)], 1)
    return Drawn(shape["label"], kind, corners, None if group is None else str(group), shape.get("mask"))
