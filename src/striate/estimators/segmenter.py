"""A class for each pixel."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from striate import data
from striate.data.log_signal import LogSignal
from striate.estimators.estimator import Estimator
from striate.files import OutputFolder
from striate.graph import Array
from striate.tasks import Segment
from striate.tasks.probabilities import softmax
from striate.tasks.segment import tiles
from striate.tasks.segment.answers import Segmentation


class Segmenter(Estimator):
    """Gives a class to each pixel of a picture, voxel of a volume or step of a signal.

    For example::

        segmenter = st.Segmenter().fit("cells/")  # images/ beside masks/
        masks = segmenter.predict(["new.png"])
        segmenter.write_masks("new-cells/", "masks/")

    `y` has a mask for each sample: one array, or a list of arrays, pictures or paths. `Estimator` describes
    the forms of `X`, and `Options` the constructor's arguments.

    Samples may differ in size. Results come as one array if all have the same size, and otherwise as a list.
    The results for a file are upright: its EXIF or scanner orientation has been applied.
    """

    task_type = Segment

    @property
    def task_(self) -> Segment:
        """The fitted task, which holds the classes and the values that stand for them in a mask."""
        return cast(Segment, self.predictor_.task)

    @property
    def classes_(self) -> Array:
        """The classes' names, in the order of the last axis of `predict_proba`."""
        return np.array(self.task_.names)

    def predict(self, X: Any) -> Any:
        """Return a mask for each sample, at the sample's own size.

        It has the values or colours of the training masks. If those numbered their objects, so does it. For
        one log, the result is simply a label for each row.
        """
        return self._results(X, [answer.as_input().codes() for _, answer in self._answers(X)])

    def predict_proba(self, X: Any) -> Any:
        """Return each sample's probabilities, with the sample's own size and a last axis for `classes_`."""
        results, count = [], len(self.classes_)
        for view in self.predictor_.outputs(self._load(X).array):
            probabilities, item = np.empty((*view.scene.source_shape, count), np.float32), view.scene.item
            for place, logits in tiles.logits_of(view):
                probabilities[place] = softmax(logits[..., :count])
            results.append(
                item.by_row(probabilities, np.nan) if isinstance(item, LogSignal) else probabilities
            )
        return self._results(X, results)

    def predict_objects(self, X: Any) -> list[list[dict[str, Any]]]:
        """Return a list for each sample, with a dict for each object: its number, class, size and centre."""
        tables = (answer.as_input().table() for _, answer in self._answers(X))
        return [[dict(zip(x, row, strict=True)) for row in zip(*x.values(), strict=True)] for x in tables]

    def write_masks(self, X: Any, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each sample's mask and a table of its objects to `folder`, and return the masks' paths.

        A mask has its input's format and geometry, as with `striate predict --out`. A file that Striate did
        not write is never replaced.
        """
        out, paths = OutputFolder(Path(folder)), []
        for name, answer in self._answers(X):
            (written,) = self.task_.written(data.objects([answer]), [name], out)
            paths.append(written.mask_file)
        return paths

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean Dice score on all the samples."""
        loaded = self._load_labelled(X, y)
        return self.predictor_.score(loaded, np.arange(len(loaded))).metrics["dice"]

    def preprocess(self, X: Any) -> Any:
        """Return the whole samples, resampled and scaled. `predict` gives them to `model_` in tiles."""
        return _together([self.preprocessing_.scale(scene.pixels) for scene in self._load(X).array])

    def _results(self, X: Any, arrays: list[Array]) -> Array | list[Array]:
        schema = self.predictor_.schema
        if not (schema and schema.is_log):
            return _together(arrays)
        return arrays if isinstance(X, list | tuple) or len(arrays) > 1 else arrays[0]

    def _answers(self, X: Any) -> Iterator[tuple[str, Segmentation]]:
        loaded = self._load(X)
        for row in range(len(loaded)):
            yield loaded.name(row), self.predictor_.predictions(loaded.array, np.array([row]))[0]


def _together(arrays: list[Array]) -> Array | list[Array]:
    if len(arrays) == 1:
        return arrays[0][None]  # with no copy, since it may be huge
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays
