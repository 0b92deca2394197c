"""How well predicted masks cover the true ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from striate import data
from striate.graph import Array
from striate.report.blocks import Table
from striate.tasks.metrics import Metric, Scores, intervals, mean_of_known, ratio
from striate.tasks.metrics.intervals import Interval
from striate.tasks.segment import objects
from striate.tasks.segment.answers import Segmentation
from striate.tasks.segment.legend import IGNORED
from striate.tasks.segment.runs import slabs
from striate.tasks.segment.truth import Truth
from striate.text import decimal


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskScores(Scores):
    """`truth`, `predicted` and `shared` count pixels: (samples, classes). The background is no class here.

    `dice` and `iou` have one figure a class. Dice is the mean over the samples, as medical imaging reports
    it, without those in which a class is rightly absent. IoU pools the pixels, as benchmarks of photos do.
    """

    METRICS: ClassVar = {
        "dice": Metric("Dice", decimal, "Twice the overlap, over the two areas; 1 is perfect"),
        "iou": Metric("IoU", decimal, "The overlap, over the union"),
    }
    BASELINE = "marking every pixel"

    shared: Array
    known: Array  # each sample's pixels that are not ignored
    previews: Array  # of objects: each sample's small truth and prediction, for the report

    @cached_property
    def each_dice(self) -> Array:
        """(samples, classes), with NaN where a class is neither there nor predicted."""
        return _each_dice(self.shared, self.truth + self.predicted)

    @property
    def dice(self) -> Array:
        return _means(self.each_dice)

    @property
    def iou(self) -> Array:
        return self._iou(slice(None))

    def _iou(self, rows: Array | slice) -> Array:
        shared = self.shared[rows].sum(0)
        return ratio(shared, self.truth[rows].sum(0) + self.predicted[rows].sum(0) - shared)

    def measure(self, rows: Array | slice) -> dict[str, float]:
        return {"dice": mean_of_known(_means(self.each_dice[rows])), "iou": mean_of_known(self._iou(rows))}

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        errors = {key: intervals.of_error(1 - x, 1 - self.replicates[key]) for key, x in self.metrics.items()}
        return {key: (max(1 - most, 0.0), 1 - least) for key, (least, most) in errors.items()}

    @property
    def baselines(self) -> dict[str, float]:
        dice = _means(_each_dice(self.truth, self.truth + self.known[:, None]))
        return {
            "dice": mean_of_known(dice),
            "iou": mean_of_known(self.truth.sum(0) / max(self.known.sum(), 1)),
        }

    def _by_class(self) -> dict[str, Array]:
        shared = self.shared.sum(0)
        precision, recall = ratio(shared, self.predicted.sum(0)), ratio(shared, self.truth.sum(0))
        return {"dice": self.dice, "iou": self.iou, "precision": precision, "recall": recall}

    def table(self) -> Table:
        figures = zip(self.names, *self._by_class().values(), (self.truth > 0).sum(0), strict=True)
        rows = [(name, *map(decimal, values), f"{count:,}") for name, *values, count in figures]
        return Table(["class", "Dice", "IoU", "precision", "recall", "samples"], rows)

    def details(self) -> dict[str, Any]:
        return {"classes": self.names, "by_class": {key: x.tolist() for key, x in self._by_class().items()}}


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectScores(MaskScores):
    """Where masks tell their objects apart. One is found if its IoU with a predicted one is over a half."""

    METRICS: ClassVar = MaskScores.METRICS | {
        "object_accuracy": Metric(
            "object accuracy", decimal, "Objects found, over those found, missed or made up"
        ),
    }

    matches: Array  # (samples, 3): the objects that were found, made up and missed

    def measure(self, rows: Array | slice) -> dict[str, float]:
        counts = self.matches[rows].sum(0, keepdims=True)
        return super().measure(rows) | {"object_accuracy": float(ratio(counts[:, 0], counts.sum(1))[0])}

    @property
    def baselines(self) -> dict[str, float]:
        return super().baselines | {"object_accuracy": 0.0}

    def details(self) -> dict[str, Any]:
        counts = dict(zip(("found", "made_up", "missed"), self.matches.sum(0).tolist(), strict=True))
        return super().details() | {"objects": counts}


def scores_of(truth: Truth, answer: Segmentation) -> MaskScores:
    """Those of one sample."""
    legend, count = answer.legend, len(answer.legend.names)
    predicted, shared = np.zeros((2, 1, count), np.int64)
    for rows in slabs(answer.classes):
        true, ours = truth.classes(rows), answer.classes[rows]
        predicted += np.bincount(ours[true != IGNORED], minlength=count)
        shared += np.bincount(ours[true == ours], minlength=count)
    pixels, preview = truth.pixels(count)[None], truth.preview(legend)
    columns: dict[str, Any] = {
        "names": list(legend.names[legend.foreground]),
        "truth": pixels[:, legend.foreground],
        "predicted": predicted[:, legend.foreground],
        "shared": shared[:, legend.foreground],
        "known": pixels.sum(1),
        "previews": data.objects([(preview, answer.preview(preview.section))]),
    }
    if not legend.separates:
        return MaskScores(**columns)
    matches = objects.matches(answer.objects, truth.numbers, slabs(answer.classes))
    return ObjectScores(**columns, matches=np.array([matches]))


def _each_dice(shared: Array, both: Array) -> Array:
    return ratio(2 * shared.ravel(), both.ravel()).reshape(shared.shape)


def _means(each: Array) -> Array:
    return ratio(np.nansum(each, 0), np.isfinite(each).sum(0))
