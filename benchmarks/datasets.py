"""The data that accuracy is measured on: where it lies, and the forms that are made from it."""

import csv
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from striate import data
from striate.graph import Array

DIRECTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}
CLIPS = {"train": 1200, "test": 400}
FRAMES, SIDE = 8, 32
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AQUARIUM_ANIMALS = ("fish", "jellyfish", "penguin", "puffin", "shark", "starfish", "stingray")

Splits = dict[str, tuple[Array, Array]]


def locate(root: Path, name: str) -> str:
    """The folder of that name in `root` or in `root`/ucr. Failing that, the name: MNIST's two download."""
    return next((str(path) for path in (root / name, root / "ucr" / name) if path.exists()), name)


def arrays(source: str | Path) -> Splits:
    return {name: (np.asarray(part.items), part.labels) for name, part in data.read(source).splits.items()}


def photos(folder: Path, count: int, side: int = 224) -> Array:
    """Some of the JPEG files under a folder, as ImageNet's networks take them, with channels first."""
    paths = sorted(folder.rglob("*.jpg"))
    if len(paths) < count:
        raise SystemExit(f"{count} photos are needed, and {folder} has {len(paths)}")
    chosen = np.random.default_rng(0).permutation(len(paths))[:count]
    pixels = np.stack([ImageOps.fit(Image.open(paths[n]).convert("RGB"), (side, side)) for n in chosen])
    standardised = (pixels / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(standardised.transpose(0, 3, 1, 2), np.float32)


def cifar(folder: Path) -> Splits:
    """From ml4a's lossless copy, in which a row of a PNG is a picture. It has 1,000 of the test pictures."""
    sheets = [Image.open(folder / f"cifar10_batch_{number}.png").convert("RGB") for number in range(51)]
    pictures = np.concatenate(sheets).reshape(-1, 32, 32, 3)
    (labels,) = json.loads((folder / "cifar10_labels.json").read_text()).values()
    labels = np.array(labels[: len(pictures)])
    return {"train": (pictures[:50_000], labels[:50_000]), "test": (pictures[50_000:], labels[50_000:])}


def in_grey(source: Path, folder: Path) -> Path:
    for path in source.rglob("*.jpg"):
        copy = (folder / path.relative_to(source)).with_suffix(".png")
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).convert("L").save(copy)
    return folder


def moving_digits(mnist: Splits) -> Splits:
    """Half-size digits drift 1 to 3 pixels a frame. They start anywhere and wrap round the edges, so every
    frame has the same distribution whatever the direction.
    """
    random, splits = np.random.default_rng(0), {}
    for split, count in CLIPS.items():
        digits = mnist[split][0][:count, ::2, ::2]
        canvases = np.pad(digits, ((0, 0), (0, SIDE - 14), (0, SIDE - 14), (0, 0)))
        labels, clips = np.resize(list(DIRECTIONS), count), []
        for canvas, label in zip(canvases, labels, strict=True):
            start, step = random.integers(SIDE, size=2), random.integers(1, 4) * np.array(DIRECTIONS[label])
            clips.append([np.roll(canvas, start + frame * step, (0, 1)) for frame in range(FRAMES)])
        splits[split] = np.array(clips), labels
    return splits


def _sample_paths(splits: Splits, folder: Path, suffix: str) -> list[tuple[Path, Array]]:
    found = []
    for split, (samples, labels) in splits.items():
        for label in np.unique(labels):
            (folder / split / str(label)).mkdir(parents=True)
        found += [
            (folder / split / str(labels[n]) / f"{n:05}{suffix}", x[..., 0]) for n, x in enumerate(samples)
        ]
    return found


def as_pngs(splits: Splits, folder: Path) -> Path:
    for path, pixels in _sample_paths(splits, folder, ".png"):
        Image.fromarray(pixels).save(path)
    return folder


def as_videos(splits: Splits, folder: Path) -> Path:
    import av

    for path, clip in _sample_paths(splits, folder, ".mp4"):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", rate=8, width=SIDE, height=SIDE)
            for frame in clip:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            container.mux(stream.encode())
    return folder


def as_tables(splits: Splits, folder: Path) -> Path:
    for split, (samples, labels) in splits.items():
        header = ",".join(["label", *(f"pixel{n}" for n in range(samples[0].size))])
        rows = np.c_[labels, samples.reshape(len(samples), -1)]
        np.savetxt(folder / f"{split}.csv", rows, "%d", ",", header=header, comments="")
    return folder


def as_npz(splits: Splits, folder: Path) -> Path:
    keyed = {
        f"{key}_{split}": array
        for split, pair in splits.items()
        for key, array in zip("xy", pair, strict=True)
    }
    np.savez(folder / "arrays.npz", **keyed)
    return folder / "arrays.npz"


def aquarium_tags(animals: list[str]) -> dict[str, object]:
    return {name: int(name in animals) for name in AQUARIUM_ANIMALS}


def aquarium_count(animals: list[str]) -> dict[str, object]:
    return {"animals": len(animals)}


def aquarium_tables(source: Path, folder: Path, labels: Callable[[list[str]], dict[str, object]]) -> Path:
    """A table for each split, which gives each photo the `labels` of the animals in its YOLO boxes."""
    for split in "train", "valid", "test":
        shutil.copytree(source / split / "images", folder / "photos" / split)
        rows = []
        for photo in sorted((folder / "photos" / split).iterdir()):
            boxes = (source / split / "labels" / f"{photo.stem}.txt").read_text().splitlines()
            animals = [AQUARIUM_ANIMALS[int(box.split()[0])] for box in boxes]
            rows.append({"file": photo.relative_to(folder).as_posix(), **labels(animals)})
        with (folder / f"{split}.csv").open("w", newline="") as table:
            writer = csv.DictWriter(table, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    return folder
