"""Fixed dilated filters and counting pools, which leave only a linear read-out to learn.

    source[s]      = a few channels mixed, and then perhaps smoothed or differenced
    response[s, f] = sum_k weight[k, s, f] * source[s][step + (k - 4) * dilation]
    count[q, s, f] = the fraction of the steps at which response[s, f] is above threshold[q, s, f]

The filters and thresholds are MiniRocket's (Dempster, Schmidt and Webb, 2021), and the differences are
MultiRocket's (Tan, Dempster, Bergmeir and Webb, 2022). As in Hydra, filters come in groups with one source.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from striate import nn
from striate.functional import clip, concatenate, conv
from striate.graph import FLOAT, Array, Node, Shape
from striate.zoo.parts import require_rank

_TAPS = 9
_HIGH_TAPS = 3  # they weigh 2 and the others -1, so that a filter ignores the signal's level
_DILATIONS = 8
_FILTERS = 96  # of a dilation
_KINDS = 6  # of source, which `_smoothings` lists
_MEAN = 2  # the position among those of the moving mean
_MANY_CHANNELS = 16
_MORE_SOURCES = 4  # of each kind, for more channels than that. The number of filters stays the same.
_MOST_MIXED = 9  # channels that are drawn for one source
_WIDEST_SMOOTHING = 31  # steps
_OWN_SHARE = 0.4  # of a part's own count in its feature. The rest is the whole signal's, which is steadier.
_STEPS_A_STRIDE, _LONGEST_STRIDE = 1024, 7  # long signals are counted at every few steps
_ROUNDING = 1e-5  # a response to scaled signals that varies no more is constant, and must not be magnified
_EXAMPLES, _STEPS_AN_EXAMPLE = 8, 64  # from which a source's thresholds are taken


@dataclass(frozen=True, eq=False)
class Counts(nn.Layer):
    """(batch, steps, sources) -> (batch, parts, 1, thresholds, filters), at one dilation."""

    dilation: int
    weight: Array  # (taps, 1, sources * filters)
    threshold: Array  # (thresholds, sources * filters)
    parts: int

    def forward(self, sources: Node) -> Node:
        steps, reach = int(sources.shape[1]), _TAPS // 2 * self.dilation
        # An odd stride does not keep in step with the commonest periods.
        stride = min(_odd(steps // _STEPS_A_STRIDE), _LONGEST_STRIDE)
        steps_a_part = math.ceil(steps / stride / self.parts)
        overhang = max((steps_a_part * self.parts - 1) * stride + 1 - steps, 0)
        responses = conv(
            sources,
            _fixed(self, "weight", self.weight),
            stride=stride,
            padding=[(reach, reach + overhang)],
            dilation=self.dilation,
            groups=int(sources.shape[-1]),
        )
        by_part = responses.reshape(-1, self.parts, steps_a_part, 1, self.weight.shape[-1])
        above = clip(by_part - _fixed(self, "threshold", self.threshold), 0, 1)
        return above.mean(2, keepdims=True)


class FilterBank(nn.Layer):
    """Features of signals from 768 fixed, dilated filters, in MiniRocket's manner. Nothing in it is learned.

    `(batch, steps, channels)` becomes `(batch, features)`. Each feature is the fraction of the steps at which
    one filter's response is above one threshold.

    Args:
        examples: Scaled signals, `(count, steps, channels)`. The thresholds are quantiles of the responses to
            them.
        parts: The stretches of the signal that are counted apart, so that a read-out can tell where something
            happens.
        thresholds: How many each filter has.
        softness: The width over which a count rises from 0 to 1, as a fraction of the responses' standard
            deviation. With a sheer step, rounding would change answers, and there would be no gradient to
            explain them by.
        favoured: Channels that are known to matter, counted from 0. Three quarters of the filters then see
            only those.
    """

    def __init__(
        self,
        examples: Array,
        *,
        seed: int = 0,
        parts: int = 4,
        thresholds: int = 4,
        softness: float = 0.02,
        favoured: Sequence[int] = (),
    ) -> None:
        random = np.random.default_rng(seed)
        _, steps, channels = examples.shape
        # Dilations are spread evenly in their logarithm, until a filter spans the whole signal.
        widest = max((steps - 1) / (_TAPS - 1), 1)
        dilations = np.geomspace(1, widest, _DILATIONS).astype(int).tolist()
        width = _odd(min(dilations[-1], _WIDEST_SMOOTHING)) + 2  # a slope reaches one step past the mean
        sources = _KINDS * _MORE_SOURCES if channels > _MANY_CHANNELS or favoured else _KINDS
        self.mixes = np.zeros((_DILATIONS, sources, channels), FLOAT)
        general = _KINDS if favoured else sources  # those that draw on every channel
        self.mixes[:, :general] = _mixes(general, channels, random)
        if favoured:
            self.mixes[:, general:, favoured] = _mixes(sources - general, len(favoured), random)
        self.smoothings = np.stack([np.resize(_smoothings(n, width), (sources, width)) for n in dilations])
        self.counts = []
        for dilation, mixes, smoothings in zip(dilations, self.mixes, self.smoothings, strict=True):
            chosen = random.integers(len(examples), size=(sources, _EXAMPLES))
            signals = (examples[chosen] @ mixes[:, None, :, None])[..., 0]
            taps = _some_taps(signals, smoothings, dilation, random)
            weight, threshold = _filters(taps, thresholds, softness, random)
            self.counts.append(Counts(dilation, weight, threshold, parts))

    def forward(self, x: Node) -> Node:
        per_dilation = self.mixes.shape[1]  # sources
        count = _DILATIONS * per_dilation
        mixed = conv(x, _fixed(self, "mix", self.mixes.reshape(count, -1).T[None]))
        smoothing = _fixed(self, "smoothing", self.smoothings.reshape(count, 1, -1).T)
        sources = conv(mixed, smoothing, groups=count, padding="same", padding_mode="replicate")
        own = [sources[..., start : start + per_dilation] for start in range(0, count, per_dilation)]
        counts = concatenate([layer(each) for layer, each in zip(self.counts, own, strict=True)], -1)
        blended = _OWN_SHARE * counts + (1 - _OWN_SHARE) * counts.mean(1, keepdims=True)
        return blended.reshape(x.shape[0], -1)


def filter_bank(input_shape: Shape, classes: int) -> nn.Sequential:
    """A `FilterBank` and a dense layer, for signals `(steps, channels)`.

    Its thresholds suit random walks. A training run takes them from its own signals instead.
    """
    require_rank("filterbank", input_shape, "length")
    walks = np.random.default_rng(0).standard_normal((_EXAMPLES, *input_shape)).cumsum(1)
    return nn.Sequential(bank=FilterBank(walks / walks.std()), head=nn.Dense(classes, init=nn.zeros))


def _odd(number: int) -> int:
    """The number itself if it is odd, and otherwise the next."""
    return number // 2 * 2 + 1


def _fixed(layer: nn.Layer, name: str, values: Array) -> Node:
    return layer.parameter(name, values.shape, init=values, trainable=False).traced()


def _mixes(sources: int, channels: int, random: np.random.Generator) -> Array:
    """(dilations, sources, channels). Channels are dealt out until each mix has one and each is in a mix.

    Some mixes then draw a few more.
    """
    count = _DILATIONS * sources
    mixes = np.zeros((count, channels), FLOAT)
    for mix in mixes:
        others = int((min(channels, _MOST_MIXED) + 1) ** random.random()) - 1  # uniform in the logarithm
        if others:
            mix[random.choice(channels, others, replace=False)] = random.choice([-1, 1], others)
    turns = np.arange(max(count, channels))
    mixes[random.permutation(count)[turns % count], random.permutation(channels)[turns % channels]] = 1
    return mixes.reshape(_DILATIONS, sources, channels)


def _smoothings(dilation: int, width: int) -> Array:
    """The filters `(kinds, width)` that make each kind of source from a mix.

    They give the signal itself, its slope, the moving mean of each over one dilation, and then the signal and
    its mean a second time.
    """
    middle, length = width // 2, min(dilation, _WIDEST_SMOOTHING)
    first, last = middle - length // 2, middle - length // 2 + length
    itself, slope, mean, mean_slope = np.zeros((4, width), FLOAT)
    itself[middle] = 1
    slope[[middle, middle + 1]] = -1, 1
    mean[first:last] = 1 / length
    mean_slope[[first, last]] = -1 / length, 1 / length
    return np.stack([itself, slope, mean, mean_slope, itself, mean])


def _some_taps(signals: Array, smoothings: Array, dilation: int, random: np.random.Generator) -> Array:
    """(sources, taps, places): what filters see at random steps of `(sources, examples, steps)`."""
    steps, margin = signals.shape[-1], smoothings.shape[-1] // 2
    extended = signals.take(np.arange(-margin, steps + margin), axis=-1, mode="clip")
    pairs = zip(extended, smoothings, strict=True)
    sources = np.stack([np.correlate(lines.ravel(), kernel, "same") for lines, kernel in pairs])
    offsets = dilation * (np.arange(_TAPS) - _TAPS // 2)
    places = offsets[:, None] + random.integers(steps, size=_EXAMPLES * _STEPS_AN_EXAMPLE)
    starts = margin + extended.shape[-1] * np.arange(_EXAMPLES).repeat(_STEPS_AN_EXAMPLE)
    return sources.take(starts + places % steps, axis=1) * ((places >= 0) & (places < steps))


def _filters(
    taps: Array, thresholds: int, softness: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """The weights and thresholds of `Counts`, so scaled that a count rises over one unit."""
    weights = _PATTERNS[np.resize(random.permutation(len(_PATTERNS)), _FILTERS)]
    by_source = weights.reshape(len(taps), -1, _TAPS)
    by_source[_MEAN::_KINDS, 0] = 1  # these filters do see the level
    responses = (by_source @ taps).reshape(len(weights), -1)
    responses.sort()
    deviations = responses.std(1)
    steepness = 1 / (softness * np.where(deviations > _ROUNDING, deviations, 1))
    quantiles = (np.arange(thresholds)[:, None] + random.random((thresholds, len(weights)))) / thresholds
    levels = responses[np.arange(len(weights)), (quantiles * responses.shape[1]).astype(int)]
    return (weights.T * steepness)[:, None], levels * steepness - 0.5


def _patterns() -> Array:
    """(patterns, taps): every choice of the high taps."""
    choices = np.array(list(combinations(range(_TAPS), _HIGH_TAPS)))
    patterns = np.full((len(choices), _TAPS), -1, FLOAT)
    np.put_along_axis(patterns, choices, _TAPS / _HIGH_TAPS - 1, axis=1)
    return patterns


_PATTERNS = _patterns()
