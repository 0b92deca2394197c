"""Max and average pooling, over windows or over all of space."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import Padding, PerAxis, sliding_window, spatial
from striate.graph import Array, Node, Shape, Value
from striate.graph.shapes import format_shape
from striate.ops import MaxPool, SumPool, Window


def _rounded_up(window: Window, space: Shape) -> Window:
    """For `ceil_mode`: pad the end for one more window, unless that would start in the padding."""
    padding = []
    for n, span, step, (before, after) in zip(space, window.span, window.stride, window.padding, strict=True):
        room = before + n + after - span
        extra = -room % step
        padding.append((before, after + extra if room + extra < before + n else after))
    return replace(window, padding=tuple(padding))


def _taps_inside(window: Window, space: Shape, margins: tuple[tuple[int, int], ...]) -> list[Array]:
    """For each axis, how many taps of each window fall on the input or on these margins around it."""
    counts = []
    for axis, outputs in enumerate(window.output_space(space)):
        starts = np.arange(outputs) * window.stride[axis] - window.padding[axis][0]
        edges = np.array([[-margins[axis][0]], [space[axis] + margins[axis][1]]])
        taps_before = np.clip(-((starts - edges) // window.dilation[axis]), 0, window.size[axis])
        counts.append(taps_before[1] - taps_before[0])
    return counts


def _covering(window: Window, space: Shape, ceil_mode: bool) -> Window:
    """The window with any padding that `ceil_mode` adds. It must reach the input at every place."""
    covering = _rounded_up(window, space) if ceil_mode else window
    if not all(count.all() for count in _taps_inside(covering, space, ((0, 0),) * window.rank)):
        raise ShapeError(
            f"padding={window.padding} leaves a {format_shape(window.size)} window with nothing to pool"
        )
    return covering


@on_arrays
def max_pool(
    x: Value,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    dilation: PerAxis = 1,
) -> Node:
    """The largest value in each window of `(batch, *space, channels)`.

    Args:
        size: The window's length along each spatial axis.
        stride: The step between neighbouring windows. By default it is the size.
        padding: Written as for `conv`. The padding is never taken for the largest value.
        ceil_mode: Whether pixels left over at the end get one more, partial window.
        dilation: The spacing of the inputs within a window.
    """
    x = spatial(x)
    window = sliding_window(x.shape[1:-1], size, size if stride is None else stride, dilation, padding)
    return MaxPool(_covering(window, x.shape[1:-1], ceil_mode))(x)


@on_arrays
def avg_pool(
    x: Value,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    dilation: PerAxis = 1,
) -> Node:
    """The mean of each window of `(batch, *space, channels)`. The window's options are those of `max_pool`.

    With `count_include_pad`, the padding's zeros count towards the mean. What `ceil_mode` adds never does.
    """
    x = spatial(x)
    space = x.shape[1:-1]
    window = sliding_window(space, size, size if stride is None else stride, dilation, padding)
    covering = _covering(window, space, ceil_mode)
    counts = _taps_inside(covering, space, window.padding if count_include_pad else ((0, 0),) * window.rank)
    # Where all the windows along an axis count alike, one number broadcasts.
    divisors = functools.reduce(np.multiply.outer, [n if n.min() < n.max() else n[:1] for n in counts])
    if divisors.size == 1:
        return SumPool(covering)(x) * (1 / divisors.item())
    return SumPool(covering)(x) * (1 / divisors[..., None])


@on_arrays
def global_avg_pool(x: Value, *, keepdims: bool = False) -> Node:
    """Each channel's mean: `(batch, *space, channels)` becomes `(batch, channels)`.

    With `keepdims`, the spatial axes stay, with a length of 1.
    """
    x = spatial(x)
    return x.mean(range(1, x.ndim - 1), keepdims=keepdims)


@on_arrays
def global_max_pool(x: Value, *, keepdims: bool = False) -> Node:
    """Each channel's largest value: `(batch, *space, channels)` becomes `(batch, channels)`.

    With `keepdims`, the spatial axes stay, with a length of 1. The first of equal values gets the whole
    gradient.
    """
    x = spatial(x)
    pooled = max_pool(x, x.shape[1:-1])
    return pooled if keepdims else pooled.reshape(x.shape[0], x.shape[-1])
