"""What the numbers in a sample mean, so that one picture gives one answer as a file, as uint8 and as floats.

"bytes" run from 0 to 255 and "fractions" from 0 to 1. "raw" values, such as all signals, are never rescaled.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from striate.data.samples import Array, row_blocks
from striate.errors import StriateError

Units = Literal["bytes", "fractions", "raw"]

_OVERSHOOT = 0.25  # sharp resampling filters leave pixels a little outside their range
_DARK = 16  # floats that stay at or below this are hardly pixels from 0 to 255


class Extent(NamedTuple):
    """The range of some arrays' finite values, widened to take in 0."""

    low: float
    high: float
    whole: bool
    floats: bool
    uint8: bool

    @classmethod
    def of(cls, arrays: Iterable[Array]) -> "Extent":
        low, high, whole, floats, uint8 = 0.0, 0.0, True, False, True
        for array in arrays:
            uint8 = uint8 and array.dtype == np.uint8
            for rows in row_blocks(array):
                values = array[rows]
                if array.dtype.kind == "f":
                    values = values[np.isfinite(values)]
                    whole, floats = whole and bool((values == np.rint(values)).all()), True
                low, high = min(low, float(values.min(initial=0))), max(high, float(values.max(initial=0)))
        return cls(low, high, whole, floats, uint8)

    def within(self, top: float, slack: float = 0.0) -> bool:
        return self.low >= -slack * top and self.high <= (1 + slack) * top

    @property
    def fits_bytes(self) -> bool:
        return self.whole and self.within(255)

    @property
    def units(self) -> Units:
        """The units of training images or volumes with this extent."""
        if self.within(1):
            return "fractions"
        return "bytes" if self.fits_bytes and (self.high > _DARK or not self.floats) else "raw"

    def factor_to(self, units: Units) -> float:
        """What to multiply these pixels by for a model that was trained in `units`."""
        if units == "raw":
            if self.uint8 and self.high > 1:
                raise StriateError(
                    "these are plain pixels from 0 to 255, but the model was trained on arrays in another "
                    "range; pass floats prepared as those were"
                )
            return 1.0
        if self.within(1, _OVERSHOOT):
            return 255.0 if units == "bytes" and self.floats else 1.0
        if self.fits_bytes or (not self.whole and self.high > _DARK and self.within(255, _OVERSHOOT)):
            return 1.0 if units == "bytes" else 1 / 255
        raise StriateError(
            f"these values range from {self.low:g} to {self.high:g}, but the model takes pixels "
            "from 0 to 255 or floats from 0 to 1; it does its own scaling"
        )


def convert(values: Array, factor: float, units: Units) -> Array:
    """The values times `factor`: uint8 for "bytes", and float32 otherwise."""
    if units == "bytes" and values.dtype == np.uint8:
        return values
    floats = values.astype(np.float32, copy=False)
    if factor != 1:
        floats = floats * np.float32(factor)
    return np.clip(np.rint(floats), 0, 255).astype(np.uint8) if units == "bytes" else floats
