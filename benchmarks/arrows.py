"""Drawings of arrows that point left or right: two classes that ImageNet's features hardly tell apart."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

PICTURES = {"train": 80, "test": 200}


def _canvas(size: tuple[int, int], low: int, high: int, random: np.random.Generator) -> Image.Image:
    return Image.fromarray(random.integers(low, high, (*size[::-1], 3), np.uint8))


def _colour(low: int, high: int, random: np.random.Generator) -> tuple[int, ...]:
    return tuple(random.integers(low, high, 3).tolist())


def _placed(points: list[tuple[float, float]], size: tuple[int, int], random: np.random.Generator) -> list:
    """Points within a unit circle, at a random size, tilt and place."""
    radius, tilt = random.uniform(0.18, 0.33) * min(size), random.uniform(-0.25, 0.25)
    turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    centre = random.uniform(radius, np.subtract(size, radius))
    return list(map(tuple, radius * np.array(points) @ turn + centre))


def solid(random: np.random.Generator) -> Image.Image:
    """A dark block arrow on a pale page."""
    picture = Image.new("RGB", (224, 224), _colour(200, 256, random))
    upper = [(-1, 0.15), (0.3, 0.15), (0.3, 0.5), (1, 0)]
    outline = _placed([*upper, *((x, -y) for x, y in reversed(upper))], picture.size, random)
    ImageDraw.Draw(picture).polygon(outline, _colour(0, 120, random))
    return picture


def strokes(random: np.random.Generator) -> Image.Image:
    """Three bright lines on dark noise."""
    picture = _canvas((128, 128), 0, 70, random)
    tail, tip, upper, lower = _placed([(-1, 0), (1, 0), (0.5, 0.4), (0.5, -0.4)], picture.size, random)
    ImageDraw.Draw(picture).line([tail, tip, upper, tip, lower], _colour(150, 256, random), width=3)
    return picture


def cluttered(random: np.random.Generator) -> Image.Image:
    """A shaft and a triangle, among discs, on noise."""
    picture = _canvas((200, 150), 90, 200, random)
    draw, colour = ImageDraw.Draw(picture), _colour(0, 80, random)
    for centre in random.uniform(0, picture.size, (5, 2)).tolist():
        draw.circle(centre, random.uniform(5, 18), _colour(0, 256, random))
    tail, neck, *head = _placed([(-1, 0), (0.4, 0), (0.35, 0.4), (1, 0), (0.35, -0.4)], picture.size, random)
    draw.line([tail, neck], colour, width=int(random.integers(4, 9)))
    draw.polygon(head, colour)
    return picture


KINDS = {"solid": solid, "strokes": strokes, "cluttered": cluttered}


def write(draw: Callable[[np.random.Generator], Image.Image], folder: Path, seed: int = 0) -> Path:
    """Class folders under `train` and `test`. No picture is the mirror image of another."""
    random = np.random.default_rng(seed)
    for split, count in PICTURES.items():
        for number in range(count):
            label, picture = (
                ("right", draw(random)) if number % 2 else ("left", ImageOps.mirror(draw(random)))
            )
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            picture.save(folder / split / label / f"{number:03}.png")
    return folder
