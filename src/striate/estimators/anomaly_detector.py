"""Faults, found from good samples alone."""

from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Anomaly
from striate.tasks.anomaly.scores import peaks


class AnomalyDetector(Estimator):
    """`fit` needs no labels, and `predict` says whether each sample is anomalous.

    Any `y` says which samples are faulty: by True or 1, by a name such as scratch beside good, or by a mask.
    """

    task_type = Anomaly

    def anomaly_score(self, X: Any) -> Array:
        """It grows as a sample gets stranger. About 95% of new good samples stay within 1."""
        return np.asarray(peaks(self._predictions(X)))

    def anomaly_map(self, X: Any) -> Array:
        """(samples, *positions): the score of each part, on a grid that spans the sample evenly."""
        return self._predictions(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The AUROC."""
        labels, maps = self._labels_and_predictions(X, y)
        metrics = self.predictor_.task.score(self.predictor_.task.encode(labels), maps).metrics
        if "auroc" not in metrics:
            raise StriateError(
                "an AUROC needs good samples and faulty ones; anomaly_score scores each sample"
            )
        return metrics["auroc"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
