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
    """What the six estimators share: a `Model` with its preprocessing and task, in scikit-learn's style.

    The constructor takes the arguments that `Options` lists.

    The methods take raw samples as `X`, and resize and scale them as training did. `X` may be an array with
    one sample a row and the channels last; a list of paths, PIL images or arrays of any sizes; a pandas
    DataFrame; or the path of a file, folder or table. A path may hold the labels too, and then `y` is left
    out. A sample that cannot be read raises a `StriateError`.

    Attributes:
        history_: A dict for each epoch, with its `stage`, `epoch`, `loss`, `seconds` and any validation
            figures.
        warnings_: The warnings of the run, such as files that were skipped.
        split_: The split that `fit` scored: `"test"`, or else `"cross-validation"` or `"validation"`. It is
            None for arrays of which nothing was held out.
        scores_: The `Scores` on that split, or None.
        folds_: The `Scores` of each fold, if the `folds` option was given.
    """

    task_type: ClassVar[type[tasks.Task]]

    history_: list[Record]
    warnings_: list[str]
    split_: str | None
    scores_: tasks.Scores | None
    folds_: list[tasks.Scores]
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
        """Train a new model, in place of any earlier one, and return this estimator.

        Args:
            X: The samples, or a path to samples and their labels.
            y: The labels, in the form that the estimator's class describes.
            groups: A name or number for each sample, such as its patient. A group stays on one side of every
                split.
            sample_weight: A weight for each sample in the loss.
            validation_data: A validation set of your own: `(X, y)`, `(X, y, groups)` or a path.
        """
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
        """The model, preprocessing, schema and task together: all that `save` writes."""
        if self._fitted is None:
            name = type(self).__name__
            raise scikit_learn.not_fitted(f"this {name} is not fitted yet; call fit, or {name}.load")
        return self._fitted

    @property
    def model_(self) -> nn.Model:
        """The trained `Model`. It takes `preprocess(X)`, and gives raw outputs such as logits."""
        return self.predictor_.model

    @property
    def preprocessing_(self) -> data.Preprocessing:
        """The record of how raw samples are resized and scaled for `model_`."""
        return self.predictor_.preprocessing

    @property
    def n_features_in_(self) -> int:
        """The number of values in one raw sample. It exists only if all training samples had one size."""
        original = self.preprocessing_.original
        if original is None:
            raise AttributeError("the training samples had no one size")
        return math.prod(original)

    @property
    def cross_validation_(self) -> tasks.Scores | None:
        """The `Scores` of all the folds' held-out samples together, or None without the `folds` option."""
        return type(self.folds_[0]).joined(self.folds_) if self.folds_ else None

    @property
    def input_hints_(self) -> data.Hints:
        """The `data.Hints` with which `data.read` reads new samples as the training samples were read."""
        predictor = self.predictor_
        return self.hints(predictor.task.name, predictor.preprocessing.expected_shape, predictor.schema)

    def preprocess(self, X: Any) -> Array:
        """Return the samples resized and scaled, as `model_` takes them."""
        return self.preprocessing_.scale(self._load(X).array)

    def predict(self, X: Any) -> Array:
        """Return the task's answer for each sample."""
        return self.predictor_.task.decide(self._predictions(X))

    def predict_windows(self, X: Any) -> list[dict[str, Any]]:
        """Return an answer for each window of a log, a sound or a video.

        Each is a dict with the `input`, the window's `start` and `end`, and the task's answer, as `striate
        predict --windows --json` prints it. The `hop` option spaces the windows.
        """
        predictor = answers.for_windows(self.predictor_.answering, self.window, self.hop)
        records = []
        for block in answers.answers(predictor, self._unlabelled(X), by_window=True):
            records += answers.records(predictor, block, answers.predictions_of(predictor, block))
        return records

    def embed(self, X: Any) -> Array:
        """Return an embedding for each sample, as an array of shape `(samples, length)`.

        An embedding is the input of the network's last layer. For a network whose output is a map, it is the
        mean of the deepest feature map.
        """
        return self._predictions(X, self.predictor_.embedding)

    def evaluate(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """Score the model on labelled samples, and return the task's `Scores`.

        Samples that the model was trained on, their copies and their groups are left out, with a warning. If
        that leaves none, all are scored, also with a warning.

        Args:
            X: The samples, or a path to labelled data. Of a path, the test split is scored, or else the
                validation split, or else everything.
            y: The labels, as for `fit`.
            groups: Each sample's group. The confidence intervals then resample whole groups.

        Returns:
            `Scores`, whose `metrics` is a dict of figures by name, and whose `intervals` has the 95%
            confidence interval of each.
        """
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
        """A file of sound or video has one label and one prediction, however many windows it makes."""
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
        """Write the network, its weights, its preprocessing and its task to one `.safetensors` file.

        `st.load` opens it again. Under MPI, only rank 0 writes.
        """
        predictor = self.predictor_
        if cluster.rank() == 0:
            predictor.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a model file, a run folder or pretrained weights, which must be for this class's task.

        A later `fit` starts from these weights. `st.load` opens a model of any task.
        """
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
