"""Segmentation's accuracy, time and memory.

python -m benchmarks.segmentation train DATA [OPTION...]   the whole command, with no options but those
python -m benchmarks.segmentation steps DATA               a training step, against PyTorch's
python -m benchmarks.segmentation huge                     the memory of predicting a huge picture and volume
python -m benchmarks.segmentation many                     the memory of training on ten times the pictures
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

import striate as st
from benchmarks.timing import ALLOCATOR, interleave, restart_with
from striate import nn
from striate.training.designed import PatchTrainer

COMMAND = [sys.executable, "-m", "striate.cli"]


def measured(*arguments: object) -> tuple[str, str]:
    """The command's output, and its time and peak memory. Linux would count our own peak as the child's."""
    Path("/proc/self/clear_refs").write_text("5")
    started = time.perf_counter()
    child = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return output, f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def train(data: str, options: list[str], folder: Path) -> None:
    output, cost = measured("train", data, "--out", folder / "run", "--json", *options)
    result = json.loads(output)
    print(result["samples"], result["split"], result["metrics"], result["intervals"], cost)


def steps(data: str, seconds: float) -> None:
    """Ours cuts and augments its patches. PyTorch's is handed them, in whichever layout is faster."""
    from benchmarks.segmentation_in_pytorch import training_step

    def compare(trainer: PatchTrainer) -> None:
        recipe, batches = trainer.recipe, cycle([0])
        count = recipe.epochs * trainer.steps_an_epoch
        batches = (batch for epoch in batches for batch in trainer._batches(epoch))
        runs = {"striate": lambda: trainer._step(*next(batches))}
        for is_last in False, True:
            runs[f"pytorch, channels last {is_last}"] = training_step(trainer, is_channels_last=is_last)
        for run in islice(cycle(runs.values()), 2 * len(runs)):
            run()
        for name, milliseconds in interleave(runs, seconds).items():
            print(f"{name}: {milliseconds:.1f} ms a step, of {count}")
        sys.exit()

    PatchTrainer.compile = compare
    st.Segmenter(verbose=True).fit(data)


def balls(shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, np.ndarray]:
    random, mask = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for centre in random.uniform(0, shape, (4, len(shape))):
        mask[
            sum(np.square(axis - at) for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True))
            < 100
        ] = 255
    return mask // 2 + random.integers(0, 60, shape, np.uint8), mask


def huge(folder: Path) -> None:
    """The volume gets the default U-Net, and the picture a small network of its first width and reach."""
    import nibabel

    def predict(segmenter: st.Segmenter, name: str) -> None:
        segmenter.save(model := folder / "model")
        output, cost = measured("predict", model, folder / name, "--out", folder / f"{name}.out", "--json")
        print(name, json.loads(output)["counts"], cost, flush=True)

    samples, masks = np.array([balls((100, 100), seed) for seed in range(8)]).swapaxes(0, 1)
    samples = samples[..., None].repeat(3, -1)
    Image.fromarray(np.tile(samples[0], (200, 200, 1))).save(folder / "huge.png", compress_level=0)
    coarse = nn.Sequential(nn.MaxPool(8), nn.Conv(16, 3, dilation=12, padding="same"), nn.Upsample(8))
    network = nn.Sequential(nn.Conv(16, 3, padding="same"), nn.ReLU(), nn.Residual(coarse), nn.Conv(2, 1))
    predict(st.Segmenter(network, effort="quick", size=32, lr=0.05).fit(samples, masks), "huge.png")

    samples, masks = np.array([balls((64, 64, 64), seed) for seed in range(4)]).swapaxes(0, 1)
    samples = samples.astype(np.float32) - 20
    nibabel.save(nibabel.Nifti1Image(np.tile(samples[0], (8, 8, 8)), np.eye(4)), folder / "huge.nii")
    predict(st.Segmenter(effort="quick", size=32).fit(samples, masks), "huge.nii")


def many(folder: Path) -> None:
    for count in 40, 400:
        for seed in range(count):
            for kind, values in zip(("images", "masks"), balls((128, 128), seed), strict=True):
                (place := folder / f"set{count}" / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.tile(values, (8, 8))).save(place / f"{seed}.tif")
        options = "--model", "unet", "--size", 32, "--batch-size", 8, "--epochs", 1, "--effort", "quick"
        _, cost = measured("train", folder / f"set{count}", "--out", folder / f"run{count}", *options)
        print(f"training on {count} pictures of 1024x1024", cost, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["train", "steps", "huge", "many"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--seconds", type=float, default=3, help="of steps, for each side")
    arguments, options = parser.parse_known_args()
    if arguments.what == "steps":
        restart_with(ALLOCATOR)
        steps(arguments.data, arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "train":
            train(arguments.data, options, Path(folder))
        elif arguments.what == "many":
            many(Path(folder))
        else:
            huge(Path(folder))


if __name__ == "__main__":
    main()
