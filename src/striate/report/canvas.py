"""Drawing with Pillow: colour scales, enlarged cells, line plots, and sheets of pictures."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from striate.graph import Array

Colours = Sequence[tuple[int, int, int]]

GREY: Colours = [(0, 0, 0), (255, 255, 255)]
SIGNED: Colours = [(24, 70, 150), (120, 170, 215), (242, 242, 242), (240, 145, 100), (165, 20, 35)]
HEAT: Colours = [(0, 0, 10), (90, 20, 110), (200, 55, 70), (250, 150, 20), (255, 250, 170)]
GLOW: Colours = [(242, 242, 242), (255, 220, 120), (250, 140, 60), (225, 60, 50)]  # pale enough to draw on
LINES = ["#1f2a44", "#1f77b4", "#2a9d5c", "#8e44ad", "#a0522d", "#d81b8c", "#0f9aa8", "#707070"]
MOST_LINES = 16  # in one plot

_PAPER, _INK, _RULE = "white", "#222222", "#bbbbbb"
_LEAST_SIDE = 8  # pixels
_PLOT_MARGIN = 0.08  # above and below a line, as a fraction of the height
_DOT_SPACING = 6  # pixels; points that are any closer get no dots
_SMOOTHING = 3  # Pillow does not antialias lines, so they are drawn this much larger and reduced


def colour(levels: Array, scale: Colours) -> Array:
    """The RGB colours of levels from 0 to 1."""
    stops = np.linspace(0, 1, len(scale))
    return np.stack([np.interp(levels, stops, channel) for channel in zip(*scale, strict=True)], axis=-1)


def cells(rgb: Array, size: int) -> Image.Image:
    """(height, width, 3) colours as a picture whose longer side is about `size`. Edges stay sharp."""
    picture = Image.fromarray(rgb.round().astype(np.uint8))
    zoom = size / max(picture.size)
    if zoom >= 1:
        zoom = math.floor(zoom)  # so that all cells are as wide
    width, height = (max(round(side * zoom), _LEAST_SIDE) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX)


def plot(
    levels: Array, size: tuple[int, int], *, zero: float | None, backdrop: Array | None = None
) -> Image.Image:
    """(length, lines) levels from 0 to 1 as a line plot, with any rule at `zero`, on (length, 3) colours."""
    width, height = (side * _SMOOTHING for side in size)
    if backdrop is None:
        picture = Image.new("RGB", (width, height), GLOW[0])
    else:
        strip = Image.fromarray(backdrop[np.newaxis].round().astype(np.uint8))
        picture = strip.resize((width, height), Image.Resampling.BOX)
    pen = ImageDraw.Draw(picture)
    levels = _envelope(levels, size[0])
    across = (np.arange(len(levels)) + 0.5) / len(levels) * width
    bottom, rise = (1 - _PLOT_MARGIN) * height, (1 - 2 * _PLOT_MARGIN) * height
    if zero is not None:
        pen.line([(0, bottom - rise * zero), (width, bottom - rise * zero)], _RULE, _SMOOTHING)
    for line, ink in zip((bottom - rise * levels).T[:MOST_LINES], cycle(LINES), strict=False):
        points = list(zip(across.tolist(), line.tolist(), strict=True))
        pen.line(points, ink, round(1.5 * _SMOOTHING))
        if len(points) <= size[0] / _DOT_SPACING:
            for point in points:
                pen.circle(point, 2 * _SMOOTHING, ink)
    return picture.reduce(_SMOOTHING)


def _envelope(levels: Array, columns: int) -> Array:
    """A long signal as the least and the greatest level in each column of pixels, which draws the same."""
    if len(levels) <= 2 * columns:
        return levels
    starts = np.linspace(0, len(levels), columns, endpoint=False).astype(int)
    extremes = [np.minimum.reduceat(levels, starts), np.maximum.reduceat(levels, starts)]
    return np.stack(extremes, axis=1).reshape(2 * columns, -1)


def grid(pictures: Sequence[Image.Image], columns: int, gap: int = 4) -> Image.Image:
    """The pictures in rows. Each column is as wide, and each row as tall, as its largest picture."""
    columns = min(columns, len(pictures))
    rows = [pictures[start : start + columns] for start in range(0, len(pictures), columns)]
    widths = [max(picture.width for picture in pictures[column::columns]) for column in range(columns)]
    lefts = np.cumsum([0, *(width + gap for width in widths)]).tolist()
    tops = np.cumsum([0, *(max(picture.height for picture in row) + gap for row in rows)]).tolist()
    page = Image.new("RGB", (lefts[-1] - gap, tops[-1] - gap), _PAPER)
    for row, top in zip(rows, tops, strict=False):
        for picture, left in zip(row, lefts, strict=False):
            page.paste(picture, (left, top))
    return page


def sheet(pictures: Mapping[str, Image.Image], *, columns: int | None = None) -> Image.Image:
    """Pictures side by side, each under its caption. The font holds little beyond ASCII."""
    font = ImageFont.load_default(14)
    panels = []
    for caption, picture in pictures.items():
        label = Image.new("RGB", (math.ceil(font.getlength(caption)) + 1, 18), _PAPER)
        ImageDraw.Draw(label).text((0, 0), caption, _INK, font)
        panels.append(grid([label, ImageOps.expand(picture, 1, _RULE)], columns=1, gap=2))
    body = grid(panels, columns or len(panels), gap=16)
    page = Image.new("RGB", (body.width + 16, body.height + 16), _PAPER)
    page.paste(body, (8, 8))
    return page
