"""Small labelled pictures that any network learns in a moment, as arrays and as files."""

import numpy as np
from PIL import Image

from striate import nn

NAMES = np.array(["ant", "bee", "cow"])
SHAPE = (8, 8, 1)


def bars(count=96, seed=0, labels=None):
    """On noise, class 0 has an upright bar, class 1 a level one, and class 2 none. Rows go by class."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) * 3 // count if labels is None else labels
    images = random.integers(0, 90, (len(labels), *SHAPE), np.uint8)
    for image, label, place in zip(images, labels, random.integers(2, 6, len(labels)), strict=True):
        if label < 2:
            (image[:, place] if label == 0 else image[place])[...] = 255
    return images, labels


def small_net(classes=3):
    return nn.Sequential(
        nn.Conv(8, 3, bias=False), nn.BatchNorm(), nn.ReLU(), nn.GlobalMaxPool(),
        nn.Dropout(0.1), nn.Dense(classes),
    )  # fmt: skip


def write_folders(root, images, names):
    """One folder a class. Returns the pictures' paths."""
    paths = [root / str(name) / f"{number:03}.png" for number, name in enumerate(names)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(path)
    return paths


def write_splits(root, names=NAMES):
    for split, count, seed in ("train", 96, 0), ("test", 30, 1):
        images, labels = bars(count, seed)
        write_folders(root / split, images, np.array(names)[labels])
    return root


def values(model):
    return {name: variable.numpy() for name, variable in model.variables.items()}


def assert_same_values(first, second):
    np.testing.assert_equal(values(first), values(second))
