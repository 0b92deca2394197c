"""Training and prediction in one object, by scikit-learn's conventions. Each task has a subclass."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from striate import data, nn, tasks
from striate.errors import StriateError
from striate.estimators import answers, scikit_learn
from striate.graph import Array
from striate.inference import require_finite
from striate.predictor import Predictor, labels_of, open_model
from striate.program import cluster
from striate.training.options import Record
from striate.training.progress import Quiet

if TYPE_CHECKING:
    from striate.training.outcome import Outcome


class Estimator(scikit_learn.Conventions):
    """A `Model` with its preprocessing and its task. It takes raw samples: arrays, pictures or paths.

    `model` is a network's name, a hub name, a model file, a layer, a `Model` or a PyTorch module.
    `Options` lists the rest.
    """

    task_type: ClassVar[type[tasks.Task]]

    history_: list[Record]  # one record an epoch
    warnings_: list[str]
    split_: str | None  # the one that `fit` scored, if any
    scores_: tasks.Scores | None  # on that split
    folds_: list[tasks.Scores]  # one for each fold of a cross-validation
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
        from striate.training.fit import fit  # prediction starts sooner without these
        from striate.training.inputs import Inputs

        self._fitted = None
        self._check(X, y)
        given = Inputs(X, y, groups, sample_weight, validation_data, self.task_type.name)
        return self._adopt(fit(given, self))

    def _check(self, X: Any, y: Any) -> None:
        scikit_learn.check_samples(X)

    def _adopt(self, outcome: "Outcome") -> Self:
        self._hold(outcome.predictor)
        self.history_, self.warnings_ = outcome.history, outcome.warnings
        if found := outcome.found:
            self.split_, self.scores_, self.folds_ = found.split, found.scores, found.folds
        if outcome.failure:
            raise outcome.failure
        return self

    def _hold(self, predictor: Predictor) -> Self:
        self._fitted, self.split_, self.scores_ = predictor, None, None
        self.history_, self.warnings_, self.folds_ = [], [], []
        return self

    @property
    def predictor_(self) -> Predictor:
        if self._fitted is None:
            name = type(self).__name__
            raise scikit_learn.not_fitted(f"this {name} is not fitted yet; call fit, or {name}.load")
        return self._fitted

    @property
    def model_(self) -> nn.Model:
        """The model inside. It takes `preprocess(samples)`, and the task makes predictions of its outputs."""
        return self.predictor_.model

    @property
    def preprocessing_(self) -> data.Preprocessing:
        return self.predictor_.preprocessing

    @property
    def n_features_in_(self) -> int:
        """The number of values in one raw sample, where all had the same."""
        original = self.preprocessing_.original
        if original is None:
            raise AttributeError("the training samples had no one size")
        return math.prod(original)

    @property
    def cross_validation_(self) -> tasks.Scores | None:
        """The scores of all the folds' samples together."""
        return type(self.folds_[0]).joined(self.folds_) if self.folds_ else None

    @property
    def input_hints_(self) -> data.Hints:
        """How to read samples for this model."""
        predictor = self.predictor_
        return self.hints(predictor.task.name, predictor.preprocessing.expected_shape, predictor.schema)

    def preprocess(self, X: Any) -> Array:
        """The samples resized and scaled, as `model_` takes them."""
        return self.preprocessing_.scale(self._load(X).array)

    def predict(self, X: Any) -> Array:
        """The task's answers, one row a sample."""
        return self.predictor_.task.decide(self._predictions(X))

    def predict_windows(self, X: Any) -> list[dict[str, Any]]:
        """The objects of `striate predict --windows --json`: an answer, a `start` and an `end` a window."""
        predictor, records = answers.for_windows(self.predictor_.answering, self.window, self.hop), []
        for some in answers.answers(predictor, self._unlabelled(X), by_window=True):
            records += answers.records(predictor, some, answers.predictions_of(predictor, some))
        return records

    def embed(self, X: Any) -> Array:
        """(samples, length): what the last layer takes. Where answers are maps, the deepest map's mean."""
        return self._predictions(X, self.predictor_.embedding)

    def evaluate(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """The task's `Scores`, on those of the samples that the model has never met, if there are any."""
        evaluation = self.predictor_.evaluate(self._read(X, y, groups))
        for warning in evaluation.warnings:
            Quiet().warn(warning)
        return evaluation.scores

    def _predictions(self, X: Any, predictor: Predictor | None = None) -> Array:
        predictor = predictor or self.predictor_
        return predictor.task.activate(predictor.whole_outputs(self._load(X)))

    def _load(self, X: Any) -> data.Loaded:
        return self.predictor_.load(self._unlabelled(X))

    def _unlabelled(self, X: Any) -> data.Samples:
        """A path gives the samples that `striate predict` would take from it."""
        if isinstance(X, str | os.PathLike):
            return next(data.read_inputs([X], hints=self.input_hints_))
        return self._read(X, None, predicting=True).splits["train"]

    def _load_labelled(self, X: Any, y: Any) -> data.Loaded:
        return self.predictor_.load(self._read(X, y).for_evaluation()[1])

    def _labels_and_predictions(self, X: Any, y: Any) -> tuple[Array, Array]:
        """With one for each file of sound or video, however long."""
        loaded = self._load_labelled(X, y)
        labels = labels_of(loaded)
        rows, outputs = self.predictor_.pooled_outputs(loaded)
        require_finite(outputs, loaded.kept[rows])
        return labels[rows], self.predictor_.task.activate(outputs)

    def _read(self, X: Any, y: Any, groups: Any = None, *, predicting: bool = False) -> data.Dataset:
        hints, original = replace(self.input_hints_, predicting=predicting), self.preprocessing_.original
        scikit_learn.check_samples(X)
        if original and original[1:] == (1,) and not (hints.schema and hints.schema.is_log):
            scikit_learn.check_width(X, original[0], type(self).__name__)
        return data.read(X, y, groups=groups, hints=hints)

    def save(self, path: str | Path) -> None:
        """Write the graph, weights, preprocessing and task to one file. Under MPI, only rank 0 does."""
        predictor = self.predictor_
        if cluster.rank() == 0:
            predictor.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a model file, a run folder, or pretrained weights. A later `fit` starts from these weights."""
        predictor = open_predictor(path)
        if predictor.task.name != cls.task_type.name:
            raise StriateError(
                f"{path} is for the task {predictor.task.name}, which a {cls.__name__} does not do; "
                "open it with st.load"
            )
        return cls(os.fspath(path))._hold(predictor)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None


def open_predictor(path: str | Path) -> Predictor:
    opened = open_model(path)
    if not isinstance(opened, Predictor):
        raise StriateError(
            f"{path} holds a bare Model, with no preprocessing or class names; open it with Model.load"
        )
    return opened
