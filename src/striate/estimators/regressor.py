"""One or more numbers a sample."""

from typing import Any

import numpy as np

from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Regress


class Regressor(Estimator):
    """`y` is a number for each sample, or several in columns. Answers come in the same units."""

    task_type = Regress

    @property
    def columns_(self) -> list[str]:
        return self.predictor_.task.names

    def predict(self, X: Any) -> Array:
        """(samples,) for one column, and (samples, columns) for several."""
        values = super().predict(X)
        return values[:, 0] if len(self.columns_) == 1 else values

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², as the mean over the columns. A constant one scores 1 if it is met exactly, or else 0."""
        labels, predictions = self._labels_and_predictions(X, y)
        truth = self.predictor_.task.encode(labels)
        errors = np.average((predictions - truth) ** 2, 0, sample_weight)
        variance = np.average((truth - np.average(truth, 0, sample_weight)) ** 2, 0, sample_weight)
        unexplained = np.divide(errors, variance, out=np.sign(errors), where=variance > 0)
        return float(1 - unexplained.mean())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = True
        return tags
