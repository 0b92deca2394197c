"""One logit a class, trained by cross-entropy."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from striate import data, nn
from striate.data.samples import describe_classes
from striate.embeddings import embedder
from striate.errors import StriateError
from striate.functional import argmax, cross_entropy, where
from striate.graph import Array, Node
from striate.report.blocks import Examples, Row
from striate.tasks.classify import report
from striate.tasks.classify.scores import ClassScores
from striate.tasks.evidence import Reading, holds_tuples, readings
from striate.tasks.novelty import Novelty
from striate.tasks.probabilities import SCALE_LIMITS, calibrate, log_softmax, softmax
from striate.tasks.task import DECIMALS, Columns, Labels, LinearModel, Task, saved_numbers
from striate.tasks.whole import LabelTask
from striate.text import percent

_IMBALANCE_ALLOWED = 4  # mild imbalance is worth learning, but a rare class would never be predicted
_LARGEST_WEIGHT = 100
_LARGEST_CLASS_BYTES = 16


@dataclass(frozen=True, eq=False)
class Classify(LabelTask):
    """probabilities = softmax(logits / temperature - log(weights)).

    Training weighs a rare class more, which inflates its logit. The probabilities undo that, and the answer
    keeps it: it is the class with the largest probability times weight, which has the largest logit.
    """

    classes: Array
    weights: Array
    temperature: float = 1.0
    novelty: Novelty | None = None  # pretrained weights and files of format 1 have none

    name = "classify"
    summary = "one label a sample"
    noun, plural = "class", "classes"
    measure = "accuracy"
    record_keys = ("label", "probability", "probabilities", "novelty", "familiar")
    judges_novelty = True
    label_smoothing = 0.05

    @classmethod
    def suits(cls, labels: Labels) -> bool:
        return Reading.CLASSES in readings(labels)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        _require_one_each(labels.values)
        classes = np.unique(labels.values)
        if len(classes) < 2:
            found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "none"
            raise StriateError(
                f"a classifier needs two classes or more, and the training samples have {found}; "
                "to find faults from good samples alone, give --task anomaly"
            )
        are_decimals = classes.dtype.kind == "f" and (classes != np.round(classes)).any()
        if not _are_finite(classes) or (are_decimals and not cls.suits(labels._replace(kind=None))):
            raise StriateError(
                f"labels name classes, but these are continuous values such as {classes[-1]}; "
                "numbers are for a Regressor, or --task regress"
            )
        return cls.named(classes)

    @classmethod
    def named(cls, classes: Array) -> Self:
        return cls(classes, np.ones(len(classes)))

    @cached_property
    def names(self) -> list[Any]:
        plain = self.classes if self.classes.dtype.kind in "biufO" else self.classes.astype(str)
        return [name.item() if isinstance(name, np.generic) else name for name in plain.tolist()]

    def encode(self, labels: Array, *, unknown: int | None = None) -> Array:
        _require_one_each(labels)
        return data.encode(labels, self.classes, unknown=unknown)

    def describe(self, targets: Array) -> list[str]:
        return describe_classes(self.classes[targets])

    def strata(self, targets: Array) -> Array:
        return targets

    def balanced(self, targets: Array, class_weight: Any) -> tuple[Self, Array]:
        counts = np.bincount(targets, minlength=len(self.classes)).clip(1)
        weights = np.ones(len(self.classes))
        if isinstance(class_weight, Mapping):
            if class_weight:
                weights[self.encode(np.array(list(class_weight)))] = list(class_weight.values())
        elif class_weight == "balanced":
            weights = counts.max() / counts
        elif class_weight == "auto":
            weights = (counts.max() / counts / _IMBALANCE_ALLOWED).clip(1, _LARGEST_WEIGHT)
        # A class of no weight is never learned, so there is nothing to undo.
        return replace(self, weights=np.where(weights > 0, weights, 1.0)), weights[targets]

    def loss(self, outputs: Node, loss_targets: Node, label_smoothing: float) -> tuple[Node, Node]:
        losses = cross_entropy(outputs, loss_targets, reduction="none", label_smoothing=label_smoothing)
        return losses, where(argmax(outputs, axis=-1) == loss_targets, 1.0, 0.0)

    def validation_loss(self, outputs: Array, loss_targets: Array) -> tuple[Array, Array]:
        losses = -log_softmax(outputs)[np.arange(len(loss_targets)), loss_targets]
        return losses, outputs.argmax(-1) == loss_targets

    @property
    def linear_model(self) -> LinearModel:
        positions = np.arange(len(self.classes))
        return LinearModel(
            lambda outputs: softmax(outputs).astype(np.float32),
            curvature=0.5,
            wanted=lambda targets: (targets[:, None] == positions).astype(np.float32),
        )

    def format_measure(self, value: float) -> str:
        return percent(value)

    def calibrated(self, outputs: Array, targets: Array) -> Self:
        """Two numbers are fitted: the temperature, and how much of the weights there is to undo."""
        terms = np.stack(np.broadcast_arrays(outputs, -np.log(self.weights)))
        scale, power = calibrate(terms, targets, start=(1.0, 1.0)).clip(*SCALE_LIMITS)
        return replace(self, temperature=float(1 / scale), weights=self.weights**power)

    def with_novelty(self, novelty: Novelty) -> Self:
        return replace(self, novelty=novelty)

    def answering(self) -> Task:
        from striate.tasks.classify.answers import ClassifyWithNovelty  # a subclass of this one

        if self.novelty is None:
            return self
        return ClassifyWithNovelty(self.classes, self.weights, self.temperature, self.novelty)

    def calibrated_logits(self, outputs: Any) -> Any:
        return outputs * np.full(len(self.classes), 1 / self.temperature) - np.log(self.weights)

    def activate(self, outputs: Any) -> Any:
        return softmax(self.calibrated_logits(outputs))

    def decide(self, predictions: Any) -> Any:
        weighted = predictions * self.weights
        return argmax(weighted, axis=-1) if isinstance(weighted, Node) else weighted.argmax(-1)

    def _answers(self, predictions: Array) -> tuple[list[Any], Array]:
        """Each sample's label, and its probability."""
        chosen = self.decide(predictions)
        labels = [self.names[position] for position in chosen.tolist()]
        return labels, predictions[np.arange(len(chosen)), chosen]

    @property
    def headings(self) -> list[str]:
        return ["label", "probability"]

    def cells(self, predictions: Array) -> list[list[str]]:
        answers = zip(*self._answers(predictions), strict=True)
        return [[str(label), f"{probability:.{DECIMALS}f}"] for label, probability in answers]

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        keys = [str(name) for name in self.names]
        return [
            {
                "label": label,
                "probability": float(probability),
                "probabilities": dict(zip(keys, row.tolist(), strict=True)),
                "novelty": None,
                "familiar": None,
            }
            for label, probability, row in zip(*self._answers(predictions), predictions, strict=True)
        ]

    def captions(self, targets: Array) -> list[str]:
        return [str(self.names[position]) for position in targets.tolist()]

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        labels, probabilities = self._answers(predictions)
        return {
            "truth": [self.names[position] for position in targets.tolist()],
            "prediction": labels,
            "probability": probabilities.round(DECIMALS).tolist(),
        }

    def explained(self, prediction: Array, wanted: str | None) -> tuple[int, str]:
        answer = int(self.decide(prediction))
        position = answer if wanted is None else self.position_of(wanted)
        name, probability = self.names[position], percent(prediction[position])
        if position == answer:
            return position, f"Why {name}? Its probability is {probability}."
        title = f"What speaks for {name}? The model gives it {probability}, and answers {self.names[answer]}."
        return position, title

    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        return {"probabilities": self.activate(outputs)}

    def export_metadata(self) -> dict[str, str]:
        metadata = {"classes": json.dumps(self.names)}
        if (self.weights != 1).any():
            metadata["class_weights"] = json.dumps(self.weights.tolist())
        return metadata

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> ClassScores:
        return ClassScores.of(self.names, targets, predictions, groups, predicted=self.decide(predictions))

    def sections(self, scores: ClassScores, examples: Examples) -> list[Row]:
        return report.sections(scores, examples)

    def to_json(self) -> dict[str, Any]:
        dtype = self.classes.dtype
        return {
            "name": self.name,
            "classes": self.names,
            "class_dtype": dtype.kind if dtype.kind in "OSUT" else dtype.name,
            "weights": self.weights.tolist(),
            "temperature": self.temperature,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        dtype = np.dtype(saved["class_dtype"])
        # In NumPy 2.0, a huge size overflows to a negative one.
        if dtype.kind == "V" or not 0 <= dtype.itemsize <= _LARGEST_CLASS_BYTES:
            raise ValueError(f"classes cannot be of type {dtype}")
        classes = np.array(saved["classes"], dtype)
        if classes.ndim != 1:
            raise ValueError("its classes are not a list")
        (temperature,) = saved_numbers([saved["temperature"]], 1, positive=True)
        return cls(classes, saved_numbers(saved["weights"], len(classes), positive=True), float(temperature))

    def to_arrays(self) -> dict[str, Array]:
        return self.novelty.to_arrays() if self.novelty else {}

    def with_arrays(self, arrays: Mapping[str, Array], model: nn.Model) -> Self:
        if not arrays:
            return self
        return self.with_novelty(Novelty.from_arrays(arrays, *embedder(model).output_shape))


def _are_finite(classes: Array) -> bool:
    return classes.dtype.kind != "f" or bool(np.isfinite(classes).all())


def _require_one_each(labels: Array) -> None:
    if labels.ndim > 1 or holds_tuples(labels):
        raise StriateError(
            "a classifier takes one label a sample, and these samples have several. For one-hot labels pass "
            "their argmax; tags are for a Tagger, or --task tag"
        )
    if labels.dtype.kind == "U" and (labels == "").any():
        raise StriateError(f"sample {(labels == '').argmax() + 1} has no label, and a classifier needs one")
