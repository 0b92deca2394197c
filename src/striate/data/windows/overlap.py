"""Which windows share time steps: by their places, or for logs by their values, in whatever file.

A *shingle* is the hash of a few steps in a row. A model keeps only *landmarks*, the least shingle of each
short run (Schleimer, Wilkerson and Aiken's winnowing), and any long enough excerpt of its training steps
holds one. Model files have those hashes, so a change to them makes old models forget what they have met.
"""

import math

import numpy as np

from striate.data.windows.views import Spans, Windows
from striate.graph import Array

_SHINGLE_VALUES = 32  # fewer could be equal by chance, where a sensor has few levels
_LONGEST_RUN = 32  # shingles for each landmark
_MOST_RECURRENCES = 4  # a shingle that comes more often, as a sensor's at rest does, tells no moment
_NO_SHINGLE = np.iinfo(np.uint64).max
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well mixed bits


def overlaps(windows: Windows, others: Windows) -> Array:
    """For each window, whether it covers a step that any of the others does. Both lie on the same steps."""
    earliest, end = windows.starts - windows.length + 1, windows.starts + windows.length
    return holds_any(np.sort(others.starts), earliest, end)


def repeats(spans: Spans, others: Spans) -> Array:
    """For each window of a log, whether a few of its steps in a row are also in any of the others."""
    ours, theirs = spans.windows, others.windows
    if not (spans.are_rows and others.are_rows):
        return np.zeros(len(ours), bool)
    their_shingles = _shingles(theirs)
    our_shingles = their_shingles if ours.steps is theirs.steps else _shingles(ours)
    known = their_shingles[_covered(theirs, _shingle_steps(theirs))]
    places = np.flatnonzero(np.isin(our_shingles, known[known != _NO_SHINGLE]))
    return holds_any(places, ours.starts, ours.starts + ours.length - _shingle_steps(ours) + 1)


def landmarks(spans: Spans) -> Array:
    """The hashes by which `is_near_landmark` knows these windows' steps again."""
    windows = spans.windows
    if not spans.are_rows:
        return np.empty(0, np.uint64)
    shingles, run = _shingles(windows), _run(windows)
    least = shingles[: len(shingles) - run + 1].copy()
    for offset in range(1, run):
        np.minimum(least, shingles[offset : offset + len(least)], out=least)
    chosen = least[_covered(windows, _reach(windows))]
    return np.unique(chosen[chosen != _NO_SHINGLE])


def is_near_landmark(spans: Spans, known: Array) -> Array:
    """For each window, whether it may share a step with those that the `known` landmarks were taken from."""
    windows = spans.windows
    if not spans.are_rows or not len(known) or not len(windows):
        return np.zeros(len(windows), bool)
    places = np.flatnonzero(np.isin(_shingles(windows), known))
    starts, ends, reach = windows.starts, windows.starts + windows.length, _reach(windows)
    # What was met may extend past its outermost landmark, but not into another recording.
    first = np.searchsorted(spans.recording, spans.recording)
    last = np.searchsorted(spans.recording, spans.recording, side="right") - 1
    lowest = np.maximum(starts - reach + 1, starts[first])
    return holds_any(places, lowest, np.minimum(ends + _run(windows) - 1, ends[last]))


def holds_any(places: Array, starts: Array, ends: Array) -> Array:
    """For each range, whether any of the sorted places lies in it."""
    return np.searchsorted(places, ends) > np.searchsorted(places, starts)


def _covered(windows: Windows, steps: int) -> Array:
    """The places from which so many steps lie within one window."""
    edges = np.zeros(len(windows.steps) + 1, np.int32)
    np.add.at(edges, windows.starts, 1)
    np.add.at(edges, windows.starts + windows.length - steps + 1, -1)
    return np.flatnonzero(np.cumsum(edges))


def _shingle_steps(windows: Windows) -> int:
    return min(math.ceil(_SHINGLE_VALUES / windows.shape[-1]), math.ceil(windows.length / 2))


def _run(windows: Windows) -> int:
    return min(_LONGEST_RUN, math.ceil(windows.length / 4))


def _reach(windows: Windows) -> int:
    """The steps that decide one landmark."""
    return _run(windows) + _shingle_steps(windows) - 1


def _shingles(windows: Windows) -> Array:
    """One for each step that has enough others after it."""
    of_steps = np.zeros(len(windows.steps), np.uint64)
    for channel in windows.steps.T:
        _mix_in(of_steps, (channel.astype(np.float32) + 0).view(np.uint32))  # adding 0 turns -0 into 0
    shingles = np.zeros(len(of_steps) - _shingle_steps(windows) + 1, np.uint64)
    for offset in range(_shingle_steps(windows)):
        _mix_in(shingles, of_steps[offset : offset + len(shingles)])
    distinct, counts = np.unique(shingles, return_counts=True)
    shingles[np.isin(shingles, distinct[counts > _MOST_RECURRENCES])] = _NO_SHINGLE
    return shingles


def _mix_in(hashes: Array, values: Array) -> None:
    hashes += values
    hashes *= _MULTIPLIER
    hashes ^= hashes >> np.uint64(32)
