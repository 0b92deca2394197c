"""A box around each object."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from striate.estimators.estimator import Estimator
from striate.graph import Array
from striate.tasks import Detect

if TYPE_CHECKING:
    from PIL.Image import Image


class Detector(Estimator):
    """`y` has each picture's boxes: rows of `(left, top, right, bottom, label)`, or a dict of `boxes` and
    `labels`, or a list such as `predict` gives. They are in the pixels of the upright picture.
    """

    task_type = Detect

    @property
    def task_(self) -> Detect:
        return cast(Detect, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """In the order of the columns of `count`."""
        return np.array(self.task_.names)

    @property
    def min_probability_(self) -> float:
        """The cut that validation chose. Assigning another changes `predict`, `evaluate` and `save` alike."""
        return self.task_.cut

    @min_probability_.setter
    def min_probability_(self, cut: float) -> None:
        self._fitted = replace(self.predictor_, task=self.task_.with_cut(cut))

    def _task_at(self, min_probability: float | None) -> Detect:
        return self.task_ if min_probability is None else self.task_.with_cut(min_probability)

    def predict(self, X: Any, *, min_probability: float | None = None) -> Any:
        """For each picture, dicts with a `label`, a `probability` and a `box`, the likeliest first."""
        return self._task_at(min_probability).decide(self._predictions(X)).tolist()

    def count(self, X: Any, *, min_probability: float | None = None) -> Array:
        """(pictures, classes): how many objects were found."""
        return self._task_at(min_probability).counts(self._predictions(X))

    def draw(self, X: Any, *, min_probability: float | None = None) -> list["Image"]:
        """Each picture with its boxes."""
        return list(map(self._task_at(min_probability).drawn, self._predictions(X)))

    def preprocess(self, X: Any) -> Any:
        """A list of the pictures, zoomed and scaled. `model_` takes any whose sides are multiples of 32."""
        return [self.preprocessing_.scale(scene.pixels) for scene in self._load(X).array]

    def score(self, X: Any, y: Any = None) -> float:
        """The mAP50."""
        loaded = self._load_labelled(X, y)
        return self.predictor_.score(loaded, np.arange(len(loaded))).metrics["map50"]
