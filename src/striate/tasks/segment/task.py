"""One logit a class for each pixel; and its depth in its object, where touching ones must come apart."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from striate import data, nn
from striate.errors import StriateError
from striate.files import OutputFolder
from striate.graph import Array
from striate.inference import View
from striate.report.blocks import Examples, Row
from striate.tasks.dense import DenseTask
from striate.tasks.design import Design, DesignOptions
from striate.tasks.probabilities import log_softmax
from striate.tasks.segment import objects, tiles
from striate.tasks.segment.answers import Segmentation
from striate.tasks.segment.conventions import legend_of
from striate.tasks.segment.legend import IGNORED, Legend
from striate.tasks.segment.runs import slabs
from striate.tasks.segment.scores import MaskScores, scores_of
from striate.tasks.segment.truth import Truth
from striate.tasks.task import MOST_NAMES_SHOWN, Columns, Explanation, Labels, Question, Task
from striate.text import counted, listed, percent

# An object is a speck if it is smaller than nearly all in training, and far smaller than most.
_SMALLEST_QUANTILE, _SPECKS_A_MEDIAN = 0.01, 8
_LOSS_STEP = 3  # the validation loss looks at every so many pixels along each axis


@dataclass(frozen=True, eq=False)
class Segment(DenseTask):
    legend: Legend
    smallest: int = 0  # pixels; where objects are told apart, a smaller one is dropped

    name = "segment"
    summary = "a class for each pixel"
    label_kind = "masks"
    noun, plural = "class", "classes"
    measure = "dice"
    record_keys = ("mask", "table", "counts")

    @classmethod
    def design(cls, dataset: data.Dataset, survey: data.Survey, options: DesignOptions) -> Design:
        from striate.tasks.segment.design import UNetDesign  # prediction starts sooner without the zoo

        _require_masks(dataset.splits["train"].labels)
        return UNetDesign(dataset.splits["train"], survey, options)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        legend = legend_of(labels.values.tolist())
        if not legend.separates:
            return cls(legend)
        sizes = np.concatenate([Truth.of(mask, legend).object_sizes for mask in labels.values])
        if not len(sizes):
            raise StriateError("the masks hold no objects")
        smallest = min(np.quantile(sizes, _SMALLEST_QUANTILE), np.median(sizes) / _SPECKS_A_MEDIAN)
        return cls(legend, int(smallest))

    @property
    def names(self) -> list[Any]:
        return list(self.legend.names)

    @property
    def output_shape(self) -> tuple[int, ...]:
        depth_outputs = 1 if self.legend.separates else 0
        return (len(self.names) + depth_outputs,)

    def fits(self, model: nn.Model) -> bool:
        return model.output_shape == (*model.input_shape[:-1], *self.output_shape)

    def has_outputs_of(self, other: Task) -> bool:
        return (
            other.name == self.name and other.names == self.names and other.output_shape == self.output_shape
        )

    def encode(self, labels: Array) -> Array:
        _require_masks(labels)
        return data.objects(Truth.of(mask, self.legend) for mask in labels)

    def unknown_names(self, labels: Array) -> list[str]:
        _require_masks(labels)
        return sorted({name for mask in labels for name in self.legend.unknown(mask)})

    def describe(self, targets: Array) -> list[str]:
        pixels = np.sum([truth.pixels(len(self.names)) for truth in targets], 0)
        fractions = pixels / max(pixels.sum(), 1)
        classes = [f"{name} ({percent(part)})" for name, part in zip(self.names, fractions, strict=True)]
        return [f"{len(classes)} classes: {listed(classes, MOST_NAMES_SHOWN)}", *self.legend.remarks()]

    def strata(self, targets: Array) -> Array:
        """Each sample's rarest class, so that a rare one lies on both sides of a split."""
        present = np.array([truth.pixels(len(self.names)) > 0 for truth in targets])
        samples_a_class = present.sum(0)
        return np.where(present, samples_a_class, np.inf).argmin(1)

    # Answers

    def predict_one(self, view: View) -> Segmentation:
        return self._answer(view.scene, tiles.logits_of(view))

    def _answer(self, scene: data.Scene, blocks: Iterable[tuple[tiles.Place, Array]]) -> Segmentation:
        count = len(self.names)
        classes = np.empty(scene.source_shape, np.uint8)
        cores = np.empty_like(classes) if self.legend.separates else None
        for place, logits in blocks:
            classes[place] = logits[..., :count].argmax(-1)
            if cores is not None:
                cores[place] = np.where(logits[..., count] > objects.CORE_LOGIT, classes[place], 0)
        if cores is None:
            return Segmentation(scene, self.legend, classes)
        shrinkage = max(*np.divide(scene.source_shape, scene.shape), 1)
        found = objects.separated(classes, cores, self.smallest, math.ceil(objects.RIM_REACH * shrinkage))
        if self.legend.is_numbered:  # such a mask has no pixels but its objects'
            for rows in slabs(classes):
                classes[rows][found.painted(rows) == 0] = 0
        return Segmentation(scene, self.legend, classes, found)

    def validate_one(self, view: View, target: Truth) -> tuple[float, MaskScores]:
        """The loss is the mean cross-entropy, plus 1 less the Dice score."""
        total, pixels = 0.0, 0

        def watched() -> Iterator[tuple[tiles.Place, Array]]:
            nonlocal total, pixels
            for place, logits in tiles.logits_of(view):
                costs = _cross_entropies(logits[..., : len(self.names)], target.classes(place))
                total, pixels = total + float(costs.sum()), pixels + len(costs)
                yield place, logits

        scores = self.score(data.objects([target]), data.objects([self._answer(view.scene, watched())]))
        return total / max(pixels, 1) + float(np.nan_to_num(1 - scores.metrics["dice"])), scores

    def written(self, predictions: Array, names: list[str], folder: OutputFolder | None) -> Array:
        from striate.tasks.segment.writing import write

        if folder is None:
            raise StriateError("masks are written as files, so name a folder for them with --out")
        answers = zip(predictions, names, strict=True)
        return data.objects(write(answer, name, folder) for answer, name in answers)

    @property
    def headings(self) -> list[str]:
        return ["mask", "table", "objects"]

    def cells(self, predictions: Array) -> list[list[str]]:
        rows = []
        for record in self.records(predictions):
            count = "" if record["counts"] is None else str(sum(record["counts"].values()))
            rows.append([record["mask"], record["table"] or "", count])
        return rows

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        records = []
        for answer in predictions:
            record: dict[str, Any] = dict.fromkeys(self.record_keys)
            if answer.mask_file:
                record["mask"] = str(answer.mask_file)
            if answer.table_file:
                record |= {"table": str(answer.table_file), "counts": answer.counts}
            records.append(record)
        return records

    # Showing

    def captions(self, targets: Array) -> list[str]:
        return list(map(self._caption, targets))

    def _caption(self, truth: Truth) -> str:
        if self.legend.is_numbered:
            return counted(len(truth.object_sizes), "object")
        is_present = truth.pixels(len(self.names)) > 0
        present = compress(self.names[self.legend.foreground], is_present[self.legend.foreground])
        return listed(list(present), 3) or "nothing"

    def pictured(self, sample: data.Scene, target: Truth) -> Array:
        return np.asarray(target.preview(self.legend).drawn(sample))

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        scores = self.score(targets, predictions)
        columns: Columns = {key: [] for key in scores.METRICS}
        for row in range(len(targets)):
            for key, value in scores.measure(slice(row, row + 1)).items():
                columns[key].append("" if math.isnan(value) else f"{value:.4f}")
        return columns

    def explanation(self, question: Question) -> Explanation:
        from striate.tasks.segment.explaining import explanation

        kind = None if question.wanted is None else self.position_of(question.wanted)
        return explanation(question.model, question.preprocessing, question.prediction, kind)

    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        from striate.tasks.segment.exporting import export

        return export(self, model, preprocessing, path)

    def export_metadata(self) -> dict[str, str]:
        return {"classes": json.dumps(self.names)}

    # Scores

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> MaskScores:
        pieces = list(map(scores_of, targets, predictions))
        return replace(type(pieces[0]).joined(pieces), groups=groups)

    def sections(self, scores: MaskScores, examples: Examples) -> list[Row]:
        from striate.tasks.segment import report

        return report.sections(scores, examples)

    # The model file

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "legend": self.legend.to_json(), "smallest": self.smallest}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        if type(saved["smallest"]) is not int or not 0 <= saved["smallest"] < 2**31:
            raise ValueError("its smallest object cannot be right")
        return cls(Legend.from_json(saved["legend"]), saved["smallest"])


def _cross_entropies(logits: Array, classes: Array) -> Array:
    """Of some evenly spread pixels, less those that are ignored."""
    some = (slice(None, None, _LOSS_STEP),) * classes.ndim
    is_known = classes[some] != IGNORED
    costs = -log_softmax(logits[some][is_known])
    return costs[np.arange(len(costs)), classes[some][is_known]]


def _require_masks(labels: Array | None) -> None:
    if labels is None or not len(labels) or not isinstance(labels[0], data.Annotation):
        raise StriateError(
            "segmentation needs a mask for each sample, such as a folder of images beside a folder of masks"
        )
