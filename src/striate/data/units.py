"""What the numbers in a sample mean, so that one picture gives one answer as a file, as uint8 and as floats.

"bytes" run from 0 to 255 and "fractions" from 0 to 1. "raw" values, such as all signals, are never rescaled.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from striate.data.samples import Array, row_blocks
from striate.errors import StriateError

Units = Literal["bytes", "fractions", "raw"]

ABSURD = 1e19  # its square is past float32. Such values mark missing data, as 1e20 and 9.97e36 do in netCDF.

NOT_FINITE = "it holds NaN, an infinity or a missing value"

_TOPS = {"bytes": 255, "fractions": 1}
_CACHED_BYTES = 1 << 19  # a block that stays in the processor's cache between passes
_FAINT_WORD = 1 << 12  # 12 bits in 16 would keep only 16 grey levels in a byte
_NOT_FOR_PIXELS = (
    "it holds plain pixels from 0 to 255, but the model was trained on values in another range; "
    "give samples prepared as those were"
)
_OVERSHOOT = 0.25  # sharp resampling filters leave pixels a little outside their range
_DARK = 16  # floats that stay at or below this are hardly pixels from 0 to 255


class Extent(NamedTuple):
    """The range of some arrays' usable values, widened to take in 0."""

    low: float
    high: float
    whole: bool
    floats: bool

    @classmethod
    def of(cls, arrays: Iterable[Array]) -> "Extent":
        low, high, whole, floats = 0.0, 0.0, True, False
        for array in arrays:
            for rows in row_blocks(array, block_bytes=_CACHED_BYTES):
                values = array[rows]
                least, most = float(values.min(initial=0)), float(values.max(initial=0))
                if not -ABSURD < least <= most < ABSURD:
                    values = values[np.abs(values.astype(np.float64)) < ABSURD]
                    least, most = float(values.min(initial=0)), float(values.max(initial=0))
                if array.dtype.kind == "f":
                    whole, floats = whole and bool((values == np.rint(values)).all()), True
                low, high = min(low, least), max(high, most)
        return cls(low, high, whole, floats)

    @property
    def fits_bytes(self) -> bool:
        return self.whole and self.low >= 0 and self.high <= 255

    @property
    def units(self) -> Units:
        """The units of training images or volumes with this extent."""
        if self.low >= 0 and self.high <= 1:
            return "fractions"
        return "bytes" if self.fits_bytes and (self.high > _DARK or not self.floats) else "raw"

    @property
    def whole_floats_are_bytes(self) -> bool:
        """Whether, after training on these, floats that are all 0 or 1 are dark and not black and white."""
        return self.units == "bytes" and (self.floats or self.high <= _DARK)


def are_usable(values: Array) -> bool:
    """Whether none is NaN, infinite or `ABSURD`."""
    return values.dtype.kind != "f" or -ABSURD < float(values.min()) <= float(values.max()) < ABSURD


def require_usable(values: Array) -> None:
    if not are_usable(values):
        raise StriateError(NOT_FINITE)


def array_factors(block: Array, units: Units, whole_floats_are_bytes: bool) -> tuple[Array, dict[int, str]]:
    """What to multiply each image or volume by for a model trained in `units`, and why some cannot be taken.

    Each sample is judged alone, so that none changes another's answer.
    """
    ones, is_float = np.ones(len(block), np.float32), block.dtype.kind == "f"
    if (units == "bytes" and block.dtype == np.uint8) or (units == "raw" and block.dtype != np.uint8):
        return ones, {}
    values = block.reshape(len(block), -1)
    low, high = values.min(1).astype(np.float64), values.max(1).astype(np.float64)
    if units == "raw":
        return ones, dict.fromkeys(np.flatnonzero(high > 1).tolist(), _NOT_FOR_PIXELS)
    is_fraction = (low >= -_OVERSHOOT) & (high <= 1 + _OVERSHOOT)
    if units == "fractions" and is_fraction.all():
        return ones, {}

    is_whole = (values == np.rint(values)).all(1) if is_float else np.ones(len(block), bool)
    if units == "bytes" and (whole_floats_are_bytes or not is_float):
        is_fraction &= ~is_whole
    is_bytes = is_whole & (low >= 0) & (high <= 255)
    is_near_bytes = ~is_whole & (low >= -255 * _OVERSHOOT) & (high > _DARK) & (high <= 255 * (1 + _OVERSHOOT))
    # A few stray values do not turn fractions into bytes.
    sizes = np.abs(values[is_near_bytes])
    is_bytes[is_near_bytes] = 2 * (sizes > 1 + _OVERSHOOT).sum(1) > (sizes > 0).sum(1)
    problems = {
        row: f"its values range from {low[row]:g} to {high[row]:g}, but the model takes pixels "
        "from 0 to 255 or floats from 0 to 1; it does its own scaling"
        for row in np.flatnonzero(~is_fraction & ~is_bytes).tolist()
    }
    top = _TOPS[units]
    return np.where(is_fraction, top, top / 255).astype(np.float32), problems


def file_factor(pixels: Array, units: Units) -> float:
    """The same for a file's 8 or 16 bits, whose top the file itself defines."""
    if units == "raw":
        if pixels.dtype == np.uint8:
            raise StriateError(_NOT_FOR_PIXELS)
        return 1.0
    if units == "bytes" and pixels.dtype == np.uint16 and 0 < (high := pixels.max()) < _FAINT_WORD:
        raise StriateError(
            f"its 16-bit values reach only {high:,}, so it is all but black to a model of 8-bit pictures"
        )
    return _TOPS[units] / np.iinfo(pixels.dtype).max


def convert(values: Array, factor: float | Array, units: Units) -> Array:
    """The samples times `factor`, or times one each: uint8 for "bytes", and float32 otherwise."""
    if units == "bytes" and values.dtype == np.uint8:
        return values
    floats = values.astype(np.float32, copy=False)
    if np.any(factor != 1):
        floats = floats * np.asarray(factor, np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return np.clip(np.rint(floats), 0, 255).astype(np.uint8) if units == "bytes" else floats
