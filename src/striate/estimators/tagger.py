"""Any number of labels a sample."""

from typing import Any, cast

import numpy as np

from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Tag
from striate.tasks.metrics import mean_of_known
from striate.tasks.metrics.curves import average_precision


class Tagger(Estimator):
    """Gives each sample any number of labels, called tags. This is multi-label classification.

    For example::

        tagger = st.Tagger().fit(pictures, [["mould", "rust"], [], ["rust"], ...])
        print(tagger.predict_tags(new_pictures))

    `y` has a column of 0 and 1 for each tag, or gives each sample's tags as a list, a set or one text such as
    `"mould;rust"`. `Estimator` describes the forms of `X`, and `Options` the constructor's arguments.
    """

    task_type = Tag

    @property
    def task_(self) -> Tag:
        """The fitted task, which holds the tags, their thresholds and the calibration."""
        return cast(Tag, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """The tags, in the order of the columns of `predict` and `predict_proba`."""
        return np.array(self.task_.tags)

    @property
    def thresholds_(self) -> Array:
        """The probability from which each tag is predicted: the one with the best F1 in validation."""
        return self.task_.thresholds

    def predict(self, X: Any) -> Array:
        """Return an array of shape `(samples, tags)`: 1 where a probability reaches its threshold, else 0."""
        return super().predict(X).astype(np.int64)

    def predict_tags(self, X: Any) -> list[list[str]]:
        """Return a list of the predicted tags' names for each sample."""
        return self.task_.tag_lists(self.predict(X))

    def predict_proba(self, X: Any) -> Array:
        """Return each tag's probability, as an array of shape `(samples, tags)`."""
        return self._predictions(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean average precision, over the tags that at least one sample has."""
        labels, predictions = self._labels_and_predictions(X, y)
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        rows = np.flatnonzero(weights)
        truth = self.task_.encode(labels)[rows]
        probabilities = predictions[rows]
        each = [average_precision(*tag, weights[rows]) for tag in zip(truth.T, probabilities.T, strict=True)]
        return mean_of_known(np.array(each))

    def __sklearn_tags__(self) -> Any:
        """It is not tagged as a classifier, since those must answer a flat `y` with a flat array."""
        tags = super().__sklearn_tags__()
        tags.target_tags.two_d_labels = tags.target_tags.multi_output = True
        return tags
