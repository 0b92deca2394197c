"""How well predictions match the truth. Every figure comes from the confusion matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate.graph import Array
from striate.text import percent

_Z_95 = 1.959964  # the normal quantile that leaves 2.5% in each tail


@dataclass(frozen=True, eq=False)
class Scores:
    """`confusion[i, j]` counts the samples of `classes[i]` that were taken for `classes[j]`."""

    classes: Sequence[Any]
    confusion: Array

    @classmethod
    def of(cls, classes: Sequence[Any], truth: Array, predicted: Array) -> "Scores":
        """Count pairs of positions in `classes`."""
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, (truth, predicted), 1)
        return cls(classes, confusion)

    @property
    def samples(self) -> int:
        return int(self.confusion.sum())

    @property
    def support(self) -> Array:
        """The number of samples in each class."""
        return self.confusion.sum(1)

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.samples

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy, which stays sound for few samples and near 100%."""
        p, pull = self.accuracy, _Z_95**2 / self.samples
        half = math.sqrt(p * (1 - p) * pull + pull**2 / 4)
        return max(0.0, (p + pull / 2 - half) / (1 + pull)), min(1.0, (p + pull / 2 + half) / (1 + pull))

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the commonest class."""
        return int(self.support.max()) / self.samples

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have samples."""
        return float(self.recall[self.support > 0].mean())

    @property
    def recall(self) -> Array:
        return _ratio(self.confusion.diagonal(), self.support)

    @property
    def precision(self) -> Array:
        return _ratio(self.confusion.diagonal(), self.confusion.sum(0))

    @property
    def f1(self) -> Array:
        return _ratio(2 * self.confusion.diagonal(), self.support + self.confusion.sum(0))

    def rows(self) -> list[tuple[Any, str, str, str, str]]:
        """Class, precision, recall, F1 and samples, as text, for each class that occurs or was predicted."""
        shares = np.stack([self.precision, self.recall, self.f1], axis=1)
        return [
            (name, percent(precision), percent(recall), percent(f1), f"{count:,}")
            for name, (precision, recall, f1), count in zip(self.classes, shares, self.support, strict=True)
            if not math.isnan(f1)
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "interval": self.interval,
            "baseline": self.baseline,
            "samples": self.samples,
            "classes": list(self.classes),
            "confusion": self.confusion.tolist(),
        }


def _ratio(part: Array, whole: Array) -> Array:
    """NaN where there is nothing to take a share of."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def log_softmax(logits: Array) -> Array:
    """In float64, so that each sample's probabilities sum to 1 as closely as scikit-learn asks."""
    wide = logits.astype(np.float64)
    return wide - np.logaddexp.reduce(wide, axis=-1, keepdims=True)
