"""Detection: a box around each object, with its class and a probability."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from striate import data, nn
from striate.data.annotation import are_annotations
from striate.data.boxes import Boxes
from striate.data.labels import respellings, whole_number
from striate.errors import StriateError
from striate.files import OutputFolder
from striate.graph import Array
from striate.inference import Inference, Int16SceneInference, View
from striate.program import compile
from striate.report.blocks import Examples, Row
from striate.tasks.dense import DenseTask
from striate.tasks.design import Design, DesignOptions
from striate.tasks.detect import calibration, objective, search
from striate.tasks.detect.calibration import Calibration
from striate.tasks.detect.objects import Detections, Truth, scaled, shifted, visible
from striate.tasks.detect.scores import DetectionScores
from striate.tasks.task import (
    MOST_NAMES_SHOWN,
    Columns,
    Explanation,
    Labels,
    Question,
    saved_names,
    saved_numbers,
)
from striate.text import counted, listed

MOST_CLASSES = 2000

_CALIBRATION_PICTURES = 200  # three numbers are fitted, so more would only cost time
_THUMBNAIL_SIDE = 192

_losses = compile(objective.losses)
# A run scores the validation pictures straight after calibrating on them, and need not search them again.
# For each, this has the network that searched it, and what was found.
_searched: WeakKeyDictionary[data.Scene, tuple[object, Detections]] = WeakKeyDictionary()


class Answer(NamedTuple):
    """A picture's prediction. It holds every detection, whatever the cut, with the likeliest first."""

    found: Detections
    scene: data.Scene
    picture: Path | None = None  # where it has been drawn


@dataclass(frozen=True, eq=False)
class Detect(DenseTask):
    name, summary = "detect", "a box around each object"
    noun, plural = "class", "classes"
    measure = "map50"
    label_kind = "boxes"
    record_keys = ("boxes", "counts")
    calibration_caveat = (
        "the validation samples also chose the threshold, which flatters precision and recall"
    )

    classes: tuple[str, ...]
    longest: int  # the longest side of a training picture, as it was loaded
    calibration: Calibration = field(default_factory=Calibration)

    @classmethod
    def design(cls, dataset: data.Dataset, survey: data.Survey, options: DesignOptions) -> Design:
        from striate.tasks.detect.design import PyramidDesign  # prediction starts sooner without it

        _require_boxes(dataset.splits["train"].labels)
        return PyramidDesign(dataset.splits["train"], survey, options)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """The classes are sorted, since each layout numbers them in its own way."""
        _require_boxes(labels.values)
        used = [box.name for label in labels.values for box in label.boxes if box.kind != "crowd"]
        distinct = set(used) - respellings(used).keys()
        classes = sorted(distinct, key=lambda name: (whole_number(name) or 0, name))
        if not 0 < len(classes) <= MOST_CLASSES:
            raise StriateError(f"the boxes must be of 1 to {MOST_CLASSES:,} classes, not {len(classes):,}")
        return cls(tuple(classes), max(max(label.loaded_shape) for label in labels.values))

    @property
    def names(self) -> list[Any]:
        """Numbers, if all of them are."""
        numbers = [whole_number(name) for name in self.classes]
        return numbers if list(map(str, numbers)) == list(self.classes) else list(self.classes)

    def fits(self, model: nn.Model) -> bool:
        *space, _ = model.input_shape
        cells = [length // objective.STRIDE for length in space]
        return len(space) == 2 and model.output_shape == (*cells, len(self.classes) + objective.SIDES)

    # From labels to targets

    def _positions(self, labels: Array) -> dict[str, int]:
        """Of each name that the labels use, or -1."""
        _require_boxes(labels)
        used = sorted({box.name for label in labels for box in label.boxes})
        positions = data.encode(np.array(used, str), self.classes, unknown=-1)
        return dict(zip(used, positions.tolist(), strict=True))

    def encode(self, labels: Array) -> Array:
        positions = self._positions(labels)
        if positions and max(positions.values()) < 0:
            raise self.unknown(next(iter(positions)))

        def truth(label: Boxes) -> Truth:
            classes = np.array([positions[box.name] for box in label.boxes], np.int64)
            kinds = np.array([box.kind for box in label.boxes], str)
            marked = Truth(label.corners, classes, kinds == "difficult", kinds == "crowd")
            return marked.take(classes >= 0)._replace(dropped=label.dropped)

        return data.objects(map(truth, labels))

    def unknown_names(self, labels: Array) -> list[str]:
        return [name for name, position in self._positions(labels).items() if position < 0]

    def _counts(self, labels: Array) -> Array:
        return np.bincount(labels, minlength=len(self.classes))

    def describe(self, targets: Array) -> list[str]:
        counts = self._counts(np.concatenate([truth.labels for truth in targets]))
        each = [f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True)]
        boxes, classes = counted(counts.sum(), "box", "boxes"), counted(len(counts), "class", "classes")
        lines = [f"{boxes} of {classes}: {listed(each, MOST_NAMES_SHOWN)}"]
        if empty := sum(not len(truth.labels) for truth in targets):
            lines.append(f"{counted(empty, 'picture')} with no objects")
        if dropped := sum(truth.dropped for truth in targets):
            lines.append(f"left out {counted(dropped, 'box', 'boxes')} with no area inside the picture")
        return lines

    def strata(self, targets: Array) -> Array:
        """Each picture's rarest class, so that rare classes reach both sides."""
        pictures = self._counts(np.concatenate([np.unique(truth.labels) for truth in targets]))
        strata = np.full(len(targets), len(self.classes))  # pictures with no objects are one more
        for row, truth in enumerate(targets):
            if len(truth.labels):
                strata[row] = truth.labels[pictures[truth.labels].argmin()]
        return strata

    # Answers

    @property
    def cut(self) -> float:
        return self.calibration.cut

    def inference(self, model: nn.Model, preprocessing: data.Preprocessing, expected: int = 0) -> Inference:
        """Nearly all the time goes in the backbone's wide layers, where int16 is much quicker."""
        return Int16SceneInference(model, preprocessing)

    def predict_one(self, view: View) -> Answer:
        network, found = _searched.pop(view.scene, (None, Detections.none()))
        if network is not view.run:
            found = search.detections(view, self.longest)
        return Answer(self.calibration.applied(found), view.scene)

    def validate_one(self, view: View, target: Truth) -> tuple[float, DetectionScores]:
        loss, weight, candidates = 0.0, 0.0, []
        for tile in search.tiles(view, self.longest):
            size = tuple(objective.STRIDE * cells for cells in tile.outputs.shape[:-1])
            moved = shifted(scaled(target.boxes, tile.scene.scale), np.negative(tile.start))
            targets = objective.target_map(*visible(moved, target, size), size)
            loss += float(_losses(tile.outputs[None], targets[None])[0])
            weight += objective.object_weight(targets)
            candidates.append(search.candidates(tile))
        found = self.calibration.applied(search.merged(candidates))
        return loss / max(weight, 1), DetectionScores.of(self.names, [target], [found], self.cut)

    def calibrated(self, outputs: Array, targets: Array) -> Self:
        some = slice(None, None, math.ceil(len(targets) / _CALIBRATION_PICTURES))
        scored = []
        for view in outputs[some]:
            found = search.detections(view, self.longest)
            _searched[view.scene] = view.run, found
            scored.append(Calibration().applied(found))
        return replace(self, calibration=calibration.fitted(list(targets[some]), scored))

    def with_min_probability(self, min_probability: float) -> Self:
        if not 0 <= min_probability <= 1:
            raise StriateError(f"min_probability must be from 0 to 1, not {min_probability!r}")
        return replace(self, calibration=self.calibration._replace(cut=float(min_probability)))

    def _boxes(self, answer: Answer) -> list[dict[str, Any]]:
        names, columns = self.names, [column.tolist() for column in answer.found.above(self.cut)]
        return [
            {"label": names[label], "probability": probability, "box": box}
            for box, label, probability in zip(*columns, strict=True)
        ]

    def decide(self, predictions: Array) -> Array:
        """For each picture, a list with a record of each box."""
        return data.objects(map(self._boxes, predictions))

    def counts(self, predictions: Array) -> Array:
        """(pictures, classes)."""
        counts = [self._counts(answer.found.above(self.cut).labels) for answer in predictions]
        return np.array(counts, np.int64).reshape(-1, len(self.classes))

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        records = []
        for answer, counts in zip(predictions, self.counts(predictions).tolist(), strict=True):
            by_class = dict(zip(self.classes, counts, strict=True))
            record: dict[str, Any] = {"boxes": self._boxes(answer), "counts": by_class}
            if answer.picture:
                record["picture"] = str(answer.picture)
            records.append(record)
        return records

    @property
    def headings(self) -> list[str]:
        return ["count", *self.classes, "boxes"]

    def cells(self, predictions: Array) -> list[list[str]]:
        return [
            [str(len(boxes)), *map(str, counts), json.dumps(boxes, ensure_ascii=False)]
            for boxes, counts in zip(self.decide(predictions), self.counts(predictions), strict=True)
        ]

    # Showing them

    def drawn(self, answer: Answer) -> Any:
        """The picture with its boxes, as a Pillow image."""
        from striate.tasks.detect import drawing

        return drawing.over_source(answer.scene, drawing.labelled(answer.found.above(self.cut), self.classes))

    def written(self, predictions: Array, names: list[str], folder: OutputFolder | None) -> Array:
        if folder is None:
            return predictions
        from striate.tasks.detect import drawing

        return data.objects(
            answer._replace(picture=drawing.save(self.drawn(answer), name, folder))
            for answer, name in zip(predictions, names, strict=True)
        )

    def _caption(self, labels: Array) -> str:
        counts = Counter(labels.tolist()).most_common()
        return ", ".join(f"{count:,} {self.classes[label]}" for label, count in counts) or "no objects"

    def captions(self, targets: Array) -> list[str]:
        return [self._caption(truth.labels) for truth in targets]

    def pictured(self, sample: data.Scene, target: Truth) -> Array:
        from striate.tasks.detect import drawing

        outlines = drawing.by_class(target.boxes, target.labels)
        return np.asarray(drawing.over_scene(sample, outlines, _THUMBNAIL_SIDE))

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        objects, hits, false_alarms = self.score(targets, predictions).by_picture
        return {
            "truth": self.captions(targets),
            "prediction": [self._caption(answer.found.above(self.cut).labels) for answer in predictions],
            "found": hits.tolist(),
            "missed": (objects - hits).tolist(),
            "wrong": false_alarms.tolist(),
        }

    def explanation(self, question: Question) -> Explanation:
        from striate.tasks.detect.explaining import explanation

        model, preprocessing, sample, prediction, wanted = question
        label = None if wanted is None else self.position_of(wanted)
        return explanation(model, preprocessing, sample, prediction.found, self.classes, self.cut, label)

    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        from striate.interop.onnx_files import require_exporting

        require_exporting()
        from striate.tasks.detect.exporting import export

        assert isinstance(preprocessing, data.Tiling)
        return export(self, model, preprocessing, path)

    def export_metadata(self) -> dict[str, str]:
        return {"classes": json.dumps(self.names), "min_probability": json.dumps(self.cut)}

    # Scores

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> DetectionScores:
        found = [answer.found for answer in predictions]
        return DetectionScores.of(self.names, list(targets), found, self.cut, groups)

    def sections(self, scores: DetectionScores, examples: Examples) -> list[Row]:
        from striate.tasks.detect import report

        return report.sections(scores, examples)

    # The model file

    def to_json(self) -> dict[str, Any]:
        numbers = {"longest": self.longest, **self.calibration._asdict()}
        return {"name": self.name, "classes": list(self.classes), **numbers}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        longest, scale = saved_numbers([saved["longest"], saved["scale"]], 2, positive=True).tolist()
        offset, cut = saved_numbers([saved["offset"], saved["cut"]], 2).tolist()
        classes = saved_names(saved["classes"])
        if not classes or len(set(classes)) < len(classes) or longest < 1 or not 0 <= cut <= 1:
            raise ValueError("its classes, longest side or cut cannot be right")
        return cls(classes, int(longest), Calibration(scale, offset, cut))


def _require_boxes(labels: Any) -> None:
    if not (are_annotations(labels) and isinstance(labels[0], Boxes)):
        raise StriateError(
            "the task detect needs boxes: in YOLO's, VOC's, COCO's or LabelMe's layout, "
            "or in a table with columns such as filename, label, xmin, ymin, xmax and ymax"
        )
