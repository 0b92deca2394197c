"""One logit a class for each pixel; and one for the objects' rims, where touching ones must come apart."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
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
from striate.tasks.design import Design, Wishes
from striate.tasks.probabilities import log_softmax
from striate.tasks.segment import objects, tiles
from striate.tasks.segment.answers import Segmentation
from striate.tasks.segment.drawing import Preview, Section, marks_of
from striate.tasks.segment.legend import IGNORED, Legend, spelled
from striate.tasks.segment.runs import slabs
from striate.tasks.segment.scores import MaskScores, ObjectScores
from striate.tasks.segment.truth import Truth
from striate.tasks.task import Columns, Explanation, Labels, Task
from striate.text import counted, listed, percent

_SMALLEST_QUANTILE = 0.01  # of the training objects' sizes; what is under half of that is a speck
_LOSS_STEP = 3  # the validation loss looks at every so many pixels along each axis
_PREVIEW_SIZE = 192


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
    def suits(cls, labels: Labels) -> bool:
        return labels.kind == "masks"

    @classmethod
    def design(cls, dataset: data.Dataset, survey: data.Survey, wishes: Wishes) -> Design:
        from striate.tasks.segment.design import UNetDesign  # prediction starts sooner without the zoo

        _require_masks(dataset.splits["train"].labels)
        return UNetDesign(dataset.splits["train"], survey, wishes)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        masks = labels.values.tolist()
        legend = Legend.of(masks)
        if not legend.separates:
            return cls(legend)
        sizes = np.concatenate(
            [mask.census[1][np.isin(legend.classes_of(mask), (0, IGNORED), invert=True)] for mask in masks]
        )
        return cls(legend, int(np.quantile(sizes, _SMALLEST_QUANTILE) / 2) if len(sizes) else 0)

    @property
    def names(self) -> list[Any]:
        return list(self.legend.names)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (len(self.names) + self.legend.separates,)

    def fits(self, model: nn.Model) -> bool:
        return model.output_shape == (*model.input_shape[:-1], *self.output_shape)

    def has_outputs_of(self, other: Task) -> bool:
        return isinstance(other, Segment) and (other.names, other.output_shape) == (
            self.names,
            self.output_shape,
        )

    def encode(self, labels: Array) -> Array:
        _require_masks(labels)
        return data.objects(Truth.of(mask, self.legend) for mask in labels)

    def unknown_names(self, labels: Array) -> list[str]:
        _require_masks(labels)
        return sorted({name for mask in labels for name in self.legend.unknown(mask)})

    def describe(self, targets: Array) -> list[str]:
        legend, pixels = self.legend, np.sum([truth.pixels(len(self.names)) for truth in targets], 0)
        shares = [
            f"{name} ({percent(count / max(pixels.sum(), 1))})"
            for name, count in zip(self.names, pixels, strict=True)
        ]
        lines = [f"{len(self.names)} classes: {listed(shares, 12)}"]
        codes, ignored = (listed(list(map(spelled, each))) for each in (legend.codes, legend.ignored))
        if legend.is_numbered:
            lines.append(
                "each value in a mask is one object; if the values are classes, give --masks classes"
            )
        if legend.is_blurred:
            lines.append(f"the masks are blurred, so each value is read as the nearest of {codes}")
        if legend.ignored:
            lines.append(f"pixels of {ignored} are ignored; --ignore none makes them a class")
        return lines

    def strata(self, targets: Array) -> Array:
        """Each sample's rarest class, so that a rare one lies on both sides of a split."""
        present = np.array([truth.pixels(len(self.names)) > 0 for truth in targets])
        return np.where(present, present.sum(0), len(targets) + 1).argmin(1)

    # Answers

    def predict_one(
        self, view: View, observe: Callable[[tiles.Place, Array], None] | None = None
    ) -> Segmentation:
        scene, count = view.scene, len(self.names)
        classes = np.empty(scene.source_shape, np.uint8)
        cores = np.empty_like(classes) if self.legend.separates else None
        for place, logits in tiles.logits_of(view):
            classes[place] = logits[..., :count].argmax(-1)
            if cores is not None:
                cores[place] = np.where(logits[..., count] > 0, 0, classes[place])
            if observe:
                observe(place, logits[..., :count])
        if cores is None:
            return Segmentation(scene, self.legend, classes)
        found = objects.separated(
            classes,
            cores,
            self.smallest,
            math.ceil(objects.RIM_REACH * max(*np.divide(scene.source_shape, scene.shape), 1)),
        )
        for rows in slabs(classes):
            classes[rows][found.painted(rows) == 0] = 0
        return Segmentation(scene, self.legend, classes, found)

    def validate_one(self, view: View, target: Truth) -> tuple[float, MaskScores]:
        """The loss is the mean cross-entropy, plus 1 less the Dice score."""
        total, pixels = 0.0, 0

        def observe(place: tiles.Place, logits: Array) -> None:
            nonlocal total, pixels
            some = (slice(None, None, _LOSS_STEP),) * len(place)
            truth = target.classes(place)[some]
            costs = -log_softmax(logits[some][truth != IGNORED])
            total += float(np.take_along_axis(costs, truth[truth != IGNORED, None], 1).sum())
            pixels += len(costs)

        try:
            scores = self.score(data.objects([target]), data.objects([self.predict_one(view, observe)]))
        except tiles.Overflow:
            return math.nan, None  # type: ignore[return-value]
        return total / max(pixels, 1) + float(np.nan_to_num(1 - scores.metrics["dice"])), scores

    def written(self, predictions: Array, names: list[str], folder: OutputFolder | None) -> Array:
        from striate.tasks.segment.writing import write

        if folder is None:
            raise StriateError("masks are written as files, so name a folder for them with --out")
        answers = zip(predictions, names, strict=True)
        return data.objects(replace(answer, files=write(answer, name, folder)) for answer, name in answers)

    @property
    def headings(self) -> list[str]:
        return ["mask", "table", "objects"]

    def cells(self, predictions: Array) -> list[list[str]]:
        return [
            [x["mask"], x["table"] or "", "" if x["counts"] is None else str(sum(x["counts"].values()))]
            for x in self.records(predictions)
        ]

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        records = []
        for answer in predictions:
            mask, table = (path and str(path) for path in answer.files)
            records.append({"mask": mask, "table": table, "counts": answer.counts if table else None})
        return records

    # Showing

    def captions(self, targets: Array) -> list[str]:
        captions = []
        for truth in targets:
            kinds = truth.classes_by_rank[
                ~np.isin(truth.classes_by_rank, (IGNORED, *range(self.legend.has_background)))
            ]
            if self.legend.is_numbered:
                captions.append(counted(len(kinds), "object"))
            else:
                captions.append(listed([self.names[kind] for kind in np.unique(kinds)], 3) or "nothing")
        return captions

    def pictured(self, sample: data.Scene, target: Truth) -> Array:
        return np.asarray(self._true_preview(target).drawn(sample))

    def _true_preview(self, truth: Truth) -> Preview:
        depths = (
            [places[:, 0].astype(int) for places in truth.places[self.legend.has_background :]]
            if len(truth.shape) == 3
            else []
        )
        section = Section.through(np.bincount(np.concatenate([[0], *depths]))[1:], truth.shape, _PREVIEW_SIZE)
        index = section.places()
        if self.legend.is_numbered:
            return Preview.of(section, truth.numbers(index))
        return Preview.of(section, marks_of(truth.classes(index), has_background=self.legend.has_background))

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        scores = self.score(targets, predictions)
        each = [scores.measure(slice(row, row + 1)) for row in range(len(targets))]
        return {key: ["" if math.isnan(x[key]) else f"{x[key]:.4f}" for x in each] for key in scores.METRICS}

    def explanation(
        self,
        model: nn.Model,
        preprocessing: data.Preprocessing,
        sample: Any,
        prediction: Any,
        wanted: str | None,
    ) -> Explanation:
        from striate.tasks.segment.explaining import explanation

        kind = None if wanted is None else self.position_of(wanted)
        return explanation(model, preprocessing, prediction, kind)

    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        from striate.tasks.segment.exporting import export

        return export(self, model, preprocessing, path)

    def export_metadata(self) -> dict[str, str]:
        return {"classes": json.dumps(self.names)}

    # Scores

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> MaskScores:
        counts = np.array([self._counts(*pair) for pair in zip(targets, predictions, strict=True)])
        truths = [self._true_preview(truth) for truth in targets]
        previews = data.objects(
            (x, answer.preview(x.section)) for x, answer in zip(truths, predictions, strict=True)
        )
        first = int(self.legend.has_background)
        truth, predicted, shared = counts.swapaxes(0, 1)[..., first:]
        columns: dict[str, Any] = {"truth": truth, "predicted": predicted, "shared": shared, "groups": groups}
        columns |= {"names": self.names[first:], "known": counts[:, 0].sum(1), "previews": previews}
        if not self.legend.separates:
            return MaskScores(**columns)
        pairs = zip(targets, predictions, strict=True)
        matches = [
            objects.matches(answer.objects, truth.numbers, slabs(answer.classes)) for truth, answer in pairs
        ]
        return ObjectScores(**columns, matches=np.array(matches))

    def _counts(self, truth: Truth, answer: Segmentation) -> Array:
        """Each class's true pixels, its predicted ones, and those that are both."""
        count = len(self.names)
        predicted, shared = np.zeros((2, count), np.int64)
        for rows in slabs(answer.classes):
            true, ours = truth.classes(rows), answer.classes[rows]
            predicted += np.bincount(ours[true != IGNORED], minlength=count)
            shared += np.bincount(ours[true == ours], minlength=count)
        return np.stack([truth.pixels(count), predicted, shared])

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


def _require_masks(labels: Array | None) -> None:
    if labels is None or not len(labels) or not isinstance(labels[0], data.Annotation):
        raise StriateError(
            "segmentation needs a mask for each sample, such as a folder of images beside a folder of masks"
        )
