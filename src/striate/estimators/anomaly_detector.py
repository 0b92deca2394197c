"""Faults, found from good samples alone."""

from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Anomaly
from striate.tasks.anomaly.scores import peaks


class AnomalyDetector(Estimator):
    """Learns what good samples look like, and finds those that differ. It needs no faulty samples.

    For example::

        detector = st.AnomalyDetector().fit("good-parts/")
        print(detector.predict(["part.jpg"]), detector.anomaly_score(["part.jpg"]))

    `fit` needs no `y`. Where `y` is given, it says which samples are faulty: by True or 1, by names such as
    `"scratch"` beside `"good"`, or by a mask for each sample. The `good` option names any other label of the
    good samples. Faulty samples are scored, and never learned from. `Estimator` describes the forms of `X`,
    and `Options` the constructor's arguments.
    """

    task_type = Anomaly

    def predict(self, X: Any) -> Array:
        """Return True for each sample whose `anomaly_score` is above 1."""
        return super().predict(X)

    def anomaly_score(self, X: Any) -> Array:
        """Return a number for each sample that grows as it gets less like the good training samples.

        About 95% of new good samples score 1 or less.
        """
        return np.asarray(peaks(self._predictions(X)))

    def anomaly_map(self, X: Any) -> Array:
        """Return a grid of scores for each sample, which shows where a fault lies.

        The grid spans the sample evenly, and is coarser than its pixels. Its peak is the `anomaly_score`.
        """
        return self._predictions(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the area under the ROC curve (AUROC). It needs both good and faulty samples."""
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
