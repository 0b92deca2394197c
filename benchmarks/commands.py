"""What users wait for: each command from start to finish, and `fit` beside the bare step. Linux only.

python -m benchmarks.commands {commands,fit,growth} [--data FOLDER]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import striate as st
from benchmarks import datasets, networks
from benchmarks.accuracy import STRIATE
from benchmarks.report import Row, show

MNIST_SAMPLES = 60_000
PHOTO_NETWORK = "timm/resnet18.a1_in1k"
COMMANDS = [
    "--help",
    "train --json",
    f"evaluate runs/sample-1 {st.data.SAMPLE_FOLDER}",
    "predict runs/sample-1 photo.jpg",
    "predict resnet18.safetensors photo.jpg",
    f"predict {PHOTO_NETWORK} photo.jpg",
    "summary resnet18",
    "filter photo.jpg --out edges.png",
    "explain runs/sample-1 photo.jpg --out why",
    "export runs/sample-1 --out model.onnx",
]
# The peak is read inside the process: getrusage would count the parent that it was forked from.
WITH_PEAK = """
import atexit, re, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1], file=sys.stderr))
from striate.cli import main
main()
"""


def run(arguments: str, folder: str | Path, cache: str | Path) -> tuple[float, float]:
    """The command's seconds and peak MB."""
    command, started = [STRIATE[0], "-c", WITH_PEAK, *arguments.split()], time.perf_counter()
    environment = os.environ | {"STRIATE_CACHE": str(cache)}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - started, int(result.stderr.split()[-1]) * 1024 / 1e6


def commands(root: Path) -> Iterator[Row]:
    """Cold is with an empty kernel cache; warm is the median of the three runs after that."""
    with tempfile.TemporaryDirectory() as folder:
        noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
        Image.fromarray(noise).resize((1600, 1200), Image.Resampling.BICUBIC).save(Path(folder, "photo.jpg"))
        st.pretrained(PHOTO_NETWORK).save(Path(folder, "resnet18.safetensors"))
        for number, arguments in enumerate(COMMANDS):
            cold, *warm = (run(arguments, folder, Path(folder, f"cache-{number}")) for _ in range(4))
            seconds, peak = sorted(warm)[1]
            name = " ".join(arguments.split()[:2]).ljust(30)
            yield {"command": name, "cold s": cold[0], "warm s": seconds, "warm MB": peak}


def fit(root: Path) -> Iterator[Row]:
    """Epochs of `fit` on MNIST take turns with as many bare steps of the speed benchmark, on one batch."""
    images, labels = datasets.arrays(datasets.locate(root, "mnist"))["train"]
    step, *batch = networks.training_step("lenet5")
    steps = -(-len(images) // 64)
    for shift in 0.0, 0.05:
        bare, epochs, resumed = [], [], [0.0]

        def take_turn(_: object, bare: list = bare, epochs: list = epochs, resumed: list = resumed) -> None:
            paused = time.perf_counter()
            for _ in range(steps):
                step(*batch)
            epochs.append(paused - resumed[-1])
            resumed.append(time.perf_counter())
            bare.append(resumed[-1] - paused)

        st.Classifier("lenet5", epochs=10, batch_size=64, shift=shift, callback=take_turn).fit(images, labels)
        step_ms, fit_ms = (1e3 * statistics.median(seconds[1:]) / steps for seconds in (bare, epochs))
        yield {
            "shift": shift,
            "bare step ms": step_ms,
            "fit ms a step": fit_ms,
            "share": f"{step_ms / fit_ms:.0%}",
        }


def write_copies(mnist: str | Path, count: int, folder: Path) -> None:
    """MNIST's training samples, cut short or repeated, as `.npy` files."""
    images, labels = datasets.arrays(mnist)["train"]
    grown = np.resize(images, (count, *images.shape[1:]))
    grown[:, 0, 0, 0] = np.arange(count) // len(images)  # so that the copies are not duplicates
    folder.mkdir()
    np.save(folder / "x_train.npy", grown)
    np.save(folder / "y_train.npy", np.resize(labels, count))


def growth(root: Path) -> Iterator[Row]:
    """The whole command on MNIST, a tenth of it and ten times it. Only the first run compiles."""
    mnist = datasets.locate(root, "mnist")
    with tempfile.TemporaryDirectory() as folder:
        for title, count in (
            ("cold, IDX", None),
            ("IDX", None),
            (".npy", 6_000),
            (".npy", 60_000),
            (".npy", 600_000),
        ):
            source, epochs = Path(mnist).resolve() if Path(mnist).exists() else mnist, 10
            if count:
                source, epochs = Path(folder, str(count)), 2
                write_copies(mnist, count, source)
            seconds, peak = run(
                f"train {source} --model lenet5 --epochs {epochs}", folder, Path(folder, "cache")
            )
            yield {
                "data": title,
                "samples": count or MNIST_SAMPLES,
                "epochs": epochs,
                "s": seconds,
                "peak MB": peak,
            }


def main() -> None:
    parts = {part.__name__: part for part in (commands, fit, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    arguments = parser.parse_args()
    show(parts[arguments.part].__doc__ or "", parts[arguments.part](arguments.data))


if __name__ == "__main__":
    main()
