"""Everyday pictures and animations, through Pillow."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from striate.data.formats.base import Content, Depth, Format, Header, Request, spread_over_time
from striate.data.formats.transparency import flattened, opaque
from striate.errors import StriateError
from striate.graph import Array, Shape

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

_SUFFIXES = (
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .bmp .dib .gif .ppm .pgm .pbm .pnm .pfm .avif .heic .heif "
    ".tga .pcx .ico .qoi .psd .dds .sgi .ras"
)
# Pillow goes by content, not by suffix, and some of its other formats run outside programs. Naming a rare one
# makes it import them all, so the common ones come first. TGA has no signature, and so comes last.
_COMMON = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_RARE = ("WEBP", "TIFF", "AVIF", "JPEG2000", "QOI", "PSD", "DDS", "SGI", "SUN", "PCX", "ICO", "DIB", "TGA")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of other formats are previews or layers
_USUAL_MILLISECONDS = 100  # how long browsers show a frame that states no time
_ORIENTATION = 0x0112
_WORD_TOP = 65535


def opened(file: IO[bytes], *, is_large: bool = False) -> "ImageFile":
    """The picture with its header read, and its pixels still in the file.

    `is_large` lifts Pillow's limit of size for PNG and JPEG, and the caller must then apply its own.
    """
    from PIL import Image, UnidentifiedImageError

    head = file.read(12)
    formats = _heif_formats() if head[4:] in _HEIF_BRANDS else _COMMON + _RARE
    try:
        picture = (is_large and _unlimited(file, head)) or Image.open(file, formats=formats)
    except UnidentifiedImageError:
        raise StriateError("not a picture in a known format") from None
    _rescale_transparent_grey(picture)
    return picture


def _unlimited(file: IO[bytes], head: bytes) -> "ImageFile | None":
    from PIL import JpegImagePlugin, PngImagePlugin

    for signature, kind in (
        (b"\x89PNG", PngImagePlugin.PngImageFile),
        (b"\xff\xd8", JpegImagePlugin.JpegImageFile),
    ):
        if head.startswith(signature):
            file.seek(0)
            with suppress(SyntaxError):  # how Pillow says that the file is not of this kind after all
                return kind(file)
    return None


def header_of(picture: "Image") -> Header:
    is_grey = picture.mode in ("1", "L", "LA", "F") or picture.mode.startswith("I")
    is_grey = is_grey or _stored_mode(picture) == "LA;16B"
    # Pillow gives a TIFF's size as upright, and would decode a whole PNG in search of a late tag.
    is_sideways = picture.format != "TIFF" and "exif" in picture.info and _is_sideways(picture)
    shape = (*(picture.size if is_sideways else picture.size[::-1]), 1 if is_grey else 3)
    frames = _frame_count(picture)
    return Header((frames, *shape), is_clip=True) if frames > 1 else Header(shape, _depth(picture))


def content_of(picture: "Image", request: Request) -> Content:
    """Of an animation, a model of stills gets the frame on show, which in a file is the first."""
    if request.frames:
        return _animation(picture, request.frames, request.channels)
    if request.is_large and _needs_no_change(picture, request):
        picture.load()
        return iter([picture])  # a copy would double the memory
    if _depth(picture) == "bytes":
        return iter([still(picture, request.channels, request.at_least)])
    return upright(_deep_values(picture), orientation_of(picture))


def _needs_no_change(picture: "Image", request: Request) -> bool:
    has_mode = picture.mode == ("L" if request.channels == 1 else "RGB") and _depth(picture) == "bytes"
    return (
        has_mode and not (request.at_least or picture.has_transparency_data) and orientation_of(picture) == 1
    )


def still(picture: "Image", channels: int, at_least: Shape | None, background: int | None = None) -> "Image":
    """The picture in 8-bit grey or RGB. A JPEG is decoded at 1/2, 1/4 or 1/8 of its size where that still
    leaves the height and width `at_least`, which is several times faster.
    """
    from PIL import Image, ImageOps

    reduced = None
    if at_least and picture.format in ("JPEG", "MPO"):
        height, width = at_least[::-1] if _is_sideways(picture) else at_least
        reduced = picture.draft(None, (width, height))
    flat = flattened(picture, channels, background)
    if reduced:  # its size was rounded up, so the last row and column lie partly outside the picture
        flat = flat.resize(flat.size, Image.Resampling.BICUBIC, reduced[1])
    # Asked only now, because Pillow turns a TIFF as it loads it, and then drops the tag.
    orientation = orientation_of(picture)
    if orientation != 1:
        flat.info = {}  # Pillow would write the other tags out again, which fails if one is damaged
        flat.getexif()[_ORIENTATION] = orientation
        ImageOps.exif_transpose(flat, in_place=True)
    return flat


def upright(values: Array, orientation: Any) -> Array:
    """An array `(..., height, width, channels)` as EXIF's and TIFF's orientation says to show it."""
    if orientation in (2, 3, 7, 8):
        values = np.flip(values, -2)
    if orientation in (3, 4, 6, 7):
        values = np.flip(values, -3)
    return values.swapaxes(-3, -2) if is_sideways(orientation) else values


def orientation_of(picture: "Image") -> Any:
    return picture.getexif().get(_ORIENTATION, 1)


def is_sideways(orientation: Any) -> bool:
    return orientation in (5, 6, 7, 8)


def _is_sideways(picture: "Image") -> bool:
    return is_sideways(orientation_of(picture))


def _frame_count(picture: Any) -> int:
    return getattr(picture, "n_frames", 1) if picture.format in _ANIMATED else 1


def _animation(picture: "Image", count: int, channels: int) -> Iterator["Image"]:
    if _frame_count(picture) == 1 and picture.format != "GIF":
        raise StriateError("a still picture, but the model takes clips or volumes")
    shown, durations = picture.tell(), []
    for index in range(_frame_count(picture)):
        picture.seek(index)
        picture.load()  # WebP and AVIF state the time only then
        durations.append(picture.info.get("duration") or _USUAL_MILLISECONDS)
    ends = np.cumsum(durations)
    for index in spread_over_time(ends - durations, ends[-1], count).tolist():
        picture.seek(index)
        yield still(picture, channels, None)
    picture.seek(shown)


def _stored_mode(picture: Any) -> Any:
    """How the file holds its pixels, until they are decoded."""
    tiles = getattr(picture, "tile", None)
    return tiles[0].args if tiles else None


def _depth(picture: "Image") -> Depth:
    stored = _stored_mode(picture)
    if picture.format == "PNG" and str(stored).endswith(";16B"):
        return "words"
    if picture.format == "PPM" and (picture.mode == "I" or _colour_top(picture) > 255):
        return "words"
    if picture.mode.startswith("I;16"):
        return "words"
    return "values" if picture.mode in ("I", "F") else "bytes"


def _colour_top(picture: "Image") -> int:
    """The value that means full brightness in a PPM file."""
    stored = _stored_mode(picture)
    return stored[-1] if picture.mode == "RGB" and isinstance(stored, tuple) else 255


def _deep_values(picture: Any) -> Array:
    """Pillow holds only grey at more than eight bits, so deep colour is taken from the file."""
    if picture.format == "PNG" and _stored_mode(picture):
        import imagecodecs

        picture.fp.seek(0)
        values = imagecodecs.png_decode(picture.fp.read()).reshape(picture.height, picture.width, -1)
        return opaque(values) if values.shape[-1] in (2, 4) else values
    if picture.format == "PPM" and picture.mode == "RGB":
        (tile,), count = picture.tile, 3 * picture.height * picture.width
        picture.fp.seek(tile.offset)
        if tile.codec_name == "ppm_plain":
            counts = np.array(picture.fp.read().split()[:count], np.uint16)
        else:
            counts = np.frombuffer(picture.fp.read(), ">u2", count)
        values = np.rint(counts * (_WORD_TOP / _colour_top(picture))).astype(np.uint16)
        return values.reshape(picture.height, picture.width, 3)
    values = np.asarray(picture)[..., None]
    return values.astype(np.uint16) if _depth(picture) == "words" else values


def _rescale_transparent_grey(picture: "ImageFile") -> None:
    """Pillow brings a PNG's pixels to eight bits, but Pillow 12 leaves the transparent grey as it was."""
    if picture.format == "PNG" and "transparency" in picture.info:
        step = {"L;2": 255 // 3, "L;4": 255 // 15}.get(_stored_mode(picture))
        if step and picture.info["transparency"] < step:
            picture.info["transparency"] *= step


@cache
def _heif_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        raise StriateError('HEIC pictures need the heic extra: pip install ".[heic]"') from None
    pillow_heif.register_heif_opener()
    return ("HEIF", "AVIF")


FORMAT = Format(
    tuple(_SUFFIXES.split()),
    lambda file: header_of(opened(file, is_large=True)),
    lambda file, request: content_of(opened(file, is_large=request.is_large), request),
)
