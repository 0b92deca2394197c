"""Which channels of a signal follow its target while the rest are noise, by a permutation test.

A filter bank shares its filters evenly among the channels. If one channel in sixty carries the class, the few
features that see it drown in the rest, and a ridge regression on a small set cannot pick them out.

So each channel is summed up in a few numbers, and scored by the one that differs most between the strata. A
channel is informative if it scores higher than any channel does once the strata are shuffled.
"""

from itertools import pairwise

import numpy as np

from striate.graph import FLOAT, Array

_PIECES = 8  # of the length, so that an event in one place shows
_BANDS = 12  # of the spectrum, evenly spaced in the logarithm of the frequency
_SHUFFLES = 100  # so pure noise gives an informative channel about once in a hundred runs
# The other channels are noise if their mean score is at most this many times its mean under shuffling. Above
# that they each say a little, the best one passed by luck, and favouring it would lose accuracy.
_MOST_OF_NOISE = 1.2


def informative_among_noise(signals: Array, strata: Array, seed: int) -> Array:
    """A bool for each channel of `(samples, steps, channels)`. All are false unless the rest are noise."""
    count, _, channels = signals.shape
    summaries = _summaries(signals).reshape(count, -1)
    summaries -= summaries.mean(0)
    deviations = summaries.std(0)
    summaries /= np.where(deviations > 0, deviations, 1)

    _, places, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    members = (places == np.arange(len(sizes))[:, None]) / np.sqrt(sizes)[:, None]

    def scores(order: Array) -> Array:
        """Each channel's largest sum of squares between the strata, were the labels in this order."""
        return np.square(members[:, order].astype(FLOAT) @ summaries).sum(0).reshape(-1, channels).max(0)

    random = np.random.default_rng(seed)
    own = scores(np.arange(count))
    shuffled = np.array([scores(random.permutation(count)) for _ in range(_SHUFFLES)])
    are_informative = own > shuffled.max()
    is_rest_noise = own[~are_informative].sum() <= _MOST_OF_NOISE * shuffled.mean(0)[~are_informative].sum()
    return are_informative & is_rest_noise


def _summaries(signals: Array) -> Array:
    """(samples, summaries, channels): levels, spreads and extremes, and the amplitude in each band."""
    by_step = np.ascontiguousarray(signals.swapaxes(0, 1))  # NumPy sums along its first axis fastest
    pieces = np.array_split(by_step, min(_PIECES, len(by_step)))
    summaries = [measure(piece, axis=0) for piece in (by_step, *pieces) for measure in (np.mean, np.std)]
    power = np.abs(np.fft.rfft(by_step, axis=0)) ** 2
    edges = np.unique(np.geomspace(1, len(power), _BANDS + 1).astype(int))
    bands = [np.sqrt(power[low:high].sum(0)) for low, high in pairwise(edges)]
    return np.stack([*summaries, by_step.min(0), by_step.max(0), *bands], axis=1, dtype=FLOAT)
