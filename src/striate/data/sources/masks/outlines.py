"""Outlines in COCO's JSON, or in LabelMe's, which has a file for each picture."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.annotation import objects
from striate.data.boxes import class_name
from striate.data.formats import pictures, registry
from striate.data.masks import Reading
from striate.data.names import is_media
from striate.data.outlines import Bitmap, Outline, Outlines
from striate.data.samples import Dataset, Hints, Samples, naming_errors
from striate.data.schema import Schema
from striate.data.sources.boxes import coco, labelme, sidecars
from striate.data.sources.folders import Entry
from striate.data.sources.masks.folders import annotated_dataset
from striate.errors import StriateError
from striate.text import counted

_IGNORED_NAMES = ("__ignore__", "_ignore_", "ignore")
_WITH_NO_AREA = ("point", "points", "line", "linestrip")


def of_coco(splits: coco.Splits, hints: Hints) -> Dataset:
    """A crowd is ignored, as COCO's own scores ignore it. So is the box of an object that has no outline."""
    everything = [each for some in splits.values() for picture in some for each in picture.objects]
    if not any(each.segmentation for each in everything):
        raise StriateError("its objects have boxes but no outlines, so they are data for --task detect")
    parts = {}
    for split, some in splits.items():
        labels = objects(Outlines(_coco_outlines(x.objects), x.size, Reading(hints.masks)) for x in some)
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
    drawn = [Outline(class_name(x.name), x.segmentation) for x in found if x.segmentation and not x.is_crowd]
    return *ignored, *drawn


def _box(bbox: Any) -> list[Any]:
    try:
        left, top, width, height = map(float, bbox)
    except (TypeError, ValueError):
        return []
    return [labelme.rectangle(left, top, left + width, top + height).tolist()]


def read_labelme(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    photos = [entry for entry in files if is_media(entry[-1])]
    labels = {}
    for photo, path in sidecars.recognised(root, files, photos, ".json").items():
        with naming_errors(path.name):
            shapes, size = labelme.read_shapes(path)
            labels[photo] = Outlines(_labelme_outlines(shapes), size, Reading(hints.masks))
    return annotated_dataset(root, files, photos, labels, hints, []) if labels else None


def _labelme_outlines(shapes: list[labelme.Drawn]) -> tuple[Outline, ...]:
    outlines: dict[Any, Outline] = {}
    for number, shape in enumerate(shapes):
        name = None if shape.label in _IGNORED_NAMES else class_name(shape.label)
        if shape.kind == "mask":
            outlines[number] = Outline(name, _small_mask(shape))
        elif shape.kind not in _WITH_NO_AREA:
            key = number if shape.group is None else (name, shape.group)
            outlines.setdefault(key, Outline(name, [])).shape.append(shape.corners.tolist())
    return tuple(outlines.values())


def _small_mask(shape: labelme.Drawn) -> Bitmap:
    with registry.reasons():
        picture = pictures.opened(io.BytesIO(base64.b64decode(shape.mask)))
        pixels = np.asarray(picture.convert("L")) > 0
        left, top = map(round, shape.corners[0].tolist())
    return Bitmap(left, top, pixels.shape, np.packbits(pixels).tobytes())
