"""How well a probability tells yes from no, at every threshold. `truth` holds one bool a sample."""

import math
from typing import NamedTuple

import numpy as np

from striate.graph import Array

_BINS = 10


class Reliability(NamedTuple):
    """For each tenth of the range that holds any: the mean probability, how often it came true, the count."""

    probability: Array
    frequency: Array
    counts: Array

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between what was promised and what happened."""
        return float(np.average(abs(self.probability - self.frequency), weights=self.counts))


def reliability(truth: Array, probabilities: Array) -> Reliability:
    bins = np.digitize(probabilities, np.linspace(0, 1, _BINS + 1)[1:-1], right=True)
    counts = np.bincount(bins)
    used = counts > 0
    promised, happened = np.bincount(bins, probabilities), np.bincount(bins, truth)
    return Reliability(promised[used] / counts[used], happened[used] / counts[used], counts[used])


def precision_recall(truth: Array, scores: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The precision and recall of `scores >= threshold`, and the thresholds, from the highest down."""
    hits, false_alarms, thresholds = _counts(truth, scores, weights)
    return hits / (hits + false_alarms), hits / (hits[-1] or 1), thresholds


def average_precision(truth: Array, scores: Array, weights: Array | None = None) -> float:
    """The area under the precision-recall curve, by steps. NaN where no sample is a yes."""
    if not truth.any():
        return math.nan
    precision, recall, _ = precision_recall(truth, scores, weights)
    return min(1.0, float(np.diff(recall, prepend=0) @ precision))


def roc(truth: Array, scores: Array) -> tuple[Array, Array]:
    """The false and the true positive rates, from (0, 0) to (1, 1)."""
    hits, false_alarms, _ = _counts(truth, scores)
    return np.r_[0, false_alarms / max(false_alarms[-1], 1)], np.r_[0, hits / max(hits[-1], 1)]


def roc_auc(truth: Array, scores: Array) -> float:
    """The chance that a yes scores above a no. NaN unless there are both."""
    if truth.all() or not truth.any():
        return math.nan
    false_rate, true_rate = roc(truth, scores)
    return float(np.trapezoid(true_rate, false_rate))


def _counts(truth: Array, scores: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The true and the false positives at each distinct score, and those scores."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last_of_each_tie = np.flatnonzero(np.r_[ranked[1:] != ranked[:-1], True])
    counts = np.ones(len(truth)) if weights is None else weights[order]
    hits, taken = np.cumsum(truth[order] * counts)[last_of_each_tie], np.cumsum(counts)[last_of_each_tie]
    return hits, taken - hits, ranked[last_of_each_tie]
