"""What the command and the report can ask of any task's scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.metrics.intervals import Interval, jackknife
from striate.text import counted


class Metric(NamedTuple):
    """How a figure is shown to people."""

    title: str
    format: Callable[[float], str]
    meaning: str
    fine_format: Callable[[float], str] | None = None  # for the terminal, where it differs


class GroupScore(NamedTuple):
    group: str
    samples: int
    metrics: dict[str, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores(ABC):
    """A model's answers beside the truth, as `evaluate` returns them. Every figure is worked out from those.

    `metrics` has the figures by name, `intervals` their 95% confidence intervals and `baselines` what a model
    would score without looking at the samples. Each array has one row a sample.
    """

    METRICS: ClassVar[dict[str, Metric]]  # by their keys in `metrics`, the headline first
    BASELINE: ClassVar[str]  # how to answer without looking at a sample

    names: list[Any]  # of the classes, tags or columns
    truth: Array
    predicted: Array
    groups: Array | None = None

    @abstractmethod
    def measure(self, rows: Array | slice) -> dict[str, float]:
        """The metrics of these samples alone. One that they leave undefined is NaN."""

    @property
    @abstractmethod
    def intervals(self) -> dict[str, Interval]:
        """The 95% interval of each metric."""

    @property
    @abstractmethod
    def baselines(self) -> dict[str, float]:
        """The metrics of answering as `BASELINE` says."""

    @abstractmethod
    def table(self) -> Table:
        """The figures of each class, tag or column."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The task's own part of `to_json`."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The scores of all these samples together, such as those of every fold."""
        columns: dict[str, Any] = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(parts[0])
            if isinstance(getattr(parts[0], field.name), np.ndarray)
        }
        return replace(parts[0], **columns)

    @property
    def samples(self) -> int:
        return len(self.truth)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The figures by name, such as `accuracy`, with the headline first."""
        return self.measure(slice(None))

    @property
    def headline(self) -> str:
        """The key of the metric that says most."""
        return next(iter(self.METRICS))

    @property
    def interval(self) -> Interval:
        return self.intervals[self.headline]

    @property
    def baseline(self) -> float:
        return self.baselines[self.headline]

    @cached_property
    def by_group(self) -> list[GroupScore]:
        if self.groups is None:
            return []
        members = np.split(np.argsort(self._units), np.cumsum(np.bincount(self._units))[:-1])
        return [GroupScore(str(self.groups[rows[0]]), len(rows), self.measure(rows)) for rows in members]

    @cached_property
    def _units(self) -> Array:
        """Numbers what is independent: the groups, or else the samples."""
        if self.groups is None:
            return np.arange(self.samples)
        sortable = self.groups.astype(str) if self.groups.dtype == object else self.groups
        return np.unique(sortable, return_inverse=True)[1]

    @property
    def unit_count(self) -> int:
        """The number of groups, or else of samples."""
        return int(self._units.max()) + 1

    @cached_property
    def replicates(self) -> dict[str, Array]:
        """Each metric with one group after another left out."""
        measured = [self.measure(rows) for rows in jackknife(self._units)]
        return {key: np.array([metrics[key] for metrics in measured]) for key in self.METRICS}

    def describe_samples(self, split: str = "") -> str:
        """`400 test samples in 8 groups`."""
        text = counted(self.samples, f"{split} sample".strip())
        return text if self.groups is None else f"{text} in {counted(self.unit_count, 'group')}"

    def describe_interval(self, key: str) -> str:
        low, high = self.intervals[key]
        if self.groups is not None and self.unit_count == 1:
            return "one group gives no interval, but --folds does"
        if not math.isfinite(high - low):
            return "too few for an interval"
        show = self.METRICS[key].format
        resampled = "" if self.groups is None else ", by resampling the groups"
        return f"95% interval {show(low)} to {show(high)}{resampled}"

    def lines(self, split: str = "") -> list[str]:
        """The result, for the terminal."""
        shown = {key: metric.fine_format or metric.format for key, metric in self.METRICS.items()}
        first, *others = (f"{self.METRICS[key].title} {shown[key](self.metrics[key])}" for key in shown)
        baseline = f"{self.METRICS[self.headline].title} {shown[self.headline](self.baseline)}"
        return [
            f"{first} on {self.describe_samples(split)} ({self.describe_interval(self.headline)})",
            *others,
            f"{self.BASELINE} would give {baseline}",
        ]

    def summary(self) -> dict[str, Any]:
        """The part of `to_json` whose size does not depend on the data."""
        return {
            **self.metrics,
            "interval": self.interval,
            "baseline": self.baseline,
            "samples": self.samples,
            "metrics": self.metrics,
            "intervals": self.intervals,
            "baselines": self.baselines,
        }

    def to_json(self) -> dict[str, Any]:
        """An undefined figure is NaN here, and `text.json_text` writes it as null."""
        groups = {"groups": [score._asdict() for score in self.by_group]} if self.by_group else {}
        return self.summary() | self.details() | groups


def ratio(part: Array, whole: Array) -> Array:
    """NaN where there is nothing to take a fraction of."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def mean_of_known(values: Array) -> float:
    """The mean of those that are not NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan
