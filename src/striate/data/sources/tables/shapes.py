"""The shape of the sample that a row of values makes: an image, or a signal of one channel or several."""

import math
import re
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from striate.data.samples import Array, Hints
from striate.data.sources.layouts import channels_last, without_padding
from striate.data.sources.tables import headings
from striate.data.sources.tables.table import Table
from striate.data.units import Extent
from striate.errors import StriateError

_SMALLEST_SIDE = 8
_COLOURS = (["r", "g", "b"], ["red", "green", "blue"])
_BRIGHT = 16  # rows that go no higher are counts, as in scikit-learn's digits, and stay floats


class Order(NamedTuple):
    columns: list[int]
    hints: Hints  # with the shape and the layout that the headings show


def in_reading_order(table: Table, columns: list[int], hints: Hints) -> Order:
    """Numbered columns by their numbers. `x0, x1, y0, y1` and `x0, y0, x1, y1` are both two channels."""
    if hints.schema and hints.schema.values:
        return Order(columns, replace(hints, layout=hints.schema.layout))
    runs = headings.channels([table.heading(column) for column in columns]) if columns else None
    if runs is None:
        return Order(columns, hints)
    shape = hints.shape or hints.model_shape
    if shape is None and len(runs) > 1:
        length, side = len(runs[0]), math.isqrt(len(runs[0]))
        letters = [re.sub(r"[\W\d_]", "", table.heading(columns[run[0]]).lower()) for run in runs]
        is_picture = letters in _COLOURS and side**2 == length
        shape = (side, side, len(runs)) if is_picture else (length, len(runs))
    is_interleaved = len(runs) > 1 and runs[1][0] < max(runs[0])
    places = chain(*zip(*runs, strict=True)) if is_interleaved else chain(*runs)
    # A model with no schema took its columns as they stood.
    if len(runs) > 1 and shape and shape[-1] == len(runs) and (hints.schema or not hints.expected):
        hints = replace(hints, shape=shape, layout="channels-last" if is_interleaved else "channels-first")
    return Order([columns[place] for place in places], hints)


def shaped(rows: Array, first_heading: str, hints: Hints, notes: list[str]) -> Array:
    """Rows as square grey images where they look like pixels, and otherwise as signals."""
    count = rows.shape[1]
    side = math.isqrt(count)
    shape = hints.shape or hints.model_shape
    if shape:
        are_pixels = len(shape) > 2
    elif re.match(r"pix|px|\d+x\d+$", first_heading.lower()):
        are_pixels = True
    else:
        are_pixels = side**2 == count and side >= _SMALLEST_SIDE and Extent.of([rows]).fits_bytes
    # A trained model gets floats, which it reads in its own units, whatever these rows' range is.
    if rows.dtype == np.uint8 and not (are_pixels and not hints.model_shape and rows.max() > _BRIGHT):
        rows = rows.astype(np.float32)

    if are_pixels and not hints.shape and not (shape and math.prod(shape) == count):
        if side**2 != count:
            raise StriateError(
                f"{count:,} pixels make no square image; give their shape with --shape, as in 32x32x3"
            )
        notes.append(f"each row is a {side}x{side} image; --shape {count}x1 would make it a signal")
        hints = replace(hints, shape=(side, side, 1))
    return channels_last(rows, hints)


def without_paddings(samples: Array, hints: Hints, notes: list[str]) -> Array | list[Array]:
    """UCR fills short signals out with NaN. In training data, a single row that ends so is a mistake."""
    fewest = 1 if hints.model_shape else 2
    if samples.ndim > 3 or np.isnan(samples[:, -1]).all(1).sum() < fewest:
        return samples
    notes.append("the signals differ in length: missing values at the end of a row were dropped")
    return [without_padding(signal) for signal in samples]
