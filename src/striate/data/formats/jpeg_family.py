"""JPEG 2000 and JPEG XL, at their own depth, through imagecodecs."""

from functools import partial
from typing import IO

from striate.data.formats import pictures
from striate.data.formats.base import Format, Header, Request, depth_of
from striate.data.formats.transparency import opaque
from striate.graph import Array


def _decoded(codec: str, file: IO[bytes], _: Request | None = None) -> Array:
    import imagecodecs

    if codec == "jpeg2k":
        pictures.opened(file)  # Pillow refuses a header that claims more pixels than its limit
        file.seek(0)
    values = getattr(imagecodecs, f"{codec}_decode")(file.read())
    if values.ndim == 2:
        return values[..., None]
    has_alpha = values.shape[-1] in (2, 4) and values.dtype.kind == "u"
    return opaque(values) if has_alpha else values


def _header(codec: str, file: IO[bytes]) -> Header:
    values = _decoded(codec, file)
    return Header(values.shape, depth_of(values.dtype))


def _format(codec: str, suffixes: str, *signatures: bytes) -> Format:
    return Format(tuple(suffixes.split()), partial(_header, codec), partial(_decoded, codec), signatures)


# Each has a bare stream and a container.
JPEG_2000 = _format("jpeg2k", ".jp2 .j2k .j2c .jpc .jpf .jpx", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
JPEG_XL = _format("jpegxl", ".jxl", b"\xff\x0a", b"\0\0\0\x0cJXL ")
