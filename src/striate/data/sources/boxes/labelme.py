"""LabelMe's JSON, a file a picture. A shape that is no rectangle gives the box around it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.boxes import Box, Boxes
from striate.errors import StriateError
from striate.text import excerpt

_MOST_BYTES = 1 << 28  # it may hold a copy of the picture


def read_boxes(path: Path) -> Boxes:
    if path.stat().st_size > _MOST_BYTES:
        raise StriateError("it is larger than the limit of 256 MiB")
    try:
        document = json.loads(path.read_bytes())
        size = int(document.get("imageHeight") or 0), int(document.get("imageWidth") or 0)
        boxes = list(map(_box, document["shapes"]))
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise StriateError(f"not LabelMe's JSON, or damaged ({excerpt(error)})") from None
    return Boxes.of(boxes, size if min(size) > 1 else None)


def _box(shape: dict[str, Any]) -> Box:
    points = np.array(shape["points"], np.float64)
    if shape.get("shape_type") == "circle":  # its centre, and a point on it
        radius = np.hypot(*(points[1] - points[0]))
        points = points[0] + [[-radius], [radius]]
    return Box.checked(shape["label"], [*points.min(0), *points.max(0)])
