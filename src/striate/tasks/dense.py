"""Tasks that say where things are, in samples of any size.

Their samples, targets, outputs and predictions are arrays of objects, with one element a sample. An output is
a `View`, which has computed nothing yet: the task tiles the scene, and keeps only its answer.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate import data, nn
from striate.graph import Array
from striate.inference import Inference, SceneInference, View
from striate.tasks.metrics import Scores
from striate.tasks.task import Task
from striate.text import decimal


@dataclass(frozen=True, eq=False)
class DenseTask(Task):
    needs_validation = True
    refits = False  # it would double the time, and the cut that validation chose would be another model's
    small_hold_out = 0.1  # each sample holds many things to score

    @abstractmethod
    def predict_one(self, view: View) -> Any:
        """The answer, in the geometry of the scene's source."""

    @abstractmethod
    def validate_one(self, view: View, target: Any) -> tuple[float, Scores]:
        """One sample's loss and scores. An epoch's measure is the headline of all of them joined."""

    def inference(self, model: nn.Model, preprocessing: data.Preprocessing, expected: int = 0) -> Inference:
        return SceneInference(model, preprocessing)

    def fits(self, model: nn.Model) -> bool:
        return (
            len(model.output_shape) == len(model.input_shape) and model.output_shape[-1:] == self.output_shape
        )

    def strata(self, targets: Array) -> Array:
        return np.zeros(len(targets), np.int64)

    def format_measure(self, value: float) -> str:
        return decimal(value)

    def activate(self, outputs: Array) -> Array:
        return data.objects(map(self.predict_one, outputs))

    def stacked(self, predictions: list[Any]) -> Array:
        return data.objects(predictions)

    def decide(self, predictions: Array) -> Array:
        return predictions
