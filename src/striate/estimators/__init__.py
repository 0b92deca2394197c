"""One class a task, each with `fit`, `predict`, `evaluate` and `save`."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.estimators.classifier import Classifier
from striate.estimators.estimator import Estimator, open_predictor
from striate.estimators.regressor import Regressor
from striate.estimators.tagger import Tagger
from striate.on_demand import importer
from striate.training.options import Options

__all__ = [
    "AnomalyDetector",
    "Classifier",
    "Detector",
    "Estimator",
    "Regressor",
    "Segmenter",
    "Tagger",
    "load",
    "pretrained",
    "train",
]

# Like their tasks, these are imported only when they are needed.
_ON_DEMAND = {"Segmenter": "segmenter", "Detector": "detector", "AnomalyDetector": "anomaly_detector"}
_imported = importer(__name__, _ON_DEMAND)

if TYPE_CHECKING:
    from striate.estimators.anomaly_detector import AnomalyDetector
    from striate.estimators.detector import Detector
    from striate.estimators.segmenter import Segmenter
else:
    __getattr__ = _imported


def load(path: str | Path) -> Any:
    """The estimator of a model file, a run folder or pretrained weights, whatever its task."""
    predictor = open_predictor(path)
    return _for_task(predictor.task.name)(os.fspath(path))._hold(predictor)


def pretrained(name_or_folder: str | Path) -> Classifier:
    """A classifier of timm's weights, by hub name or from a folder, with their preprocessing and classes."""
    return Classifier.load(name_or_folder)


def train(source: Any, task: str | None = None, **options: Any) -> Estimator:
    """An estimator that is fitted to labelled data, for the task that is named or that the labels show."""
    from striate.training.fit import fit  # prediction starts sooner without these
    from striate.training.inputs import Inputs

    outcome = fit(Inputs(source, task=task), Options(**options))
    return _for_task(outcome.predictor.task.name)(**options)._adopt(outcome)


def _for_task(name: str) -> type[Estimator]:
    """Ours come first; a user may have made further subclasses."""
    kinds: Iterable[type[Estimator]] = chain(
        (Classifier, Regressor, Tagger), map(_imported, _ON_DEMAND), Estimator.__subclasses__()
    )
    return next(kind for kind in kinds if kind.task_type.name == name)
