"""One estimator for each task. All have `fit`, `predict`, `evaluate` and `save`, and share `Options`."""

import os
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
    "Options",
    "Regressor",
    "Segmenter",
    "Tagger",
    "load",
    "pretrained",
    "train",
]

# Like their tasks, these are imported only when they are needed.
_ON_DEMAND = {"Segmenter": "segmenter", "Detector": "detector", "AnomalyDetector": "anomaly_detector"}
_FOR_TASKS_ON_DEMAND = {"segment": "Segmenter", "detect": "Detector", "anomaly": "AnomalyDetector"}
_imported = importer(__name__, _ON_DEMAND)

if TYPE_CHECKING:
    from striate.estimators.anomaly_detector import AnomalyDetector
    from striate.estimators.detector import Detector
    from striate.estimators.segmenter import Segmenter
else:
    __getattr__ = _imported


def load(path: str | Path) -> Any:
    """Open a trained model as the estimator of its task, ready to predict.

    For example::

        model = st.load("runs/photos-1")
        print(model.predict(["cat.jpg"]))

    Args:
        path: A model file, a run folder, a hub name such as `"timm/resnet18.a1_in1k"`, or a folder of timm's
            files. A file that `Model.save` wrote has no task, so open it with `Model.load`.

    Returns:
        A `Classifier`, `Tagger`, `Regressor`, `Segmenter`, `Detector` or `AnomalyDetector`.
    """
    predictor = open_predictor(path)
    return _for_task(predictor.task.name)(os.fspath(path))._hold(predictor)


def pretrained(name_or_folder: str | Path) -> Classifier:
    """Open one of timm's pretrained networks as a `Classifier`, with its own preprocessing and classes.

    For example::

        st.pretrained("timm/resnet18.a1_in1k").predict(["cat.jpg"])

    Args:
        name_or_folder: A hub name, whose files are downloaded once and cached, or a folder that holds
            `config.json` and `model.safetensors`.
    """
    return Classifier.load(name_or_folder)


def train(source: Any, task: str | None = None, **options: Any) -> Estimator:
    """Train on labelled data as `striate train` does, and return the fitted estimator.

    Args:
        source: A path to labelled data.
        task: `"classify"`, `"tag"`, `"regress"`, `"segment"`, `"detect"` or `"anomaly"`. By default the
            labels decide.
        options: Any of `Options`.
    """
    from striate.training.fit import fit  # prediction starts sooner without these
    from striate.training.inputs import Inputs

    outcome = fit(Inputs(source, task=task), Options(**options))
    return _for_task(outcome.predictor.task.name)(**options)._adopt(outcome)


def _for_task(name: str) -> type[Estimator]:
    """Ours come first among the subclasses; a user may have made further ones."""
    if name in _FOR_TASKS_ON_DEMAND:
        return _imported(_FOR_TASKS_ON_DEMAND[name])
    return next(kind for kind in Estimator.__subclasses__() if kind.task_type.name == name)
