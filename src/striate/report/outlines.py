"""Boxes drawn over a picture."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from striate.graph import Array
from striate.report.pictures import filled, usual_range

# Okabe and Ito's, which people with any colour vision tell apart, and then some of Tol's.
COLOURS = ["#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#999933", "#44aa99"]

_SIDE_A_LINE = 400  # pixels of the picture's longer side for each pixel of a line's width
_SIDE_A_LETTER, _SMALLEST_LETTER = 60, 10


class Outline(NamedTuple):
    box: Array  # left, top, right, bottom
    colour: str
    text: str = ""


def as_picture(pixels: Array) -> Image.Image:
    """Bytes stay as they are, and deeper values are stretched. Bands that are no colours are averaged."""
    if pixels.dtype != np.uint8 or pixels.shape[-1] not in (1, 3):
        values = filled(pixels if pixels.shape[-1] == 3 else pixels.mean(-1, keepdims=True))
        low, high = usual_range(values)
        pixels = np.rint(255 * (values - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:-1], 3)).copy())


def outlined(picture: Image.Image, outlines: Iterable[Outline]) -> Image.Image:
    """It draws on the picture itself, with the first outlines on top. The font holds little beyond ASCII."""
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    width = 1 + round(side / _SIDE_A_LINE)
    font = ImageFont.load_default(max(side // _SIDE_A_LETTER, _SMALLEST_LETTER))
    in_turn = list(outlines)[::-1]
    for box, colour, _ in in_turn:
        pen.rectangle(box.tolist(), outline=colour, width=width)
    for box, colour, text in in_turn:
        if text:
            _, _, length, height = font.getbbox(f" {text} ")
            left, top = max(min(box[0], picture.width - length), 0), max(box[1] - height - 1, 0)
            pen.rectangle([left, top, left + length, top + height + 1], fill=colour)
            pen.text((left, top), f" {text} ", "black", font)
    return picture
