"""What every file format is asked, and what it answers."""

from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from striate.errors import StriateError
from striate.graph import Array, Shape

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_VALUES, _MOST_LARGE_VALUES = 1 << 30, 1 << 32

# "bytes" run to 255 and "words" to 65,535. "values" are floats or other integers, which have no natural top.
Depth = Literal["bytes", "words", "values"]

# Upright and opaque: an array `(*space, channels)` at the file's own depth, or else 8-bit grey or RGB frames,
# one for a still picture. Those stay with Pillow, which resizes them faster than they could be copied.
Content: TypeAlias = "Array | Iterator[Image]"


class Header(NamedTuple):
    shape: Shape  # once upright, with the channels last
    depth: Depth = "bytes"
    is_clip: bool = False  # whether the first of three spatial axes is time
    spacing: tuple[float, ...] | None = None  # millimetres between pixels along each axis, if the file says
    rate: float | None = None  # samples a second, of a sound


class Request(NamedTuple):
    """What the model will use, so that a format may spare itself the rest."""

    channels: int
    frames: int | None = None  # of a clip; None asks for a still picture
    at_least: Shape | None = None  # the height and width below which a picture must not be reduced
    is_large: bool = False  # it will be tiled, so a higher limit of size applies


class Format(NamedTuple):
    """Both functions take an open file, and may raise anything for a damaged one."""

    suffixes: tuple[str, ...]
    header: Callable[[IO[bytes]], Header]
    read: Callable[[IO[bytes], Request], Content]
    signatures: tuple[bytes, ...] = ()  # first bytes that claim a picture, whatever its suffix


def depth_of(dtype: np.dtype[Any]) -> Depth:
    if dtype == np.uint8:
        return "bytes"
    return "words" if dtype == np.uint16 else "values"


def spread_over_time(starts: Array, end: float, count: int) -> Array:
    """Which frame is on show in the middle of each of `count` equal parts of a clip."""
    middles = starts[0] + (2 * np.arange(count) + 1) * (end - starts[0]) / (2 * count)
    return np.searchsorted(starts, middles, side="right") - 1


def require_few_values(count: int, request: Request) -> None:
    most = _MOST_LARGE_VALUES if request.is_large else _MOST_VALUES
    if count > most:
        raise StriateError(f"it holds {count:,} values, past the limit of {most:,}")
