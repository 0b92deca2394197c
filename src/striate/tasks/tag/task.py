"""One logit a tag, each trained by its own binary cross-entropy."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from striate import data
from striate.data.labels import respellings
from striate.errors import StriateError
from striate.functional import binary_cross_entropy, where
from striate.graph import Array, Node
from striate.report.blocks import Examples, Row
from striate.tasks.evidence import SEPARATORS, Reading, holds_tuples, readings, separator_of, split_tags
from striate.tasks.metrics.curves import precision_recall
from striate.tasks.probabilities import SCALE_LIMITS, calibrate, sigmoid
from striate.tasks.tag import report
from striate.tasks.tag.scores import TagScores
from striate.tasks.task import (
    DECIMALS,
    MOST_NAMES_SHOWN,
    Columns,
    Labels,
    LinearModel,
    saved_names,
    saved_numbers,
)
from striate.tasks.whole import LabelTask
from striate.text import counted, listed, percent

_EVEN_ODDS = 0.5
_FEWEST_TO_TUNE = 3  # held-out samples with a tag, and without it


@dataclass(frozen=True, eq=False)
class Tag(LabelTask):
    """probabilities = sigmoid(logits * scales + offsets). A tag is given if it reaches its threshold."""

    tags: tuple[str, ...]
    scales: Array
    offsets: Array
    thresholds: Array
    separator: str = SEPARATORS[0]  # of the tags in one cell

    name = "tag"
    summary = "any number of labels a sample"
    noun, plural = "tag", "tags"
    measure = "accuracy"  # of each yes or no
    record_keys = ("labels", "probabilities")
    needs_validation = True
    calibration_caveat = (
        "these samples also chose the thresholds, so precision and recall may be a little high"
    )

    @classmethod
    def suits(cls, labels: Labels) -> bool:
        return Reading.TAGS in readings(labels)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        values, separator = labels.values, SEPARATORS[0]
        if _are_indicators(values):
            count = values.reshape(len(values), -1).shape[1]
            tags = labels.columns if len(labels.columns) == count else tuple(map(str, range(count)))
        else:
            # Each class folder or one-hot column has one name, unless the names plainly combine tags.
            may_combine = labels.kind is None or cls.suits(labels._replace(kind=None))
            if may_combine and not holds_tuples(values):
                separator = separator_of(set(map(str, values.tolist())))
            used = [tag for tags in _tag_lists(values, separator) for tag in tags]
            tags = tuple(sorted(set(used) - respellings(used).keys()))
        if not tags:
            raise StriateError("none of the training samples has a tag")
        count = len(tags)
        return cls(tags, np.ones(count), np.zeros(count), np.full(count, _EVEN_ODDS), separator)

    @property
    def names(self) -> list[Any]:
        return list(self.tags)

    def encode(self, labels: Array) -> Array:
        """(samples, tags), of bools."""
        if self._are_columns(labels):
            marks = labels.reshape(len(labels), -1)
            if marks.shape[1] != len(self.tags) or not _are_indicators(marks):
                raise StriateError(f"tags in columns need {counted(len(self.tags), 'column')} of 0 and 1")
            return marks.astype(bool)
        lists = _tag_lists(labels, self.separator)
        used = np.array([tag for tags in lists for tag in tags], str)
        positions = data.encode(used, self.tags, unknown=-1)
        rows = np.repeat(np.arange(len(labels)), [len(tags) for tags in lists])
        is_known = positions >= 0
        if len(used) and not is_known.any():
            raise self.unknown(used[0])
        targets = np.zeros((len(labels), len(self.tags)), bool)
        targets[rows[is_known], positions[is_known]] = True
        return targets

    def unknown_names(self, labels: Array) -> list[str]:
        if self._are_columns(labels):
            return []
        used = np.array(sorted({tag for tags in _tag_lists(labels, self.separator) for tag in tags}), str)
        return used[data.encode(used, self.tags, unknown=-1) < 0].tolist()

    def _are_columns(self, labels: Array) -> bool:
        return labels.ndim == 2 or (len(self.tags) == 1 and _are_indicators(labels))

    def describe(self, targets: Array) -> list[str]:
        counts = [f"{tag} ({count:,})" for tag, count in zip(self.tags, targets.sum(0), strict=True)]
        return [f"{counted(len(self.tags), 'tag')}: {listed(counts, MOST_NAMES_SHOWN)}"]

    def strata(self, targets: Array) -> Array:
        """Each sample's rarest tag, so that rare tags reach both sides."""
        rarest_first = np.argsort(targets.sum(0), kind="stable")
        return np.where(targets.any(1), targets[:, rarest_first].argmax(1), len(self.tags))

    def loss_targets(self, targets: Array) -> Array:
        return targets.astype(np.float32)

    def loss(self, outputs: Node, loss_targets: Node, label_smoothing: float) -> tuple[Node, Node]:
        smoothed = loss_targets * (1 - label_smoothing) + label_smoothing / 2
        losses = binary_cross_entropy(outputs, smoothed, reduction="none")
        return losses.mean(-1), where(outputs > 0, loss_targets, 1 - loss_targets).mean(-1)

    def validation_loss(self, outputs: Array, loss_targets: Array) -> tuple[Array, Array]:
        losses = np.logaddexp(0, outputs) - outputs * loss_targets
        return losses.mean(-1), ((outputs > 0) == loss_targets).mean(-1)

    @property
    def linear_model(self) -> LinearModel:
        return LinearModel(sigmoid, curvature=0.25)

    def format_measure(self, value: float) -> str:
        return percent(value)

    def calibrated(self, outputs: Array, targets: Array) -> Self:
        """Platt's scaling for each tag, and then the threshold that gives it the best F1."""
        scales, offsets, thresholds = self.scales.copy(), self.offsets.copy(), self.thresholds.copy()
        for tag, (logits, truth) in enumerate(zip(outputs.T, targets.T, strict=True)):
            if min(truth.sum(), (~truth).sum()) < _FEWEST_TO_TUNE:
                continue
            terms = np.zeros((2, len(truth), 2))  # a softmax of two classes, whose first has the logit 0
            terms[0, :, 1], terms[1, :, 1] = logits, 1
            scale, offsets[tag] = calibrate(terms, truth.astype(np.int64), start=(1.0, 0.0))
            scales[tag] = np.clip(scale, *SCALE_LIMITS)
            thresholds[tag] = _best_threshold(truth, sigmoid(logits * scales[tag] + offsets[tag]))
        return replace(self, scales=scales, offsets=offsets, thresholds=thresholds)

    def activate(self, outputs: Any) -> Any:
        return sigmoid(outputs * self.scales + self.offsets)

    def decide(self, predictions: Any) -> Any:
        return predictions >= self.thresholds

    def tag_lists(self, targets: Array) -> list[list[str]]:
        return [[self.tags[position] for position in np.flatnonzero(row)] for row in targets]

    @property
    def headings(self) -> list[str]:
        return ["labels", *self.tags]

    def cells(self, predictions: Array) -> list[list[str]]:
        return [
            [tags, *(f"{probability:.{DECIMALS}f}" for probability in row)]
            for tags, row in zip(self._joined(self.decide(predictions)), predictions.tolist(), strict=True)
        ]

    def _joined(self, targets: Array) -> list[str]:
        return [self.separator.join(tags) for tags in self.tag_lists(targets)]

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        return [
            {"labels": tags, "probabilities": dict(zip(self.tags, row, strict=True))}
            for tags, row in zip(self.tag_lists(self.decide(predictions)), predictions.tolist(), strict=True)
        ]

    def captions(self, targets: Array) -> list[str]:
        return [", ".join(tags) or "no tags" for tags in self.tag_lists(targets)]

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        table: Columns = {
            "truth": self._joined(targets),
            "prediction": self._joined(self.decide(predictions)),
        }
        for tag, probabilities in zip(self.tags, predictions.T, strict=True):
            table[f"probability {tag}"] = probabilities.round(DECIMALS).tolist()
        return table

    def explained(self, prediction: Array, wanted: str | None) -> tuple[int, str]:
        position = int(prediction.argmax()) if wanted is None else self.position_of(wanted)
        title = f"What speaks for {self.tags[position]}? Its probability is {percent(prediction[position])}."
        return position, title

    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        return {"probabilities": self.activate(outputs)}

    def export_metadata(self) -> dict[str, str]:
        return {"tags": json.dumps(self.tags), "thresholds": json.dumps(self.thresholds.tolist())}

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> TagScores:
        return TagScores.of(self.names, targets, predictions, self.thresholds, groups)

    def sections(self, scores: TagScores, examples: Examples) -> list[Row]:
        return report.sections(scores, examples)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "tags": self.names,
            "scales": self.scales.tolist(),
            "offsets": self.offsets.tolist(),
            "thresholds": self.thresholds.tolist(),
            "separator": self.separator,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        tags = saved_names(saved["tags"])
        if saved["separator"] not in SEPARATORS:
            raise ValueError("its tags have no known separator")
        numbers = {key: saved_numbers(saved[key], len(tags)) for key in ("scales", "offsets", "thresholds")}
        return cls(tags, separator=saved["separator"], **numbers)


def _are_indicators(labels: Array) -> bool:
    """Whether each column stands for a tag, which its 0 or 1 denies or gives."""
    return labels.dtype.kind in "biuf" and bool(np.isin(labels, (0, 1)).all())


def _tag_lists(labels: Array, separator: str) -> list[list[str]]:
    if labels.ndim == 2:
        raise StriateError("tags in columns must all be 0 or 1; other numbers are for --task regress")
    if holds_tuples(labels):
        return [list(tags) for tags in labels]
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise StriateError("tags are names, but these are continuous values; numbers are for --task regress")
    return [split_tags(str(cell), separator) for cell in labels.tolist()]


def _best_threshold(truth: Array, probabilities: Array) -> float:
    """Halfway between the last sample that the best F1 takes and the first that it leaves."""
    precision, recall, cuts = precision_recall(truth, probabilities)
    f1 = np.divide(2 * precision * recall, precision + recall, out=np.zeros(len(cuts)), where=recall > 0)
    best = int(f1.argmax())
    next_lower = cuts[best + 1] if best + 1 < len(cuts) else 0.0
    return float((cuts[best] + next_lower) / 2)
