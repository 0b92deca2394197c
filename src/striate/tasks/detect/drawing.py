"""Detections drawn over their pictures."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from striate import data
from striate.data.scene_decoding import decode
from striate.data.units import Units
from striate.files import OutputFolder
from striate.graph import Array
from striate.report.outlines import COLOURS, Outline, as_picture, outlined
from striate.tasks.detect.objects import Detections, scaled
from striate.tasks.detect.search import resized
from striate.text import printable

LARGEST_SIDE = 8192  # pixels

_JPEG_QUALITY = 90


def by_class(boxes: Array, labels: Array, texts: Iterable[str] | None = None) -> list[Outline]:
    captions = [""] * len(labels) if texts is None else texts
    return [
        Outline(box, COLOURS[label % len(COLOURS)], text)
        for box, label, text in zip(boxes, labels.tolist(), captions, strict=True)
    ]


def labelled(found: Detections, names: Sequence[Any]) -> list[Outline]:
    pairs = zip(found.labels.tolist(), found.probabilities.tolist(), strict=True)
    texts = [f"{printable(names[label])} {probability:.0%}" for label, probability in pairs]
    return by_class(found.boxes, found.labels, texts)


def over_scene(scene: data.Scene, outlines: Iterable[Outline], side: int) -> Image.Image:
    """Over the pixels that the network sees, in a picture whose longer side is as given."""
    return _over(resized(scene, side), scene, outlines)


def over_source(scene: data.Scene, outlines: Iterable[Outline]) -> Image.Image:
    """Over the picture at its own size, up to `LARGEST_SIDE`."""
    channels = scene.pixels.shape[-1]
    units: Units = "bytes" if scene.pixels.dtype == np.uint8 else "raw"
    unzoomed = data.Tiling((1, 1, channels), units=units, longest=LARGEST_SIDE)
    decoded = decode(scene.item, unzoomed)
    return _over(np.concatenate(list(decoded.slabs)).reshape(*decoded.shape, -1), scene, outlines)


def save(picture: Image.Image, name: str, folder: OutputFolder) -> Path:
    """Under its input's name: as a JPEG if that was one, and otherwise as a PNG."""
    is_photo = Path(name).suffix.lower() in (".jpg", ".jpeg")
    suffix, kind = (".jpg", "JPEG") if is_photo else (".png", "PNG")
    file = folder.claim(name) + suffix
    with folder.writing(file) as path:
        picture.save(path, kind, quality=_JPEG_QUALITY)
    return folder.path / file


def _over(pixels: Array, scene: data.Scene, outlines: Iterable[Outline]) -> Image.Image:
    factors = np.divide(pixels.shape[:-1], scene.source_shape)
    return outlined(as_picture(pixels), (each._replace(box=scaled(each.box, factors)) for each in outlines))
