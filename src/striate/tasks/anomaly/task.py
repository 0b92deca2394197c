"""How far each part of a sample lies from all that good samples hold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from striate import data, nn
from striate.data.conditions import GOOD, Condition, says_faulty, says_good
from striate.data.familiarity import Bounds
from striate.embeddings import with_ending
from striate.errors import StriateError
from striate.functional import concatenate
from striate.graph import Array, Node
from striate.report.blocks import Examples, Row
from striate.tasks.anomaly import report
from striate.tasks.anomaly.design import PatchDesign
from striate.tasks.anomaly.network import Stored
from striate.tasks.anomaly.scores import AnomalyScores, Target, peaks
from striate.tasks.design import Design, DesignOptions
from striate.tasks.evidence import holds_tuples
from striate.tasks.metrics.thresholds import FEWEST_FOR_A_THRESHOLD, threshold_of
from striate.tasks.task import DECIMALS, Columns, Explanation, Labels, Question, saved_names, saved_numbers
from striate.tasks.whole import SampleTask
from striate.text import listed, number

# The model's own unit is about a high score among good samples, unless those are all but identical. Then it
# is the smallest difference that could be more than rounding.
_LEAST_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class Anomaly(SampleTask):
    """The outputs are a map of distances. score = the map's peak / threshold, and above 1 is anomalous."""

    good: tuple[str, ...]  # the training labels that mean good
    threshold: float = 0.0  # until it is calibrated
    is_good_given: bool = False  # if the user named those, no other label is good for its wording

    name = "anomaly"
    summary = "finding faults from good samples alone"
    noun, plural = "output", "outputs"
    measure = "peak"
    record_keys = ("score", "anomalous")
    label_kind = "faults"
    validates_itself = True
    pools_by_peak = True
    refits = False
    calibration_caveat = "the same good samples set the threshold, so they do not test its false alarms"

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """Labels that say good are good. Where none does, so are all that do not say faulty."""
        names = sorted(set(_names(labels.values)))
        if labels.good:
            positions = data.encode(labels.good, names, unknown=-1)
            if positions.min() < 0:
                missing = labels.good[positions.argmin()]
                raise StriateError(
                    f"no training sample has the good label {missing}; they have {listed(names)}"
                )
            return cls(tuple(names[position] for position in positions), is_good_given=True)
        good = sorted(_good_among(set(names))) or [name for name in names if not says_faulty(name)]
        if not good:
            raise StriateError(
                f"faults are found from good samples, and these are all {listed(names)}; "
                "if one of those labels means good, name it with --good (good=)"
            )
        return cls(tuple(good))

    @property
    def names(self) -> list[Any]:
        return ["score"]

    def fits(self, model: nn.Model) -> bool:
        is_map = len(model.output_shape) == len(model.input_shape) and model.output_shape[-1] == 1
        return is_map and bool(Stored.all_of(model))

    def encode(self, labels: Array) -> Array:
        names = _names(labels)
        distinct = set(names)
        if self.is_good_given:
            good = set(self.good)
        elif any(map(_is_number, self.good)):  # then no convention for numbers overrules it
            good = {*self.good, *filter(says_good, distinct)}
        else:
            good = {*self.good, *_good_among(distinct)}
        masks = (label.masks if isinstance(label, Condition) else () for label in labels)
        are_faulty = (name not in good for name in names)
        return data.objects(map(Target, names, are_faulty, masks))

    def are_faulty(self, targets: Array) -> Array:
        return np.array([target.is_faulty for target in targets], bool)

    def describe(self, targets: Array) -> list[str]:
        faulty = [target.name for target in targets if target.is_faulty]
        lines = [f"{len(targets) - len(faulty):,} good samples"]
        if self.good != (GOOD,):
            lines[0] += f", labelled {listed(self.good)}"
        if len(self.good) > 1 and not self.is_good_given:
            lines[0] += "; if only some of those are good, name them with --good"
        if faulty:
            lines.append(f"{len(faulty):,} faulty ones are only scored: {listed(sorted(set(faulty)))}")
        return lines

    def strata(self, targets: Array) -> Array:
        return self.are_faulty(targets).astype(np.int64)

    @classmethod
    def design(cls, dataset: data.Dataset, survey: data.Survey, options: DesignOptions) -> Design:
        return PatchDesign.of(survey, len(dataset.splits["train"]), options)

    def amended(self, preprocessing: data.Preprocessing) -> data.Preprocessing:
        """Strange values are what is sought. None is refused or clipped, or lost in a constant channel."""
        std = tuple(std or 1.0 for std in preprocessing.std)
        return replace(preprocessing, std=std, low=(), high=(), bounds=Bounds())

    def validation_loss(self, outputs: Array, loss_targets: Array) -> tuple[Array, Array]:
        return outputs.reshape(len(outputs), -1).mean(1), peaks(outputs)

    def format_measure(self, value: float) -> str:
        return number(value)

    def calibrated(self, outputs: Array, targets: Array) -> Self:
        """The training samples set it first. Validation samples can raise it, if there are enough."""
        good = peaks(outputs)[~self.are_faulty(targets)]
        if self.threshold and len(good) < FEWEST_FOR_A_THRESHOLD:
            return self
        return replace(self, threshold=max(threshold_of(good), self.threshold, _LEAST_THRESHOLD))

    def embedder(self, model: nn.Model) -> nn.Model:
        """The mean patch of each kind."""
        maps = [model.layers[memory.patches].output for memory in Stored.all_of(model)]

        def means(outputs: Node, embeddings: Node) -> Node:
            return concatenate([patches.mean(range(1, patches.ndim - 1)) for patches in maps], axis=-1)

        return with_ending(model, means)

    def stacked(self, predictions: list[Any]) -> Array:
        return np.array(predictions) if predictions else np.zeros((0, 1))

    def activate(self, outputs: Any) -> Any:
        """(samples, *positions), in units of the threshold."""
        return outputs[..., 0] / self.threshold

    def decide(self, predictions: Any) -> Any:
        return peaks(predictions) > 1

    @property
    def headings(self) -> list[str]:
        return list(self.record_keys)

    def cells(self, predictions: Array) -> list[list[str]]:
        return [[f"{score:.{DECIMALS}f}", str(score > 1).lower()] for score in peaks(predictions).tolist()]

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        return [{"score": score, "anomalous": score > 1} for score in peaks(predictions).tolist()]

    def captions(self, targets: Array) -> list[str]:
        return [target.name for target in targets]

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        """The targets may also be answers, as `decide` gives them."""
        return {
            "truth": self.captions(targets) if targets.dtype == object else targets.tolist(),
            "score": peaks(predictions).astype(float).round(DECIMALS).tolist(),
            "anomalous": [verdict for _, verdict in self.cells(predictions)],
        }

    def explained(self, prediction: Array, wanted: str | None) -> tuple[int, str]:
        verdict = "Anomalous" if prediction.max() > 1 else "Not anomalous"
        title = f"{verdict}: its score is {prediction.max():.2f}, and the threshold is 1."
        return 0 if wanted is None else self.position_of(wanted), title

    def explanation(self, question: Question) -> Explanation:
        model = question.model
        peak = nn.Model(nn.Sequential(distances=model, score=nn.GlobalMaxPool()), model.input_shape)
        caption = "How far each part lies from the good samples. What glows is near the threshold or past it."
        picture = report.heat_picture(question.sample, question.prediction, report.EXPLAINED_SIZE)
        return super().explanation(question)._replace(model=peak, answers=[(caption, picture)])

    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        maps = self.activate(outputs)
        return {"score": peaks(maps), "anomalous": self.decide(maps), "map": maps}

    def export_metadata(self) -> dict[str, str]:
        return {}

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> AnomalyScores:
        return AnomalyScores.of(targets, predictions, groups)

    def sections(self, scores: AnomalyScores, examples: Examples) -> list[Row]:
        return report.sections(scores, examples)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "good": list(self.good),
            "threshold": self.threshold,
            "is_good_given": self.is_good_given,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        (threshold,) = saved_numbers([saved["threshold"]], 1, positive=True)
        return cls(saved_names(saved["good"]), float(threshold), bool(saved["is_good_given"]))


def _names(labels: Array) -> list[str]:
    """As text, which is the same for `1`, `1.0` and `True`."""
    if labels.ndim > 1 or holds_tuples(labels):
        raise StriateError("finding faults takes no labels, or one a sample that says whether it is good")
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise StriateError("labels say whether a sample is good, but these are continuous values")
    plain = labels.astype(np.int64) if labels.dtype.kind in "bf" else labels
    return [str(label) for label in plain.tolist()]


def _is_number(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _good_among(names: set[str]) -> set[str]:
    """By their words, or by one of two conventions: 0 beside 1, or scikit-learn's 1 beside -1."""
    if names <= {"0", "1"}:
        return names & {"0"}
    return {"1"} if names == {"1", "-1"} else set(filter(says_good, names))
