"""A mask's file as one whole number a pixel, which is the file's own value, index or colour."""

import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from striate.data.formats import dicom, nifti, pictures, registry, tiff
from striate.data.formats.base import Request, require_few_values
from striate.data.formats.npy import read_npy
from striate.errors import StriateError
from striate.graph import Array

COLOUR = 1 << 24  # a code from here on is a colour, with red, green and blue in its lower bytes
GREY = 0x010101  # times a level, the three bytes of that grey
LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif")

_WHOLE = Request(1, is_large=True)
_ROUNDING = 1e-3  # a NIfTI's slope may leave a whole number this far off
_OPAQUE = 128


def read_codes(path: Path, rank: int, sample: Any = None) -> Array:
    """Upright. `sample` is the file that the mask belongs to, whose orientation a bare array shares."""
    with registry.reasons():
        if dicom.is_series(path):
            return as_codes(dicom.read_series(path, _WHOLE), rank)
        with path.open("rb") as file:
            kind = registry.format_of(path, file)
            if path.suffix.lower() == ".npy":
                values = read_npy(file, path.stat().st_size)
            elif kind is nifti.FORMAT:
                values = _of_nifti(file, sample)
            elif kind is tiff.FORMAT:
                values = tiff.read_indices(file)
            elif kind is pictures.FORMAT:
                values = of_picture(pictures.opened(file, is_large=True))
            else:
                content = kind.read(file, _WHOLE._replace(channels=3))
                values = content if isinstance(content, np.ndarray) else np.asarray(next(content))
    return as_codes(values, rank)


def of_picture(picture: Any) -> Array:
    require_few_values(picture.width * picture.height, _WHOLE)
    values = np.asarray(picture.convert("RGB") if picture.mode in ("CMYK", "YCbCr") else picture)
    if picture.mode == "1":
        values = np.where(values, np.uint8(255), np.uint8(0))
    return pictures.upright(np.atleast_3d(values), pictures.orientation_of(picture))


def palette_of(path: Path) -> tuple[int, ...] | None:
    """The colour of each index, if the file is an indexed picture."""
    if path.suffix.lower() not in (".png", ".gif", ".bmp", ".tif", ".tiff"):
        return None
    try:
        with registry.reasons(), path.open("rb") as file:
            picture = pictures.opened(file, is_large=True)
            palette = picture.palette if picture.mode == "P" else None
            levels = picture.getpalette() if palette else None
    except StriateError:  # a TIFF that Pillow does not know has no palette
        return None
    return levels and tuple(packed(np.reshape(levels, (-1, 3))).tolist())  # type: ignore[return-value]


def as_codes(values: Array, rank: int) -> Array:
    """From `(*space)` or `(*space, channels)`: grey, colour, either with alpha, or a channel a class."""
    if values.dtype.kind not in "biuf":
        raise StriateError(f"its values are {values.dtype.name}, and not numbers")
    if values.ndim != rank + 1:
        return _whole_numbers(values)
    channels = values.shape[-1]
    if channels == 1:
        return _whole_numbers(values[..., 0])
    if values.max() == 1 and (values.sum(-1) == 1).all():
        return _whole_numbers(values.argmax(-1))
    if channels in (2, 4) and values.dtype == np.uint8:
        colours, is_opaque = values[..., :-1], values[..., -1:] >= _OPAQUE
        values = np.where(is_opaque, colours, 0) if colours.any() or is_opaque.all() else values[..., -1:]
    if (values == values[..., :1]).all():
        return _whole_numbers(values[..., 0])
    if values.shape[-1] != 3 or not 0 <= values.min() <= values.max() <= 255:
        raise StriateError(f"it has {channels} channels, which are neither a colour nor one class a pixel")
    return packed(_whole_numbers(values))


def packed(colours: Array) -> Array:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return COLOUR | red << 16 | green << 8 | blue


def unpacked(codes: Any) -> Array:
    return np.stack([np.right_shift(codes, shift) & 255 for shift in (16, 8, 0)], -1).astype(np.uint8)


def _whole_numbers(values: Array) -> Array:
    """In the smallest of three types."""
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        if not np.abs(values - rounded).max() <= _ROUNDING:
            raise StriateError(
                "it holds fractions or NaN, but a mask names each pixel's class by a whole number"
            )
        values = rounded
    least, most = int(values.min()), int(values.max())
    for dtype in np.uint8, np.uint16, np.int32:
        if np.iinfo(dtype).min <= least and most <= min(np.iinfo(dtype).max, COLOUR - 1):
            return np.ascontiguousarray(values, dtype)
    raise StriateError(f"it holds numbers past the limit of {COLOUR - 1:,}")


def _of_nifti(file: IO[bytes], sample: Any) -> Array:
    image = nifti.opened(file)
    shape, orientation = nifti.stored_shape(image), nifti.orientation_of(image)
    require_few_values(math.prod(shape), _WHOLE)
    is_beside_nifti = isinstance(sample, Path) and sample.name.lower().endswith(nifti.SUFFIXES)
    if is_beside_nifti and nifti.states_no_orientation(image):
        with sample.open("rb") as other:
            scan = nifti.opened(other)
        if nifti.stored_shape(scan)[:-1] == shape[:-1]:
            orientation = nifti.orientation_of(scan)
    return orientation.upright(nifti.stored_values(image, as_floats=False))
