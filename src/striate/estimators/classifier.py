"""One label a sample."""

import warnings
from typing import Any, cast

import numpy as np

from striate.errors import StriateError
from striate.estimators import scikit_learn
from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Classify
from striate.tasks.probabilities import log_softmax
from striate.text import listed


class Classifier(Estimator):
    """Gives each sample one of its `classes_`."""

    task_type = Classify

    @property
    def task_(self) -> Classify:
        return cast(Classify, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        return self.task_.classes

    def _check(self, X: Any, y: Any) -> None:
        super()._check(X, y)
        scikit_learn.warn_of_column(y)

    def predict(self, X: Any) -> Array:
        """The likeliest class, once each has been weighed as it was in training."""
        return self.classes_[super().predict(X)]

    def predict_proba(self, X: Any) -> Array:
        """(samples, classes), with the columns in the order of `classes_`."""
        return self._predictions(X)

    def predict_log_proba(self, X: Any) -> Array:
        return log_softmax(self.task_.calibrated_logits(self.predictor_.whole_outputs(self._load(X))))

    def novelty(self, X: Any) -> Array:
        """How unlike the training samples each one is. About 95% of new samples like them stay within 1."""
        if self.task_.novelty is None:
            raise StriateError(
                "this model has no record of what is familiar: pretrained weights, files of release 0.1 and "
                "models of three samples or fewer have none. Training on your samples makes one"
            )
        return self._predictions(X, self.predictor_.answering)[:, -1]

    def familiar(self, X: Any) -> Array:
        """Whether each sample is like those in training. For one that is not, do not trust the answer."""
        return self.novelty(X) <= 1

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. A class that training never saw counts as missed, as it may in cross-validation."""
        labels, predictions = self._labels_and_predictions(X, y)
        truth = self.task_.encode(labels, unknown=-1)
        if unknown := [str(label) for label in np.unique(labels[truth < 0])]:
            warnings.warn(f"these classes were not in the training data: {listed(unknown)}", stacklevel=2)
        predicted = self.task_.decide(predictions)
        return float(np.average(predicted == truth, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
