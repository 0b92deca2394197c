"""Which axes of a user's array are space, and which one holds the channels."""

import math
from typing import get_args

import numpy as np

from striate.data.samples import KINDS, Array, Hints, Layout, Shape, describe_size
from striate.errors import ShapeError, StriateError
from striate.graph.shapes import format_shape
from striate.text import counted

_FEW = 4  # so short an axis holds channels: grey, colour, alpha
_MOST_CHANNELS = 16  # of a signal, unless the user says so
# An image is less than so many times as long as it is wide. A thin one is more likely a signal.
_LONGEST_IMAGE = 4
_LONGEST_THIN_IMAGE = 2


def channels_last(array: Array, hints: Hints) -> Array:
    """A view of the array as `(n, *space, channels)`. Where two readings are likely, it is an error."""
    return arrange(array, hints)[0]


def arrange(array: Array, hints: Hints) -> tuple[Array, Layout | None]:
    """`channels_last`, and the layout that the array was found to have."""
    if array.dtype.kind not in "biuf":
        raise StriateError(f"samples must be real numbers, but got values of dtype {array.dtype}")
    if not 2 <= array.ndim <= 5 or not array.size:
        raise ShapeError(f"expected samples as (n, *space, channels), but got shape {array.shape}")
    if hints.layout not in (None, *get_args(Layout)):
        raise StriateError(f"layout must be one of {', '.join(get_args(Layout))}, but got {hints.layout!r}")
    saved = hints.schema.layout if hints.schema else None
    if array.ndim == 2:
        return _unflattened(array, hints, hints.layout or saved), hints.layout or saved
    layouts: dict[Layout, Array] = {
        "channels-last": array,
        "channels-first": np.moveaxis(array, 1, -1),
        "no-channels": array[..., None],
    }
    readings = {layout: view for layout, view in layouts.items() if view.ndim - 2 in KINDS}
    if hints.layout and hints.layout not in readings:
        raise ShapeError(f"an array of shape {array.shape} has too many axes for the layout {hints.layout}")
    if hints.layout:
        return readings[hints.layout], hints.layout
    if expected := hints.shape or hints.model_shape:
        readings = _like(expected, array, readings)
    exact = [layout for layout, view in readings.items() if view.shape[1:] == expected]
    only = list(readings) if len(readings) == 1 else []
    for layout in (saved, *exact, *only, _likely_layout(array)):  # the surest first
        if layout in readings:
            return readings[layout], layout
    choices = "; ".join(f"{layout} gives {_spelled(view.shape[1:])}" for layout, view in readings.items())
    raise ShapeError(
        f"an array of shape {array.shape} is ambiguous: {choices}. Choose with --layout (layout=)"
    )


def without_padding(signal: Array) -> Array:
    """A signal without the steps at its end at which every channel is missing."""
    present = np.flatnonzero(~np.isnan(signal).all(1))
    return signal[: present[-1] + 1] if len(present) else signal


def _unflattened(rows: Array, hints: Hints, layout: Layout | None) -> Array:
    """Flat rows are one-channel signals, unless a shape is known that has as many values."""
    shape = hints.shape or hints.model_shape
    if shape and math.prod(shape) == rows.shape[1] and min(shape) > 0 and len(shape) - 1 in KINDS:
        if layout == "channels-first":
            return np.moveaxis(rows.reshape(-1, shape[-1], *shape[:-1]), 1, -1)
        return rows.reshape(-1, *shape)
    if hints.shape:
        raise ShapeError(
            f"rows of {rows.shape[1]:,} values do not have the shape {format_shape(hints.shape)}, "
            "which lists the axes of space and then the channels, as in 28x28x1"
        )
    if shape and len(shape) > 2:
        raise _mismatch(shape, rows)
    return rows[..., None]


def _like(expected: Shape, array: Array, readings: dict[Layout, Array]) -> dict[Layout, Array]:
    """The readings that a model of the expected shape could take, or those that fit it best."""
    if exact := {layout: view for layout, view in readings.items() if view.shape[1:] == tuple(expected)}:
        return exact
    channels = {expected[-1], 1, 3, 4} if len(expected) > 2 and expected[-1] in (1, 3) else {expected[-1]}
    fitting = {
        layout: view
        for layout, view in readings.items()
        if view.ndim == len(expected) + 1 and view.shape[-1] in channels
    }
    if array.ndim == len(expected) and array.shape[-1] <= _FEW:
        fitting = {}  # one sample without its batch axis, whose channels would pass for a thin axis of space
    if not fitting:
        raise _mismatch(expected, array)
    return fitting


def _likely_layout(array: Array) -> Layout | None:
    first, last = array.shape[1], array.shape[-1]
    if last <= _FEW:
        return None if array.ndim > 3 and {first, last} <= {1, 3} else "channels-last"
    if first <= _FEW:
        return "channels-first"
    if array.ndim == 3:
        short, long = sorted((first, last))
        longest = _LONGEST_IMAGE if short > _MOST_CHANNELS else _LONGEST_THIN_IMAGE
        if array.dtype == np.uint8 or long < longest * short:
            return "no-channels"
        return "channels-last" if last == short <= _MOST_CHANNELS else None
    return "no-channels" if array.ndim == 4 and len(set(array.shape[1:])) == 1 else None


def _spelled(shape: Shape) -> str:
    return f"{KINDS[len(shape) - 1]}s of {describe_size(shape[:-1])} with {counted(shape[-1], 'channel')}"


def _mismatch(expected: Shape, array: Array) -> ShapeError:
    advice = "; if that is a single sample, put it in a list" if array.ndim <= len(expected) else ""
    return ShapeError(
        f"the model takes {_spelled(expected)}, but got an array of shape {array.shape}{advice}"
    )
