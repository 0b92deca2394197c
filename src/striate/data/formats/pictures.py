"""Picture files as 8-bit, upright, opaque Pillow images."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from striate.data.samples import Shape
from striate.errors import StriateError

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

# Pillow goes by content, not by suffix, and some of its other formats run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_ORIENTATION = 0x0112
# By EXIF orientation: the name of the `Image.Transpose` that sets the picture upright. From 5 on, sides swap.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def native_shape(source: "Path | Image") -> Shape:
    """Height, width and channels once upright."""
    with _opened(source) as picture:
        grey = picture.mode in ("1", "L", "LA", "F") or picture.mode.startswith("I")
        # Pillow gives a TIFF's size as upright, and would decode a whole PNG in search of a late tag.
        turned = picture.format != "TIFF" and "exif" in picture.info and _orientation(picture) >= 5
        sides = picture.size if turned else picture.size[::-1]
        return (*sides, 1 if grey else 3)


def decode(source: "Path | Image", channels: int, *, at_least: Shape | None) -> "Image":
    """The picture in grey or RGB. A JPEG file is decoded at 1/2, 1/4 or 1/8 of its size where that still
    leaves the height and width `at_least`, which is several times faster.
    """
    from PIL import Image

    with _opened(source) as picture:
        reduced = None
        if at_least and isinstance(source, Path) and picture.format in ("JPEG", "MPO"):
            height, width = at_least[::-1] if _orientation(picture) >= 5 else at_least
            reduced = picture.draft(None, (width, height))
        flat = flattened(picture, channels)
        if reduced:  # its size was rounded up, so the last row and column lie partly outside the picture
            flat = flat.resize(flat.size, Image.Resampling.BICUBIC, reduced[1])
        # Asked only now, because Pillow turns a TIFF as it loads it, and then drops the tag.
        turn = _TURNS.get(_orientation(picture))
        return flat.transpose(Image.Transpose[turn]) if turn else flat


def flattened(picture: "Image", channels: int) -> "Image":
    """Eight bits a channel, with transparency laid on white."""
    from PIL import Image

    if picture.mode == "F" or picture.mode.startswith("I"):
        picture = _eight_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("L" if channels == 1 else "RGB")


def _eight_bits(picture: "Image") -> "Image":
    from PIL import Image

    values = np.asarray(picture)
    top = 1 if picture.mode == "F" else 65535
    low, high = float(values.min()), float(values.max())
    if math.isnan(low) or low < 0 or high > top:
        raise StriateError(
            f"its values range from {low:g} to {high:g}, not 0 to {top}; save such data as .npy"
        )
    pixels = np.rint(values * np.float32(255 / top)).astype(np.uint8)
    if "transparency" in picture.info:
        pixels[values == picture.info["transparency"]] = 255
    return Image.fromarray(pixels)


def _rescale_transparent_colour(picture: "ImageFile") -> None:
    """Pillow brings a PNG's pixels to eight bits, but leaves the colour that means transparent as it was."""
    key = picture.info.get("transparency")
    if picture.format == "PNG" and key is not None:
        stored = picture.tile[0].args
        if stored == "RGB;16B":
            picture.info["transparency"] = tuple(value >> 8 for value in key)
        elif stored in ("L;2", "L;4"):
            picture.info["transparency"] = key * (85 if stored == "L;2" else 17)


def _orientation(picture: "Image") -> int:
    value = picture.getexif().get(_ORIENTATION)
    return value if isinstance(value, int) and value in _TURNS else 1


@contextmanager
def _opened(source: "Path | Image") -> Iterator["Image"]:
    """Any failure, in the block too, becomes a reason that holds no path, since reports show it."""
    from PIL import Image, UnidentifiedImageError

    try:
        if not isinstance(source, Path):
            yield source
            return
        with source.open("rb") as file:
            head = file.read(12)
            if not head:
                raise StriateError("the file is empty")
            formats = _heif_formats() if head[4:] in _HEIF_BRANDS else _FORMATS
            with Image.open(file, formats=formats) as picture:
                _rescale_transparent_colour(picture)
                yield picture
    except UnidentifiedImageError:
        raise StriateError("not a picture in a known format") from None
    except Exception as error:  # Pillow's decoders raise many types for damaged files
        raise StriateError(getattr(error, "strerror", None) or str(error) or type(error).__name__) from None


@cache
def _heif_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        raise StriateError('HEIC pictures need the heic extra: pip install ".[heic]"') from None
    pillow_heif.register_heif_opener()
    return ("HEIF", "AVIF")
