"""Columns of numbers that only look like channels. They would tell the network when, and not what."""

import numpy as np

from striate.data.samples import Array
from striate.data.sources.logs.steps import SPARSEST, is_present

STILL = "constant, or changing only with the label"

_MOSTLY = 0.9
_FEWEST_RISES = 20  # fewer may all go one way by chance
_EVENNESS = 0.01


def why_unused(values: Array, is_same_run: Array, is_same_label: Array) -> str | None:
    """Of one column, in time order. The other two say how each row stands to the next."""
    present = is_present(values)
    if SPARSEST * present.sum() < len(values):
        return "nearly all missing"
    places = np.flatnonzero(present)
    changes = np.diff(values[places].astype(np.float64))
    breaks = np.cumsum(np.r_[False, ~is_same_run])[places]
    changes, is_same_label = changes[np.diff(breaks) == 0], is_same_label[places[:-1]][np.diff(breaks) == 0]
    if not changes[is_same_label].any():
        return STILL
    rises, usual = np.count_nonzero(changes > 0), np.median(changes)
    never_falls = rises >= _FEWEST_RISES and not (changes < 0).any()
    # A packet's number rises evenly, and starts again now and then.
    counts_rows = usual >= 1 and usual.is_integer() and np.mean(np.abs(changes - usual) < _EVENNESS) > _MOSTLY
    counts_down = usual < 0 and np.mean(np.abs(changes / usual - 1) < _EVENNESS) > _MOSTLY and not rises
    return "a counter or a clock" if never_falls or counts_rows or counts_down else None
