"""How well and how fast near copies are found.

`python -m benchmarks.copies [--data FOLDER] [quality|growth]`
"""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from striate import data

SETS = ("flowers", "mnist", "fashion-mnist", "GunPoint", "ItalyPowerDemand", "OSULeaf", "BasicMotions")
EDITED = 200


def _jpeg(picture: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file)


def _resized(picture: Image.Image, scale: float) -> Image.Image:
    return picture.resize([round(side * scale) for side in picture.size], Image.Resampling.LANCZOS)


def _dimmed(picture: Image.Image, factor: float = 0.7) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(factor)


PICTURE_EDITS: dict[str, Callable] = {
    "mirrored": ImageOps.mirror,
    "turned": lambda picture: picture.rotate(90, expand=True),
    "dimmed": _dimmed,
    "brightened": lambda picture: _dimmed(picture, 1.2),
    "JPEG 75": lambda picture: _jpeg(picture, 75),
    "JPEG 40": lambda picture: _jpeg(picture, 40),
    "enlarged": lambda picture: _resized(picture, 1.5),
    "shrunk": lambda picture: _resized(picture, 0.75),
    "mixed": lambda picture: _jpeg(_resized(_dimmed(ImageOps.mirror(picture)), 1.5), 75),
}
SIGNAL_EDITS: dict[str, Callable] = {
    "reversed": lambda signal: signal[::-1],
    "rescaled": lambda signal: 0.7 * signal + 1,
    "rounded": lambda signal: signal.round(2),
    "1% noise": lambda signal: signal + np.random.default_rng(0).normal(0, signal.std() / 100, signal.shape),
}


def _edited(item, edit: Callable):
    if isinstance(item, Path):
        return edit(Image.open(item).convert("RGB"))
    return edit(item) if item.ndim == 2 else edit(Image.fromarray(item[..., 0]))


def quality(folder: Path) -> None:
    """What is tied in each published set as it stands, and how many edited copies are traced to theirs."""
    for name in SETS:
        splits = data.read(folder / name).splits
        samples = splits["train"]
        preprocessing = data.Preprocessing.choose(data.survey(samples))
        train, test = (data.load(splits[split], preprocessing) for split in ("train", "test"))
        of_train, of_test = data.copies([train, test])
        sizes = np.bincount(np.concatenate([of_train, of_test]))
        print(
            f"{name}: {sizes[sizes > 1].sum():,} of {sizes.sum():,} tied, at most {sizes.max()} together; "
            f"{np.isin(of_train, of_test).sum():,} training samples tied to test ones"
        )
        rows = np.random.default_rng(0).permutation(len(samples))[:EDITED]
        found = []
        for kind, edit in (SIGNAL_EDITS if preprocessing.rank == 1 else PICTURE_EDITS).items():
            edited = data.Samples([_edited(samples.items[row], edit) for row in rows], samples.labels[rows])
            originals, copies = data.copies([train, data.load(edited, preprocessing)])
            found.append(f"{kind} {np.mean(originals[rows] == copies):.0%}")
        print("  found: " + ", ".join(found))


def _images(kind: str, count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (count, 16, 16, 1), np.uint8)
    if kind == "blank":
        images[:] = 0
    elif kind == "all alike":
        images = images // 64 + images[0] // 2
    elif kind == "four copies each":
        originals = images[: count // 4]
        images = np.concatenate([originals, originals[:, :, ::-1], originals // 2, originals // 8 * 8])
    return images


def growth(_: Path) -> None:
    for kind in ("distinct", "blank", "all alike", "four copies each"):
        for count in (60_000, 600_000):
            samples = data.Samples(_images(kind, count), np.zeros(count, int))
            loaded = data.load(samples, data.Preprocessing((16, 16, 1)))
            start = time.perf_counter()
            (clusters,) = data.copies([loaded])
            seconds = time.perf_counter() - start
            print(f"{count:,} images, {kind}: {seconds:.2f} s, {len(np.unique(clusters)):,} clusters")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds a folder for each set")
    parser.add_argument("chosen", nargs="*", default=["quality", "growth"])
    arguments = parser.parse_args()
    for benchmark in (quality, growth):
        if benchmark.__name__ in arguments.chosen:
            benchmark(arguments.data)
