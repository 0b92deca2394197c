"""The figures that classes and tags share: each label is present or not, and is answered or not."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from striate.graph import Array
from striate.tasks.metrics import curves, intervals
from striate.tasks.metrics.scores import Scores, ratio


class LabelScores(Scores):
    """Each array of figures has one for each of `names`, and is NaN where the samples leave it undefined."""

    @abstractmethod
    def counts(self) -> tuple[Array, Array, Array]:
        """For each label, the samples that have it, that were given it, and both."""

    @abstractmethod
    def evidence(self, label: int) -> tuple[Array, Array] | None:
        """Whether each sample has this label, and its probability, if that was kept."""

    @property
    @abstractmethod
    def reliability(self) -> curves.Reliability: ...

    @property
    def support(self) -> Array:
        """The number of samples that have each label."""
        return self.counts()[0]

    @property
    def precision(self) -> Array:
        _, answered, hits = self.counts()
        return ratio(hits, answered)

    @property
    def recall(self) -> Array:
        present, _, hits = self.counts()
        return ratio(hits, present)

    @property
    def f1(self) -> Array:
        present, answered, hits = self.counts()
        return ratio(2 * hits, present + answered)

    @cached_property
    def roc_auc(self) -> Array:
        return self._areas(curves.roc_auc)

    @cached_property
    def average_precision(self) -> Array:
        return self._areas(curves.average_precision)

    @property
    def calibration_error(self) -> float:
        return self.reliability.error

    def _areas(self, area: Callable[[Array, Array], float]) -> Array:
        pairs = map(self.evidence, range(len(self.names)))
        return np.array([area(*pair) if pair else np.nan for pair in pairs])

    def interval_of_mean(self, key: str) -> intervals.Interval:
        """For a metric that is a mean over labels, in which the rare labels' few samples count for much."""
        present = self.support[self.support > 0]
        # The number of samples at which a plain fraction would vary as much as this mean does.
        effective = len(present) ** 2 / (1 / present).sum() if len(present) else 0
        return intervals.of_fraction(
            self.metrics[key], self.replicates[key], samples=float(effective), groups=self.unit_count
        )

    def details(self) -> dict[str, Any]:
        figures = ("support", "precision", "recall", "f1", "roc_auc", "average_precision")
        return {name: getattr(self, name).tolist() for name in figures} | {
            "calibration_error": self.calibration_error
        }
