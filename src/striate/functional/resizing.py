"""Resizing to any size. Which cells each output reads, and with what weights, is worked out when tracing."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from striate.errors import ShapeError
from striate.functional.convolution import upsample
from striate.functional.eager import on_arrays
from striate.functional.options import PerAxis, one_of, per_axis, sliding_window, spatial
from striate.graph import FLOAT, INT, Array, Gather, Node, Value, as_node, cast, where
from striate.graph.memory import require_room_for
from striate.ops import Sample, SumPool

RADII = {"nearest": 0, "linear": 1, "cubic": 2}  # in cells
COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
# PyTorch's coefficients of the cubic kernel. Without antialiasing it follows OpenCV, and with it Pillow.
CUBIC_COEFFICIENT, ANTIALIASED_CUBIC_COEFFICIENT = -0.75, -0.5
FLOAT32_PRECISION = 1e-6  # a scale this near to a ratio of two lengths is taken to mean that ratio
LARGEST_SCALE = 2**40  # more cells than any memory holds
LONGEST_SAMPLED = 1024  # cells; beyond them a float32 coordinate keeps too few digits of its fraction


class Stretch(NamedTuple):
    """One axis of space, from `old` cells to `new`."""

    axis: int
    old: int
    new: int
    extent: float  # the new length before it was made whole, which sets the scale
    scale: float | None = None  # if one was given

    def positions(self, coordinates: str) -> Array:
        """Where each output lies in the input. Multiplying first keeps whole positions exact."""
        outputs = np.arange(self.new)
        if coordinates == "asymmetric":
            return outputs * self.old / self.extent
        if coordinates == "align_corners":
            return outputs * (self.old - 1) / max(self.new - 1, 1)
        if coordinates == "half_pixel_symmetric":
            return (outputs + 0.5 - self.new / 2) * self.old / self.extent + self.old / 2 - 0.5
        if coordinates == "pytorch_half_pixel" and self.new == 1:
            return np.zeros(1)
        return (outputs + 0.5) * self.old / self.extent - 0.5

    def nearest_positions(self, coordinates: str) -> Array:
        """`positions` to the last digit, which can decide the nearest pixel.

        ONNX's runtimes divide by a float32 scale in float32, so this does too.
        """
        offsets = {"asymmetric": 0.0, "half_pixel": 0.5, "pytorch_half_pixel": 0.5}
        if self.scale is None or not _is_float32(self.scale):
            return self.positions(coordinates)
        if coordinates not in offsets or self.new == 1:
            return self.positions(coordinates).astype(FLOAT)
        quotients = ((np.arange(self.new) + offsets[coordinates]) / self.scale).astype(FLOAT)
        return quotients.astype(float) - offsets[coordinates]


def _is_float32(number: float) -> bool:
    return float(np.float32(number)) == number


@on_arrays
def resize(
    x: Value,
    size: PerAxis | None = None,
    mode: str = "linear",
    *,
    scale: float | Sequence[float] | None = None,
    antialias: bool = False,
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_ceil",
    cubic_coefficient: float | None = None,
    exclude_outside: bool | None = None,
) -> Node:
    """Resize the spatial axes of `(batch, *space, channels)` by interpolation.

    Args:
        size: The new spatial size.
        mode: "nearest", which keeps the dtype, "linear" or "cubic".
        scale: A factor, or one for each spatial axis, in place of a size. The size is rounded down.
        antialias: Whether shrinking averages all the pixels that an output covers.
        coordinates: Where each output lies in the input, as in ONNX's Resize: "half_pixel",
            "pytorch_half_pixel", "half_pixel_symmetric", "align_corners" or "asymmetric".
        rounding: How "nearest" picks a pixel: "round_prefer_ceil", "round_prefer_floor", "floor" or "ceil".
        cubic_coefficient: That of the cubic kernel. As in PyTorch, it is -0.5 with `antialias`, and otherwise
            -0.75.
        exclude_outside: Whether positions beyond the edge get no weight, and do not repeat the edge. By
            default it follows `antialias`.
    """
    x = as_node(x)
    one_of("mode", mode, RADII)
    one_of("coordinates", coordinates, COORDINATES)
    one_of("rounding", rounding, ROUNDINGS)
    stretches = _stretches(spatial(x).shape[1:-1], size, scale)
    require_room_for(math.prod(stretch.new for stretch in stretches), "resizing to this size")
    if mode == "nearest":
        return _nearest(x, stretches, coordinates, rounding)

    x = cast(x, FLOAT)
    blurs = antialias and any(stretch.extent < stretch.old for stretch in stretches)
    if mode == "linear" and not blurs and max(x.shape[1:-1]) <= LONGEST_SAMPLED:
        along_axes = [_along(x, stretch.axis, stretch.positions(coordinates)) for stretch in stretches]
        return Sample("linear", "edge")(x, *along_axes)
    cubic_coefficient, exclude_outside = with_defaults(antialias, cubic_coefficient, exclude_outside)
    # Shrinking first leaves the least work for the other axes.
    for stretch in sorted(stretches, key=lambda stretch: stretch.new / stretch.old):
        if stretch.old == stretch.new == stretch.extent:
            continue
        width = max(1, stretch.old / stretch.extent) if antialias else 1
        cells, weights = _taps(stretch.positions(coordinates), mode, width, cubic_coefficient)
        if exclude_outside:
            weights *= (cells >= 0) & (cells < stretch.old)
        x = blend(x, stretch.axis, cells.clip(0, stretch.old - 1), weights / weights.sum(0))
    return x


def with_defaults(
    antialias: bool, cubic_coefficient: float | None, exclude_outside: bool | None
) -> tuple[float, bool]:
    """The two options of `resize` whose defaults depend on `antialias`."""
    if cubic_coefficient is None:
        cubic_coefficient = ANTIALIASED_CUBIC_COEFFICIENT if antialias else CUBIC_COEFFICIENT
    if exclude_outside is None:
        exclude_outside = antialias
    return cubic_coefficient, exclude_outside


def _stretches(
    space: Sequence[int], size: PerAxis | None, scale: float | Sequence[float] | None
) -> list[Stretch]:
    """Given both, as ONNX files can be, the size sets the lengths and the scale the positions."""
    if 0 in space:
        raise ShapeError("an empty axis cannot be resized")
    scales: list[Any] = [None] * len(space)
    if scale is None:
        if size is None:
            raise ShapeError("resize needs a size or a scale")
        extents: Sequence[float] = per_axis("size", size, len(space))
    else:
        scales = list(scale) if isinstance(scale, Iterable) else [scale] * len(space)
        if len(scales) != len(space) or not all(
            isinstance(s, numbers.Real) and 0 < float(s) < LARGEST_SCALE for s in scales
        ):
            raise ShapeError(f"scale={scale!r} must be one positive number, or one for each axis of space")
        extents = [_extent(length, float(factor)) for length, factor in zip(space, scales, strict=True)]
    lengths = (
        [math.floor(extent) for extent in extents] if size is None else per_axis("size", size, len(space))
    )
    if 0 in lengths:
        raise ShapeError(f"scale={scale!r} leaves nothing of an axis of {min(space)} cells")
    by_axis = zip(space, lengths, extents, scales, strict=True)
    return [Stretch(axis, *each) for axis, each in enumerate(by_axis, 1)]


def _extent(length: int, scale: float) -> float:
    """The scaled length, made whole if only rounding kept it from being so."""
    extent = length * scale
    if _is_float32(scale):  # as an ONNX file's is, and its runtimes multiply in float32
        return float(np.float32(extent)) if np.float32(extent).is_integer() else extent
    return round(extent) if math.isclose(extent, round(extent), rel_tol=FLOAT32_PRECISION) else extent


def _along(x: Node, axis: int, values: Array) -> Node:
    """A constant that broadcasts to x, and varies along one axis."""
    return as_node(values.reshape(*(1,) * axis, -1, *(1,) * (x.ndim - axis - 1)))


def _nearest(x: Node, stretches: list[Stretch], coordinates: str, rounding: str) -> Node:
    cells = [
        ROUNDINGS[rounding](each.nearest_positions(coordinates)).clip(0, each.old - 1) for each in stretches
    ]
    return repeat_or_pick(x, cells)


def repeat_or_pick(x: Node, cells: Sequence[Array]) -> Node:
    """`pick`, by the faster `upsample` where the cells merely repeat."""
    factors = [len(new) // old for new, old in zip(cells, x.shape[1:-1], strict=True)]
    repeated = [np.arange(old).repeat(factor) for old, factor in zip(x.shape[1:-1], factors, strict=True)]
    if x.dtype == FLOAT and all(map(np.array_equal, cells, repeated)):
        return upsample(x, factors)
    return pick(x, cells)


def pick(x: Node, cells: Sequence[Array]) -> Node:
    """The grid of x at these cells of each axis of space."""
    indices = [_along(x, axis, each.astype(INT)) for axis, each in enumerate(cells, 1)]
    return Gather(tuple(range(1, x.ndim - 1)))(x, *indices)


def _taps(positions: Array, mode: str, width: float, cubic_coefficient: float) -> tuple[Array, Array]:
    """The cells within reach of each position, and their weights, as (taps, outputs)."""
    reach = RADII[mode] * width
    cells = np.floor(positions - reach).astype(INT) + 1 + np.arange(math.ceil(2 * reach))[:, None]
    distances = abs(cells - positions) / width
    if mode == "linear":
        return cells, np.maximum(1 - distances, 0)
    near, far = cubic_near(distances, cubic_coefficient), cubic_far(distances, cubic_coefficient)
    return cells, np.select([distances <= 1, distances < 2], [near, far])


def cubic_near(distance: Any, a: float) -> Any:
    """Keys' cubic convolution kernel with the coefficient a, at distances up to 1: an array, or traced."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float) -> Any:
    """The same kernel at distances from 1 to 2."""
    return a * (((distance - 5) * distance + 8) * distance - 4)


def blend(x: Node, axis: int, cells: Array, weights: Array) -> Node:
    """Along an axis, output i is the sum over taps t of weights[t, i] * x[cells[t, i]]."""
    side_by_side = Gather((axis,))(x, _along(x, axis, cells.T))
    factors = _along(x, axis, weights.T)
    terms = side_by_side * factors
    if not weights.all():  # a cell of no weight must not pass on a NaN or an infinity
        terms = where(factors != 0, terms, 0.0)
    taps = [len(cells) if other == axis else 1 for other in range(1, x.ndim - 1)]
    return SumPool(sliding_window(terms.shape[1:-1], taps, taps, 1, "valid"))(terms)
