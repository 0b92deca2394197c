"""How well novelty, and the largest probability, tell strangers from new samples of the known classes.

    python -m benchmarks.novelty FOLDER UNRELATED...

FOLDER has class folders of photos under `train` and `test`. Each class is left out of training in turn, and
its test photos are the strangers. Then all are trained on, and the strangers come from each UNRELATED folder.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import striate as st
from benchmarks.report import Row, show
from striate.tasks.metrics.curves import roc_auc

_UNRELATED_PHOTOS = 100  # from each folder, evenly spread


def answers(classifier: st.Classifier, photos: list[Path]) -> np.ndarray:
    """Each photo's novelty, and its largest probability negated, from one pass through the network."""
    predictor = classifier.predictor_.answering
    predictions = predictor.predictions(predictor.load(st.data.Samples(photos)).array)
    return np.c_[predictions[:, -1], -predictions[:, :-1].max(1)]


def row(name: str, known: np.ndarray, strangers: np.ndarray) -> Row:
    is_stranger = np.arange(len(known) + len(strangers)) >= len(known)
    by_novelty, by_probability = (roc_auc(is_stranger, column) for column in np.r_[known, strangers].T)
    return {
        "strangers": name.ljust(12),
        "photos": len(strangers),
        "AUROC of novelty": by_novelty,
        "of the probability": by_probability,
        "known passed": f"{np.mean(known[:, 0] <= 1):.1%}",
        "strangers passed": f"{np.mean(strangers[:, 0] <= 1):.1%}",
    }


def measure(folder: Path, unrelated: list[Path]) -> Iterator[Row]:
    splits = st.data.read(folder).splits
    training, test = splits["train"], splits["test"]
    for name in np.unique(training.labels):
        kept = training.take(np.flatnonzero(training.labels != name))
        found = answers(st.Classifier().fit(kept.items, kept.labels), test.items)
        yield row(name, found[test.labels != name], found[test.labels == name])
    classifier = st.Classifier().fit(training.items, training.labels)
    known = answers(classifier, test.items)
    for other in unrelated:
        photos = sorted(path for path in other.rglob("*") if path.suffix in (".jpg", ".png"))
        chosen = photos[:: max(1, len(photos) // _UNRELATED_PHOTOS)][:_UNRELATED_PHOTOS]
        yield row(other.name, known, answers(classifier, chosen))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("unrelated", type=Path, nargs="+")
    arguments = parser.parse_args()
    st.set_precision("int16")
    show("Novelty against the largest probability", measure(arguments.folder, arguments.unrelated))
