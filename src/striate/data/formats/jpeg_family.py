"""JPEG 2000 and JPEG XL, at their own depth, through imagecodecs."""

from collections.abc import Callable
from typing import IO

import numpy as np

from striate.data.formats import pictures
from striate.data.formats.base import Format, Header, depth_of
from striate.data.formats.transparency import opaque
from striate.graph import Array


def _jpeg_2000(file: IO[bytes]) -> Array:
    import imagecodecs

    picture = pictures.opened(file)  # which refuses a header that claims more pixels than Pillow's limit
    if picture.mode == "CMYK":
        return np.asarray(picture.convert("RGB"))
    file.seek(0)
    return imagecodecs.jpeg2k_decode(file.read())


def _jpeg_xl(file: IO[bytes]) -> Array:
    import imagecodecs

    return imagecodecs.jpegxl_decode(file.read(), index=0)


def _format(decode: Callable[[IO[bytes]], Array], suffixes: str, signatures: tuple[bytes, ...]) -> Format:
    def read(file: IO[bytes]) -> Array:
        values = np.atleast_3d(decode(file))
        has_alpha = values.shape[-1] in (2, 4) and values.dtype == np.uint8  # in a deep scan it is a band
        return opaque(values) if has_alpha else values

    def header(file: IO[bytes]) -> Header:
        values = read(file)
        return Header(values.shape, depth_of(values.dtype))

    return Format(tuple(suffixes.split()), header, lambda file, _: read(file), signatures)


# Each begins either as a bare stream or as a container.
JPEG_2000 = _format(_jpeg_2000, ".jp2 .j2k .j2c .jpc .jpf .jpx", (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "))
JPEG_XL = _format(_jpeg_xl, ".jxl", (b"\xff\x0a", b"\0\0\0\x0cJXL "))
