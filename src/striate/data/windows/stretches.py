"""Groups for windows that have no subjects: stretches of time, which are held out and resampled whole.

Neighbouring windows are alike, so scattering them over two splits would inflate the score. The stretches are
the largest units of which there are enough: recordings; else episodes of one label; else pieces of those.
"""

import math
from collections.abc import Callable

import numpy as np

from striate.data.windows.views import Spans
from striate.graph import Array

_ENOUGH = 10  # episodes
_ENOUGH_A_CLASS = 3  # one to validate on, and more to learn from
_PIECES, _FEWEST_PIECES_A_CLASS = 20, 5
_SHORTEST = 4  # windows end to end; a split loses those at a stretch's edges
_MOST_CLASSES = 100  # more labels than this are measurements


def stretch_names(spans: Spans, labels: Array | None, name: Callable[[int], str], fewest: int = 0) -> Array:
    """The stretch of each window. `name` gives the name of a window's file.

    The units are made small enough for the `fewest` stretches, if they can be.
    """
    firsts = np.flatnonzero(_starts_of_stretches(spans, _classes(labels, len(spans.start)), fewest))
    lengths = np.diff(firsts, append=len(spans.start))
    names = [
        f"{name(first)}, {spans.describe(first, first + length - 1)}"
        for first, length in zip(firsts.tolist(), lengths.tolist(), strict=True)
    ]
    return np.repeat(np.array(names, str), lengths)


def _classes(labels: Array | None, count: int) -> Array:
    """A number for each window's label. Measurements all get 0."""
    if labels is None or labels.dtype.kind == "f":
        return np.zeros(count, np.int64)
    distinct, classes = np.unique(labels, axis=0 if labels.ndim > 1 else None, return_inverse=True)
    return classes if len(distinct) <= _MOST_CLASSES else np.zeros(count, np.int64)


def _starts_of_stretches(spans: Spans, classes: Array, fewest: int) -> Array:
    """For each window, whether a stretch begins with it."""
    recordings = np.diff(spans.recording, prepend=-1) != 0
    if not len(classes) or _are_enough(recordings, classes, fewest):
        return recordings
    starts, length = spans.windows.starts, spans.windows.length
    changes = np.diff(classes, prepend=-1) != 0
    episodes = _spaced(recordings, changes, starts, _SHORTEST * length)
    if _are_enough(episodes, classes, max(fewest, _ENOUGH)):
        return episodes
    pieces = episodes.copy()
    totals = np.bincount(classes)
    pieces_a_class = max(_FEWEST_PIECES_A_CLASS, max(_PIECES, 2 * fewest) / len(totals))
    firsts = np.flatnonzero(episodes)
    for first, end in zip(firsts, [*firsts[1:], len(classes)], strict=True):
        wanted = pieces_a_class * (1 / totals[classes[first:end]]).sum()
        room = (starts[end - 1] + length - starts[first]) / length
        count = max(1, min(round(wanted), math.floor(room)))
        pieces[first + np.arange(count) * (end - first) // count] = True
    return pieces


def _spaced(required: Array, possible: Array, starts: Array, least_steps: int) -> Array:
    """The `required` beginnings, and those `possible` that come long enough after the last one."""
    begins, latest = required.copy(), 0
    for window in np.flatnonzero(required | possible).tolist():
        if required[window] or starts[window] - starts[latest] >= least_steps:
            begins[window], latest = True, window
    return begins


def _are_enough(begins: Array, classes: Array, fewest: int) -> bool:
    class_count = classes.max() + 1
    pairs = np.unique(np.cumsum(begins) * class_count + classes)
    return bool(begins.sum() >= fewest and np.bincount(pairs % class_count).min() >= _ENOUGH_A_CLASS)
