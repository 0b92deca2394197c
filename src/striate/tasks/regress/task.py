"""One output a number, trained by squared error on standardised targets."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from striate.errors import StriateError
from striate.graph import Array, Node
from striate.report.blocks import Examples, Row
from striate.tasks.evidence import Reading, holds_tuples, readings
from striate.tasks.probabilities import softplus
from striate.tasks.regress import report
from striate.tasks.regress.scores import NumberScores
from striate.tasks.task import Columns, Labels, LinearModel, saved_names, saved_numbers
from striate.tasks.whole import LabelTask
from striate.text import counted, listed, number

_MOST_STRATA = 10
_SAMPLES_A_STRATUM = 10
_LARGEST_TARGET = 1e30  # float32, in which ONNX gives the answers, ends at 3e38
_SKEWED = 1.0  # the usual bound of a marked skewness
_DIGITS = 7  # all that float32 holds


@dataclass(frozen=True, eq=False)
class Regress(LabelTask):
    """values = outputs * std + mean, so that one recipe suits numbers of any size.

    Counts and amounts crowd against 0 and trail off upwards. For such a column the line bends, so that it
    never goes below 0: values = softplus(outputs + mean / std) * std.
    """

    columns: tuple[str, ...]
    mean: Array
    std: Array  # 0 for a column that never varied
    are_amounts: Array  # a bool for each column

    name = "regress"
    summary = "numbers"
    noun, plural = "column", "columns"
    measure = "mae"  # the mean absolute error, in the user's units
    record_keys = ("values",)
    is_shift_invariant = False  # the number may be a position
    image_network = "convnet"  # its head sees where things are, and how many
    signal_network = "derivatives"
    is_graded = True

    @classmethod
    def suits(cls, labels: Labels) -> bool:
        return Reading.NUMBERS in readings(labels)

    @classmethod
    def of(cls, labels: Labels) -> Self:
        numbers = _as_numbers(labels.values)
        count, columns = numbers.shape[1], labels.columns
        if len(columns) != count:
            columns = ("value",) if count == 1 else tuple(f"value_{number + 1}" for number in range(count))
        mean, std = numbers.mean(0), numbers.std(0)
        are_skewed = ((numbers - mean) ** 3).mean(0) > _SKEWED * std**3
        return cls(columns, mean, std, are_skewed & (numbers.min(0) >= 0) & (std > 0))

    @property
    def names(self) -> list[Any]:
        return list(self.columns)

    def encode(self, labels: Array) -> Array:
        """(samples, columns), in the user's units."""
        numbers = _as_numbers(labels)
        if numbers.shape[1] != len(self.columns):
            raise StriateError(
                f"the model gives {counted(len(self.columns), 'number')} a sample, "
                f"but these samples have {numbers.shape[1]}"
            )
        return numbers

    def describe(self, targets: Array) -> list[str]:
        return [
            f"{name}: from {number(column.min())} to {number(column.max())}, with mean {number(mean)}"
            for name, column, mean in zip(self.columns, targets.T, targets.mean(0), strict=True)
        ]

    def strata(self, targets: Array) -> Array:
        """Quantiles of the first column, so that both sides cover its range."""
        count = np.clip(len(targets) // _SAMPLES_A_STRATUM, 1, _MOST_STRATA)
        return np.digitize(targets[:, 0], np.quantile(targets[:, 0], np.arange(1, count) / count))

    def loss_targets(self, targets: Array) -> Array:
        return ((targets - self.mean) / np.where(self.std > 0, self.std, 1)).astype(np.float32)

    def loss(self, outputs: Node, loss_targets: Node, label_smoothing: float) -> tuple[Node, Node]:
        if label_smoothing:
            raise StriateError("label_smoothing is for labels, and means nothing for numbers")
        return self._errors(outputs, loss_targets)

    def validation_loss(self, outputs: Array, loss_targets: Array) -> tuple[Array, Array]:
        return self._errors(outputs, loss_targets)

    def _errors(self, outputs: Any, loss_targets: Any) -> tuple[Any, Any]:
        errors = self._standardised(outputs) - loss_targets
        return (errors * errors).mean(-1), (abs(errors) * self.std).mean(-1)

    def _standardised(self, outputs: Any) -> Any:
        """The values in standard deviations from their mean."""
        if not self.are_amounts.any():
            return outputs
        zero = -self.mean / np.where(self.are_amounts, self.std, np.inf)
        return outputs + softplus(zero - outputs) * self.are_amounts.astype(float)

    @property
    def linear_model(self) -> LinearModel:
        return LinearModel(lambda outputs: self._standardised(outputs).astype(np.float32), curvature=1.0)

    def format_measure(self, value: float) -> str:
        return number(value)

    def activate(self, outputs: Any) -> Any:
        return self._standardised(outputs) * self.std + self.mean

    def decide(self, predictions: Any) -> Any:
        return predictions

    @property
    def headings(self) -> list[str]:
        return list(self.columns)

    def cells(self, predictions: Array) -> Iterable[list[str]]:
        return [[repr(value) for value in row] for row in self._rounded(predictions).tolist()]

    def _rounded(self, predictions: Array) -> Array:
        """To the digits that the network's outputs carry, however far the mean lies from 0."""
        places = _DIGITS - np.ceil(np.log10(np.where(self.std > 0, self.std, 1))).astype(int)
        return np.stack([column.round(n) for column, n in zip(predictions.T, places, strict=True)], axis=1)

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        return [{"values": dict(zip(self.columns, row, strict=True))} for row in predictions.tolist()]

    def captions(self, targets: Array) -> list[str]:
        return [
            ", ".join(f"{name} {number(value)}" for name, value in zip(self.columns, row, strict=True))
            for row in targets.tolist()
        ]

    def comparison(self, targets: Array, predictions: Array) -> Columns:
        table: Columns = {}
        for name, truth, predicted in zip(self.columns, targets.T, self._rounded(predictions).T, strict=True):
            suffix = f" {name}" if len(self.columns) > 1 else ""
            table |= {f"truth{suffix}": truth.tolist(), f"prediction{suffix}": predicted.tolist()}
        return table

    def explained(self, prediction: Array, wanted: str | None) -> tuple[int, str]:
        position = 0 if wanted is None else self.position_of(wanted)
        title = f"What raises {self.columns[position]}? The model answers {number(prediction[position])}."
        return position, title

    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        return {"values": self.activate(outputs)}

    def export_metadata(self) -> dict[str, str]:
        return {"columns": json.dumps(self.columns)}

    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> NumberScores:
        return NumberScores.of(self.names, targets, predictions, groups)

    def sections(self, scores: NumberScores, examples: Examples) -> list[Row]:
        return report.sections(scores, examples)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "columns": self.names,
            "mean": self.mean.tolist(),
            "std": self.std.tolist(),
            "amounts": self.are_amounts.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        columns = saved_names(saved["columns"])
        mean, std, amounts = (saved_numbers(saved[key], len(columns)) for key in ("mean", "std", "amounts"))
        return cls(columns, mean, std, (amounts > 0) & (std > 0))


def _as_numbers(labels: Array) -> Array:
    if holds_tuples(labels):
        raise StriateError("regression needs numbers, but these samples have lists of labels")
    try:
        numbers = labels.astype(np.float64).reshape(len(labels), -1)
    except (TypeError, ValueError):
        found = listed(sorted(set(map(str, labels.ravel().tolist())), reverse=True))  # words before digits
        raise StriateError(f"regression needs labels that are numbers, but these include {found}") from None
    usable = (abs(numbers) < _LARGEST_TARGET).all(1)
    if not usable.all():
        row = int(usable.argmin())
        raise StriateError(f"sample {row + 1} has the target {labels[row]}, which is no usable number")
    return numbers
