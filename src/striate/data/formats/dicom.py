"""DICOM, through pydicom: one file, or a folder whose files are the slices of one volume.

Such a folder stands among the samples as `FOLDER.series`, a path at which there is no file.
"""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from striate.data.formats.base import Content, Format, Header, Request, require_few_values
from striate.data.formats.orientation import Orientation
from striate.errors import StriateError
from striate.graph import Array, Shape

SUFFIXES = (".dcm", ".dicom", ".ima")
SERIES_SUFFIX = ".series"

_PREAMBLE_BYTES, _SIGNATURE = 128, b"DICM"
_UNEVENNESS = 0.1  # of the usual gap between slices; a missing slice doubles it
_TO_NIFTIS_AXES = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's run to the left and the back
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
# What a mask's slice keeps of the scan's, so that a viewer lays the one over the other.
_KEPT_TAGS = (
    *("PatientID", "PatientName", "StudyInstanceUID", "StudyDate", "StudyTime", "FrameOfReferenceUID"),
    *("InstanceNumber", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
    *("SpecificCharacterSet", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)


class _Stack(NamedTuple):
    """Slices or frames, and where they lie."""

    order: list[int]  # along their normal
    shape: Shape  # slices, rows, columns and channels
    orientation: Orientation | None  # None for a projection or a clip, which is shown as it is stored
    pixel_spacing: tuple[float, ...] | None

    @property
    def header(self) -> Header:
        count, *plane, channels = self.shape
        depth: Any = "bytes" if channels == 3 else "values"
        if self.orientation:
            shape = *self.orientation.upright_shape(self.shape), channels
            return Header(shape, depth, spacing=self.orientation.spacing(self.shape))
        if count == 1:
            return Header((*plane, channels), depth, spacing=self.pixel_spacing)
        return Header(self.shape, depth)

    def upright(self, slices: Array) -> Array:
        return self.orientation.upright(slices) if self.orientation else slices.reshape(self.header.shape)

    def stored(self, upright: Array) -> Array:
        """In the order of the files or frames."""
        slices = self.orientation.stored(upright, self.shape) if self.orientation else upright
        return slices.reshape(self.shape[:-1])[np.argsort(self.order)]


def is_series(path: Any) -> bool:
    return isinstance(path, Path) and path.suffix == SERIES_SUFFIX and os.path.isdir(path.with_suffix(""))  # noqa: PTH112


def series_among(folder: Path, names: Sequence[str]) -> list[str]:
    """Those of a folder's files that are slices, if the first and the last are of one series."""
    slices = _slice_names(folder, names)
    if len(slices) < 2 or not find_spec("pydicom"):
        return []
    try:
        first, last = (_dataset(folder / name, has_pixels=False) for name in (slices[0], slices[-1]))
        is_elsewhere = first.ImagePositionPatient != last.ImagePositionPatient
        return slices if first.SeriesInstanceUID == last.SeriesInstanceUID and is_elsewhere else []
    except Exception:  # reading each file on its own will say what is wrong
        return []


def as_series(folder: Path) -> Path | None:
    """The path that stands for this folder, if it holds a series."""
    with suppress(OSError, ValueError):
        series = Path(f"{folder.resolve()}{SERIES_SUFFIX}")
        if series_among(folder, [path.name for path in files_of(series)]):
            return series
    return None


def files_of(series: Path) -> list[Path]:
    folder = series.with_suffix("")
    names = sorted(path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return [folder / name for name in _slice_names(folder, names)]


def _slice_names(folder: Path, names: Sequence[str]) -> list[str]:
    """Scanners often give their files no suffix, or a name full of dots."""
    if named := [name for name in names if name.lower().endswith(SUFFIXES)]:
        return named
    bare = [name for name in names if not Path(name).suffix[1:2].isalpha() and name.upper() != "DICOMDIR"]
    bare = [name for name in bare if any(map(str.isdigit, name))]
    try:
        with (folder / bare[0]).open("rb") as file:
            return bare if file.read(_PREAMBLE_BYTES + len(_SIGNATURE)).endswith(_SIGNATURE) else []
    except (IndexError, OSError):
        return []


def series_header(series: Path) -> Header:
    return _stack([_dataset(path, has_pixels=False) for path in files_of(series)]).header


def read_series(series: Path, request: Request) -> Array:
    paths = files_of(series)
    stack = _stack([_dataset(path, has_pixels=False) for path in paths])
    require_few_values(math.prod(stack.shape), request)
    slices = np.empty(stack.shape, np.uint8 if stack.shape[-1] == 3 else np.float32)
    for place, number in enumerate(stack.order):
        slices[place] = _values(_dataset(paths[number], has_pixels=True)).reshape(stack.shape[1:])
    return stack.upright(slices)


def mask_files(upright: Array, source: Path) -> dict[str, Any]:
    """A new series of whole numbers that lies where the source does, by the names of the source's files."""
    paths = files_of(source) if is_series(source) else [source]
    scans = [_dataset(path, has_pixels=False) for path in paths]
    stored = _stack(scans).stored(upright).astype(np.uint16)
    digest = hashlib.sha256(stored.tobytes()).hexdigest()  # the same mask gets the same identifiers
    parts = stored if len(scans) > 1 else [stored.squeeze(0) if len(stored) == 1 else stored]
    return {
        path.name: _mask_of(scan, part, digest) for path, scan, part in zip(paths, scans, parts, strict=True)
    }


def _mask_of(scan: Any, values: Array, digest: str) -> Any:
    import pydicom

    mask = pydicom.Dataset()
    for keyword in _KEPT_TAGS:
        if keyword in scan:
            mask[keyword] = scan[keyword]
    mask.SOPClassUID, mask.Modality, mask.ConversionType = _SECONDARY_CAPTURE, "OT", "WSD"
    mask.ImageType, mask.SeriesDescription = ["DERIVED", "SECONDARY"], "mask"
    for keyword in "SeriesInstanceUID", "SOPInstanceUID":
        setattr(mask, keyword, pydicom.uid.generate_uid(entropy_srcs=[digest, str(scan.get(keyword))]))
    mask.set_pixel_data(values, "MONOCHROME2", 16, generate_instance_uid=False)
    return mask


def _dataset(source: Path | IO[bytes], *, has_pixels: bool) -> Any:
    try:
        import pydicom
    except ImportError:
        raise StriateError('DICOM files need the dicom extra: pip install ".[dicom]"') from None
    try:
        dataset = pydicom.dcmread(source, stop_before_pixels=not has_pixels)
    except pydicom.errors.InvalidDicomError:
        raise StriateError("not a DICOM file, or a damaged one") from None
    except MemoryError:  # pydicom asks for as many bytes as an element claims
        raise StriateError("it is damaged, or too large for this machine's memory") from None
    if "Rows" not in dataset:
        raise StriateError(f"it is DICOM of the kind {dataset.get('Modality')}, which holds no picture")
    return dataset


def _stack(datasets: list[Any]) -> _Stack:
    first = datasets[0]
    if len({(each.get("SeriesInstanceUID"), each.Rows, each.Columns) for each in datasets}) > 1:
        raise StriateError("the folder holds several series, or slices of several sizes; give each its own")
    frames = datasets if len(datasets) > 1 else first.get("PerFrameFunctionalGroupsSequence") or [first]
    count = len(datasets) if len(datasets) > 1 else int(first.get("NumberOfFrames") or 1)
    has_colour = (
        first.get("SamplesPerPixel") == 3 or first.get("PhotometricInterpretation") == "PALETTE COLOR"
    )
    shape = count, first.Rows, first.Columns, 3 if has_colour else 1
    spacing = _found(first, frames[0], "PixelMeasuresSequence", "PixelSpacing")
    spacing = tuple(map(float, spacing)) if spacing and min(spacing) > 0 else None
    directions = _found(first, frames[0], "PlaneOrientationSequence", "ImageOrientationPatient")
    places = [_found(first, frame, "PlanePositionSequence", "ImagePositionPatient") for frame in frames]
    if count == 1 or len(places) != count or not (directions and all(places)):
        return _Stack(list(range(count)), shape, None, spacing)

    along_row, down_column = np.array(directions, np.float64).reshape(2, 3)
    normal = np.cross(along_row, down_column)
    heights = np.array(places, np.float64) @ normal
    gaps = np.diff(np.sort(heights))
    if gaps.min() <= 0 or np.ptp(gaps) > _UNEVENNESS * np.median(gaps):
        raise StriateError(
            f"its slices lie from {gaps.min():.3g} to {gaps.max():.3g} mm apart, "
            "so some are missing or repeated"
        )
    row_step, column_step = spacing or (1.0, 1.0)
    affine = np.eye(4)
    affine[:3, :3] = np.stack([normal * gaps.mean(), down_column * row_step, along_row * column_step], 1)
    return _Stack(np.argsort(heights).tolist(), shape, Orientation.of(_TO_NIFTIS_AXES @ affine), spacing)


def _found(dataset: Any, frame: Any, group: str, keyword: str) -> Any:
    """A file of many frames keeps such a tag in a group: each frame's own, or one that all share."""
    for holder in frame, *dataset.get("SharedFunctionalGroupsSequence", []):
        for item in holder, *holder.get(group, []):
            if item.get(keyword) is not None:
                return item.get(keyword)
    return None


def _values(dataset: Any) -> Array:
    """Colours as bytes. Grey as floats in the modality's units, such as Hounsfield's; more is brighter."""
    from pydicom.pixels.processing import apply_color_lut

    values, meaning = dataset.pixel_array, dataset.get("PhotometricInterpretation")
    if meaning == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
    if meaning == "PALETTE COLOR" or dataset.get("SamplesPerPixel") == 3:
        return np.right_shift(values, 8 * (values.itemsize - 1)).astype(np.uint8)
    if meaning == "MONOCHROME1":
        values = (2**dataset.BitsStored - 1) - values.astype(np.float32)
    frames = dataset.get("PerFrameFunctionalGroupsSequence") or [dataset]
    slopes, intercepts = (
        np.array(
            [float(_found(dataset, x, "PixelValueTransformationSequence", keyword) or unset) for x in frames]
        )
        for keyword, unset in (("RescaleSlope", 1), ("RescaleIntercept", 0))
    )
    planes = values.reshape(len(frames), -1).astype(np.float32)
    return planes * slopes[:, None].astype(np.float32) + intercepts[:, None].astype(np.float32)


def _read(file: IO[bytes], request: Request) -> Content:
    dataset = _dataset(file, has_pixels=True)
    stack = _stack([dataset])
    require_few_values(math.prod(stack.shape), request)
    return stack.upright(_values(dataset).reshape(stack.shape)[stack.order])


FORMAT = Format(
    (*SUFFIXES, SERIES_SUFFIX), lambda file: _stack([_dataset(file, has_pixels=False)]).header, _read
)
