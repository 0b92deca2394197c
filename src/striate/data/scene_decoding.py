"""One raw sample to the pixels of a scene, a slab at a time, so that a huge one is never held twice."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from striate.data.formats import registry
from striate.data.formats.base import Header, Request, depth_of
from striate.data.resizing import as_picture, resampled, with_channels
from striate.data.samples import KINDS, Array, Shape, row_blocks
from striate.data.tiling import Tiling
from striate.data.units import array_factors, convert, file_factor, require_usable
from striate.errors import ShapeError, StriateError
from striate.graph.shapes import format_shape

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 1 << 31  # of one sample, such as 46,000x46,000 or 1,290 cubed
_SLAB_BYTES = 4 << 20
# A JPEG decoded at so many times the final size resamples as its full pixels do, which an ONNX file gets.
_REDUCING_GAP = 3
_JUDGED_PIXELS = 1 << 20  # enough to tell an array's units


class Decoded(NamedTuple):
    source_shape: Shape
    spacing: tuple[float, ...] | None
    shape: Shape  # as loaded, without the channels
    slabs: Iterator[Array]  # runs of the first axis, in the tiling's units and channels


def header_of(item: Any) -> Header:
    if isinstance(item, StriateError):
        raise item
    return Header(item.shape) if isinstance(item, np.ndarray) else registry.header(item)


def decode(item: Any, tiling: Tiling) -> Decoded:
    """Whatever is wrong with the sample is raised here, before any slab is taken."""
    header = header_of(item)
    source, spacing = header.shape[:-1], header.spacing
    if len(source) != tiling.rank:
        raise ShapeError(f"the model takes {KINDS[tiling.rank]}s, but this is one of {format_shape(source)}")
    shape = tiling.size_for(source, spacing)
    for size in source, shape:
        if math.prod(size) > MOST_PIXELS:
            raise StriateError(f"a size of {format_shape(size)} is past the limit of {MOST_PIXELS:,} pixels")
    if isinstance(item, np.ndarray):
        return Decoded(source, spacing, shape, _of_array(item, shape, tiling, is_file=False))

    at_least = None
    if shape < source and tiling.rank == 2:
        at_least = tuple(_REDUCING_GAP * length for length in shape)
    request = Request(tiling.shape[-1], source[0] if tiling.rank == 3 else None, at_least, is_large=True)
    with registry.content(item, request) as content:
        if isinstance(content, np.ndarray):
            return Decoded(source, spacing, shape, _of_array(content, shape, tiling, is_file=True))
        if tiling.rank == 3:
            frames = np.stack([np.atleast_3d(np.asarray(frame)) for frame in content])
            return Decoded(source, spacing, shape, _of_array(frames, shape, tiling, is_file=True))
        picture = next(content)
    if at_least is None and isinstance(item, Path):  # a PNG may state its turn after its pixels
        source = picture.height, picture.width
        shape = tiling.size_for(source, spacing)
    if tiling.units != "bytes" or tiling.shape[-1] not in (1, 3):
        pixels = np.atleast_3d(np.asarray(picture))
        return Decoded(source, spacing, shape, _of_array(pixels, shape, tiling, is_file=True))
    return Decoded(source, spacing, shape, _of_picture(picture, shape))


def _of_picture(picture: "Image", shape: Shape) -> Iterator[Array]:
    from PIL import Image

    height, width = shape
    if picture.size != (width, height):
        picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    step = max(1, _SLAB_BYTES // (3 * width))
    for top in range(0, height, step):
        yield np.asarray(picture.crop((0, top, width, min(top + step, height))))


def _of_array(values: Array, shape: Shape, tiling: Tiling, *, is_file: bool) -> Iterator[Array]:
    given, values = values, tiling.in_value_range(values)
    require_usable(values)
    factor = _factor(given, tiling, is_file=is_file)
    if tiling.limits:
        values = values.clip(*np.array(tiling.limits, np.float32))
    is_picture = values.dtype == np.uint8 and tiling.units == "bytes" and values.shape[2:] in ((1,), (3,))
    if is_picture and shape != values.shape[:-1]:  # with the very arithmetic that a file gets
        values = np.atleast_3d(np.concatenate(list(_of_picture(as_picture(values), shape))))
    values = resampled(values, shape)

    def converted(rows: slice) -> Array:
        return with_channels(convert(values[None, rows], factor, tiling.units), tiling)[0]

    converted(slice(1))  # raises if the channels do not fit
    blocks = list(row_blocks(values, block_bytes=_SLAB_BYTES))
    if not tiling.standardises:
        return map(converted, blocks)
    mean, deviation = _moments(map(converted, blocks))
    return ((converted(rows) - mean) / deviation for rows in blocks)


def _factor(values: Array, tiling: Tiling, *, is_file: bool) -> float:
    """What brings the values to the tiling's units."""
    if tiling.standardises or tiling.rank == 1:
        return 1.0
    if is_file and depth_of(values.dtype) != "values":
        return file_factor(values, tiling.units)
    step = math.ceil(values.size / _JUDGED_PIXELS)
    some = values[None, ::step]
    (factor,), problems = array_factors(some, tiling.units, tiling.whole_floats_are_bytes)
    if problems:
        raise StriateError(problems[0])
    return float(factor)


def _moments(slabs: Iterator[Array]) -> tuple[Array, Array]:
    """Each channel's mean and standard deviation. A flat channel gets a deviation of 1."""
    counts, means, variances = [], [], []
    for slab in slabs:
        planes = slab.reshape(-1, slab.shape[-1]).T.astype(np.float64, order="C")
        counts.append(planes.shape[1])
        means.append(planes.mean(1))
        variances.append(planes.var(1))
    mean = np.average(means, 0, counts)
    deviation = np.sqrt(np.average(variances + np.square(means - mean), 0, counts))
    return mean.astype(np.float32), np.where(deviation > 0, deviation, 1).astype(np.float32)


def for_cache(tiling: Tiling) -> Tiling:
    """Without what has no part in decoding."""
    return replace(tiling, shape=(*[1] * tiling.rank, tiling.shape[-1]), mean=(0.0,), std=(1.0,))
