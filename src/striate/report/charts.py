"""Where each line, dot and label of a chart goes. The template turns the result into SVG."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from striate.graph import Array
from striate.report.blocks import Axis, Chart, Series

_SIZES = {"wide": (480, 230), "square": (330, 300)}
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 20, 10, 40  # margins, for the labels
_TICKS = 5
_LEAST_SPAN = 1e-3  # of an axis, as a fraction of its values, so that its labels stay short


class Trace(NamedTuple):
    name: str
    style: str
    colour: int | None  # a guide has none
    line: str  # a polyline's points
    dots: str  # a path of strokes with no length, which round caps draw as dots


class Layout(NamedTuple):
    width: int
    height: int
    left: int
    right: int
    top: int
    bottom: int
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    traces: list[Trace]


class _Scale(NamedTuple):
    """Takes values from `low` to `high` to pixels from `start` to `end`."""

    low: float
    high: float
    start: int
    end: int
    ticks: list[float]

    def pixels(self, values: Array) -> Array:
        return (self.start + (values - self.low) / (self.high - self.low) * (self.end - self.start)).round(1)


def lay_out(chart: Chart) -> Layout:
    width, height = _SIZES[chart.shape]
    right, bottom = width - _RIGHT, height - _BOTTOM
    points = [_finite_points(series) for series in chart.series]
    every_x, every_y = np.concatenate(points).T
    x, y = _scale(chart.x, every_x, _LEFT, right), _scale(chart.y, every_y, bottom, _TOP)
    colours, traces = itertools.count(), []
    for series, values in zip(chart.series, points, strict=True):
        pixels = _thinned(np.c_[x.pixels(values[:, 0]), y.pixels(values[:, 1])], series)
        colour = None if series.style == "guide" else next(colours)
        if len(pixels):
            traces.append(_trace(series, colour, pixels))
    return Layout(width, height, _LEFT, right, _TOP, bottom, _labels(x, chart.x), _labels(y, chart.y), traces)


def _trace(series: Series, colour: int | None, pixels: Array) -> Trace:
    points = [f"{x:g},{y:g}" for x, y in pixels.tolist()]
    line = "" if series.style == "dots" else " ".join(points)
    has_dots = "dots" in series.style or len(points) == 1
    dots = "".join(f"M{point}h0" for point in points) if has_dots else ""
    return Trace(series.name, "guide" if colour is None else "line", colour, line, dots)


def _finite_points(series: Series) -> Array:
    points = np.c_[np.asarray(series.x, float), np.asarray(series.y, float)]
    return points[np.isfinite(points).all(1)]


def _thinned(pixels: Array, series: Series) -> Array:
    """Leave out points that would fall on others, so that a chart's size does not grow with the data."""
    if series.style == "dots":
        return pixels[np.unique(pixels // 2, axis=0, return_index=True)[1]]
    has_moved = np.diff(pixels.round(), axis=0, prepend=np.nan).any(1)
    return pixels[has_moved]


def _scale(axis: Axis, values: Array, start: int, end: int) -> _Scale:
    low, high = axis.span or ((values.min(), values.max()) if len(values) else (0, 1))
    if axis.unit == "whole":
        high = max(high, low + 1)
        ticks = [tick for tick in round_ticks(low, high) if low <= tick <= high and tick.is_integer()]
        return _Scale(low, high, start, end, ticks)
    least_span = _LEAST_SPAN * (max(abs(low), abs(high)) or 1)
    if axis.unit == "fraction":  # it grows downwards, so that it never passes 100%
        low = max(0, min(low, high - 0.01))
    ticks = round_ticks(low, max(high, low + least_span))
    return _Scale(ticks[0], ticks[-1], start, end, ticks)


def round_ticks(low: float, high: float) -> list[float]:
    """A few round numbers that span the range."""
    rough_step = (high - low) / _TICKS
    decade = 10.0 ** math.floor(math.log10(rough_step))
    step = next(decade * factor for factor in (1, 2, 5, 10) if round(rough_step / decade, 6) <= factor)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [count * step for count in range(first, last + 1)]


def _labels(scale: _Scale, axis: Axis) -> list[tuple[float, str]]:
    texts = [f"{tick * 100:.4g}%" if axis.unit == "fraction" else f"{tick:.6g}" for tick in scale.ticks]
    return list(zip(scale.pixels(np.array(scale.ticks)).tolist(), texts, strict=True))
