"""The record of how raw samples become a network's input. It travels in the model file."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from striate.data import outliers
from striate.data.familiarity import Bounds
from striate.data.formats.sound import HIGHEST_RATE
from striate.data.samples import Array, Shape, row_blocks
from striate.data.statistics import Survey, channel_moments
from striate.data.units import Units
from striate.data.windows.planning import hop_steps, plan_video
from striate.errors import ShapeError, StriateError
from striate.graph import Node
from striate.graph.shapes import format_shape

Resize = Literal["stretch", "crop", "pad", "repeat", "silence"]
Filter = Literal["bilinear", "bicubic", "nearest"]

VERSION = 2

_LONGEST_SIDE = 64  # of images and volumes, unless the network asks for more
_THINNEST_SIDE = 8  # so that a network can still pool it
_MOST_FRAMES = 16
_MOST_MARGIN = 2
_MOST_VALUES = 1 << 31
_MOST_POSITIONS = 1 << 24  # 4096x4096 or 256x256x256; one layer's output for more takes gigabytes a sample

# Signals of unequal length
_ROOM = 1.5  # times the longest in training, since new ones may be a little longer
_MOST_OVER_MEDIAN = 16  # one endless recording must not set the size of all

_ADDED_IN_VERSION_2 = (
    "whole_floats_are_bytes",
    "bounds",
    "origin",
    "low",
    "high",
    "clips_on_loading",
    "rate",
    "hop",
    "longest_clip",
    "version",
)


@dataclass(frozen=True)
class Preprocessing:
    """How raw samples become a network's input. A model file saves it.

    `load` converts each sample to `units`, resizes it to `content_shape` and adds the `margin`. `scale` then
    standardises it. To make a record, call `choose`, and then `fitted` on the loaded training samples.

    Attributes:
        shape: The shape of the network's input, with the channels last and no batch axis.
        resize: `"stretch"` keeps the whole frame, and `"pad"` keeps its proportions too. `"crop"` keeps the
            proportions and the middle. `"repeat"` plays a signal again until the length is full, which keeps
            its time scale. `"silence"` pads a sound with zeros.
        filter: The interpolation: `"bilinear"`, `"bicubic"` or `"nearest"`.
        crop_fraction: How much of each side a crop keeps.
        margin: The number of zeros added on every side.
        units: `"bytes"` for pixels from 0 to 255, `"fractions"` for those from 0 to 1, or `"raw"` for values
            as they are.
        mean: What `scale` subtracts, in `units`: a number for each channel, or one for all.
        std: What `scale` then divides by, in the same form.
        original: The shape that all the training arrays had, if they had one.
        whole_floats_are_bytes: Whether floats that are all 0 or 1 are nearly black bytes, and not black and
            white.
        bounds: The lengths and the scale past which a sample is refused as unlike training's.
        origin: For each channel, an offset that is taken off raw values before they are rounded to float32.
            It is empty unless the offset is huge beside what varies.
        low: For each channel, the least raw value, to which `scale` clips. It is empty unless training had
            outliers.
        high: The greatest raw value, likewise.
        clips_on_loading: Whether `load` clips to `low` and `high`, before it resizes, in place of `scale`.
        rate: The steps a second to which sound and video are brought.
        hop: The steps from one window to the next, in a recording that is longer than `shape`.
        longest_clip: A video of up to this many steps is spread over one sample, and not cut into windows.
        version: That of the model file's format, which decides how files are decoded.
    """

    shape: Shape
    resize: Resize = "stretch"
    filter: Filter = "bilinear"
    crop_fraction: float = 1.0
    margin: int = 0
    units: Units = "bytes"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    original: Shape | None = None
    whole_floats_are_bytes: bool = False
    bounds: Bounds = field(default_factory=Bounds)
    origin: tuple[float, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    clips_on_loading: bool = False
    rate: float | None = None
    hop: int | None = None
    longest_clip: int | None = None
    version: int = VERSION

    def __post_init__(self) -> None:
        for option, choices in (("resize", Resize), ("filter", Filter), ("units", Units)):
            if getattr(self, option) not in get_args(choices):
                allowed = ", ".join(get_args(choices))
                raise StriateError(f"{option} must be one of {allowed}, but got {getattr(self, option)!r}")
        for shape in (self.shape, self.original or self.shape):
            if len(shape) not in (2, 3, 4) or len(shape) != len(self.shape) or not all(map(_is_size, shape)):
                raise ShapeError(f"a sample's shape is 1 to 3 sizes and then the channels, but got {shape}")
        if self.version not in (1, VERSION):
            raise StriateError("a later release wrote this preprocessing record; upgrade Striate")
        if self.version > 1:
            require_feasible(self.shape[:-1])
        if math.prod(self.shape) > _MOST_VALUES:
            raise ShapeError(f"a sample of {format_shape(self.shape)} has more than {_MOST_VALUES:,} values")
        if not _is_size(self.margin + 1) or min(self.content_shape) < 1:
            raise ShapeError(f"a margin of {self.margin} does not fit a sample of {format_shape(self.shape)}")
        if not 0.1 <= self.crop_fraction <= 1:
            raise StriateError(f"crop_fraction must be from 0.1 to 1, but got {self.crop_fraction}")
        if self.fills_out and (self.rank > 1 or self.margin):
            raise StriateError(f"only signals can be resized by {self.resize}; choose stretch, crop or pad")
        if self.is_sound and self.rate is None:
            raise StriateError("a model of sound needs a rate")
        if not (self.rate is None or 0 < self.rate <= HIGHEST_RATE):
            raise StriateError(f"a rate must be above 0 and at most {HIGHEST_RATE:,}, not {self.rate}")
        for steps in (self.hop, self.longest_clip):
            if not (steps is None or (_is_size(steps) and steps <= _MOST_VALUES)):
                raise StriateError(f"a hop or a clip is a whole number of steps from 1 on, not {steps}")
        if len(self.low) != len(self.high):
            raise StriateError(f"the limits {self.low} and {self.high} do not pair up")
        optional = (self.bounds.most_reach, self.origin, self.low, self.high)
        for values in (self.mean, self.std, *filter(None, optional)):
            if len(values) not in (1, self.shape[-1]) or not all(map(math.isfinite, values)):
                raise StriateError(f"the scaling needs a finite number for each channel, but got {values}")

    @classmethod
    def choose(
        cls,
        survey: Survey,
        *,
        space: Shape | None = None,
        channels: int | None = None,
        resize: Resize | None = None,
        longest: int | None = None,
    ) -> "Preprocessing":
        """Choose a size and units for the surveyed samples. The scaling is left for `fitted`.

        Signals keep their length and time scale, and those of unequal length are repeated to one length.

        Args:
            survey: What `survey` found.
            space: The size that the network needs, without the channels. Images that are 2 or 4 pixels
                smaller get a margin, and are not resized. By default it is the samples' own size.
            channels: The channels that the network needs. By default, the samples' own.
            resize: How to bring a sample to that size.
            longest: Without `space`, the samples are shrunk until no side is longer than this. By default it
                is 64 for images and volumes.
        """
        native = survey.shape[:-1]
        if survey.rate and survey.rank == 1:
            return cls._for_sound(
                survey.rate, (*(space or native), channels or survey.shape[-1]), resize, survey.hop
            )
        if survey.lengths and not survey.uniform and space is None and resize in (None, "repeat"):
            resize = "repeat"
            space = (math.ceil(_ROOM * min(survey.lengths[1], _MOST_OVER_MEDIAN * native[0])),)
        space = _shrunk(survey, longest) if space is None else tuple(space)
        if len(space) != survey.rank:
            raise ShapeError(
                f"an input of {format_shape(space)} does not fit samples of {format_shape(survey.shape)}"
            )
        gaps = {wanted - length for wanted, length in zip(space, native, strict=True)}
        margins = [m for m in range(1, _MOST_MARGIN + 1) if gaps == {2 * m}]
        record = cls(
            (*space, channels or survey.shape[-1]),
            resize or "stretch",
            margin=margins[0] if margins and survey.uniform and survey.units != "raw" else 0,
            units=survey.units,
            original=survey.shape if survey.uniform and not survey.files else None,
            whole_floats_are_bytes=survey.whole_floats_are_bytes,
            bounds=Bounds.around(survey.lengths),
        ).with_value_range(survey)
        if survey.footage is None or (record.margin and survey.window is None):
            return record
        rate, longest_clip = plan_video(survey.footage, space[0], survey.window)
        hop = hop_steps(survey.hop, rate, space[0])
        return replace(record, margin=0, rate=rate, hop=hop, longest_clip=longest_clip)

    @classmethod
    def _for_sound(
        cls, rate: float, shape: Shape, resize: Resize | None, hop: float | None
    ) -> "Preprocessing":
        if resize not in (None, "silence"):
            raise StriateError(
                f"sound keeps its time scale, so it cannot be resized by {resize}; give a window"
            )
        return cls(shape, "silence", units="raw", rate=rate, hop=hop_steps(hop, rate, shape[0]))

    def adapted(self, survey: Survey, resize: Resize | None = None) -> "Preprocessing":
        """A trained network's record, for training it further on the surveyed samples.

        The scaling is kept, unless the network knew pixels and these samples are raw values. The result then
        has none, and `is_fitted` is false.
        """
        record = replace(
            self,
            whole_floats_are_bytes=self.whole_floats_are_bytes or survey.whole_floats_are_bytes,
            bounds=Bounds.around(survey.lengths),
            version=VERSION,
        )
        if self.rate and survey.hop:
            record = replace(record, hop=hop_steps(survey.hop, self.rate, self.shape[0]))
        # ImageNet's centre crop would hide whatever lies near the edges of a user's photos.
        if resize is not None or self.resize == "crop":
            record = replace(record, resize=resize or "stretch", crop_fraction=1.0)
        if survey.units == "raw" and self.units != "raw":
            return replace(record, units="raw", mean=(0.0,), std=(1.0,))
        if survey.units == "fractions" and self.units == "bytes" and survey.files:
            mean, std = (tuple(value / 255 for value in values) for values in (self.mean, self.std))
            return replace(record, units="fractions", mean=mean, std=std)
        return record

    def with_value_range(self, survey: Survey) -> Self:
        """This record with the origin and the limits of the surveyed values, unless it has its scaling."""
        has_same_channels = survey.shape[-1] in (1, self.shape[-1])  # grey may be loaded as colour
        if self.is_fitted or self.units != "raw" or not has_same_channels:
            return self
        origin, low, high, _ = survey.value_range
        return replace(self, origin=origin, low=low, high=high, clips_on_loading=bool(low))

    def in_value_range(self, values: Array) -> Array:
        """Raw values as loading takes them: measured from `origin`, and with any fill values clipped."""
        if len(self.origin) in (1, values.shape[-1]):
            values = values - np.array(self.origin)
        if self.clips_on_loading and len(self.low) in (1, values.shape[-1]):
            values = values.clip(*np.array([self.low, self.high], np.float32))
        return values

    @property
    def is_fitted(self) -> bool:
        """Whether `mean` and `std` have been set."""
        return (self.mean, self.std) != ((0.0,), (1.0,))

    @property
    def is_sound(self) -> bool:
        """Whether the samples are sounds."""
        return self.resize == "silence"

    @property
    def fills_out(self) -> bool:
        """Whether a signal keeps its steps, and so must be no longer than `shape`."""
        return self.resize in ("repeat", "silence")

    @property
    def rank(self) -> int:
        """The number of spatial axes: 1 for signals, 2 for images and 3 for volumes and clips."""
        return len(self.shape) - 1

    @property
    def content_shape(self) -> Shape:
        """`shape` without the margin."""
        return (*(length - 2 * self.margin for length in self.shape[:-1]), self.shape[-1])

    @property
    def expected_shape(self) -> Shape:
        """The shape that a raw sample is most likely to have."""
        return self.original or self.content_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of loaded samples, which are not yet scaled."""
        return np.dtype(np.uint8 if self.units == "bytes" else np.float32)

    @property
    def offset(self) -> Array:
        """`mean`, as an array with a number for each channel."""
        return np.full(self.shape[-1], self.mean, np.float32)

    @property
    def factor(self) -> Array:
        """One over `std`. A channel that never varied in training scales to 0."""
        return np.full(self.shape[-1], [1 / std if std > 1e-37 else 0.0 for std in self.std], np.float32)

    def scale(self, loaded: Any) -> Any:
        """Standardise loaded samples for the network. It works inside a compiled function too."""
        if self.low and not self.clips_on_loading:
            loaded = _clipped(loaded, np.array(self.low, np.float32), np.array(self.high, np.float32))
        if not isinstance(loaded, np.ndarray) or loaded.ndim < 2:
            return (loaded - self.offset) * self.factor
        # NumPy crawls when its inner loop is over a few channels, so the constants span a whole row.
        offset, factor = (np.tile(each, (loaded.shape[-2], 1)) for each in (self.offset, self.factor))
        scaled = loaded - offset
        scaled *= factor
        return scaled

    def fitted(
        self,
        loaded: Array,
        rows: Array | None = None,
        *,
        keep_scaling: bool = False,
        threads: int | None = None,
        on_outliers: Callable[[outliers.Outliers], object] | None = None,
    ) -> "Preprocessing":
        """Return a copy with each channel's mean and standard deviation over the training samples.

        For raw values it also gets `bounds`, and limits that clip any outliers.

        Args:
            loaded: The `array` that `load` gave.
            rows: The row numbers of the training samples. By default, all.
            keep_scaling: Leave `mean` and `std` as they are, as a pretrained network needs.
            threads: How many threads to use. By default, one for each core.
            on_outliers: Called with the outliers, if any are found.
        """
        rows = np.arange(len(loaded)) if rows is None else np.sort(rows)
        if not len(rows):
            raise StriateError("there are no samples to learn from")
        record = self
        # A recording's loudness says nothing of its units.
        has_bounds = self.units == "raw" and self.version > 1 and self.rate is None
        if has_bounds and not self.clips_on_loading and (found := outliers.find(loaded, rows)):
            record = replace(record, low=found.low, high=found.high)
            if on_outliers:
                on_outliers(found)
        if not keep_scaling:
            limits = (record.low, record.high) if record.low else None
            mean, std = channel_moments(loaded, rows, threads, limits)
            if self.is_sound:  # silence stays zero, and the channels keep their balance
                mean, std = np.zeros(1), std.max(keepdims=True)
            record = replace(record, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
        if not has_bounds:
            return record
        blocks = (record.scale(loaded[rows[block]]) for block in row_blocks(loaded, len(rows)))
        return replace(record, bounds=self.bounds.fitted(blocks))

    def to_json(self) -> dict[str, Any]:
        """The fields as a dict of plain values."""
        record = asdict(self, dict_factory=_with_lists)
        if self.version == 1:
            return {name: value for name, value in record.items() if name not in _ADDED_IN_VERSION_2}
        return record

    @classmethod
    def from_json(cls, record: Any) -> "Preprocessing":
        """The record that `to_json` described. Anything else raises a `StriateError`."""
        try:
            bounds = Bounds(**_with_tuples(record.get("bounds", {})))
            return cls(**{"version": 1, **_with_tuples(record), "bounds": bounds})
        except (AttributeError, TypeError, OverflowError) as error:
            raise StriateError(f"the preprocessing record is damaged: {error}") from None


def require_feasible(space: Shape) -> None:
    if math.prod(space) > _MOST_POSITIONS:
        raise ShapeError(
            f"a size of {format_shape(space)} is past the limit of {_MOST_POSITIONS:,} pixels or steps a "
            "sample, such as 4096x4096; choose a smaller --size"
        )


def _clipped(values: Any, low: Array, high: Array) -> Any:
    if not isinstance(values, Node):
        return np.clip(values, low, high)
    from striate.functional import clip  # it brings in the compiler, which decoding has no use for

    return clip(values, low, high)


def _with_lists(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}


def _with_tuples(record: Any) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}


def _is_size(value: Any) -> bool:
    return isinstance(value, int) and value >= 1


def _shrunk(survey: Survey, longest: int | None) -> Shape:
    """The last two axes keep their proportions. Depth or time is cut down on its own."""
    if survey.rank == 1 and longest is None:  # resampling would lose a signal's high frequencies
        return survey.shape[:-1]
    longest = longest or _LONGEST_SIDE
    depth, plane = survey.shape[:-3], survey.shape[-3:-1]
    scale = min(1, longest / max(plane))
    deepest = min(longest, _MOST_FRAMES) if survey.clips else longest
    sides = (max(round(side * scale), min(side, _THINNEST_SIDE, longest)) for side in plane)
    return (*(min(length, deepest) for length in depth), *sides)
