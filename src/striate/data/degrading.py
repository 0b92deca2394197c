"""Sounds as another recorder or format might have left them, so that a model can learn not to mind."""

import numpy as np

from striate.graph import Array

_MUFFLED, _NOISY = 0.5, 0.4  # the chance of each
_TELEPHONE_HERTZ = 3700  # the highest that a file at 8 kHz keeps
_LOWEST_CUT = 0.39  # of a low rate; MP3 at a low bit rate cuts about here
_LEAST_KEPT = 0.2  # of its energy, for a muffled sound to be the same sound
_NOISE_DECIBELS = -66, -44  # beside the loudest sample
_LEAST_DELAY_SECONDS = 0.08  # that may be drawn, even if the sound's end is then lost; an encoder's delay


def degraded(sounds: Array, rate: float, random: np.random.Generator) -> Array:
    """Each of `(n, steps, channels)` is delayed, and perhaps muffled or given a faint hiss."""
    return np.stack([_degraded(sound, rate, random) for sound in sounds])


def _degraded(samples: Array, rate: float, random: np.random.Generator) -> Array:
    steps, length = len(samples), int(np.flatnonzero(samples.any(1)).max(initial=0)) + 1
    if random.random() < _MUFFLED:
        samples = _muffled(samples, rate, random)
    room = max(steps - length, min(round(_LEAST_DELAY_SECONDS * rate), steps // 10))
    delay = int(random.integers(room + 1))
    samples = np.pad(samples, [(delay, 0), (0, 0)])[:steps]
    if random.random() < _NOISY:
        noisy = samples[: random.choice([delay + length, steps])]  # a file may go on after its sound
        level = abs(samples).max() * 10 ** (random.uniform(*_NOISE_DECIBELS) / 20)
        noisy += level * random.standard_normal(noisy.shape, np.float32)
    return samples


def _muffled(samples: Array, rate: float, random: np.random.Generator) -> Array:
    """A sound that lies mostly in the top band is left as it is, since it would become another."""
    lowest = min(_TELEPHONE_HERTZ / rate, _LOWEST_CUT)
    cut = random.choice([lowest, random.uniform(lowest, 0.5)])
    size = 1 << len(samples).bit_length()
    spectrum = np.fft.rfft(samples, size, axis=0)
    spectrum[int(cut * size) :] = 0
    muffled = np.fft.irfft(spectrum, axis=0)[: len(samples)]
    return muffled if np.square(muffled).sum() > _LEAST_KEPT * np.square(samples).sum() else samples
