"""NIfTI volumes, plain or gzipped, through nibabel. A fourth axis holds the channels."""

import gzip
import io
import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from striate.data.formats.base import Content, Format, Header, Request, require_few_values
from striate.data.formats.orientation import Orientation
from striate.errors import StriateError
from striate.graph import Array, Shape

SUFFIXES = (".nii", ".nii.gz")

_GZIP = b"\x1f\x8b"
_MOST_COMPRESSION = 1032  # DEFLATE codes at most 258 bytes in two bits
_NIFTI_2_HEADER_BYTES = 540
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_FASTEST_COMPRESSION = 1  # masks shrink a hundredfold even so


def opened(file: IO[bytes]) -> Any:
    """The image with its header read, and its values still in the file."""
    import nibabel

    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    is_gzipped = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    stream: Any = gzip.GzipFile(fileobj=file) if is_gzipped else file
    first = stream.read(4)
    stream.seek(0)
    is_second_version = _NIFTI_2_HEADER_BYTES in (
        int.from_bytes(first, "little"),
        int.from_bytes(first, "big"),
    )
    kind: Any = nibabel.Nifti2Image if is_second_version else nibabel.Nifti1Image
    try:
        # A map of the user's own file would end the process if that were saved again meanwhile.
        image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
    except (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError):
        raise StriateError("not a NIfTI file, or a damaged one") from None
    _require_possible(image, size * _MOST_COMPRESSION if is_gzipped else size)
    return image


def _require_possible(image: Any, most_bytes: int) -> None:
    """nibabel would allocate all that the header claims, before it read any of it."""
    count = math.prod(image.shape)
    require_few_values(count, Request(1, is_large=True))
    if count * image.get_data_dtype().itemsize > most_bytes:
        raise StriateError("the file is cut off or damaged")


def orientation_of(image: Any) -> Orientation:
    unit = _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
    return Orientation.of(image.affine * unit)


def states_no_orientation(image: Any) -> bool:
    """As when a program has saved a bare array."""
    has_no_form = not (image.header["sform_code"] or image.header["qform_code"])
    return has_no_form or np.array_equal(image.affine, np.eye(4))


def stored_shape(image: Any) -> Shape:
    """Three axes of space, and the channels."""
    space, channels = (*image.shape, 1, 1)[:3], math.prod(image.shape[3:])
    return *space, channels * len(image.get_data_dtype().names or "1")


def stored_values(image: Any, *, as_floats: bool) -> Array:
    """In `stored_shape`, with the header's slope and intercept applied."""
    dtype = image.get_data_dtype()
    if dtype.kind == "c":
        raise StriateError("its values are complex, and no kind of real number")
    try:
        if dtype.names:  # red, green and blue
            values = np.stack([np.asarray(image.dataobj)[name] for name in dtype.names], -1)
        else:
            values = np.asarray(image.dataobj, np.float32 if as_floats else None)
    except (OSError, EOFError):
        raise StriateError("the file is cut off or damaged") from None
    return values.reshape(stored_shape(image))


def write_like(path: Path, upright: Array, source: Path) -> None:
    """Whole numbers in the axis order and the place in space of the source."""
    with source.open("rb") as file:
        image = opened(file)
    values = orientation_of(image).stored(upright, stored_shape(image)).reshape(image.shape[:3])
    mask = type(image)(values, None, image.header)
    mask.set_data_dtype(values.dtype)
    mask.header["cal_min"] = mask.header["cal_max"] = 0
    mask.header.set_intent("label")
    mask.header.extensions.clear()
    content = mask.to_bytes()
    if source.name.lower().endswith(".gz"):
        content = gzip.compress(content, _FASTEST_COMPRESSION, mtime=0)
    path.write_bytes(content)


def _header(file: IO[bytes]) -> Header:
    image = opened(file)
    orientation, shape = orientation_of(image), stored_shape(image)
    depth: Any = "bytes" if image.get_data_dtype().names else "values"
    return Header((*orientation.upright_shape(shape), shape[-1]), depth, spacing=orientation.spacing(shape))


def _read(file: IO[bytes], request: Request) -> Content:
    """A scanner's numbers have no natural top, so whatever their type they come as floats."""
    image = opened(file)
    require_few_values(math.prod(stored_shape(image)), request)
    return orientation_of(image).upright(stored_values(image, as_floats=True))


FORMAT = Format(SUFFIXES, _header, _read)
