"""The rate and the length at which a model takes sound, from some of its training files."""

import math
from collections.abc import Mapping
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
_KEPT_BAND = 0.425  # of a rate
_MOST_LOST = 1 / 3  # of a clip's energy, to a lower rate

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
    paths, lost = list(headers), []
    for path in paths[:: math.ceil(len(paths) / _FILES_HEARD)]:
        with suppress(StriateError), registry.reasons():  # loading will name it
            lost.append(_energy_above(sound.beginning(path, lowest, _STEPS_HEARD), np.divide(lower, lowest)))
    too_much = (np.reshape(lost, (-1, len(lower))) > _MOST_LOST).sum(0)
    return next((rate for rate, n in zip(lower, too_much, strict=True) if n <= _ODD * len(lost)), lowest)


def steps_of(headers: Mapping[Path, Header], rate: float) -> int:
    seconds = sorted((header.shape[0] / (header.rate or rate) for header in headers.values()), reverse=True)
    usual = seconds[int(_ODD * len(seconds))]
    window = _WINDOW if usual > _LONGEST_CLIP else _ROOM * usual + _ROOM_SECONDS
    return min(math.ceil(window * rate), _MOST_STEPS)


def _energy_above(clip: Array, fractions: Array) -> Array:
    """The share of its energy that each of these fractions of its rate would not keep."""
    energies = abs(np.fft.rfft(np.nan_to_num(clip[:, 0].astype(np.float64)), _STEPS_HEARD)[1:]) ** 2
    firsts = (fractions * _KEPT_BAND * _STEPS_HEARD).astype(int)
    return np.array([energies[first:].sum() for first in firsts]) / (energies.sum() or 1)
