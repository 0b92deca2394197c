"""A class for each pixel."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from striate import data
from striate.estimators.estimator import Estimator
from striate.files import OutputFolder
from striate.graph import Array
from striate.tasks import Segment
from striate.tasks.probabilities import softmax
from striate.tasks.segment import tiles
from striate.tasks.segment.answers import Segmentation


class Segmenter(Estimator):
    """`y` has a mask for each sample: one array, or a list of arrays, pictures or paths.

    Samples may differ in size. Results are one array where they do not, and otherwise a list. Those of a
    file are upright, as `data.load` shows it.
    """

    task_type = Segment

    @property
    def task_(self) -> Segment:
        return cast(Segment, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """Their names, in the order of `predict_proba`'s last axis."""
        return np.array(self.task_.names)

    def predict(self, X: Any) -> Any:
        """Masks, with the values or colours of the training masks, or with a number for each object."""
        return _together([answer.codes() for _, answer in self._answers(X)])

    def predict_proba(self, X: Any) -> Any:
        """For each sample, (*space, classes)."""
        results, count = [], len(self.classes_)
        for view in self.predictor_.outputs(self._load(X).array):
            results.append(np.empty((*view.scene.source_shape, count), np.float32))
            for place, logits in tiles.logits_of(view):
                results[-1][place] = softmax(logits[..., :count])
        return _together(results)

    def predict_objects(self, X: Any) -> list[list[dict[str, Any]]]:
        """For each sample, a record for each object: its number, class, size and centre."""
        tables = (answer.table() for _, answer in self._answers(X))
        return [[dict(zip(x, row, strict=True)) for row in zip(*x.values(), strict=True)] for x in tables]

    def write_masks(self, X: Any, folder: str | os.PathLike[str]) -> list[Path]:
        """As `striate predict --out` does: in each input's format and geometry, beside a table of objects."""
        out, paths = OutputFolder(Path(folder)), []
        for name, answer in self._answers(X):
            (written,) = self.task_.written(data.objects([answer]), [name], out)
            paths.append(written.files[0])
        return paths

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Dice, over all the samples."""
        loaded = self._load_labelled(X, y)
        return self.predictor_.score(loaded, np.arange(len(loaded))).metrics["dice"]

    def preprocess(self, X: Any) -> Any:
        return _together([self.preprocessing_.scale(scene.pixels) for scene in self._load(X).array])

    def _answers(self, X: Any) -> Iterator[tuple[str, Segmentation]]:
        loaded = self._load(X)
        for row in range(len(loaded)):
            yield loaded.name(row), self.predictor_.predictions(loaded.array, np.array([row]))[0]


def _together(arrays: list[Array]) -> Array | list[Array]:
    if len(arrays) == 1:
        return arrays[0][None]  # with no copy, since it may be huge
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays
