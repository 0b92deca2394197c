"""Boxes that a Python caller holds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from striate.data.annotation import objects
from striate.data.boxes import Box, Boxes
from striate.data.samples import Array, naming_errors
from striate.data.sources.boxes.marked import UNNAMED_CLASS
from striate.errors import StriateError

_FORMS = (
    'a picture\'s boxes must be rows of (left, top, right, bottom, label), or {"boxes": ..., "labels": ...}, '
    'or a list of {"box": ..., "label": ...}'
)


def as_annotations(labels: Any) -> Array:
    """One `Boxes` for each picture's own, which may be as torchvision takes them or `predict` gives them."""
    if isinstance(labels, str | Mapping) or not isinstance(labels, Iterable):
        raise StriateError(f"the boxes must be a list with an entry for each picture: {_FORMS}")
    annotations = []
    for number, given in enumerate(labels, 1):
        with naming_errors(f"picture {number}"):
            try:
                annotations.append(given if isinstance(given, Boxes) else Boxes.of(_boxes(given)))
            except StriateError:
                raise
            except (LookupError, TypeError, ValueError):
                raise StriateError(_FORMS) from None
    return objects(annotations)


def _boxes(given: Any) -> list[Box]:
    if given is None:
        return []
    if hasattr(given, "boxes") and hasattr(given, "labels"):
        given = {"boxes": given.boxes, "labels": given.labels}
    if not isinstance(given, Mapping):
        return list(map(_box, _plain(given)))
    if "labels" not in given:
        return _boxes(given["boxes"])
    pairs = zip(_plain(given["labels"]), _plain(given["boxes"]), strict=True)
    return [Box.checked(_name(label), corners) for label, corners in pairs]


def _box(row: Any) -> Box:
    if isinstance(row, Mapping):
        return Box.checked(_name(row.get("label", UNNAMED_CLASS)), row["box"])
    if len(row) == 2:
        label, corners = row if np.ndim(row[1]) else row[::-1]
        return Box.checked(_name(label), corners)
    if len(row) == 4:
        return Box.checked(UNNAMED_CLASS, row)
    if isinstance(row[0], str) and not isinstance(row[-1], str):
        return Box.checked(row[0], row[1:])
    return Box.checked(_name(row[-1]), row[:-1])


def _plain(values: Any) -> list[Any]:
    """Of an array, a tensor or a list."""
    return np.asarray(values).tolist() if hasattr(values, "__array__") else list(values)


def _name(label: Any) -> Any:
    """In an array of floats, the class 2 is 2.0."""
    return int(label) if isinstance(label, float | np.floating) and float(label).is_integer() else label
