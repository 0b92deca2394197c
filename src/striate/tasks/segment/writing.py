"""A predicted mask as a file of its input's kind, beside a table of its objects."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.formats import dicom, nifti, tiff, tiff_geometry
from striate.data.formats.channel_files import ChannelFiles
from striate.data.formats.masks import unpacked
from striate.files import OutputFolder
from striate.graph import Array
from striate.tasks.segment.answers import LogSegmentation, Segmentation
from striate.tasks.segment.drawing import COLOURS
from striate.tasks.segment.runs import TooManyRuns
from striate.text import spreadsheet_cell

_FASTEST_COMPRESSION = 1


def write(answer: Segmentation, name: str, folder: OutputFolder) -> Segmentation:
    """The answer, with the paths of its files. A mask that is all specks gets no table."""
    answer, item = answer.as_input(), answer.scene.item
    if isinstance(item, ChannelFiles):
        name, item = str(item.paths[0].with_name(item.name)), item.paths[0]
    source = item if isinstance(item, Path) else None
    suffix, base = _suffix(answer, source), folder.claim(name)
    mask = folder.path / f"{base}{suffix}"
    if source and suffix in (*dicom.SUFFIXES, ""):
        for slice_name, dataset in dicom.mask_files(_numbers(answer), source).items():
            with folder.writing(mask.name if suffix else f"{base}/{slice_name}") as path:
                dataset.save_as(path, enforce_file_format=True)
    else:
        with folder.writing(mask.name) as path:
            _write_mask(answer, path, suffix, source)
    try:
        columns = answer.table()
    except TooManyRuns:
        return replace(answer, mask_file=mask)
    with folder.writing(f"{base}.objects.csv") as path:
        _write_table(path, columns | {"class": map(spreadsheet_cell, columns["class"])})
    return replace(answer, mask_file=mask, table_file=folder.path / f"{base}.objects.csv")


def _write_table(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def _suffix(answer: Segmentation, source: Path | None) -> str:
    """That of the input, if its format can hold the values exactly. A DICOM series is a folder, with none."""
    if isinstance(answer, LogSegmentation):
        return ".csv"
    if source is None:
        return ".npy"
    if dicom.is_series(source):
        return ""
    for suffix in (*nifti.SUFFIXES, *dicom.SUFFIXES, *tiff.FORMAT.suffixes, ".npy"):
        if source.name.lower().endswith(suffix):
            return suffix
    largest = answer.objects.values.max(initial=0) if answer.legend.is_numbered else answer.legend.codes[-1]
    fits_png = largest <= np.iinfo(np.uint16).max or answer.legend.is_coloured
    return ".png" if answer.classes.ndim == 2 and fits_png and answer.legend.codes[0] >= 0 else ".tif"


def _numbers(answer: Segmentation) -> Array:
    """For a format that has no colours."""
    return answer.classes if answer.legend.is_coloured else answer.codes()


def _write_mask(answer: Segmentation, path: Path, suffix: str, source: Path | None) -> None:
    if source and suffix in nifti.SUFFIXES:
        nifti.write_like(path, _numbers(answer), source)
    elif suffix == ".csv":
        labels = answer.codes().tolist()
        cells = {label: spreadsheet_cell(label) if isinstance(label, str) else label for label in set(labels)}
        _write_table(path, {"row": range(len(labels)), "label": map(cells.get, labels)})
    elif suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, answer.codes())
    elif suffix == ".png":
        _picture(answer).save(path, "PNG", compress_level=_FASTEST_COMPRESSION)
    else:
        tiff_geometry.write_like(path, answer.codes(), answer.classes.ndim, source, _palette(answer))


def _palette(answer: Segmentation) -> Array | None:
    """That of the training masks. Classes that came as outlines would all look black without one."""
    legend = answer.legend
    if legend.is_named:
        return np.concatenate([np.zeros((1, 3), np.uint8), np.resize(COLOURS, (len(legend.codes) - 1, 3))])
    is_indexed = legend.palette and not legend.is_numbered and legend.codes[-1] <= 255
    return unpacked(np.array(legend.palette)) if is_indexed else None


def _picture(answer: Segmentation) -> Any:
    from PIL import Image

    if answer.legend.is_coloured:  # by way of indices, which take a quarter of the memory
        picture = Image.fromarray(answer.classes)
        picture.putpalette(answer.legend.table.tobytes())
        return picture.convert("RGB")
    picture = Image.fromarray(answer.codes())
    if (palette := _palette(answer)) is not None:
        picture.putpalette(palette.tobytes())
    return picture
