"""Faults in the magnetic tiles: the scores on each split, and the whole command in turns with PyTorch.

    python -m benchmarks.anomalies TILES [--splits runs random] [--effort NAME]
    python -m benchmarks.anomalies TILES --turns N

TILES holds the folders `MT_*` of github.com/abin24/Magnetic-tile-defect-datasets. (the dot is in the name).
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import striate as st
from benchmarks import tiles
from benchmarks.accuracy import train
from benchmarks.report import Row, show
from benchmarks.timing import ALLOCATOR
from striate.tasks.metrics.curves import roc_auc
from striate.training.options import Effort


def scores(folders: dict[str, Path], effort: str) -> Iterator[Row]:
    for split, folder in folders.items():
        result = train(folder, "--effort", effort)
        low, high = result["interval"]
        yield {"split": split.ljust(11), **result["metrics"], "AUROC's interval": f"{low:.2f} to {high:.2f}"}


def with_copies_kept(folder: Path, effort: Effort) -> str:
    """Training never sees the test split, so it drops no near copies. Published figures drop none."""
    detector = st.AnomalyDetector(effort=effort).fit(folder / "train")
    pictures = sorted(folder.glob("test/*/*"))
    is_good = np.array([path.parent.name == "good" for path in pictures])
    found = detector.anomaly_score(pictures)
    return f"AUROC {roc_auc(~is_good, found):.3f}, false alarms {np.mean(found[is_good] > 1):.1%}"


def in_pytorch(folder: Path, *options: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.anomalies_in_pytorch", str(folder), *options]
    return json.loads(subprocess.check_output(command, env=os.environ | ALLOCATOR))


def in_striate(folder: Path) -> dict[str, Any]:
    """Like PyTorch, it decodes every picture again."""
    for decoded in Path(os.environ["STRIATE_CACHE"], "decoded").glob("*"):
        decoded.unlink()
    return train(folder)


def times(folder: Path, turns: int) -> Iterator[Row]:
    runs = {
        "Striate": partial(in_striate, folder),
        "PyTorch, float32": partial(in_pytorch, folder),
        "PyTorch, bfloat16": partial(in_pytorch, folder, "--bfloat16"),
    }
    print(f"With no kernels in the cache, Striate took {train(folder)['seconds']:.1f} s")
    taken: dict[str, list[float]] = {name: [] for name in runs}
    results = {}
    for _ in range(turns):
        for name, run in runs.items():
            started = time.perf_counter()
            results[name] = run()
            taken[name].append(time.perf_counter() - started)
    for name, result in results.items():
        seconds = statistics.median(taken[name])
        ratio = seconds / statistics.median(taken["Striate"])
        figures = {key: result[key] for key in ("auroc", "false_alarm_rate")}
        yield {"run": name.ljust(17), "seconds": seconds, "over Striate": ratio, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--splits", nargs="+", default=["runs", "random"], choices=tiles.SPLITS)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--turns", type=int, help="time the first split, so many times on each side")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        folders = {
            split: tiles.lay_out(arguments.source, Path(root, split), split) for split in arguments.splits
        }
        if not arguments.turns:
            show(f"--effort {arguments.effort}", scores(folders, arguments.effort))
            if "random" in folders:
                print("Random, with copies kept:", with_copies_kept(folders["random"], arguments.effort))
            return
        os.environ["STRIATE_CACHE"] = str(Path(root, "cache"))
        first = folders[arguments.splits[0]]
        show("Medians, from the start of each process to its end", times(first, arguments.turns))


if __name__ == "__main__":
    main()
