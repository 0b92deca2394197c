"""Bringing a sample of any rank to a network's size and channels. Pillow does all the resampling."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from striate.data.formats import sound
from striate.data.formats.transparency import WHITE, flattened
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Array, Shape
from striate.data.units import convert
from striate.errors import ShapeError
from striate.text import counted

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_WASTE = 16  # times the pixels that a crop keeps, up to which a picture is resized whole


class Span(NamedTuple):
    """An axis is resized to `resized` pixels, and `length` of them from `first` on go to `offset`."""

    resized: int
    first: int
    length: int
    offset: int


def _spans(source: Shape, preprocessing: Preprocessing) -> list[Span]:
    """Where each axis of space comes from and goes. Cropping rounds as timm does."""
    pairs = list(zip(source, preprocessing.content_shape[:-1], strict=True))
    margin = preprocessing.margin
    if preprocessing.resize == "stretch":
        return [Span(new, 0, new, margin) for _, new in pairs]
    result = []
    if preprocessing.resize == "pad":
        scale = min(new / old for old, new in pairs)
        for old, new in pairs:
            length = max(1, round(old * scale))
            result.append(Span(length, 0, length, margin + (new - length) // 2))
        return result
    covers = [(math.floor(new / preprocessing.crop_fraction), old) for old, new in pairs]
    cover, side = max(covers, key=lambda pair: pair[0] / pair[1])
    for old, new in pairs:
        resized = max(new, cover * old // side)
        result.append(Span(resized, round((resized - new) / 2), new, margin))
    return result


def _resample_picture(picture: "Image", rows: Span, columns: Span, filter: str) -> Array:
    from PIL import Image

    resampling = Image.Resampling[filter.upper()]
    box = (columns.first, rows.first, columns.first + columns.length, rows.first + rows.length)
    if rows.resized * columns.resized <= _MOST_WASTE * rows.length * columns.length:
        kept = picture.resize((columns.resized, rows.resized), resampling).crop(box)
    else:  # a thin strip would be vast if enlarged whole; this rounds a little differently
        across, down = picture.width / columns.resized, picture.height / rows.resized
        source = (
            box[0] * across,
            box[1] * down,
            min(box[2] * across, picture.width),
            min(box[3] * down, picture.height),
        )
        kept = picture.resize((columns.length, rows.length), resampling, source)
    return np.asarray(kept).reshape(rows.length, columns.length, -1)


def _placed(block: Array, where: list[Span], shape: Shape) -> Array:
    """A block of resized samples, set into zeros of the network's shape."""
    if block.shape[1:] == shape:
        return block
    canvas = np.zeros((len(block), *shape), block.dtype)
    canvas[:, *(slice(span.offset, span.offset + span.length) for span in where)] = block
    return canvas


def fit_picture(picture: "Image", preprocessing: Preprocessing) -> Array:
    """A grey or RGB picture as `(1, *preprocessing.shape)`."""
    rows, columns = _spans(picture.size[::-1], preprocessing)
    pixels = _resample_picture(picture, rows, columns, preprocessing.filter)
    return _placed(pixels[None], [rows, columns], preprocessing.shape)


def fit_block(block: Array, preprocessing: Preprocessing) -> Array:
    """Samples `(n, *space, channels)`, already in the right units, as `(n, *preprocessing.shape)`."""
    if preprocessing.is_sound:
        spare = preprocessing.shape[0] - block.shape[1]
        return np.pad(sound.with_channels(block, preprocessing.shape[-1]), [(0, 0), (0, spare), (0, 0)])
    block = with_channels(block, preprocessing)
    if preprocessing.resize == "repeat":
        return block.take(np.arange(preprocessing.shape[0]), 1, mode="wrap")
    where = _spans(block.shape[1:-1], preprocessing)
    changing = [
        axis for axis, span in enumerate(where, 1) if not span.resized == span.length == block.shape[axis]
    ]
    if changing and block.dtype == np.uint8 and block.ndim == 4 and block.shape[-1] in (1, 3):
        # The very arithmetic that a picture file gets.
        return np.concatenate([fit_picture(as_picture(pixels), preprocessing) for pixels in block])
    if changing:
        for axis in changing:
            block = _resample_axis(block, axis, where[axis - 1], preprocessing.filter)
        block = convert(block, 1, preprocessing.units)
    return _placed(block, where, preprocessing.shape)


def resampled(sample: Array, space: Shape) -> Array:
    """One sample `(*space, channels)` at another size: as float32, unless it has that size already."""
    for axis in np.argsort(np.divide(space, sample.shape[:-1]), kind="stable").tolist():  # shrinking first
        if (length := space[axis]) != sample.shape[axis]:
            sample = _resample_axis(sample, axis, Span(length, 0, length, 0), "bilinear")
    return sample


def as_picture(pixels: Array) -> "Image":
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _resample_axis(block: Array, axis: int, span: Span, filter: str) -> Array:
    """Every line along the axis becomes one row of a float picture, whose width alone changes."""
    lines = np.moveaxis(block, axis, -1)
    table = np.ascontiguousarray(lines, np.float32).reshape(-1, lines.shape[-1], 1)
    resized = _resample_picture(as_picture(table), Span(len(table), 0, len(table), 0), span, filter)
    return np.moveaxis(resized.reshape(*lines.shape[:-1], span.length), -1, axis)


def with_channels(block: Array, preprocessing: Preprocessing) -> Array:
    """Pixels convert between grey and colour, and lose their alpha, as picture files do."""
    given, wanted = block.shape[-1], preprocessing.shape[-1]
    if given == wanted:
        return block
    is_raw = preprocessing.units == "raw"
    if given == 1 and wanted == 3 and (preprocessing.rank > 1 or not is_raw):
        return block.repeat(wanted, -1)
    if is_raw or given not in (3, 4) or wanted not in (1, 3):
        raise ShapeError(f"the model takes {counted(wanted, 'channel')}, but got {given}")
    factor = 1 if preprocessing.units == "bytes" else 255
    background = WHITE if preprocessing.version == 1 else None
    strips = convert(block, factor, "bytes").reshape(len(block), -1, *block.shape[-2:])
    pixels = np.stack([np.asarray(flattened(as_picture(strip), wanted, background)) for strip in strips])
    return convert(pixels.reshape(*block.shape[:-1], wanted), 1 / factor, preprocessing.units)
