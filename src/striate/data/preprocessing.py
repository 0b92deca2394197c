"""The record of how raw samples become a network's input. It travels in the model file."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from striate.data.samples import Array, Shape, row_blocks
from striate.data.statistics import Survey
from striate.data.units import Units
from striate.errors import ShapeError, StriateError
from striate.graph.shapes import format_shape

Resize = Literal["stretch", "crop", "pad"]
Filter = Literal["bilinear", "bicubic", "nearest"]

_LONGEST = {1: 16384, 2: 64, 3: 64}
_MOST_FRAMES = 16
_MOST_MARGIN = 2
_MOST_VALUES = 1 << 31


@dataclass(frozen=True)
class Preprocessing:
    """Convert to `units`, resize to `content_shape`, add `margin` zeros on every side, then `scale`.

    "stretch" keeps the whole frame and "pad" keeps its proportions too. "crop" keeps the proportions and
    the middle, of which it takes only `crop_fraction`. `mean` and `std` are in `units`, with one number for
    each channel or one for all. `original` is the shape that all the training arrays had, if they had one.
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

    def __post_init__(self) -> None:
        for option, choices in (("resize", Resize), ("filter", Filter), ("units", Units)):
            if getattr(self, option) not in get_args(choices):
                allowed = ", ".join(get_args(choices))
                raise StriateError(f"{option} must be one of {allowed}, but got {getattr(self, option)!r}")
        for shape in (self.shape, self.original or self.shape):
            if len(shape) not in (2, 3, 4) or len(shape) != len(self.shape) or not all(map(_is_size, shape)):
                raise ShapeError(f"a sample's shape is 1 to 3 sizes and then the channels, but got {shape}")
        if math.prod(self.shape) > _MOST_VALUES:
            raise ShapeError(f"a sample of {format_shape(self.shape)} has more than {_MOST_VALUES:,} values")
        if not _is_size(self.margin + 1) or min(self.content_shape) < 1:
            raise ShapeError(f"a margin of {self.margin} does not fit a sample of {format_shape(self.shape)}")
        if not 0.1 <= self.crop_fraction <= 1:
            raise StriateError(f"crop_fraction must be from 0.1 to 1, but got {self.crop_fraction}")
        for values in (self.mean, self.std):
            if len(values) not in (1, self.shape[-1]) or not all(map(math.isfinite, values)):
                raise StriateError(f"mean and std need a finite number for each channel, but got {values}")

    @classmethod
    def choose(
        cls,
        survey: Survey,
        *,
        space: Shape | None = None,
        channels: int | None = None,
        resize: Resize = "stretch",
        longest: int | None = None,
    ) -> "Preprocessing":
        """Geometry for the surveyed samples: the `space` that a network demands, or else their own, shrunk
        until no side exceeds `longest`. Samples a little smaller than `space` get a margin, not a resize.
        """
        native = survey.shape[:-1]
        space = _shrunk(survey, longest) if space is None else tuple(space)
        if len(space) != survey.rank:
            raise ShapeError(
                f"an input of {format_shape(space)} does not fit samples of {format_shape(survey.shape)}"
            )
        gaps = {wanted - length for wanted, length in zip(space, native, strict=True)}
        margins = [m for m in range(1, _MOST_MARGIN + 1) if gaps == {2 * m}]
        return cls(
            (*space, channels or survey.shape[-1]),
            resize,
            margin=margins[0] if margins and survey.uniform and survey.units != "raw" else 0,
            units=survey.units,
            original=survey.shape if survey.uniform and not survey.files else None,
        )

    @property
    def rank(self) -> int:
        return len(self.shape) - 1

    @property
    def content_shape(self) -> Shape:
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
        return np.full(self.shape[-1], self.mean, np.float32)

    @property
    def factor(self) -> Array:
        """One over `std`. A channel that never varied in training scales to 0."""
        return np.full(self.shape[-1], [1 / std if std > 1e-37 else 0.0 for std in self.std], np.float32)

    def scale(self, loaded: Any) -> Any:
        """What the network sees. It takes an array, or a traced value inside a compiled function."""
        if not isinstance(loaded, np.ndarray) or loaded.ndim < 2:
            return (loaded - self.offset) * self.factor
        # NumPy crawls when its inner loop is over a few channels, so the constants span a whole row.
        offset, factor = (np.tile(each, (loaded.shape[-2], 1)) for each in (self.offset, self.factor))
        scaled = loaded - offset
        scaled *= factor
        return scaled

    def fitted(self, loaded: Array, rows: Array | None = None) -> "Preprocessing":
        """This record with each channel's mean and standard deviation over the given rows."""
        rows = np.arange(len(loaded)) if rows is None else np.sort(rows)
        if not len(rows):
            raise StriateError("there are no samples to learn from")
        channels = self.shape[-1]
        # Measuring from the first value keeps a large offset from swamping the variance.
        origin = loaded[rows[0]].reshape(-1, channels)[0].astype(np.float64)
        sums, squares = np.zeros(channels), np.zeros(channels)
        for block in row_blocks(loaded, len(rows), block_bytes=1 << 17):
            planes = loaded[rows[block]].reshape(-1, channels).T.astype(np.float64, order="C")
            planes -= origin[:, None]
            sums += planes.sum(1)
            squares += np.einsum("ij,ij->i", planes, planes)
        count = len(rows) * math.prod(loaded.shape[1:-1])
        variance = np.maximum(squares / count - (sums / count) ** 2, 0)
        return replace(
            self, mean=tuple((origin + sums / count).tolist()), std=tuple(np.sqrt(variance).tolist())
        )

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, record: Any) -> "Preprocessing":
        try:
            fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
            return cls(**fields)
        except (AttributeError, TypeError, OverflowError) as error:
            raise StriateError(f"the preprocessing record is damaged: {error}") from None


def _is_size(value: Any) -> bool:
    return isinstance(value, int) and value >= 1


def _shrunk(survey: Survey, longest: int | None) -> Shape:
    """The last two axes keep their proportions. Depth or time is cut down on its own."""
    longest = longest or _LONGEST[survey.rank]
    depth, plane = survey.shape[:-3], survey.shape[-3:-1]
    scale = min(1, longest / max(plane))
    deepest = min(longest, _MOST_FRAMES) if survey.files else longest
    # A thin side keeps 8 cells, so that a network can still pool it.
    return (*(min(n, deepest) for n in depth), *(max(round(n * scale), min(n, 8, longest)) for n in plane))
