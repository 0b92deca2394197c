"""Training and prediction in one object, by scikit-learn's conventions."""

import os
import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from striate import data, nn
from striate.errors import StriateError
from striate.graph import Array
from striate.program import cluster
from striate.training.metrics import Scores
from striate.training.options import Options, Record
from striate.training.predictor import Predictor, open_model


class NotFitted(StriateError, AttributeError):
    """An AttributeError too, so that `hasattr(classifier, "classes_")` answers no."""


class Classifier(Options):
    """A `Model` with its preprocessing and class names. It takes raw samples: arrays, pictures or paths.

    `model` is a network's name, a hub name, a model file, a layer or a `Model`; `Options` lists the rest.
    """

    history_: list[Record]  # one record an epoch
    split_: str | None  # "test" or "validation", if `fit` had either
    scores_: Scores | None  # on that split
    _fitted: Predictor | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        validation_data: Any = None,
    ) -> Self:
        """Train afresh on samples and their labels, or on a path that holds both."""
        from striate.training.fit import fit  # prediction starts sooner without it

        self._fitted = None
        outcome = fit(self, X, y, groups, sample_weight, validation_data)
        self._fitted, self.history_ = outcome.predictor, outcome.history
        self.split_, self.scores_ = outcome.split, outcome.scores
        if outcome.failure:
            raise outcome.failure
        return self

    @property
    def predictor_(self) -> Predictor:
        if self._fitted is None:
            raise NotFitted("this Classifier is not fitted yet; call fit, or Classifier.load")
        return self._fitted

    @property
    def model_(self) -> nn.Model:
        """The model inside. It takes `preprocess(samples)` and gives logits."""
        return self.predictor_.model

    @property
    def classes_(self) -> Array:
        return self.predictor_.classes

    @property
    def preprocessing_(self) -> data.Preprocessing:
        return self.predictor_.preprocessing

    @property
    def input_hints_(self) -> data.Hints:
        """How to read samples for this model. Groups matter only to training."""
        return replace(self.hints(self.preprocessing_.expected_shape), group=None)

    def preprocess(self, X: Any) -> Array:
        """The samples resized and scaled, as `model_` takes them."""
        return self.preprocessing_.scale(self._load(X).array)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_log_proba(X).argmax(-1)]

    def predict_proba(self, X: Any) -> Array:
        """(samples, classes), with the columns in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Array:
        return self.predictor_.log_probabilities(self._load(X).array)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. A class that training never saw counts as missed, as it may in cross-validation."""
        loaded = self._load_labelled(X, y)
        labels = labels_of(loaded)
        truth = data.encode(labels, self.classes_, unknown=-1)
        if unknown := np.unique(labels[truth < 0]).tolist():
            warnings.warn(f"these classes were not in the training data: {unknown[:10]}", stacklevel=2)
        predicted = self.predictor_.log_probabilities(loaded.array).argmax(-1)
        return float(np.average(predicted == truth, weights=sample_weight))

    def evaluate(self, X: Any, y: Any = None) -> Scores:
        """The accuracy with its interval, each class's precision and recall, and the confusion matrix."""
        return scores_of(self.predictor_, self._load_labelled(X, y))

    def _load(self, X: Any) -> data.Loaded:
        """A path gives the samples that `striate predict` would take from it."""
        if isinstance(X, str | os.PathLike):
            return self.predictor_.load(next(data.read_inputs([X], hints=self.input_hints_)))
        return self._load_labelled(X, None)

    def _load_labelled(self, X: Any, y: Any) -> data.Loaded:
        return self.predictor_.load(data.read(X, y, hints=self.input_hints_).for_evaluation()[1])

    def save(self, path: str | Path) -> None:
        """Write the graph, weights, preprocessing and classes to one file. Under MPI, only rank 0 does."""
        predictor = self.predictor_
        if cluster.rank() == 0:
            predictor.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a model file, a run folder, or pretrained weights. A later `fit` starts from these weights."""
        opened = open_model(path)
        if not isinstance(opened, Predictor):
            raise StriateError(
                f"{path} holds a bare Model, with no preprocessing or class names; open it with Model.load"
            )
        classifier = cls(os.fspath(path))
        classifier._fitted, classifier.history_, classifier.split_, classifier.scores_ = (
            opened,
            [],
            None,
            None,
        )
        return classifier

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise StriateError(
                f"Classifier has no option {min(unknown)!r}; it has {', '.join(self.get_params())}"
            )
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is there to be imported."""
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(three_d_array=True),
        )

    def __repr__(self) -> str:
        shown = ((field, repr(getattr(self, field.name))) for field in fields(self))
        changed = [f"{field.name}={value}" for field, value in shown if value != repr(field.default)]
        return f"{type(self).__name__}({', '.join(changed)})"


def pretrained(name_or_folder: str | Path) -> Classifier:
    """A classifier of timm's weights, by hub name or from a folder, with their preprocessing and classes."""
    return Classifier.load(name_or_folder)


def labels_of(loaded: data.Loaded) -> Array:
    if loaded.labels is None or not len(loaded.labels):
        raise StriateError("there are no labelled samples to score")
    return loaded.labels


def scores_of(predictor: Predictor, loaded: data.Loaded) -> Scores:
    truth = data.encode(labels_of(loaded), predictor.classes)
    return predictor.scores(truth, predictor.log_probabilities(loaded.array))
