"""Spectrograms, as a strided convolution with a Fourier basis."""

from __future__ import annotations

import math

import numpy as np

from striate.errors import ShapeError
from striate.functional.convolution import conv
from striate.functional.eager import on_arrays
from striate.functional.options import Padding, is_named, one_of, whole_number
from striate.functional.statistics import root
from striate.graph import FLOAT, Array, Node, Value, cast, describe
from striate.graph.memory import require_room_for

# Each window is a constant, less a cosine that has the frame as its period and this amplitude.
WINDOWS = {"hann": 0.5, "hamming": 0.46, "rectangular": 0.0}
_COPIES_OF_BASIS = 4  # that are in memory at once while it is made


def _basis(size: int, window: str) -> Array:
    """(size, 1, 2 * frequencies): the windowed cosines, and then the sines."""
    steps = np.arange(size)[:, None]
    taper = 1 - WINDOWS[window] * (1 + np.cos(2 * math.pi * steps / size))
    angles = 2 * math.pi / size * steps * np.arange(size // 2 + 1)
    return (taper * np.concatenate([np.cos(angles), np.sin(angles)], axis=1))[:, None]


@on_arrays
def spectrogram(
    x: Value,
    size: int,
    hop: int | None = None,
    *,
    window: str = "hann",
    power: int = 2,
    padding: Padding = "valid",
    padding_mode: str = "zeros",
) -> Node:
    """The power of a short-time Fourier transform.

    `(batch, steps, channels)` becomes `(batch, frames, size // 2 + 1, channels)`, with the frequencies
    rising.

    Args:
        size: The steps in one frame.
        hop: The steps from one frame to the next. By default it is a quarter of the size.
        window: "hann", "hamming" or "rectangular".
        power: 2 for the power, or 1 for the magnitude.
        padding: That of the signal, as in `conv`, and likewise `padding_mode`.
    """
    signal, size = cast(x, FLOAT), whole_number("size", size)
    one_of("window", window, WINDOWS)
    if signal.ndim != 3:
        raise ShapeError(f"a spectrogram takes (batch, steps, channels), not {describe(signal.shape)}")
    if power not in (1, 2):
        raise ShapeError(f"power must be 1, for magnitudes, or 2, not {power!r}")
    require_room_for(_COPIES_OF_BASIS * size * size, f"a spectrogram with frames of {size:,} steps")
    batch, steps, channels = signal.shape
    if steps < size and is_named(padding, "valid"):
        raise ShapeError(f'a frame of {size} steps does not fit a signal of {steps}; use padding="same"')
    frequencies = size // 2 + 1
    hop = max(size // 4, 1) if hop is None else whole_number("hop", hop)

    each_channel = signal.transpose(0, 2, 1).reshape(batch * channels, steps, 1)
    parts = conv(each_channel, _basis(size, window), stride=hop, padding=padding, padding_mode=padding_mode)
    squares = parts[..., :frequencies] ** 2 + parts[..., frequencies:] ** 2
    result = squares if power == 2 else root(squares)
    return result.reshape(batch, channels, parts.shape[1], frequencies).transpose(0, 2, 3, 1)
