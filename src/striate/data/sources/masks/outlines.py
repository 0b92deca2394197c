"""Outlines in COCO's JSON, or in LabelMe's, which has a file for each picture."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.annotation import Annotation, objects
from striate.data.formats import pictures, registry
from striate.data.names import is_media, suffix
from striate.data.outlines import Outline, Outlines
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.schema import Schema
from striate.data.sources.boxes import coco
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.masks.folders import annotated_dataset
from striate.errors import StriateError
from striate.text import counted, excerpt

_MOST_BYTES = 1 << 28  # a file of LabelMe's may hold a copy of its picture
_IGNORED_NAMES = ("__ignore__", "_ignore_", "ignore")
_CIRCLE_CORNERS = 64
_WITH_NO_AREA = ("point", "points", "line", "linestrip")


def of_coco(splits: coco.Splits) -> Dataset:
    """A crowd is ignored, as COCO's own scores ignore it. So is the box of an object that has no outline."""
    everything = [each for some in splits.values() for picture in some for each in picture.objects]
    if not any(each.segmentation for each in everything):
        raise StriateError("its objects have boxes but no outlines, so they are data for --task detect")
    parts = {}
    for split, some in splits.items():
        labels = objects(Outlines(_coco_outlines(picture.objects), picture.size) for picture in some)
        is_labelled = any(picture.objects for picture in some)
        parts[split] = Samples(
            [x.item for x in some], labels if is_labelled else None, [x.name for x in some]
        )
    unknown = sum(each.is_crowd or not each.segmentation for each in everything)
    notes = [f"the pixels of {counted(unknown, 'object')} that are crowds or have no outline are ignored"]
    return Dataset(parts, notes if unknown else [], Schema(), "masks")


def _coco_outlines(found: list[coco.Object]) -> tuple[Outline, ...]:
    ignored = [
        Outline(None, x.segmentation or _box(x.bbox)) for x in found if x.is_crowd or not x.segmentation
    ]
    return *ignored, *(Outline(x.name, x.segmentation) for x in found if x.segmentation and not x.is_crowd)


def _box(bbox: Any) -> list[list[float]]:
    try:
        left, top, width, height = map(float, bbox)
    except (TypeError, ValueError):
        return []
    return [_rectangle(left, top, left + width, top + height)]


def _rectangle(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def read_labelme(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    """Each file goes with the picture of its name: the one in its own folder, or else the only one."""
    photos = [entry for entry in files if is_media(entry[-1])]
    by_place = {(entry[:-1], stem(entry[-1])): entry for entry in photos}
    by_name: dict[str, Entry | None] = {}
    for entry in photos:
        by_name[stem(entry[-1])] = None if stem(entry[-1]) in by_name else entry
    labels: dict[Entry, Annotation] = {}
    for entry in files:
        photo = by_place.get((entry[:-1], stem(entry[-1]))) or by_name.get(stem(entry[-1]))
        if suffix(entry[-1]) == ".json" and photo:
            with naming_errors(shown(entry)):
                if outlines := _labelme_file(root.joinpath(*entry)):
                    labels[photo] = outlines
    return annotated_dataset(root, files, photos, labels, hints, []) if labels else None


def _labelme_file(path: Path) -> Outlines | None:
    """None if it is other JSON."""
    if path.stat().st_size > _MOST_BYTES:
        raise StriateError("it is larger than the limit of 256 MiB")
    try:
        content = path.read_bytes()
        document = json.loads(content) if b"shapes" in content.replace(b"\0", b"") else None
        if not isinstance(document, dict) or "shapes" not in document:
            return None
        size = int(document.get("imageHeight") or 0), int(document.get("imageWidth") or 0)
        return Outlines(_labelme_outlines(document["shapes"]), size if min(size) > 1 else None)
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise StriateError(f"not LabelMe's JSON, or damaged ({excerpt(error)})") from None


def _labelme_outlines(shapes: list[dict[str, Any]]) -> tuple[Outline, ...]:
    """Polygons of one label and one group are one object."""
    outlines: dict[Any, Outline] = {}
    for number, shape in enumerate(shapes):
        kind, name, group = shape.get("shape_type") or "polygon", str(shape["label"]), shape.get("group_id")
        if kind in _WITH_NO_AREA:
            continue
        label = None if name in _IGNORED_NAMES else name
        if kind == "mask":
            outlines[number] = Outline(label, _small_mask(shape))
        else:
            key = number if group is None else (name, group)
            outlines.setdefault(key, Outline(label, [])).shape.append(_polygon(kind, shape["points"]))
    return tuple(outlines.values())


def _polygon(kind: str, points: Any) -> list[float]:
    corners = np.array(points, np.float64).reshape(-1, 2)
    if kind == "rectangle":
        return _rectangle(*corners.min(0).tolist(), *corners.max(0).tolist())
    if kind == "circle":  # its centre, and a point on it
        angles = np.linspace(0, math.tau, _CIRCLE_CORNERS, endpoint=False)
        corners = corners[0] + math.dist(*corners) * np.stack([np.cos(angles), np.sin(angles)], 1)
    return list(corners.ravel().tolist())


def _small_mask(shape: dict[str, Any]) -> dict[str, Any]:
    with registry.reasons():
        picture = pictures.opened(io.BytesIO(base64.b64decode(shape["mask"])))
        pixels = np.asarray(picture.convert("L")) > 0
    corner = [round(place) for place in shape["points"][0]]
    return {"corner": corner, "size": pixels.shape, "bits": np.packbits(pixels).tobytes()}
