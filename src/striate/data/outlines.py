"""Objects that are given by their outlines, which are drawn into a mask as they are loaded."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from striate.data.annotation import Annotation
from striate.data.masks import UNSAID, Mask, Reading, fitted, wrong_size
from striate.data.samples import Array, Shape
from striate.data.scenes import Scene
from striate.errors import StriateError
from striate.text import excerpt

MOST_OBJECTS = 65535  # in one picture
_FEWEST_CORNERS = 3
_CROSSINGS_AT_ONCE = 1 << 22


class RunLengths(NamedTuple):
    """As Kaggle writes them: pairs of a run's first pixel, counted from 1, and its length."""

    text: str


class Bitmap(NamedTuple):
    """A small mask within the picture."""

    left: int
    top: int
    size: Shape
    bits: bytes


class Outline(NamedTuple):
    name: str | None  # of its class; None marks pixels to ignore
    # `RunLengths`, a `Bitmap`, or as in COCO: a dict of run lengths, or polygons with x and y in turn.
    shape: Any


@dataclass(frozen=True, eq=False, repr=False)
class Outlines(Annotation):
    outlines: tuple[Outline, ...]  # a later one covers an earlier one
    size: Shape | None = None  # of the picture that they were drawn on, if that is stated
    reading: Reading = UNSAID

    def key(self) -> Any:
        return self.outlines, self.size, self.reading

    def decode(self, source_shape: Shape, item: Any) -> Array:
        if len(source_shape) != 2 or len(self.outlines) > MOST_OBJECTS:
            raise StriateError(f"outlines are for pictures, with at most {MOST_OBJECTS:,} objects in each")
        size = self.size or source_shape
        if sorted(size) != sorted(source_shape):  # before anything of that size is made
            raise wrong_size(source_shape, size, "the picture of its outlines")
        numbers = np.zeros(size, np.uint16)
        for number, outline in enumerate(self.outlines, 1):
            try:
                _draw(numbers, outline.shape, number)
            except (LookupError, OverflowError, TypeError, ValueError) as error:
                raise StriateError(f"its outline number {number} is damaged ({excerpt(error)})") from None
        return fitted(numbers, source_shape, item, "the picture of its outlines")

    def loaded(self, scene: Scene, decoded: Array | None) -> Mask:
        assert decoded is not None
        return Mask(decoded, self.reading, code_names=tuple(outline.name for outline in self.outlines))


def _draw(numbers: Array, shape: Any, number: int) -> None:
    if isinstance(shape, RunLengths):
        numbers[_kaggle_pixels(shape.text, numbers.shape)] = number
    elif isinstance(shape, Bitmap):
        _paste(numbers, shape, number)
    elif isinstance(shape, dict):
        numbers[_coco_pixels(shape, numbers.shape)] = number
    else:
        for polygon in shape:
            _fill(numbers, np.array(polygon, np.float64).reshape(-1, 2), number)


def _paste(numbers: Array, bitmap: Bitmap, number: int) -> None:
    bits = np.unpackbits(np.frombuffer(bitmap.bits, np.uint8), count=math.prod(bitmap.size))
    places = np.argwhere(bits.reshape(bitmap.size)) + np.array([bitmap.top, bitmap.left])
    is_inside = ((places >= 0) & (places < numbers.shape)).all(1)
    numbers[tuple(places[is_inside].T)] = number


def _fill(numbers: Array, corners: Array, number: int) -> None:
    """A pixel is inside if the outline crosses its row an odd number of times before its centre."""
    if not np.isfinite(corners).all():
        raise ValueError("a corner is not a number")
    if len(corners) < _FEWEST_CORNERS:
        return
    (x, y), (next_x, next_y) = (corners - 0.5).T, (np.roll(corners, -1, 0) - 0.5).T
    top, bottom = np.ceil([y.min(), y.max()]).clip(0, numbers.shape[0]).astype(int)
    left, right = np.ceil([x.min(), x.max()]).clip(0, numbers.shape[1]).astype(int)
    step = max(1, _CROSSINGS_AT_ONCE // len(corners))
    for first in range(top, bottom, step):
        rows = np.arange(first, min(first + step, bottom))
        row, edge = np.nonzero((y <= rows[:, None]) != (next_y <= rows[:, None]))
        along = (rows[row] - y[edge]) / (next_y[edge] - y[edge])
        column = np.ceil(x[edge] + along * (next_x[edge] - x[edge])).clip(left, right).astype(int)
        crossings = np.zeros((len(rows), right - left + 1), np.uint8)
        np.bitwise_xor.at(crossings, (row, column - left), 1)
        is_inside = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1] == 1
        numbers[rows[0] : rows[-1] + 1, left:right][is_inside] = number


def _kaggle_pixels(text: str, size: Shape) -> tuple[Array, ...]:
    """Most sets count down the columns, and some along the rows.

    Read in the wrong direction, an object falls apart into streaks, unless the picture is square.
    """
    numbers = np.array(text.split(), np.int64)
    if len(numbers) % 2:
        raise ValueError("its run lengths are not pairs of a start and a length")
    (height, width), starts, lengths = size, numbers[::2] - 1, numbers[1::2]
    if min(starts.min(), lengths.min()) < 0 or (starts[1:] < starts[:-1] + lengths[:-1]).any():
        raise ValueError("its runs must start from 1, and each after the one before")
    if numbers.max() > height * width or starts[-1] + lengths[-1] > height * width:
        raise ValueError("its runs go past the end of the picture")
    pixels = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    neighbours_by_rows, neighbours_by_columns = (
        np.isin(pixels + step, pixels).sum() for step in (width, height)
    )
    return np.unravel_index(pixels, size, order="C" if neighbours_by_rows > neighbours_by_columns else "F")


def _coco_pixels(record: dict[str, Any], size: Shape) -> Array:
    """COCO's runs go down the columns, outside and inside by turns."""
    counts = _decompressed(record["counts"]) if isinstance(record["counts"], str) else record["counts"]
    if min(counts) < 0 or sum(counts) != size[0] * size[1]:
        raise ValueError("its run lengths do not add up to the picture")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size[::-1]).T


def _decompressed(text: str) -> list[int]:
    """Each letter from `0` on holds five bits of a signed number, and a sixth that says that more follow.

    From the fourth on, a number is the difference from the one two before it.
    """
    numbers, number, shift = [], 0, 0
    for letter in text:
        bits = ord(letter) - ord("0")
        number, shift = number | (bits & 0b11111) << shift, shift + 5
        if not bits & 0b100000:
            numbers.append(number - (1 << shift) if bits & 0b10000 else number)
            number = shift = 0
    for first in 1, 2:
        numbers[first::2] = accumulate(numbers[first::2])
    return numbers
