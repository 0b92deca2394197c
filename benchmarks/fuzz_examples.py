"""Small, sound data sets in every layout that Striate's own code reads, for `fuzz` to damage."""

import base64
import io
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
import pydicom
import tifffile
from PIL import Image

from tests import sounds, toy_boxes, toy_logs, toy_masks

COUNT = 4  # samples
VOLUME = (8, 9, 10)


class Example(NamedTuple):
    source: Path
    targets: list[Path]  # the files to damage
    options: dict[str, Any]  # of `striate train`


_DETECT = {"task": "detect", "model": "convnet"}
_SEGMENT = {"task": "segment", "effort": "quick"}


def _boxes(write: Callable[..., Path], *patterns: str, folder: Path) -> Example:
    write(folder, toy_boxes.scenes({"train": COUNT, "val": 2}))
    return Example(folder, [path for pattern in patterns for path in sorted(folder.rglob(pattern))], _DETECT)


def _coco_outlines(folder: Path) -> Example:
    pictures = toy_boxes.scenes({"train": COUNT})["train"]
    document = toy_boxes.coco_document(pictures)
    for record in document["annotations"]:
        x, y, width, height = record["bbox"]
        record["segmentation"] = [[x, y, x + width, y + 2, x + width / 2, y + height]]
    document["annotations"][0]["segmentation"] = {"size": [56, 64], "counts": [600, 20, 36, 20, 2908]}
    document["annotations"][1]["segmentation"] = {"size": [56, 64], "counts": "hb0d0T10hi2"}
    for name, (picture, _) in pictures.items():
        toy_boxes.put(folder / f"{name}.png", picture)
    return Example(folder, [toy_boxes.put(folder / "train.json", json.dumps(document))], _SEGMENT)


def _labelme(options: dict[str, Any], folder: Path) -> Example:
    Image.new("L", (6, 5), 255).save(small_mask := io.BytesIO(), "PNG")
    shapes = [
        {"label": "a", "shape_type": "polygon", "points": [[3, 4], [30, 6], [20, 40]], "group_id": 1},
        {"label": "b", "shape_type": "rectangle", "points": [[35, 5], [50, 20]], "group_id": None},
        {"label": "b", "shape_type": "circle", "points": [[45, 40], [50, 45]]},
        {"label": "a", "shape_type": "mask", "points": [[2, 45], [7, 49]]},
    ]
    shapes[-1]["mask"] = base64.b64encode(small_mask.getvalue()).decode()
    for name, (picture, _) in toy_boxes.scenes({"train": COUNT})["train"].items():
        toy_boxes.put(folder / f"{name}.png", picture)
        document = {"shapes": shapes, "imagePath": f"{name}.png", "imageHeight": 56, "imageWidth": 64}
        toy_boxes.put(folder / f"{name}.json", json.dumps(document))
    return Example(folder, sorted(folder.glob("*.json"))[:1], options)


def _mask_table(folder: Path) -> Example:
    toy_masks.write_pairs(folder, range(COUNT), (16, 16))
    rows = [f"images/{n}.png,masks/{n}.png,P{n},{'train' if n else 'test'}" for n in range(COUNT)]
    table = toy_boxes.put(folder / "pairs.csv", "\n".join(["image,mask,patient,split", *rows]))
    return Example(table, [table], _SEGMENT)


def _run_length_table(folder: Path) -> Example:
    for number in range(COUNT):
        toy_masks.save(folder / "images" / f"{number}.png", toy_masks.blobs((16, 16), number)[0])
    rows = [f"{n}.png,{1 + n % 2},{20 + n} 5 36 5 52 5" for n in range(COUNT)]
    table = toy_boxes.put(folder / "train.csv", "\n".join(["ImageId,ClassId,EncodedPixels", *rows]))
    return Example(folder, [table], _SEGMENT)


def _colour_table(folder: Path) -> Example:
    toy_masks.write_pairs(folder, range(COUNT), (16, 16), codes=[[0, 0, 0], [255, 0, 0], [0, 128, 0]])
    table = toy_boxes.put(folder / "class_dict.csv", "name,r,g,b\nvoid,0,0,0\ncar,255,0,0\ntree,0,128,0\n")
    return Example(folder, [table], _SEGMENT)


def _write_nifti(path: Path, values: np.ndarray) -> None:
    nibabel.save(nibabel.Nifti1Image(values, np.diag([-1.5, 1, 2, 1])), path)


def _write_stack(path: Path, values: np.ndarray, **options: Any) -> None:
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um", "PhysicalSizeZ": 2}
    tifffile.imwrite(path, values, resolution=(2, 2), metadata=metadata, **options)


def _write_dicom(path: Path, values: np.ndarray) -> None:
    """A folder of slices."""
    path.mkdir()
    for number, plane in enumerate(values):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
        file.set_pixel_data(plane.astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
        file.SOPInstanceUID, file.RescaleSlope, file.RescaleIntercept = f"1.2.3.{number}", 1, 0
        file.PixelSpacing, file.ImagePositionPatient = [0.5, 0.5], [0, 0, 2 * number]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.save_as(path / f"{number}.dcm", enforce_file_format=True)


def _volumes(write: Callable[..., None], suffix: str, folder: Path) -> Example:
    for number in range(COUNT):
        pixels, classes = toy_masks.blobs(VOLUME, number, radius=3)
        for kind, values in ("imagesTr", pixels.astype(np.uint16)), ("labelsTr", classes):
            (folder / kind).mkdir(exist_ok=True)
            write(folder / kind / f"case{number}{suffix}", values)
    return Example(folder, sorted([*folder.glob("*/case0.*"), *folder.glob("*/case0/[01].dcm")]), _SEGMENT)


def _decathlon(folder: Path) -> Example:
    _volumes(_write_nifti, ".nii", folder)
    document = {"modality": {"0": "MRI"}, "labels": {"0": "background", "1": "bright", "2": "dark"}}
    return Example(folder, [toy_boxes.put(folder / "dataset.json", json.dumps(document))], _SEGMENT)


def _maps(folder: Path) -> Example:
    for number in range(COUNT):
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        values = np.random.default_rng(number).normal(size=(6, 7, 2)).astype(np.float32)
        options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib"}
        no_data = [(42113, "s", 0, "-9999")]
        tifffile.imwrite(folder / "ab"[number % 2] / f"{number}.tif", values, extratags=no_data, **options)
    return Example(folder, [folder / "a" / "0.tif"], {"model": "mlp"})


def _sounds(folder: Path) -> Example:
    random, kinds = np.random.default_rng(0), ["wav", "flac", "ogg", "mp3", "aiff", "au"]
    paths = [folder / sounds.NAMES[number % 2] / f"{number}.{kind}" for number, kind in enumerate(kinds)]
    for number, path in enumerate(paths):
        sounds.save(path, sounds.glide(number % 2, random, seconds=0.05))
    return Example(folder, paths, {"effort": "quick"})


def _small_log(seed: int = 0) -> pd.DataFrame:
    return toy_logs.log(160, episode=40, seed=seed)


def _log(change: Callable[[pd.DataFrame], pd.DataFrame], folder: Path, **options: Any) -> Example:
    change(_small_log()).to_csv(folder / "log.csv", index=False, **options)
    return Example(folder / "log.csv", [folder / "log.csv"], {"model": "mlp"})


def _dated(log: pd.DataFrame, **forms: str) -> pd.DataFrame:
    moments = pd.Timestamp("2024-03-01 23:59:00") + pd.to_timedelta(log.index, "s")
    return log.drop(columns="time").assign(**{name: moments.strftime(form) for name, form in forms.items()})


def _log_files(folder: Path) -> Example:
    for number in range(COUNT):
        _small_log(number)[:48].drop(columns="activity").to_csv(folder / f"take{number}.csv", index=False)
    rows = [f"take{number}.csv,{'ab'[number % 2]},P{number}" for number in range(COUNT)]
    listing = toy_boxes.put(folder / "labels.csv", "\n".join(["file,label,subject", *rows]))
    return Example(folder, [listing, folder / "take0.csv", folder / "take1.csv"], {"model": "mlp"})


# Each writes itself into an empty folder.
EXAMPLES: dict[str, Callable[..., Example]] = {
    "coco-boxes": partial(_boxes, toy_boxes.write_coco, "*.json"),
    "coco-outlines": _coco_outlines,
    "labelme-boxes": partial(_labelme, _DETECT),
    "labelme-outlines": partial(_labelme, _SEGMENT),
    "yolo": partial(_boxes, toy_boxes.write_yolo, "data.yaml", "tr00.txt"),
    "voc": partial(_boxes, toy_boxes.write_voc, "tr0[01].xml", "train.txt"),
    "box-table": partial(_boxes, toy_boxes.write_table, "*.csv"),
    "mask-table": _mask_table,
    "run-length-table": _run_length_table,
    "colour-table": _colour_table,
    "dataset.json": _decathlon,
    "nifti": partial(_volumes, _write_nifti, ".nii"),
    "nifti.gz": partial(_volumes, _write_nifti, ".nii.gz"),
    "imagej": partial(_volumes, partial(_write_stack, imagej=True), ".tif"),
    "ome": partial(_volumes, partial(_write_stack, ome=True), ".tif"),
    "geotiff": _maps,
    "dicom": partial(_volumes, _write_dicom, ""),
    "sound": _sounds,
    "log": partial(_log, lambda log: log.assign(subject=log.index // 80)),
    "log-iso": partial(_log, partial(_dated, timestamp="%Y-%m-%dT%H:%M:%S+01:00")),
    "log-dates": partial(_log, partial(_dated, date="%d/%m/%Y", time="%I:%M:%S %p"), sep=";", decimal=","),
    "log-calendar": partial(
        _log, partial(_dated, year="%Y", month="%m", day="%d", hour="%H", minute="%M", second="%S")
    ),
    "log-numbers": partial(_log, lambda log: log.drop(columns="activity").assign(target=log.x.abs())),
    "log-bare": partial(_log, lambda log: log, header=False, sep=" "),
    "log-files": _log_files,
}
