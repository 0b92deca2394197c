"""Huge offsets and fill values in TIFF files, which must be known before any file is loaded.

Rounding to float32 would lose what varies beside an offset. Resizing would smear a fill value into its
neighbours, after which no gap would set it apart from ordinary values.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.data import outliers
from striate.data.formats import registry, tiff
from striate.data.formats.base import Header, Request
from striate.data.narrowing import origin_of
from striate.data.samples import Array
from striate.errors import StriateError

_ENOUGH_FILES, _ENOUGH_VALUES = 16, 1 << 25  # reading stops at either
_PIXELS_A_FILE = 4099  # a prime, so that they do not fall in a few columns


class ValueRange(NamedTuple):
    """Each tuple is empty, or has a number for each channel. The limits are measured from the origin."""

    origin: tuple[float, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    fill_value: float | None = None  # an example of what the limits clip


def of_files(headers: dict[Path, Header], channels: int) -> ValueRange:
    """From a few of the TIFFs among these files, evenly spread."""
    paths = [path for path, header in headers.items() if _is_tiff(path) and header.shape[-1] == channels]
    if not paths:
        return ValueRange()
    count = min(_ENOUGH_FILES, math.ceil(_ENOUGH_VALUES / math.prod(headers[paths[0]].shape)))
    excerpts = []
    for path in paths[:: math.ceil(len(paths) / count)]:
        with suppress(StriateError), registry.content(path, Request(channels, is_large=True)) as values:
            if isinstance(values, np.ndarray) and np.isfinite([values.min(), values.max()]).all():
                excerpts.append(_excerpt(values))
    return _of_excerpts(np.stack(excerpts)) if excerpts else ValueRange()


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in tiff.FORMAT.suffixes


def _excerpt(values: Array) -> Array:
    """`(pixels, channels)`: some from all over, and then the least and the greatest of each channel."""
    space, axes = values.shape[:-1], tuple(range(values.ndim - 1))
    places = np.arange(_PIXELS_A_FILE) * math.prod(space) // _PIXELS_A_FILE
    return np.vstack([values[np.unravel_index(places, space)], values.min(axes), values.max(axes)])


def _of_excerpts(excerpts: Array) -> ValueRange:
    found = outliers.find(excerpts, np.arange(len(excerpts)))
    if found is None:
        return ValueRange(origin_of(excerpts))
    origin = origin_of(excerpts.clip(found.low, found.high).astype(np.result_type(excerpts, np.float32)))
    # The files that were not read may reach further, so only a side that has a fill value gets a limit.
    offset, no_limit = np.array(origin or 0.0), outliers.NO_LIMIT
    low = np.where(excerpts.min((0, 1)) < found.low, found.low - offset, -no_limit)
    high = np.where(excerpts.max((0, 1)) > found.high, found.high - offset, no_limit)
    return ValueRange(origin, tuple(low.tolist()), tuple(high.tolist()), found.example)
