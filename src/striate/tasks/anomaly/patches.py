"""Layers that describe each place of a sample. Each gives a tuple of (batch, *positions, features) maps."""

import math
from functools import partial

import numpy as np

from striate import nn, zoo
from striate.errors import StriateError
from striate.functional import avg_pool, concatenate, log, resize, spectrogram, take
from striate.graph import Node

_STRIDES = 8, 16  # finer maps know only edges, and coarser ones only the classes that they were trained on
_NEIGHBOURHOOD = 3  # cells

# By the number of axes of space
_WINDOW_SIDE = {1: 16, 2: 6, 3: 4}
_WINDOW_STRIDE = {1: 4, 2: 2, 3: 2}
_SHRINKING = {1: 4, 2: 2, 3: 2}  # from one scale to the next

_FRAMES = 32, 256  # steps; a short one tells when, and a long one tells which frequency
_HOPS_A_FRAME = 4
_FEWEST_FRAMES = 2  # end to end, that a signal must hold for their spectra to say anything
_FRAMES_AVERAGED = 4, 32  # few for a brief fault, and many for a faint one
_QUIETEST = 1e-4  # of a scaled signal's power; the logarithm would make much of anything fainter


class NetworkPatches(nn.Layer):
    """A trained network's middle maps, each averaged over a neighbourhood, at the finest one's size."""

    def __init__(self, trained: nn.Model) -> None:
        strides = [stride for stride in sorted(zoo.stages_by_stride(trained)) if stride <= max(_STRIDES)]
        if not strides:
            raise StriateError("faults are found in a network's feature maps, and this network has none")
        self.maps = zoo.FeatureMaps(trained, strides[-len(_STRIDES) :])

    def forward(self, x: Node) -> tuple[Node]:
        # The zeros round the edge count: they quieten the border, where a network's own padding makes noise.
        averaged = partial(avg_pool, size=_NEIGHBOURHOOD, stride=1, padding=_NEIGHBOURHOOD // 2)
        finest, *others = map(averaged, self.maps(x, training=False))
        return (concatenate([finest, *(resize(maps, finest.shape[1:-1]) for maps in others)], axis=-1),)


class RawPatches(nn.Layer):
    """Windows of the values themselves, at each scale up to the whole sample, and a signal's spectra."""

    def __init__(self, *, has_windows: bool = True) -> None:
        self.has_windows = has_windows  # two recordings of one sound have nothing in common sample by sample

    def forward(self, x: Node) -> tuple[Node, ...]:
        spectra = _spectra(x) if x.ndim == 3 else []
        return (*_pyramid(x), *spectra) if self.has_windows or not spectra else tuple(spectra)


def _space(x: Node) -> list[int]:
    return [int(length) for length in x.shape[1:-1]]


def _pyramid(x: Node) -> list[Node]:
    rank = x.ndim - 2
    levels = [_windows(x)]
    while max(_space(x)) > _WINDOW_SIDE[rank]:
        x = avg_pool(x, tuple(min(length, _SHRINKING[rank]) for length in _space(x)), ceil_mode=True)
        levels.append(_windows(x))
    return levels


def _windows(x: Node) -> Node:
    """Past an edge, a window repeats the last value. An axis no longer than a window is taken whole."""
    rank = x.ndim - 2
    side, stride = _WINDOW_SIDE[rank], _WINDOW_STRIDE[rank]
    for axis, length in reversed(list(enumerate(_space(x), 1))):
        cells = np.arange(length)[None]
        if length > side:
            starts = np.arange(0, length, stride) - (side - stride) // 2
            cells = (starts[:, None] + np.arange(side)).clip(0, length - 1)
        x = take(x, cells, axis=axis)
    positions, taps = range(1, 2 * rank, 2), range(2, 2 * rank + 1, 2)
    x = x.transpose(0, *positions, *taps, 2 * rank + 1)
    return x.reshape(*x.shape[: rank + 1], math.prod(x.shape[rank + 1 :]))


def _spectra(signal: Node) -> list[Node]:
    maps = []
    for frame in _FRAMES:
        if _space(signal)[0] >= _FEWEST_FRAMES * frame:
            power = spectrogram(signal, frame, frame // _HOPS_A_FRAME) / frame
            power = power.reshape(*power.shape[:2], math.prod(power.shape[2:]))
            for count in sorted({min(count, *_space(power)) for count in _FRAMES_AVERAGED}):
                averaged = avg_pool(power, count, stride=max(count // _HOPS_A_FRAME, 1), ceil_mode=True)
                maps.append(log(averaged + _QUIETEST))
    return maps
