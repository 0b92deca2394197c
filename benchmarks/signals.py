"""The default for signals on sets of the UCR and UEA archives, against aeon and against another checkout.

    python -m benchmarks.signals minirocket PYTHON SET... [--threads N] [--seeds N]
    python -m benchmarks.signals command OTHER SET...

Each SET is a folder with NAME_TRAIN and NAME_TEST files. PYTHON is an interpreter that has aeon. OTHER is
another checkout, as `git worktree add OTHER COMMIT` makes one.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import striate as st
from benchmarks.accuracy import STRIATE
from benchmarks.report import Row, show
from benchmarks.timing import restart_with

THIS = Path(__file__).resolve().parents[1]
SETTLING_SECONDS = 0.1  # each side's workers spin for a while after a call


def for_aeon(splits: dict[str, st.data.Samples]) -> dict[str, np.ndarray]:
    """Channels first. Its MiniRocket takes only one length, so shorter signals are padded with zeros."""
    longest = max(len(signal) for samples in splits.values() for signal in samples.items)
    arrays = {}
    for name, samples in splits.items():
        arrays[name] = np.stack([np.pad(x.T, [(0, 0), (0, longest - len(x))]) for x in samples.items])
        arrays[f"{name}_labels"] = samples.labels
    return arrays


def against_minirocket(
    python: str, sets: list[Path], threads: int, seeds: int, folder: Path
) -> Iterator[Row]:
    """Fitting and predicting, in turns: the median time and the mean accuracy, after a run to warm up."""
    command = [python, str(THIS / "benchmarks/minirocket.py"), str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def theirs(seed: int) -> list[float]:
            time.sleep(SETTLING_SECONDS)
            print(seed, folder / "set.npz", file=peer.stdin, flush=True)
            return list(map(float, peer.stdout.readline().split()))

        def ours(seed: int, train: st.data.Samples, test: st.data.Samples) -> list[float]:
            time.sleep(SETTLING_SECONDS)
            started = time.perf_counter()
            predicted = st.Classifier(seed=seed).fit(train.items, train.labels).predict(test.items)
            return [time.perf_counter() - started, np.mean(predicted == test.labels)]

        for path in sets:
            splits = st.data.read(path).splits
            np.savez(folder / "set.npz", **for_aeon(splits))
            train, test = splits["train"], splits["test"]
            turns = np.array([theirs(seed) + ours(seed, train, test) for seed in [0, *range(seeds)]])[1:]
            their_seconds, our_seconds = np.median(turns[:, ::2], axis=0)
            their_accuracy, our_accuracy = 100 * turns[:, 1::2].mean(0)
            yield {
                "set": path.name,
                "aeon %": f"{their_accuracy:.2f}",
                "Striate %": f"{our_accuracy:.2f}",
                "aeon s": float(their_seconds),
                "Striate s": float(our_seconds),
                "speed-up": float(their_seconds / our_seconds),
            }


def train(checkout: Path, path: Path, cache: Path) -> tuple[float, dict]:
    """The seconds that the whole command takes, and what it prints."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src"), "STRIATE_CACHE": str(cache)}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [*STRIATE, "train", str(path), "--out", f"{folder}/run", "--json"]
        printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
        return time.perf_counter() - started, json.loads(printed)


def against_checkout(other: Path, sets: list[Path], folder: Path) -> Iterator[Row]:
    """`striate train SET`. Each side starts with an empty cache; this one then runs three times more."""
    for path in sets:
        before, theirs = train(other, path, folder / path.name / "other")
        (cold, ours), *later = (train(THIS, path, folder / path.name / "this") for _ in range(4))
        warm = statistics.median(seconds for seconds, _ in later)
        yield {
            "set": path.name,
            "other %": f"{100 * theirs['accuracy']:.2f}",
            "this %": f"{100 * ours['accuracy']:.2f}",
            "other s": before,
            "cold s": cold,
            "warm s": warm,
            "cold speed-up": before / cold,
            "warm speed-up": before / warm,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["minirocket", "command"])
    parser.add_argument("peer")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    restart_with(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(arguments.threads)))
    with tempfile.TemporaryDirectory() as folder:
        if arguments.case == "command":
            rows = against_checkout(Path(arguments.peer), arguments.sets, Path(folder))
        else:
            rows = against_minirocket(
                arguments.peer, arguments.sets, arguments.threads, arguments.seeds, Path(folder)
            )
        show(f"{arguments.case}, {arguments.threads} threads", rows)


if __name__ == "__main__":
    main()
