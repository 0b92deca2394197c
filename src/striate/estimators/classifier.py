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
    """Gives each picture, signal, sound, clip or volume one label.

    For example::

        classifier = st.Classifier().fit("photos/")  # one folder for each class
        classifier = st.Classifier("lenet5", epochs=3).fit(images, labels)
        print(classifier.predict(new_images))

    `y` has a name or a whole number for each sample. `Estimator` describes the forms of `X`, and `Options`
    the constructor's arguments.
    """

    task_type = Classify

    @property
    def task_(self) -> Classify:
        """The fitted task, which holds the classes, their weights and the calibration."""
        return cast(Classify, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """The classes, sorted, in the order of the columns of `predict_proba`."""
        return self.task_.classes

    def _check(self, X: Any, y: Any) -> None:
        super()._check(X, y)
        scikit_learn.warn_of_column(y)

    def predict(self, X: Any) -> Array:
        """Return one of `classes_` for each sample.

        It is the class with the largest probability times class weight. So a rare class can be the answer
        without being the likeliest, unless the model was trained with `class_weight="none"`.
        """
        return self.classes_[super().predict(X)]

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities, as an array of shape `(samples, classes)` in the order of `classes_`.

        They are calibrated on the validation samples, if training had any.
        """
        return self._predictions(X)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithms of `predict_proba`, which stay finite where those round to 0."""
        return log_softmax(self.task_.calibrated_logits(self.predictor_.whole_outputs(self._load(X))))

    def novelty(self, X: Any) -> Array:
        """Return a number for each sample that grows as it gets less like the training samples.

        About 95% of new samples of the kind that training had score 1 or less.
        """
        if self.task_.novelty is None:
            raise StriateError(
                "this model has no record of what is familiar: pretrained weights, files of release 0.1 and "
                "models of three samples or fewer have none. Training on your samples makes one"
            )
        return self._predictions(X, self.predictor_.answering)[:, -1]

    def familiar(self, X: Any) -> Array:
        """Return whether each sample's `novelty` is at most 1. If it is not, do not trust the prediction."""
        return self.novelty(X) <= 1

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy on all the samples, weighted by any `sample_weight`.

        A class that training never saw, as can happen in cross-validation, counts as an error and gives a
        warning. `evaluate` gives more figures, and leaves out samples that the model was trained on.
        """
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
