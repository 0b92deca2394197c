"""How well objects were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from striate import data
from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.detect.matching import AT_HALF, FALSE, HIT, RECALLS, THRESHOLDS, matched, precisions
from striate.tasks.detect.objects import Detections, Truth
from striate.tasks.metrics import Metric, Scores, intervals, mean_of_known, ratio
from striate.text import decimal, percent


class Counts(NamedTuple):
    """Of each picture or of each class, at the cut and an IoU of 0.5."""

    objects: Array
    hits: Array
    false_alarms: Array


class _Ranking(NamedTuple):
    """One class's detections in all the pictures, the likeliest first."""

    pictures: Array
    outcomes: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectionScores(Scores):
    """For each picture, `truth` holds a `Truth`, and `predicted` all the `Detections`, whatever the cut."""

    METRICS: ClassVar = {
        "map50": Metric("mAP50", decimal, "Mean average precision, where a box is right at an IoU of 0.5"),
        "map50_95": Metric("mAP50-95", decimal, "The same, averaged over IoUs from 0.5 to 0.95"),
    }
    BASELINE = "finding nothing"

    matches: Array
    cuts: Array  # each picture's least probability of an answer

    @classmethod
    def of(
        cls,
        classes: Sequence[Any],
        truth: Sequence[Truth],
        found: Sequence[Detections],
        cut: float,
        groups: Array | None = None,
    ) -> Self:
        ranked = [each.likeliest_first() for each in found]
        return cls(
            names=list(classes),
            truth=data.objects(truth),
            predicted=data.objects(ranked),
            groups=groups,
            matches=data.objects(map(matched, truth, ranked)),
            cuts=np.full(len(truth), cut),
        )

    @property
    def classes(self) -> list[Any]:
        return self.names

    @property
    def map50(self) -> float:
        return self.metrics["map50"]

    @property
    def map50_95(self) -> float:
        return self.metrics["map50_95"]

    def measure(self, rows: Array | slice) -> dict[str, float]:
        """Over the classes that occur."""
        table = self._precisions(rows)
        return {
            "map50": mean_of_known(table[:, AT_HALF].mean(-1)),
            "map50_95": mean_of_known(table.mean((1, 2))),
        }

    def _precisions(self, rows: Array | slice) -> Array:
        """(classes, thresholds, recalls), with NaN for a class that these pictures lack."""
        is_chosen = np.zeros(self.samples, bool)
        is_chosen[rows] = True
        pictures, labels = self._objects
        support = np.bincount(labels[is_chosen[pictures]], minlength=len(self.names))
        table = np.full((len(self.names), len(THRESHOLDS), len(RECALLS)), np.nan)
        for label in np.flatnonzero(support):
            ranking = self._rankings[label]
            table[label] = precisions(ranking.outcomes[is_chosen[ranking.pictures]], support[label])
        return table

    @cached_property
    def _objects(self) -> tuple[Array, Array]:
        """The picture and the class of each object that is scored."""
        labels = [truth.labels[truth.is_scored] for truth in self.truth]
        return np.repeat(np.arange(self.samples), list(map(len, labels))), np.concatenate(labels)

    @cached_property
    def _detections(self) -> tuple[Array, Detections, Array]:
        """Each detection's picture, all the detections, and their outcomes."""
        pictures = np.repeat(np.arange(self.samples), [len(found.labels) for found in self.predicted])
        outcomes = np.concatenate([matches.outcomes for matches in self.matches])
        return pictures, Detections.joined(list(self.predicted)), outcomes

    @cached_property
    def _rankings(self) -> list[_Ranking]:
        pictures, found, outcomes = self._detections
        order = np.lexsort((-found.probabilities, found.labels))
        order = order[np.concatenate([matches.is_ranked for matches in self.matches])[order]]
        by_class = np.split(order, np.searchsorted(found.labels[order], np.arange(1, len(self.names))))
        return [_Ranking(pictures[rows], outcomes[rows]) for rows in by_class]

    @cached_property
    def curves(self) -> Array:
        """Each class's precision at each of `THRESHOLDS` and `RECALLS`."""
        return self._precisions(slice(None))

    @property
    def average_precision(self) -> Array:
        """Of each class, at an IoU of 0.5."""
        return self.curves[:, AT_HALF].mean(-1)

    def _counts(self, of_objects: Array, of_detections: Array, length: int) -> Counts:
        """By the class or the picture of each object and each detection, which are numbers below `length`."""
        pictures, found, outcomes = self._detections
        is_answered = found.probabilities >= self.cuts[pictures]
        hits = of_detections[is_answered & (outcomes[:, AT_HALF] == HIT)]
        false_alarms = of_detections[is_answered & (outcomes[:, AT_HALF] == FALSE)]
        return Counts._make(np.bincount(keys, minlength=length) for keys in (of_objects, hits, false_alarms))

    @cached_property
    def by_class(self) -> Counts:
        (_, labels), (_, found, _) = self._objects, self._detections
        return self._counts(labels, found.labels, len(self.names))

    @cached_property
    def by_picture(self) -> Counts:
        (of_objects, _), (of_detections, _, _) = self._objects, self._detections
        return self._counts(of_objects, of_detections, self.samples)

    @property
    def support(self) -> Array:
        return self.by_class.objects

    @property
    def precision(self) -> Array:
        return ratio(self.by_class.hits, self.by_class.hits + self.by_class.false_alarms)

    @property
    def recall(self) -> Array:
        return ratio(self.by_class.hits, self.support)

    @property
    def count_error(self) -> float:
        """By how many the number of boxes in a picture is out, on average."""
        objects, hits, false_alarms = self.by_picture
        return float(abs(hits + false_alarms - objects).mean())

    @cached_property
    def intervals(self) -> dict[str, intervals.Interval]:
        objects = max(int(self.support.sum()), 1)
        return {
            key: intervals.of_fraction(value, self.replicates[key], samples=objects, groups=self.unit_count)
            for key, value in self.metrics.items()
        }

    @property
    def baselines(self) -> dict[str, float]:
        return dict.fromkeys(self.METRICS, 0.0)

    def table(self) -> Table:
        figures = self.average_precision, self.curves.mean((1, 2)), self.precision, self.recall, self.support
        rows = [
            (name, decimal(loose), decimal(strict), percent(precision), percent(recall), f"{count:,}")
            for name, loose, strict, precision, recall, count in zip(self.names, *figures, strict=True)
        ]
        return Table(["class", "AP50", "AP50-95", "precision", "recall", "objects"], rows)

    def details(self) -> dict[str, Any]:
        return {
            "classes": self.names,
            "support": self.support.tolist(),
            "ap50": self.average_precision.tolist(),
            "ap50_95": self.curves.mean((1, 2)).tolist(),
            "min_probability": float(self.cuts[0]),
            "precision": self.precision.tolist(),
            "recall": self.recall.tolist(),
            "count_error": self.count_error,
        }
