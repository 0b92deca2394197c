"""How well one label a sample was answered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.metrics import Metric, curves, intervals, mean_of_known, ratio
from striate.tasks.metrics.intervals import Interval
from striate.tasks.metrics.labels import LabelScores
from striate.text import percent

MOST_DENSE_CLASSES = 1000  # with more, nothing is kept that grows as classes x classes or samples x classes


def _fine_percent(fraction: float) -> str:
    return percent(fraction, 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassScores(LabelScores):
    """`truth` and `predicted` are positions in `classes`."""

    METRICS: ClassVar = {
        "accuracy": Metric("accuracy", percent, "How often the answer is right", _fine_percent),
        "balanced_accuracy": Metric(
            "balanced accuracy", percent, "Every class counts the same", _fine_percent
        ),
    }
    BASELINE = "always naming the commonest class"

    confidence: Array  # the probability of the predicted class
    likelihood: Array  # that of the true class
    probabilities: Array | None

    @classmethod
    def of(
        cls,
        classes: Sequence[Any],
        truth: Array,
        probabilities: Array,
        groups: Array | None = None,
        *,
        predicted: Array | None = None,
    ) -> Self:
        """By default, the prediction is the likeliest class."""
        rows = np.arange(len(truth))
        predicted = probabilities.argmax(-1) if predicted is None else predicted
        return cls(
            names=list(classes),
            truth=truth,
            predicted=predicted,
            groups=groups,
            confidence=probabilities[rows, predicted],
            likelihood=probabilities[rows, truth],
            probabilities=probabilities if len(classes) <= MOST_DENSE_CLASSES else None,
        )

    @property
    def classes(self) -> list[Any]:
        return self.names

    @property
    def accuracy(self) -> float:
        return self.metrics["accuracy"]

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have samples."""
        return self.metrics["balanced_accuracy"]

    @cached_property
    def confusion(self) -> Array:
        """`confusion[i, j]` counts the samples of `classes[i]` that were taken for `classes[j]`."""
        matrix = np.zeros((len(self.names), len(self.names)), np.int64)
        np.add.at(matrix, (self.truth, self.predicted), 1)
        return matrix

    @property
    def confusions(self) -> Array:
        """Rows of true class, predicted class and count, for the mistakes that occur, the commonest first."""
        mistakes = np.c_[self.truth, self.predicted][self.truth != self.predicted]
        pairs, counts = np.unique(mistakes, axis=0, return_counts=True)
        return np.c_[pairs, counts][np.argsort(-counts, kind="stable")]

    def measure(self, rows: Array | slice) -> dict[str, float]:
        truth = self.truth[rows]
        is_right = self.predicted[rows] == truth
        recall = ratio(np.bincount(truth, is_right), np.bincount(truth))
        return {"accuracy": float(is_right.mean()), "balanced_accuracy": mean_of_known(recall)}

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        if self.groups is None:
            plain = intervals.wilson(self.accuracy, self.samples)
        else:
            plain = intervals.of_fraction(
                self.accuracy, self.replicates["accuracy"], samples=self.samples, groups=self.unit_count
            )
        return {"accuracy": plain, "balanced_accuracy": self.interval_of_mean("balanced_accuracy")}

    @property
    def baselines(self) -> dict[str, float]:
        return {
            "accuracy": int(self.support.max()) / self.samples,
            "balanced_accuracy": 1 / int(np.count_nonzero(self.support)),
        }

    def counts(self) -> tuple[Array, Array, Array]:
        def tally(labels: Array) -> Array:
            return np.bincount(labels, minlength=len(self.names))

        return tally(self.truth), tally(self.predicted), tally(self.truth[self.truth == self.predicted])

    def evidence(self, label: int) -> tuple[Array, Array] | None:
        return None if self.probabilities is None else (self.truth == label, self.probabilities[:, label])

    @cached_property
    def reliability(self) -> curves.Reliability:
        """Of the predicted class."""
        return curves.reliability(self.predicted == self.truth, self.confidence)

    def table(self) -> Table:
        """Only the classes that occur or were predicted."""
        figures = zip(self.names, self.precision, self.recall, self.f1, self.support, strict=True)
        rows = [
            (name, percent(precision), percent(recall), percent(f1), f"{count:,}")
            for name, precision, recall, f1, count in figures
            if not math.isnan(f1)
        ]
        return Table(["class", "precision", "recall", "F1", "samples"], rows)

    def details(self) -> dict[str, Any]:
        if len(self.names) <= MOST_DENSE_CLASSES:
            counts = {"confusion": self.confusion.tolist()}
        else:
            counts = {"confusion": None, "confusions": self.confusions.tolist()}
        return {"classes": self.names, **counts, **super().details()}
