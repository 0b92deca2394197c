"""The rate, length and channels at which a model takes sound, from some of its training files."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from striate.data.formats import registry, sound
from striate.data.formats.base import Header
from striate.errors import StriateError
from striate.graph import Array

_USUAL_RATES = 16_000, 32_000  # the first holds speech and most other sounds, and the second birdsong
_ODD = 0.05  # so many of the files may have a lower rate, or a greater length, than the model takes
_FILES_HEARD, _STEPS_HEARD = 32, 1 << 17
_KEPT_BAND = 0.425  # of a sample rate: the highest frequency that resampling to it leaves intact
_MOST_LOST = 1 / 3  # of a clip's energy, to a lower rate

_MOST_CHANNELS = 8  # each that is kept costs as much as a clip
_COARSE_BANDS = 16
_UNLIKE = 0.15  # of a clip's energy, by which the channels' spectra differ from their mean: 1.3 dB apart
_CANCELLED = 0.25  # of a clip's energy, if no more is left in the mean of its channels
_TELLING = 0.1  # of the clips; if more have channels that differ, the channels may be what is to be learned

_LONGEST_CLIP, _WINDOW = 10.5, 5.0  # seconds; recordings longer than the first are cut into windows
_ROOM, _ROOM_SECONDS = 1.1, 0.1  # new clips may be a little longer, as an encoder's delay makes them
_MOST_STEPS = 1 << 19  # which binds only at rates above 48 kHz


def rate_of(headers: Mapping[Path, Header]) -> float:
    """A band that only some files have would tell of the recorder, so the lowest rate sets the limit."""
    rates = sorted(header.rate or 0 for header in headers.values())
    lowest = rates[int(_ODD * len(rates))]
    lower = [rate for rate in _USUAL_RATES if rate < lowest]
    if not lower:
        return lowest
    lost = [_energy_above(clip, np.divide(lower, lowest)) for clip in _some_spectra(headers, lowest)]
    too_much = (np.reshape(lost, (-1, len(lower))) > _MOST_LOST).sum(0)
    return next((rate for rate, n in zip(lower, too_much, strict=True) if n <= _ODD * len(lost)), lowest)


def channels_of(headers: Mapping[Path, Header], rate: float) -> int:
    """One, unless the files agree on more, and their mean would lose something."""
    counts = Counter(header.shape[-1] for header in headers.values())
    ((channels, count),) = counts.most_common(1)
    if not 1 < channels <= _MOST_CHANNELS or count < (1 - _ODD) * len(headers):
        return 1
    differ = [_channels_differ(spectra) for spectra in _some_spectra(headers, rate)]
    return channels if sum(differ) > _TELLING * len(differ) else 1


def steps_of(headers: Mapping[Path, Header], rate: float) -> int:
    seconds = sorted((header.shape[0] / (header.rate or rate) for header in headers.values()), reverse=True)
    usual = seconds[int(_ODD * len(seconds))]
    window = _WINDOW if usual > _LONGEST_CLIP else _ROOM * usual + _ROOM_SECONDS
    return min(math.ceil(window * rate), _MOST_STEPS)


def _some_spectra(headers: Mapping[Path, Header], rate: float) -> Iterator[Array]:
    """(frequencies, channels) for the beginnings of some clips, less any constant offset."""
    step = math.ceil(len(headers) / _FILES_HEARD) | 1  # odd, in case two classes take turns
    for path in list(headers)[::step]:
        with suppress(StriateError), registry.reasons():  # loading will name it
            clip = np.nan_to_num(sound.beginning(path, rate, _STEPS_HEARD, headers[path].shape[-1]))
            yield np.fft.rfft(clip - clip.mean(0, dtype=np.float64), _STEPS_HEARD, axis=0)[1:]


def _energy_above(spectra: Array, fractions: Array) -> Array:
    """The share of a clip's energy that each of these fractions of its rate would not keep."""
    energies = abs(spectra) ** 2
    firsts = (fractions * _KEPT_BAND * _STEPS_HEARD).astype(int)
    return np.array([energies[first:].sum() for first in firsts]) / (energies.sum() or 1)


def _channels_differ(spectra: Array) -> bool:
    bands = (abs(spectra) ** 2).reshape(_COARSE_BANDS, -1, spectra.shape[1]).sum(1)
    are_unlike = abs(bands - bands.mean(1, keepdims=True)).sum() > _UNLIKE * bands.sum()
    cancel = (abs(spectra.mean(1)) ** 2).sum() < _CANCELLED * bands.mean(1).sum()
    return bool(are_unlike or cancel)
