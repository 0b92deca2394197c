"""A network for sound: the log-mel spectrogram, seen as a picture by filters that need no training.

Its features are pooled over time by loudness, so neither silence nor a delay changes them. Frequency is kept,
since a pattern high up is another sound than the same pattern low down.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from striate import nn
from striate.functional import (
    avg_pool,
    concatenate,
    conv,
    cos,
    cumsum,
    log,
    pad,
    relu,
    sin,
    spectrogram,
    sqrt,
    stack,
)
from striate.graph import FLOAT, Array, Node, Shape
from striate.zoo.parts import require_rank

USUAL_RATE = 16_000
LEVEL_FEATURES = 3
STRIDES = 4, 8  # of the maps that are pooled. A pretrained network's deeper ones know only photographs.

_BANDS = 64
_FRAME_SECONDS, _SHORTEST_FRAME, _LONGEST_FRAME = 0.032, 128, 1024  # the last two in samples
_HOPS_A_FRAME = 3.2  # which gives 10 ms
_MOST_FRAMES = 256  # past that, neighbours are averaged
_FEWEST_TRANSFORMS = 2  # with one, a frame between two would be blurred more than a frame on one
_MARGIN, _TAIL = 16, 4  # frames of silence before and after. Aligning may move 8 from one to the other.
_LOWEST_BIN = 2  # the window spreads a constant offset over those below
_HIGHEST_FRACTION = 0.425  # of the rate; resamplers and encoders cut what lies above
_MEL_KNEE = 700  # Hz: pitch is heard as linear below it, and as logarithmic above
_DECIBELS = 50  # below the loudest cell. What is fainter is mostly the noise of rounding or compression.
_ACTIVE_DECIBELS = 35  # a frame this far below the loudest counts for half
_TINY = 1e-20
_QUIETEST = 1e-8  # power, beside that of the training sounds, below which all is equally quiet
_PICTURE_RANGE = 2  # pretrained networks take about -2 to 2

# The variance that each pooling's features get in all. They are each band's mean over time, its trend over
# time, the mean over the bands too, and each band's peak.
_MEAN, _TREND, _ANY_PITCH, _PEAK = 1.0, 0.4, 0.4, 0.5
_LEVEL = 4.0  # as much as all the others together, since a read-out uses it only where it helps
_TREND_TERMS = 2  # cosines over the sound's length: whether a feature rises, and whether it arches

_GABOR_FILTERS, _GABOR_SIDE = 96, 9
_GABOR_FREQUENCIES = 0.4, 1.6  # radians a cell
_GABOR_WIDTH = 2.5  # the envelope's deviation, in radians of the wave
_ROOT_FLOOR = 0.01  # keeps the root's slope finite

Maps = Callable[[Node], Sequence[Node]]  # those of a grey picture, at some or all of `STRIDES`


@dataclass(frozen=True, eq=False)
class MelPower(nn.Layer):
    """(batch, samples, channels) -> (batch, frames, bands) of power: 64 for each channel in turn.

    A strided network sees a sound a little differently at each place within a stride. So the frames are
    laid such that the sound's centre of gravity falls on the coarsest map's grid, wherever it began.
    """

    rate: float

    def forward(self, x: Node) -> Node:
        size = min(max(round(_FRAME_SECONDS * self.rate), _SHORTEST_FRAME), _LONGEST_FRAME)
        samples, usual_hop = int(x.shape[1]), size / _HOPS_A_FRAME
        spacing = max(usual_hop, samples / _MOST_FRAMES)  # samples between two frames of the result
        transforms = max(round(spacing / usual_hop), _FEWEST_TRANSFORMS)  # for each of those
        hop, grid = round(spacing / transforms), max(STRIDES)
        frames = math.ceil((samples / hop / transforms + _MARGIN + _TAIL) / grid) * grid
        before = _MARGIN * transforms * hop
        after = (frames * transforms - 1) * hop + size - before - samples
        power = spectrogram(pad(x, [(0, 0), (before, after), (0, 0)]), size, hop)
        bands = conv(power.transpose(0, 1, 3, 2), _mel_filters(size, self.rate)[None, None])
        bands = bands.reshape(x.shape[0], frames * transforms, -1)

        times = np.arange(frames * transforms, dtype=FLOAT) / transforms  # in frames
        loudness = bands.sum(2)
        centre = (loudness * times).sum(1) / (loudness.sum(1) + _TINY)
        middles = np.arange(frames, dtype=FLOAT) + (centre % grid)[:, None]
        return relu(1 - abs(middles[..., None] - times)) @ bands


class Decibels(nn.Layer):
    """Power as a grey picture, relative to its loudest cell, on the scale that pretrained networks take."""

    def forward(self, power: Node) -> Node:
        floor = 10 ** (-_DECIBELS / 10)
        depth = log(power / (power.max((1, 2), keepdims=True) + _TINY) + floor) / math.log(floor)
        return (_PICTURE_RANGE * (1 - 2 * depth))[..., None]


@dataclass(frozen=True, eq=False)
class GaborMaps(nn.Layer):
    """Edges and stripes at any angle: what stands in for a pretrained network's maps."""

    strides: Sequence[int] = STRIDES

    def forward(self, picture: Node) -> tuple[Node, ...]:
        maps, pool = [], min(STRIDES)
        for stride in self.strides:
            shape = _GABOR_SIDE, _GABOR_SIDE, 1, _GABOR_FILTERS
            weight = self.parameter(f"weight{stride}", shape, init=_gabor_filters, trainable=False)
            shrunk = avg_pool(picture, stride // pool) if stride > pool else picture
            responses = relu(conv(shrunk, weight, padding="same", padding_mode="replicate"))
            maps.append(sqrt(avg_pool(responses, pool) + _ROOT_FLOOR))
        return tuple(maps)


@dataclass(frozen=True, eq=False)
class Gain(nn.Layer):
    """Flattens a pool, and weighs each feature. Those of unit variance get this `share` in all."""

    share: float

    def forward(self, x: Node) -> Node:
        features = x.reshape(x.shape[0], -1)
        count = int(features.shape[1])
        return features * self.parameter("gain", count, init=math.sqrt(self.share / count), trainable=False)


class SoundFeatures(nn.Layer):
    """Features of sounds, pooled from fixed filters on a log-mel spectrogram.

    `(batch, samples, channels)` becomes `(batch, features)`. Only the last three features change with a
    sound's volume.

    Args:
        rate: The sample rate, in Hz.
        maps: Gives a grey picture's feature maps at strides 4 and 8, as a pretrained network can. By default
            they come from Gabor filters.
    """

    def __init__(self, rate: float, maps: Maps | None = None) -> None:
        self.power, self.picture = MelPower(rate), Decibels()
        self.maps = maps or GaborMaps()
        self.level = Gain(_LEVEL)
        self.gains = [[Gain(share) for share in (_MEAN, _TREND, _ANY_PITCH, _PEAK)] for _ in STRIDES]

    def forward(self, x: Node) -> Node:
        power = self.power(x)
        weights, features = _weights_over_time(power), []
        for maps, gains in zip(self.maps(self.picture(power)), self.gains, strict=False):
            batch, frames, bands, channels = maps.shape
            coarse = weights.reshape(batch, 1 + _TREND_TERMS, frames, -1).sum(3)
            sums = coarse @ maps.reshape(batch, frames, bands * channels)
            mean, trend = sums[:, 0].reshape(batch, bands, channels), sums[:, 1:]
            pools = mean, trend, mean.mean(1), maps.max(1)
            features += [gain(pool) for gain, pool in zip(gains, pools, strict=True)]
        return concatenate([*features, self.level(_level(power, weights[:, 0]))], -1)


def log_mel(
    input_shape: Shape, classes: int, rate: float = USUAL_RATE, maps: Maps | None = None
) -> nn.Sequential:
    """`SoundFeatures` and a dense layer, for sounds `(samples, channels)`. It passes on `rate` and `maps`."""
    require_rank("logmel", input_shape, "length")
    return nn.Sequential(bank=SoundFeatures(rate, maps), head=nn.Dense(classes, init=nn.zeros))


def pool_gains(model: nn.Model) -> list[Array]:
    """The factors by which the model's `SoundFeatures` weighs its features: an array a pooling, in order."""
    return [variable.storage for path, variable in model.variables.items() if path.endswith(".gain")]


def _weights_over_time(power: Node) -> Node:
    """Weights `(batch, terms, frames)` for pooling over time, which give silent frames none.

    The first term makes a mean. The others are cosines of the time so far, counting only frames that sound.
    """
    loudness = power.sum(2)
    activity = loudness / (loudness + 10 ** (-_ACTIVE_DECIBELS / 10) * loudness.max(1, keepdims=True) + _TINY)
    shares = activity / (activity.sum(1, keepdims=True) + _TINY)
    clock = cumsum(shares, 1) - shares / 2
    return stack([shares * cos(math.pi * term * clock) for term in range(1 + _TREND_TERMS)], 1)


def _level(power: Node, shares: Node) -> Node:
    """The log of the amplitude while it sounds, with its cosine and sine.

    Those two let a linear read-out favour a middling level.
    """
    level = log((power.sum(2) * shares).sum(1) + _QUIETEST) / 2
    return stack([level, cos(level), sin(level)], 1)


def _mel_filters(size: int, rate: float) -> Array:
    """(frequencies, bands): triangles, evenly spaced in pitch, each of which takes a mean."""
    step = rate / size
    lowest, highest = np.log1p(np.array([_LOWEST_BIN * step, _HIGHEST_FRACTION * rate]) / _MEL_KNEE)
    edges = _MEL_KNEE * np.expm1(np.linspace(lowest, highest, _BANDS + 2))
    reach = np.maximum((edges[2:] - edges[:-2]) / 2, step)  # none may fall between two frequencies
    frequencies = step * np.arange(size // 2 + 1)[:, None]
    triangles = np.maximum(1 - abs(frequencies - edges[1:-1]) / reach, 0)
    return (triangles / triangles.sum(0)).astype(FLOAT)


def _gabor_filters(shape: Shape, random: np.random.Generator) -> Array:
    side, _, _, count = shape
    down, across = np.indices((side, side, 1, 1))[:2] - side // 2
    angle, phase = random.uniform(0, 2 * math.pi, (2, count))
    frequency = random.uniform(*_GABOR_FREQUENCIES, count)
    waves = np.cos(frequency * (down * np.cos(angle) + across * np.sin(angle)) + phase)
    filters = waves * np.exp(-(down**2 + across**2) * (frequency / _GABOR_WIDTH) ** 2 / 2)
    filters -= filters.mean((0, 1))
    return filters / np.sqrt((filters**2).sum((0, 1)))
