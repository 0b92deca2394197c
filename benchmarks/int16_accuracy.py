"""Test accuracy after training in int16, beside that after training in float32, seed by seed.

FOLDER holds the data as `benchmarks.accuracy` describes. The recipes are the default ones, unless
--samples and --epochs shorten them.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

import striate as st
from benchmarks import datasets
from benchmarks.report import Row, show

CASES = "convnet", "resnet20", "flowers"
HEAD_EPOCHS = 25
UNFROZEN_EPOCHS = 3


def accuracy(case: str, precision: str, seed: int, options: argparse.Namespace) -> float:
    if case == "flowers":
        folder = options.data / "flowers"
        # With nothing held out, the unfrozen network is kept whether or not it beats the head alone.
        classifier = st.Classifier(
            "timm/resnet18.a1_in1k",
            epochs=HEAD_EPOCHS,
            unfreeze=UNFROZEN_EPOCHS,
            validation=0,
            precision=precision,
            seed=seed,
        )
        return classifier.fit(folder / "train").score(folder / "test")
    splits = datasets.arrays(datasets.locate(options.data, "fashion-mnist"))
    samples, labels = (array[: options.samples] for array in splits["train"])
    classifier = st.Classifier(case, epochs=options.epochs, precision=precision, seed=seed)
    return classifier.fit(samples, labels).score(*splits["test"])


def measure(options: argparse.Namespace) -> Iterator[Row]:
    for case in options.cases:
        for precision in "float32", "int16":
            accuracies = [accuracy(case, precision, seed, options) for seed in options.seeds]
            yield {
                "case": case,
                "precision": precision,
                "accuracy": f"{statistics.mean(accuracies):.2%}",
                "by seed": ", ".join(f"{each:.2%}" for each in accuracies),
            }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.int16_accuracy", description=__doc__)
    parser.add_argument("--only", dest="cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--samples", type=int, help="train on only so many of Fashion-MNIST's")
    parser.add_argument("--epochs", type=int)
    show("Test accuracy", measure(parser.parse_args()))


if __name__ == "__main__":
    main()
