"""Test accuracy under the default recipes.

    python -m benchmarks.accuracy [CASE...] [--data FOLDER]

FOLDER holds `mnist` and `fashion-mnist` (or else they download), the UCR sets `OSULeaf`, `GunPoint` and
`ItalyPowerDemand`, `cifar-raw`, as `datasets.cifar` reads it, and `flowers`, which is class folders of photos
under `train` and `test`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import striate as st
from benchmarks import arrows, datasets
from benchmarks.report import Row, show

STRIATE = [sys.executable, "-m", "striate.cli"]
SEEDS = (0, 1, 2)  # for the small sets

Case = Callable[[Path], list[float]]  # the data's folder -> one accuracy a seed


def train(*arguments: object, **run_options: Any) -> dict[str, Any]:
    """What `striate train` reports. The run's folder is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*STRIATE, "train", *map(str, arguments), "--out", folder, "--json"]
        result = subprocess.run(command, capture_output=True, text=True, **run_options)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout)


def command(name: str | None, options: str, root: Path, seeds: tuple[int, ...] = (0,)) -> list[float]:
    source = [datasets.locate(root, name)] if name else []
    return [train(*source, *options.split(), "--seed", seed)["accuracy"] for seed in seeds]


def classifier(network: str, name: str, root: Path, seeds: tuple[int, ...] = (0,)) -> list[float]:
    splits = _splits(name, root)
    return [st.Classifier(network, seed=seed).fit(*splits["train"]).score(*splits["test"]) for seed in seeds]


def converted(
    name: str, write: Callable[[datasets.Splits, Path], Path], options: str, root: Path
) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return [train(write(_splits(name, root), Path(folder)), *options.split())["accuracy"]]


def grey_flowers(root: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return [train(datasets.in_grey(root / "flowers", Path(folder)))["accuracy"]]


def drawn_arrows(kind: str, root: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return [train(arrows.write(arrows.KINDS[kind], Path(folder)))["accuracy"]]


def _splits(name: str, root: Path) -> datasets.Splits:
    if name == "moving-digits":
        return datasets.moving_digits(_splits("mnist", root))
    if name == "cifar":
        return datasets.cifar(root / "cifar-raw")
    return datasets.arrays(datasets.locate(root, name))


LENET = "--model lenet5 --epochs 10"
CASES: dict[str, Case] = {
    "sample": partial(command, None, "", seeds=SEEDS),
    "lenet5-mnist": partial(command, "mnist", LENET),
    "lenet5-fashion": partial(command, "fashion-mnist", LENET),
    "mnist-png": partial(converted, "mnist", datasets.as_pngs, LENET),
    "mnist-csv": partial(converted, "mnist", datasets.as_tables, LENET),
    "mnist-npz": partial(converted, "mnist", datasets.as_npz, LENET),
    "lenet5-classic": partial(classifier, "lenet5-classic", "mnist"),
    "neocognitron": partial(classifier, "neocognitron", "mnist"),
    "convnet": partial(classifier, "convnet", "fashion-mnist"),
    "inception": partial(classifier, "inception", "fashion-mnist"),
    "resnet20": partial(classifier, "resnet20", "fashion-mnist"),
    "fcn-italy": partial(classifier, "fcn", "ItalyPowerDemand", seeds=SEEDS),
    "fcn-gunpoint": partial(classifier, "fcn", "GunPoint", seeds=SEEDS),
    "fcn-osuleaf": partial(classifier, "fcn", "OSULeaf", seeds=SEEDS),
    "conv3d": partial(classifier, "conv3d", "moving-digits", seeds=SEEDS),
    "default-fashion": partial(command, "fashion-mnist", ""),
    "default-mnist": partial(command, "mnist", ""),
    "default-cifar": partial(converted, "cifar", datasets.as_npz, ""),
    "best-cifar": partial(converted, "cifar", datasets.as_npz, "--effort best --validation 0.1"),
    "default-osuleaf": partial(command, "OSULeaf", ""),
    "default-videos": partial(converted, "moving-digits", datasets.as_videos, ""),
    "default-flowers": partial(command, "flowers", ""),
    "quick-flowers": partial(command, "flowers", "--effort quick"),
    "grey-flowers": grey_flowers,
    **{f"{kind}-arrows": partial(drawn_arrows, kind) for kind in arrows.KINDS},
}


def measure(names: list[str], root: Path) -> Iterator[Row]:
    for name in names:
        accuracies = CASES[name](root)
        each = ", ".join(f"{accuracy:.2%}" for accuracy in accuracies)
        yield {
            "case": name.ljust(16),
            "accuracy": f"{statistics.mean(accuracies):.2%}",
            "by seed": each.ljust(22),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="\n".join(CASES))
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")
    show("Test accuracy", measure(arguments.cases or list(CASES), arguments.data))


if __name__ == "__main__":
    main()
