"""Any number of labels a sample."""

from typing import Any, cast

import numpy as np

from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Tag
from striate.tasks.metrics import mean_of_known
from striate.tasks.metrics.curves import average_precision


class Tagger(Estimator):
    """`y` is a column of 0 and 1 for each tag, or each sample's tags as a list, a set or one text."""

    task_type = Tag

    @property
    def task_(self) -> Tag:
        return cast(Tag, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """The tags, in the order of the columns of `predict` and `predict_proba`."""
        return np.array(self.task_.tags)

    @property
    def thresholds_(self) -> Array:
        return self.task_.thresholds

    def predict(self, X: Any) -> Array:
        """(samples, tags), with 1 where a probability reaches its tag's threshold."""
        return super().predict(X).astype(np.int64)

    def predict_tags(self, X: Any) -> list[list[str]]:
        return self.task_.tag_lists(self.predict(X))

    def predict_proba(self, X: Any) -> Array:
        return self._predictions(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean average precision, over the tags that any sample has."""
        labels, predictions = self._labels_and_predictions(X, y)
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        rows = np.flatnonzero(weights)
        truth = self.task_.encode(labels)[rows]
        probabilities = predictions[rows]
        each = [average_precision(*tag, weights[rows]) for tag in zip(truth.T, probabilities.T, strict=True)]
        return mean_of_known(np.array(each))

    def __sklearn_tags__(self) -> Any:
        """It is no "classifier", since those answer a flat `y` with a flat array."""
        tags = super().__sklearn_tags__()
        tags.target_tags.two_d_labels = tags.target_tags.multi_output = True
        return tags
