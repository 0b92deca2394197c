"""Columns of numbers that only look like channels. They would tell the network when, and not what."""

import numpy as np

from striate.data.samples import Array
from striate.data.sources.logs.steps import SPARSEST, is_present

STILL = "constant, or changing only with the label"

_MOSTLY = 0.9  # of the changes
_FEWEST_RISES = 20  # fewer may all go one way by chance
_EVENNESS = 0.01  # how far a counter's change may be from the usual one


def why_unused(values: Array, runs: Array, labels: Array) -> str | None:
    """Of one column, in time order. `runs` and `labels` have a number for each row."""
    present = is_present(values)
    if SPARSEST * present.sum() < len(values):
        return "nearly all missing"
    is_in_one_run = np.diff(runs[present]) == 0
    changes = np.diff(values[present].astype(np.float64))[is_in_one_run]
    keeps_label = np.diff(labels[present])[is_in_one_run] == 0
    if not changes[keeps_label].any():
        return STILL
    return "a counter or a clock" if _counts(changes) else None


def _counts(changes: Array) -> bool:
    """Whether a column with these changes from row to row only counts."""
    rises, usual = np.count_nonzero(changes > 0), np.median(changes)
    never_falls = rises >= _FEWEST_RISES and not (changes < 0).any()
    # A packet's number rises evenly, and starts again now and then.
    counts_rows = usual >= 1 and usual.is_integer() and np.mean(np.abs(changes - usual) < _EVENNESS) > _MOSTLY
    counts_down = usual < 0 and np.mean(np.abs(changes / usual - 1) < _EVENNESS) > _MOSTLY and not rises
    return bool(never_falls or counts_rows or counts_down)
