"""How well several labels a sample were answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.metrics import Metric, curves, mean_of_known
from striate.tasks.metrics.intervals import Interval
from striate.tasks.metrics.labels import LabelScores
from striate.text import percent

_HEADLINE = "mean_average_precision"


@dataclass(frozen=True, eq=False, kw_only=True)
class TagScores(LabelScores):
    """`truth` and `predicted` hold a bool for each sample and tag."""

    METRICS: ClassVar = {
        _HEADLINE: Metric("mean average precision", percent, "Every tag and threshold counts"),
    }
    BASELINE = "guessing at random"

    probabilities: Array

    @classmethod
    def of(
        cls,
        tags: Sequence[Any],
        truth: Array,
        probabilities: Array,
        thresholds: Array | Sequence[float],
        groups: Array | None = None,
    ) -> Self:
        return cls(
            names=list(tags),
            truth=truth.astype(bool),
            predicted=probabilities >= np.asarray(thresholds),
            groups=groups,
            probabilities=probabilities,
        )

    @property
    def tags(self) -> list[Any]:
        return self.names

    @property
    def mean_average_precision(self) -> float:
        """Over the tags that occur."""
        return self.metrics[_HEADLINE]

    def measure(self, rows: Array | slice) -> dict[str, float]:
        truth, probabilities = self.truth[rows], self.probabilities[rows]
        occurring = np.flatnonzero(truth.any(0))
        areas = [curves.average_precision(truth[:, tag], probabilities[:, tag]) for tag in occurring]
        return {_HEADLINE: mean_of_known(np.array(areas))}

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        return {_HEADLINE: self.interval_of_mean(_HEADLINE)}

    @property
    def baselines(self) -> dict[str, float]:
        """A guess is right about a tag as often as the tag occurs."""
        return {_HEADLINE: mean_of_known(self.support[self.support > 0] / self.samples)}

    def counts(self) -> tuple[Array, Array, Array]:
        return self.truth.sum(0), self.predicted.sum(0), (self.truth & self.predicted).sum(0)

    def evidence(self, label: int) -> tuple[Array, Array]:
        return self.truth[:, label], self.probabilities[:, label]

    @cached_property
    def reliability(self) -> curves.Reliability:
        """Of every tag of every sample."""
        return curves.reliability(self.truth.ravel(), self.probabilities.ravel())

    def table(self) -> Table:
        fractions = np.c_[
            self.precision, self.recall, self.f1, self.average_precision, self.support / self.samples
        ]
        rows = [
            (name, *map(percent, figures), f"{count:,}")
            for name, figures, count in zip(self.names, fractions, self.support, strict=True)
        ]
        return Table(["tag", "precision", "recall", "F1", "average precision", "baseline", "samples"], rows)

    def details(self) -> dict[str, Any]:
        return {"tags": self.names, **super().details()}
