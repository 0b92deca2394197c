"""How fast files become batches: `python -m benchmarks.loading [photos|growth|batches]`. Linux only."""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import memory_mb
from benchmarks.timing import interleave
from striate import data
from striate.resources import usable_cores


def _photo(width: int, height: int) -> Image.Image:
    """Detail at every scale, with grain, so that the file is as large as a camera's."""
    random = np.random.default_rng(0)
    layers = (
        Image.fromarray(random.integers(0, 256, (height // n, width // n, 3), np.uint8)) for n in (100, 10)
    )
    coarse, fine = (np.asarray(layer.resize((width, height), Image.Resampling.BICUBIC)) for layer in layers)
    grain = random.integers(0, 14, (height, width, 1), np.uint8)
    return Image.fromarray(coarse // 4 * 3 + fine // 6 + grain)


def _copies(folder: Path, photo: Image.Image, count: int, quality: int = 90) -> None:
    folder.mkdir(parents=True)
    photo.save(folder / "0.jpg", quality=quality)
    for number in range(1, count):
        os.link(folder / "0.jpg", folder / f"{number}.jpg")


def _load(folder: Path, side: int, cache: bool = False) -> np.ndarray:
    samples = data.read(folder).splits["train"]
    return data.load(
        samples, data.Preprocessing.choose(data.survey(samples), space=(side, side)), cache=cache
    ).array


def _pillow(folder: Path, side: int, resampling: Image.Resampling) -> np.ndarray:
    def decode(path: Path) -> np.ndarray:
        with Image.open(path) as picture:
            picture.load()
            return np.asarray(picture.resize((side, side), resampling))

    with ThreadPoolExecutor(usable_cores()) as pool:
        return np.stack(list(pool.map(decode, folder.iterdir())))


def photos(scratch: Path) -> None:
    """Entropy decoding cannot be reduced, so the gain depends on the size of the file."""
    photo, count, side = _photo(4000, 3000), 16, 224
    for quality in (75, 90):
        folder = scratch / str(quality)
        _copies(folder, photo, count, quality)
        runs = {"ours": partial(_load, folder, side)}
        runs |= {
            name: partial(_pillow, folder, side, Image.Resampling[name]) for name in ("BILINEAR", "BICUBIC")
        }
        error = np.abs(runs["ours"]().astype(int) - runs["BILINEAR"]()).mean()
        times = interleave(runs, 0.6)
        megabytes = (folder / "0.jpg").stat().st_size / 1e6
        print(f"12 megapixels in {megabytes:.1f} MB; pixels differ by {error:.2f} of 255")
        for name, ms in times.items():
            print(f"  {name.lower()}: {ms / count:.1f} ms a photo, {ms / times['ours']:.1f}x")


def _measure(folder: Path) -> tuple[float, float, float, float]:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        size = _load(folder, 224, cache=True).nbytes / 1e6
        times.append(time.perf_counter() - start)
    return (*times, size, memory_mb())


def growth(scratch: Path) -> None:
    os.environ["STRIATE_CACHE"] = str(scratch / "cache")
    for count in (1000, 10000):
        _copies(scratch / str(count), _photo(500, 375), count)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            cold, warm, size, peak = fresh.apply(_measure, [scratch / str(count)])
        print(
            f"{count:,} JPEGs to {size:,.0f} MB: {cold:.2f} s, then {warm:.2f} s cached; peak {peak:.0f} MB"
        )


def batches(_: Path) -> None:
    images, labels = np.random.default_rng(0).integers(0, 256, (64000, 32, 32, 1), np.uint8), np.arange(64000)

    def epoch(augment: data.Augmentation | None) -> None:
        for _ in data.batches(images, labels, size=64, seed=0, augment=augment):
            pass

    kinds = {
        "shuffled": None,
        "shifted": data.Augmentation(shift=0.07),
        "shifted and flipped": data.Augmentation(shift=0.07, flip=(-1,)),
    }
    for kind, ms in interleave({kind: partial(epoch, how) for kind, how in kinds.items()}, 0.6).items():
        print(f"64 images of 32x32x1, {kind}: {ms:.0f} µs")  # an epoch is 1,000 batches


if __name__ == "__main__":
    for benchmark in (photos, growth, batches):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
