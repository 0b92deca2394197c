"""TIFF with its depth, bands and pages, through tifffile.

Samples and channels, as the tags and ImageJ's or OME's description name them, become channels. Pages, slices
and time points become the depth of a volume. Thumbnails and the reduced levels of a pyramid are no pages.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from striate.data.formats import pictures, tiff_geometry
from striate.data.formats.base import Content, Format, Header, Request, depth_of, require_few_values
from striate.data.formats.transparency import opaque
from striate.errors import StriateError
from striate.graph import Array, Shape
from striate.graph.shapes import format_shape

_ORIENTATION, _GDAL_NODATA = 274, 42113
_MIN_IS_WHITE, _PALETTE = 0, 3
_FOR_PILLOW = (5, 6, 8)  # CMYK, YCbCr and CIELAB, which tifffile leaves as they are stored
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_MARKER_ROUNDING = 1e-6  # GDAL_NODATA is text, and writers round the least float32 in various ways
_PREVIEWS = ("Thumbnail", "Label", "Macro", "Overview")  # as slide scanners name them


def _header(file: IO[bytes]) -> Header:
    with _main_series(file) as parts:
        page = parts[0].keyframe
        if _needs_pillow(parts):
            file.seek(0)
            return pictures.header_of(pictures.opened(file))
        _, height, width, channels = _sizes(parts[0])
        pages = sum(_sizes(part)[0] for part in parts)
        if pictures.is_sideways(page.tags.valueof(_ORIENTATION)):
            height, width = width, height
        if _is_indexed(parts[0]):
            channels = _palette(page).shape[-1]
        elif _has_alpha(page, channels):
            channels -= 1
        is_bytes = page.bitspersample <= 8 and page.dtype.kind in "bu"
        depth = "bytes" if is_bytes or _is_indexed(parts[0]) else depth_of(page.dtype)
        if pages == 1:
            return Header((height, width, channels), depth)
        return Header((pages, height, width, channels), depth, spacing=tiff_geometry.spacing_of(page))


def _read(file: IO[bytes], request: Request) -> Content:
    with _main_series(file) as parts:
        require_few_values(sum(part.size for part in parts), request)
        page = parts[0].keyframe
        if _needs_pillow(parts):
            file.seek(0)
            return pictures.content_of(pictures.opened(file), request)
        values = _joined([_interpreted(part) for part in parts])
        values = pictures.upright(values, page.tags.valueof(_ORIENTATION))
    return values if len(values) > 1 or request.frames else values[0]


def read_indices(file: IO[bytes]) -> Array:
    """The numbers as they are stored, with no palette or scale applied, as a mask means them."""
    with _main_series(file) as parts:
        require_few_values(sum(part.size for part in parts), Request(1, is_large=True))
        values = pictures.upright(
            _joined(list(map(_stored, parts))), parts[0].keyframe.tags.valueof(_ORIENTATION)
        )
    return values if len(values) > 1 else values[0]


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@contextmanager
def _main_series(file: IO[bytes]) -> Iterator[list[Any]]:
    """The runs of pages that make up the image. Pages that were appended one by one are a run each."""
    import tifffile

    # OME's description may name other files, which are samples of their own.
    with tifffile.TiffFile(file, _multifile=False) as tiff:
        is_alone = not tiff.is_ome or all(page is not None for series in tiff.series for page in series)
    file.seek(0)
    with tifffile.TiffFile(file, _multifile=False, is_ome=None if is_alone else False) as tiff:
        if not _is_complete(tiff):
            raise StriateError("the file is cut off or damaged")
        every = [series for series in tiff.series if series.name not in _PREVIEWS] or tiff.series
        every = [series for series in every if not series.keyframe.is_reduced] or every
        every = [series for series in every if not series.keyframe.is_mask] or every
        largest = max(every, key=lambda series: math.prod(_sizes(series)[1:]))
        # Not every writer marks its thumbnail.
        parts = [series for series in every if 2 * _sizes(series)[2] > _sizes(largest)[2]]
        for part in parts:
            if (_sizes(part)[1:], part.dtype) != (_sizes(largest)[1:], largest.dtype):
                raise StriateError(f"its pages differ: {_described(largest)} and {_described(part)}")
        if not largest.size:
            raise StriateError("it holds no pixels")
        if largest.dtype.kind not in "buif":
            raise StriateError(f"its values are {largest.dtype.name}, which is no kind of real number")
        yield parts


def _is_complete(tiff: Any) -> bool:
    """tifffile makes the best of a damaged file: it drops pages, or fills them with zeros."""
    if not len(tiff.pages):
        return False
    handle, last = tiff.filehandle, tiff.pages[-1]
    handle.seek(tiff.pages.next_page_offset)
    has_lost_pages = any(handle.read(tiff.tiff.offsetsize))
    has_every_strip = len(last.dataoffsets) >= math.prod(last.keyframe.chunked)
    end = max(start + size for start, size in zip(last.dataoffsets, last.databytecounts, strict=True))
    return has_every_strip and not has_lost_pages and end <= handle.size


def _described(series: Any) -> str:
    return f"{format_shape(_sizes(series)[1:])} of {series.dtype.name}"


def _axis_groups(series: Any) -> list[list[int]]:
    """Which of the series' axes make up its pages, height, width and channels."""
    axes = list(enumerate(series.axes))
    named = [[place for place, axis in axes if axis in letters] for letters in ("Y", "X", "CS")]
    return [[place for place, axis in axes if axis not in "YXCS"], *named]


def _sizes(series: Any) -> Shape:
    return tuple(math.prod(series.shape[place] for place in group) for group in _axis_groups(series))


def _needs_pillow(parts: list[Any]) -> bool:
    page = parts[0].keyframe
    is_single = len(parts) == 1 and _sizes(parts[0])[0] == 1
    return is_single and page.photometric in _FOR_PILLOW and page.bitspersample == 8


def _is_indexed(series: Any) -> bool:
    return series.keyframe.photometric == _PALETTE and _sizes(series)[-1] == 1


def _palette(page: Any) -> Array:
    """`(colours, 3)` of uint8, or `(colours, 1)` if they are all grey."""
    colours = page.colormap.T
    if colours.max() > 255:  # the standard has 16 bits here, but some writers put 8
        colours = colours >> 8
    is_grey = (colours == colours[:, :1]).all()
    return (colours[:, :1] if is_grey else colours).astype(np.uint8)


def _has_alpha(page: Any, channels: int) -> bool:
    """Only in 8-bit grey or RGB. Writers also call the fourth band of a scan alpha, unless told otherwise."""
    is_tagged = tuple(page.extrasamples) in ((_PREMULTIPLIED_ALPHA,), (_STRAIGHT_ALPHA,))
    is_plain = page.dtype == np.uint8 and channels == page.samplesperpixel and channels in (2, 4)
    return is_tagged and is_plain


def _stored(series: Any) -> Array:
    """`(pages, height, width, channels)`."""
    order = [place for group in _axis_groups(series) for place in group]
    return series.asarray(maxworkers=1).reshape(series.shape).transpose(order).reshape(_sizes(series))


def _interpreted(series: Any) -> Array:
    """`(pages, height, width, channels)`, in which larger is brighter."""
    page, values = series.keyframe, _stored(series)
    if _is_indexed(series):
        return _palette(page)[values[..., 0].astype(np.uint16)]
    if page.bitspersample > 8 and _GDAL_NODATA in page.tags:
        _fill_missing(values, page.tags.valueof(_GDAL_NODATA))
    top = 2**page.bitspersample - 1
    if page.bitspersample < 8:
        values, top = np.rint(values * np.float32(255 / top)).astype(np.uint8), 255
    if page.photometric == _MIN_IS_WHITE:
        grey = slice(values.shape[-1] - len(page.extrasamples))
        white = {"u": top, "i": -1, "f": 1}[values.dtype.kind]
        values[..., grey] = white - values[..., grey]
    if _has_alpha(page, values.shape[-1]):
        return opaque(values, premultiplied=page.extrasamples[0] == _PREMULTIPLIED_ALPHA)
    return values


def _fill_missing(values: Array, marker: str) -> None:
    """A map states the value that marks its missing pixels. Each becomes the median of its band."""
    number = float(marker.replace(",", "."))
    for band in np.moveaxis(values, -1, 0):
        with np.errstate(over="ignore", invalid="ignore"):
            is_missing = np.isclose(band, number, rtol=_MARKER_ROUNDING, atol=0, equal_nan=True)
        if is_missing.all():
            raise StriateError(f"a band holds nothing but {number:g}, which marks missing pixels")
        if is_missing.any():
            band[is_missing] = np.median(band[~is_missing], overwrite_input=True)


FORMAT = Format((".tif", ".tiff", ".btf"), _header, _read, (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
