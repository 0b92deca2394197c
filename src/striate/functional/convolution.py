"""Convolution, its transpose, and upsampling, which is a transposed convolution with fixed weights."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from striate.errors import ShapeError
from striate.functional.arrangement import PAD_MODES, pad
from striate.functional.eager import on_arrays
from striate.functional.options import (
    Padding,
    PerAxis,
    is_named,
    one_of,
    per_axis,
    sliding_window,
    spatial,
    whole_number,
)
from striate.graph import FLOAT, Array, Node, Value, cast, describe
from striate.ops import Conv, ConvInputGradient, SumPoolGradient, Window


def _weights_for(x: Node, w: Value) -> Node:
    weights = cast(w, FLOAT)
    if weights.ndim != x.ndim:
        raise ShapeError(
            f"an input of shape {describe(x.shape)} needs weights with {x.ndim} axes, "
            f"(*window, channels // groups, filters), not {describe(weights.shape)}"
        )
    return weights


@on_arrays
def conv(
    x: Value,
    w: Value,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    padding_mode: str = "zeros",
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Node:
    """Convolution over one, two or three spatial axes. As is usual, the filters are not flipped.

    Args:
        x: The input, `(batch, *space, channels)`. The result is `(batch, *new_space, filters)`.
        w: The weights, `(*window, channels // groups, filters)`.
        stride: The step between neighbouring windows.
        padding: "valid" for none; "same" for an output of `ceil(length / stride)`; "causal", which pads the
            first spatial axis only at its start; a number for every side; or for each spatial axis a number
            or a `(before, after)` pair.
        padding_mode: What the padding holds: "zeros", "reflect", "replicate" or "circular".
        dilation: The spacing of the inputs within a window.
        groups: Splits the channels and the filters into this many groups, each convolved by itself. As many
            groups as channels make a depthwise convolution.
    """
    x = spatial(x)
    w = _weights_for(x, w)
    window = sliding_window(x.shape[1:-1], w.shape[:-2], stride, dilation, padding)
    one_of("padding_mode", padding_mode, PAD_MODES)
    groups = whole_number("groups", groups)
    if PAD_MODES[padding_mode] != "constant":
        if is_named(padding, "causal"):
            return _causal_from_edges(x, w, window, groups, padding_mode)
        x = pad(x, ((0, 0), *window.padding, (0, 0)), padding_mode)
        window = replace(window, padding=((0, 0),) * window.rank)
    return Conv(window, groups)(cast(x, FLOAT), w)


def _causal_from_edges(x: Node, w: Node, window: Window, groups: int, mode: str) -> Node:
    """A causal convolution whose padding repeats the edge.

    The compiler knows a causal window by its padding of zeros at the start. So the window keeps that, beyond
    the repeated edge, and the outputs that see the zeros are dropped.
    """
    if mode != "replicate":
        raise ShapeError(f'padding_mode={mode!r} copies the future into the past; use "zeros" or "replicate"')
    in_time, *in_space = window.padding
    dropped = math.ceil(in_time[0] / window.stride[0])
    x = pad(x, ((0, 0), (dropped * window.stride[0], 0), *in_space, (0, 0)), mode)
    window = replace(window, padding=(in_time, *[(0, 0)] * len(in_space)))
    return Conv(window, groups)(x, w)[:, dropped:]


@on_arrays
def conv_transpose(
    x: Value,
    w: Value,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Node:
    """Transposed convolution, which enlarges: the gradient of `conv` with respect to its input.

    An axis of length n becomes `(n - 1) * stride + dilation * (size - 1) + 1 - padding + output_padding`,
    where the padding is that of both sides. With `padding="same"` it becomes `n * stride`.

    Args:
        x: The input, `(batch, *space, channels)`. The result is `(batch, *new_space, filters)`.
        w: The weights, `(*window, filters // groups, channels)`.
        padding: How much is cut from each side of the result, written as for `conv`. It cannot be "causal".
        output_padding: How much is added at the end of each spatial axis of the result.
    """
    x = spatial(x)
    w = _weights_for(x, w)
    if w.shape[-1] != x.shape[-1]:
        raise ShapeError(
            f"weights {describe(w.shape)} must be (*window, filters // groups, {x.shape[-1]}) "
            f"for an input of {x.shape[-1]} channels"
        )
    if is_named(padding, "causal"):
        raise ShapeError('a transposed convolution cannot be "causal"; upsample, and then use a causal conv')
    strides = per_axis("stride", stride, x.ndim - 2)
    stretched = tuple(n * step for n, step in zip(x.shape[1:-1], strides, strict=True))
    window = sliding_window(stretched, w.shape[:-2], strides, dilation, padding)
    extras = per_axis("output_padding", output_padding, window.rank, least=0)

    # The result is the input gradient of a convolution over `space`, padded by `margins`. That convolution
    # must have exactly x's windows, so any more of the result is zeros, which are added `beyond` it.
    space, margins, beyond = [], [], []
    for n, step, span, (before, after), extra in zip(
        stretched, strides, window.span, window.padding, extras, strict=True
    ):
        reach = n - step + span - before  # where the last window ends
        length = extra + (n if is_named(padding, "same") else reach - after)
        if length < 1:
            raise ShapeError(f"padding={padding!r} leaves nothing of the transposed convolution's output")
        space.append(min(length, reach + step - 1))  # any more would hold a further window
        margins.append((before, max(0, reach - length)))
        beyond.append((0, length - space[-1]))
    transposed = ConvInputGradient(
        replace(window, padding=tuple(margins)), whole_number("groups", groups), tuple(space)
    )
    return pad(transposed(x, w), ((0, 0), *beyond, (0, 0)))


def _tent(scale: int) -> Array:
    """The weights of linear interpolation: how much of a pixel reaches each finer pixel about its centre."""
    taps = 2 * scale - scale % 2
    return 1 - np.abs(np.arange(taps) - (taps - 1) / 2) / scale


@on_arrays
def upsample(x: Value, scale: PerAxis = 2, *, mode: str = "nearest") -> Node:
    """Enlarge each spatial axis of `(batch, *space, channels)` by a whole factor. `resize` takes any size.

    Args:
        mode: "nearest" repeats each pixel. "linear" interpolates between the pixels' centres and repeats the
            edges, as PyTorch does with `align_corners=False`.
    """
    x = spatial(x)
    one_of("mode", mode, ("nearest", "linear"))
    scales, channels = per_axis("scale", scale, x.ndim - 2), x.shape[-1]
    if mode == "nearest":
        space = tuple(n * factor for n, factor in zip(x.shape[1:-1], scales, strict=True))
        return SumPoolGradient(sliding_window(space, scales, scales, 1, "valid"), space)(x)
    margins = [1 if factor > 1 else 0 for factor in scales]
    edged = pad(x, [(0, 0), *((margin, margin) for margin in margins), (0, 0)], "replicate")
    tent = functools.reduce(np.multiply.outer, map(_tent, scales))
    weights = np.broadcast_to(tent[..., None, None], (*tent.shape, 1, channels))
    trim = [factor * margin + factor // 2 for factor, margin in zip(scales, margins, strict=True)]
    return conv_transpose(edged, weights, stride=scales, padding=trim, groups=channels)
