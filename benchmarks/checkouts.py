"""Whole commands in this checkout and in another, in turns, with warm caches.

    python -m benchmarks.checkouts OTHER [CASE...] [--data FOLDER] [--runs N]

OTHER is the other checkout, as `git worktree add OTHER COMMIT` makes one. FOLDER holds `mnist`, `OSULeaf`
and `flowers`, as for `benchmarks.accuracy`.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.accuracy import STRIATE
from benchmarks.commands import write_copies
from benchmarks.report import Row, show
from striate.data import SAMPLE_FOLDER

CASES = {
    "help": "--help",
    "train": "train --out out",
    "evaluate": "evaluate model {sample}",
    "predict": "predict model ../photo.jpg",
    "summary": "summary resnet18",
    "filter": "filter ../photo.jpg --out out/edges.png",
    "explain": "explain model ../photo.jpg --out out",
    "export": "export model --out out/model.onnx",
    "mnist": "train {data}/mnist --model lenet5 --epochs 10 --out out",
    "osuleaf": "train {data}/OSULeaf --out out",
    "flowers": "train {data}/flowers --out out",
    "6,000": "train ../6,000 --model lenet5 --epochs 2 --out out",
    "60,000": "train ../60,000 --model lenet5 --epochs 2 --out out",
    "600,000": "train ../600,000 --model lenet5 --epochs 2 --out out",
}
COPIES = {"6,000": 6_000, "60,000": 60_000, "600,000": 600_000}  # samples, made of MNIST's


def seconds(checkout: Path, words: list[str], folder: Path) -> float:
    shutil.rmtree(folder / "out", ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    started = time.perf_counter()
    result = subprocess.run([*STRIATE, *words], cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - started


def compare(other: Path, cases: list[str], root: Path, runs: int, folder: Path) -> Iterator[Row]:
    """Each side's median. A first run, which fills the caches, is not counted."""
    checkouts = {"other": other, "this": Path(__file__).resolve().parents[1]}
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Image.fromarray(noise).resize((1600, 1200), Image.Resampling.BICUBIC).save(folder / "photo.jpg")
    for side, checkout in checkouts.items():
        (folder / side).mkdir()
        seconds(checkout, ["train", "--epochs", "1", "--out", "model"], folder / side)

    for case in cases:
        if case in COPIES:
            write_copies(datasets.locate(root, "mnist"), COPIES[case], folder / case)
        words = [word.format(sample=SAMPLE_FOLDER, data=root) for word in CASES[case].split()]
        turns = [
            [seconds(checkouts[side], words, folder / side) for side in checkouts] for _ in range(1 + runs)
        ]
        before, now = (statistics.median(times) for times in zip(*turns[1:], strict=True))
        yield {"case": case, "other s": before, "this s": now, "speed-up": before / now}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    other, root = arguments.other.resolve(), arguments.data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        rows = compare(other, arguments.cases or list(CASES), root, arguments.runs, Path(folder))
        show(compare.__doc__ or "", rows)


if __name__ == "__main__":
    main()
