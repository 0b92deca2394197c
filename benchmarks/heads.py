"""Tags and numbers under the default recipes, beside scikit-learn's cross-validated linear models.

    python -m benchmarks.heads [CASE...] [--data FOLDER]

FOLDER holds `aquarium`, in YOLO's layout, and `tecator`, as `.ts` files. On photos, the peer gets the frozen
features of the same backbone; on spectra, the raw values. It is tried with and without standardised inputs,
and its better test figure is shown.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.report import Row, show
from striate import data, estimators
from striate.graph import Array
from striate.inference import Inference
from striate.training.transfer import backbone

Pair = tuple[Array, Array]  # inputs and targets


def logistic_peer(train: Pair, test: Pair) -> float:
    model = OneVsRestClassifier(LogisticRegressionCV(Cs=10, cv=5, scoring="neg_log_loss", max_iter=1000))
    peers = model, make_pipeline(StandardScaler(), model)
    return max(average_precision_score(test[1], peer.fit(*train).predict_proba(test[0])) for peer in peers)


def ridge_peer(train: Pair, test: Pair) -> float:
    model = RidgeCV(np.logspace(-6, 6, 49))
    peers = model, make_pipeline(StandardScaler(), model)
    return min(root_mean_squared_error(test[1], peer.fit(*train).predict(test[0])) for peer in peers)


class Case(NamedTuple):
    source: Callable[[Path, Path], Path]  # from the data's folder and a scratch folder
    task: str
    options: dict[str, Any]
    peer: Callable[[Pair, Pair], float]


def _aquarium(labels: Callable[[list[str]], dict[str, object]]) -> Callable[[Path, Path], Path]:
    return lambda root, scratch: datasets.aquarium_tables(root / "aquarium", scratch, labels)


CASES = {
    "aquarium-tags": Case(
        _aquarium(datasets.aquarium_tags), "tag", {"label": datasets.AQUARIUM_ANIMALS}, logistic_peer
    ),
    "aquarium-count": Case(_aquarium(datasets.aquarium_count), "regress", {"label": "animals"}, ridge_peer),
    "tecator": Case(lambda root, _: root / "tecator", "regress", {}, ridge_peer),
}


def peer_inputs(fitted: estimators.Estimator, samples: data.Samples) -> Pair:
    predictor = fitted.predictor_
    loaded = predictor.load(samples)
    targets = predictor.task.encode(loaded.labels)
    if fitted.history_[0]["stage"] == "head":
        return Inference(backbone(predictor.model), predictor.preprocessing, precision="int16")(
            loaded.array
        ), targets
    return loaded.array.reshape(len(loaded), -1).astype(float), targets


def measure(names: list[str], root: Path) -> Iterator[Row]:
    for name in names:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as scratch:
            source = case.source(root, Path(scratch))
            fitted = estimators.train(source, case.task, **case.options)
            splits = data.read(source, hints=fitted.input_hints_).splits
            frozen = fitted
            if any(record["stage"].startswith("unfreeze") for record in fitted.history_):
                frozen = estimators.train(source, case.task, unfreeze=0, **case.options)
            peer = case.peer(*(peer_inputs(frozen, splits[split]) for split in ("train", "test")))
        metric = fitted.scores_.headline
        ours = fitted.scores_.metrics[metric]
        yield {
            "case": name.ljust(14),
            "metric": metric.ljust(22),
            "Striate": f"{ours:.4f}",
            "kept frozen": f"{frozen.scores_.metrics[metric]:.4f}",
            "scikit-learn": f"{peer:.4f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="\n".join(CASES))
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")
    show("On the test split", measure(arguments.cases or list(CASES), arguments.data))


if __name__ == "__main__":
    main()
