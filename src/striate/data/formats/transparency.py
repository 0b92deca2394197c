"""Laying a transparent picture on a background against which it shows."""

from typing import TYPE_CHECKING

import numpy as np

from striate.graph import Array

if TYPE_CHECKING:
    from PIL.Image import Image

WHITE = 255
_BACKGROUNDS = (WHITE, 0, 128)  # in order of preference
_LEAST_CONTRAST = 48  # of 255: a colour nearer than this to the background hardly shows
_MOST_HIDDEN = 0.25  # of what is drawn
_ENOUGH_PIXELS = 128  # a side, to judge by


def flattened(picture: "Image", channels: int, background: int | None = None) -> "Image":
    """An 8-bit picture as opaque grey or RGB."""
    from PIL import Image

    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if background is None:
            background = _background(np.asarray(picture), WHITE)
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, (background,) * 3), picture)
    return picture.convert("L" if channels == 1 else "RGB")


def opaque(values: Array, *, premultiplied: bool = False) -> Array:
    """Unsigned integers whose last channel is alpha, without it."""
    top = np.iinfo(values.dtype).max
    colours, alpha = values[..., :-1], values[..., -1:] / np.float32(top)
    if alpha.min() == 1:
        return colours
    if premultiplied:
        colours = np.minimum(colours / np.maximum(alpha, np.float32(1 / top)), top)
    level = _background(np.concatenate([colours, values[..., -1:]], -1), top) * top / WHITE
    return np.rint(colours * alpha + level * (1 - alpha)).astype(values.dtype)


def _background(pixels: Array, top: int) -> int:
    """White, unless much of what is drawn is white too; then black, or else grey."""
    height, width = pixels.shape[-3:-1]
    some = pixels[..., :: 1 + height // _ENOUGH_PIXELS, :: 1 + width // _ENOUGH_PIXELS, :]
    drawn = some[some[..., -1] > 0]
    drawn = drawn if len(drawn) else pixels[pixels[..., -1] > 0]  # thin strokes may fall between those
    if not len(drawn):
        return WHITE
    colours = drawn[:, :-1].T.astype(np.float32, order="C") * (WHITE / top)
    hidden = {}
    for level in _BACKGROUNDS:
        is_hidden = np.abs(colours - level).max(0) < _LEAST_CONTRAST
        hidden[level] = np.average(is_hidden, weights=drawn[:, -1])
        if hidden[level] <= _MOST_HIDDEN:
            return level
    return min(hidden, key=lambda level: hidden[level])
