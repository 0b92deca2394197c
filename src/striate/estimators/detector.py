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
    """Finds the objects in pictures, and gives each a box and a class.

    For example::

        detector = st.Detector().fit("fish/")  # in YOLO's, VOC's or COCO's layout
        for found in detector.predict(["new.jpg"])[0]:
            print(found["label"], found["probability"], found["box"])

    `y` has the boxes of each picture: rows of `(left, top, right, bottom, label)`, a dict of `boxes` and
    `labels`, or a list such as `predict` gives. Boxes are in the pixels of the upright picture, after any
    EXIF rotation. `Estimator` describes the forms of `X`, and `Options` the constructor's arguments.
    """

    task_type = Detect

    @property
    def task_(self) -> Detect:
        """The fitted task, which holds the classes, the calibration and `min_probability_`."""
        return cast(Detect, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """The classes' names, in the order of the columns of `count`."""
        return np.array(self.task_.names)

    @property
    def min_probability_(self) -> float:
        """The threshold below which a box is dropped, which training chose on the validation samples.

        Assigning another changes `predict`, `evaluate` and `save` alike.
        """
        return self.task_.cut

    @min_probability_.setter
    def min_probability_(self, cut: float) -> None:
        self._fitted = replace(self.predictor_, task=self.task_.with_min_probability(cut))

    def _task_at(self, min_probability: float | None) -> Detect:
        return self.task_ if min_probability is None else self.task_.with_min_probability(min_probability)

    def predict(self, X: Any, *, min_probability: float | None = None) -> Any:
        """Return a list for each picture, with a dict for each object, the likeliest first.

        A dict has the `label`, the `probability` and the `box`, which is `[left, top, right, bottom]` in
        pixels. `min_probability` takes the place of `min_probability_` for this call.
        """
        return self._task_at(min_probability).decide(self._predictions(X)).tolist()

    def count(self, X: Any, *, min_probability: float | None = None) -> Array:
        """Return how many objects of each class `predict` finds, in the shape `(pictures, classes)`."""
        return self._task_at(min_probability).counts(self._predictions(X))

    def draw(self, X: Any, *, min_probability: float | None = None) -> list["Image"]:
        """Return each picture as a PIL image, with the boxes that `predict` finds drawn on it."""
        return list(map(self._task_at(min_probability).drawn, self._predictions(X)))

    def preprocess(self, X: Any) -> Any:
        """Return a list of the pictures, resized and scaled. `model_` takes sides in multiples of 32."""
        return [self.preprocessing_.scale(scene.pixels) for scene in self._load(X).array]

    def score(self, X: Any, y: Any = None) -> float:
        """Return mAP50: the mean average precision, where a box counts from an IoU of 0.5."""
        loaded = self._load_labelled(X, y)
        return self.predictor_.score(loaded, np.arange(len(loaded))).metrics["map50"]
