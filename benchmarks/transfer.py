"""The whole of `striate train` on photos, a first and a second time, in turns with the recipe in PyTorch.

    python -m benchmarks.transfer FOLDER [--turns N]

FOLDER has class folders of JPEG files under `train` and `test`. The weights must be downloaded already.
The runs have a cache of their own. Before each first run, it is cleared of decoded photos and their features.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.accuracy import train
from benchmarks.report import Row, show
from benchmarks.timing import ALLOCATOR
from striate import data


def in_pytorch(folder: Path, *options: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.recipes", "photos", str(folder), *options]
    return json.loads(subprocess.check_output(command, env=os.environ | ALLOCATOR))


def measure(folder: Path, turns: int) -> Iterator[Row]:
    runs: dict[str, Callable[[], dict[str, float]]] = {
        "Striate, first run": partial(train, folder),
        "Striate, second run": partial(train, folder),
        "PyTorch, float32": partial(in_pytorch, folder),
        "PyTorch, bfloat16": partial(in_pytorch, folder, "--bfloat16"),
    }
    started = time.perf_counter()
    train(folder)
    print(f"With no kernels in the cache, Striate took {time.perf_counter() - started:.1f} s")
    times: dict[str, list[float]] = {name: [] for name in runs}
    accuracies = {}
    for _ in range(turns):
        data.clear_cache()
        for name, run in runs.items():
            started = time.perf_counter()
            accuracies[name] = run()["accuracy"]
            times[name].append(time.perf_counter() - started)
    first, *_ = medians = [statistics.median(each) for each in times.values()]
    for name, seconds in zip(runs, medians, strict=True):
        accuracy = f"{accuracies[name]:.1%}"
        yield {
            "run": name.ljust(20),
            "seconds": seconds,
            "over the first": seconds / first,
            "accuracy": accuracy,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STRIATE_CACHE"] = cache
        show("Medians, from the start of each process to its end", measure(arguments.folder, arguments.turns))


if __name__ == "__main__":
    main()
