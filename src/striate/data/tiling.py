"""The preprocessing of samples that keep their own size, and meet the network a patch at a time."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from striate.data.preprocessing import Preprocessing
from striate.data.statistics import Survey
from striate.errors import StriateError
from striate.graph import Array, Shape

_MEASURED_SAMPLES, _MEASURED_PIXELS = 256, 1 << 16  # enough for a mean and a deviation
_MOST_ZOOM = 16


@dataclass(frozen=True)
class Tiling(Preprocessing):
    """The preprocessing for segmentation and detection, where samples keep their own proportions and sizes.

    `shape` is that of the patches which the network is trained on. With a `Tiling`, `load` gives a `Scene`
    for each sample.

    Attributes:
        spacing: The millimetres from one pixel to the next along each axis. A sample that states its own
            spacing is resampled to this one.
        zoom: The factor by which every sample is then magnified.
        longest: A sample with a side longer than this is then shrunk to fit.
        standardises: Whether each sample is scaled by its own mean and standard deviation, as suits MRI's
            arbitrary units.
        limits: The least and the greatest raw value. Others are clipped.
    """

    spacing: tuple[float, ...] | None = None
    zoom: float = 1.0
    longest: int | None = None
    standardises: bool = False
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        spacing = self.spacing or (1.0,) * self.rank
        if len(spacing) != self.rank or not all(0 < step < math.inf for step in spacing):
            raise StriateError(f"the spacing needs a positive number for each axis, but got {self.spacing}")
        if not 0 < self.zoom <= _MOST_ZOOM or not (self.longest is None or self.longest >= 1):
            raise StriateError(f"samples cannot be zoomed by {self.zoom} to at most {self.longest} pixels")
        if self.limits is not None and not (len(self.limits) == 2 and self.limits[0] <= self.limits[1]):
            raise StriateError(f"the limits must be a range of values, but got {self.limits}")
        if (self.standardises or self.limits) and self.units != "raw":
            raise StriateError("only raw values can be standardised or clipped")

    @property
    def fill(self) -> Array:
        """The mean pixel, for whatever lies past a sample's edges."""
        return np.broadcast_to(self.offset, self.shape[-1]).astype(self.dtype)

    def size_for(self, source: Shape, spacing: tuple[float, ...] | None = None) -> Shape:
        """The size at which a sample of this size and spacing is loaded."""
        lengths = np.array(source, np.float64) * self.zoom
        if self.spacing and spacing:
            lengths *= np.divide(spacing, self.spacing)
        if self.longest and lengths.max() > self.longest:
            lengths *= self.longest / lengths.max()
        return tuple(max(1, round(length)) for length in lengths.tolist())

    def with_value_range(self, survey: Survey) -> Self:
        """`limits` are measured from the origin too."""
        record = super().with_value_range(survey)
        if self.limits is None or record.origin == self.origin or not record.origin:
            return record
        low, high = (limit - record.origin[0] for limit in self.limits)
        return replace(record, limits=(low, high))

    def fitted(
        self,
        loaded: Array,
        rows: Array | None = None,
        *,
        keep_scaling: bool = False,
        threads: int | None = None,
        on_outliers: object = None,
    ) -> "Tiling":
        """With each channel's mean and standard deviation, from pixels that are spread over the scenes."""
        if keep_scaling or self.standardises:
            return self
        rows = np.arange(len(loaded)) if rows is None else np.sort(rows)
        means, variances = [], []
        for scene in loaded[rows[:: math.ceil(len(rows) / _MEASURED_SAMPLES)]]:
            pixels = scene.thinned(_MEASURED_PIXELS).reshape(-1, self.shape[-1]).astype(np.float64)
            means.append(pixels.mean(0))
            variances.append(pixels.var(0))
        std = np.sqrt(np.mean(variances, 0) + np.var(means, 0))
        return replace(self, mean=tuple(np.mean(means, 0).tolist()), std=tuple(std.tolist()))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"resize": "tile"}

    @classmethod
    def from_json(cls, record: Any) -> Preprocessing:
        """The `Tiling` or the plain `Preprocessing` that `to_json` described."""
        if isinstance(record, dict) and record.get("resize") == "tile":
            return super().from_json(record | {"resize": "stretch"})
        return Preprocessing.from_json(record)
