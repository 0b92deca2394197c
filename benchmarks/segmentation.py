"""Segmentation's time and memory.

python -m benchmarks.segmentation steps DATA   a training step, against PyTorch's
python -m benchmarks.segmentation huge         the memory of predicting a huge picture and volume
python -m benchmarks.segmentation many         the memory of training on ten times the pictures
"""

import argparse
import json
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

import striate as st
from benchmarks.launching import Launched, striate
from benchmarks.timing import ALLOCATOR, interleave, restart_with
from striate.training.designed import PatchTrainer

BALL_RADIUS = 10


def cost_of(run: Launched) -> str:
    return f"{run.seconds:.0f} s, {run.peak_mb / 1000:.2f} GB"


def steps(data: str, seconds: float) -> None:
    """Both sides cut their windows with Striate's code. PyTorch is timed in both of its layouts."""
    from benchmarks.segmentation_in_pytorch import training_step

    def compare(trainer: PatchTrainer) -> None:
        batches = (batch for epoch in count() for batch in trainer._batches(epoch))
        runs = {"striate": lambda: trainer._step(*next(batches))}
        for is_last in False, True:
            peer = training_step(trainer, batches, is_channels_last=is_last)
            runs[f"pytorch, channels last {is_last}"] = peer
        for run in [*runs.values()] * 2:
            run()
        total = trainer.recipe.epochs * trainer.steps_an_epoch
        for name, milliseconds in interleave(runs, seconds).items():
            print(f"{name}: {milliseconds:.1f} ms a step, so {milliseconds * total / 1000:.0f} s for {total}")
        sys.exit()

    PatchTrainer.compile = compare  # the run gets as far as its first step
    st.Segmenter().fit(data)


def balls(shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, np.ndarray]:
    random, mask = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for centre in random.uniform(0, shape, (4, len(shape))):
        offsets = [axis - at for axis, at in zip(np.indices(shape, sparse=True), centre, strict=True)]
        mask[sum(map(np.square, offsets)) < BALL_RADIUS**2] = 255
    return mask // 2 + random.integers(0, 60, shape, np.uint8), mask


def huge(folder: Path) -> None:
    """Each gets the default network for its kind, briefly trained."""
    import nibabel

    def predict(segmenter: st.Segmenter, name: str) -> None:
        segmenter.save(model := folder / "model")
        run = striate("predict", model, folder / name, "--out", folder / f"{name}.out", "--json")
        print(name, json.loads(run.printed)["counts"], cost_of(run), flush=True)

    samples, masks = np.array([balls((100, 100), seed) for seed in range(8)]).swapaxes(0, 1)
    samples = samples[..., None].repeat(3, -1)
    Image.fromarray(np.tile(samples[0], (200, 200, 1))).save(folder / "huge.png", compress_level=0)
    predict(st.Segmenter(effort="quick").fit(samples, masks), "huge.png")

    samples, masks = np.array([balls((64, 64, 64), seed) for seed in range(4)]).swapaxes(0, 1)
    samples = samples.astype(np.float32) - 20
    nibabel.save(nibabel.Nifti1Image(np.tile(samples[0], (8, 8, 8)), np.eye(4)), folder / "huge.nii")
    predict(st.Segmenter(effort="quick", size=32).fit(samples, masks), "huge.nii")


def many(folder: Path) -> None:
    for pictures in 40, 400:
        for seed in range(pictures):
            for kind, values in zip(("images", "masks"), balls((128, 128), seed), strict=True):
                (place := folder / f"set{pictures}" / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.tile(values, (8, 8))).save(place / f"{seed}.tif")
        options = "--model", "unet", "--size", 32, "--batch-size", 8, "--epochs", 1, "--effort", "quick"
        run = striate("train", folder / f"set{pictures}", "--out", folder / f"run{pictures}", *options)
        print(f"training on {pictures} pictures of 1024x1024", cost_of(run), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["steps", "huge", "many"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--seconds", type=float, default=3, help="of steps, for each side")
    arguments = parser.parse_args()
    if arguments.what == "steps":
        restart_with(ALLOCATOR)
        steps(arguments.data, arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "many":
            many(Path(folder))
        else:
            huge(Path(folder))


if __name__ == "__main__":
    main()
