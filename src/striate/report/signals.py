"""Signals as lines, one above another, and sound as a spectrogram."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont

from striate.graph import Array
from striate.report.canvas import GLOW, HEAT, MOST_LINES, cells, colour, plot
from striate.report.pictures import filled

_LINES_A_HALF = 4  # that fit in a picture whose height is half its `size`
_LANE_FILL = 0.9  # so that neighbouring lines do not touch
_LOUD = 0.75  # the quantile of a gallery's ranges that fills a lane
_FRAME_SECONDS, _SHORTEST_FRAME = 0.025, 16
_DECIBELS = 70  # below the loudest cell, that are not yet black
_FONT_SIZE, _MARGIN = 11, 3


def lines(signal: Array, size: int, ranges: Array | None = None, heat: Array | None = None) -> Image.Image:
    """A lane for each channel, which spans at least its entry in `ranges`. Many become the rows of an image.

    `heat` colours the background, from 0 to 1 for each step.
    """
    signal = filled(signal)
    low, high, channels = signal.min(0), signal.max(0), signal.shape[1]
    spans = np.maximum(high - low, 0 if ranges is None else ranges)
    levels = 0.5 + (signal - (low + high) / 2) / np.where(spans > 0, spans, 1)
    if channels > MOST_LINES and heat is None:
        steps = np.linspace(0, len(levels) - 1, 2 * size).round().astype(int)
        rows = cells(colour(levels[steps].T, HEAT), 2 * size)
        return rows.resize((2 * size, size // 2), Image.Resampling.NEAREST)
    count = min(channels, MOST_LINES)
    lanes = (0.5 + _LANE_FILL * (levels[:, :count] - 0.5) + np.arange(count)[::-1]) / count
    height = round(size / 2 * max(1, count / _LINES_A_HALF) ** 0.5)
    return plot(lanes, (2 * size, height), zero=None, backdrop=None if heat is None else colour(heat, GLOW))


def usual_ranges(signals: Sequence[Array]) -> Array:
    """For `lines`, so that among several signals a quiet one looks quiet."""
    return np.asarray(np.quantile([np.ptp(filled(signal), axis=0) for signal in signals], _LOUD, axis=0))


def spectrogram(sound: Array, rate: float, size: int, heat: Array | None = None) -> Image.Image:
    """Time runs across, and frequency upwards by its square root, which gives speech its room.

    `heat`, from 0 to 1 for each step, is drawn as a strip beneath.
    """
    width, height = 2 * size, 3 * size // 4
    frame = max(_SHORTEST_FRAME, round(_FRAME_SECONDS * rate))
    mono = filled(sound).mean(1)
    padded = np.pad(mono - np.median(mono), frame // 2)
    starts = np.linspace(0, len(padded) - frame, width).astype(int)
    frames = sliding_window_view(padded, frame)[starts] * np.hanning(frame)
    power = np.abs(np.fft.rfft(frames, 2 * frame)) ** 2
    rows = np.rint(np.linspace(1, 0, height) ** 2 * frame).astype(int)
    loudest = power.max() or 1
    decibels = 10 * np.log10(np.maximum(power[:, rows].T / loudest, 10 ** (-_DECIBELS / 10)))
    rgb = colour(1 + decibels / _DECIBELS, HEAT)
    if heat is not None:
        peaks = np.maximum.reduceat(heat, np.arange(width) * len(heat) // width)
        rgb = np.concatenate([rgb, np.repeat(colour(peaks, GLOW)[None], height // 8, axis=0)])
    picture = Image.fromarray(rgb.round().astype(np.uint8))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(_FONT_SIZE)
    top_khz = rate / 2 / 1000
    labels = [
        ((_MARGIN, _MARGIN), "lt", f"{top_khz:.3g} kHz"),
        ((_MARGIN, height / 2), "lm", f"{top_khz / 4:.3g} kHz"),  # half way up, on a square-root scale
        ((width - _MARGIN, height - _MARGIN), "rb", f"{len(sound) / rate:.3g} s"),
    ]
    for place, anchor, text in labels:
        pen.text(place, text, "white", font, anchor, stroke_width=1, stroke_fill="black")
    return picture
