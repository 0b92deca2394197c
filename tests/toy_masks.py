"""Pictures, volumes and signals with masks that a small network learns in a moment."""

from pathlib import Path

import numpy as np
from PIL import Image

from striate import nn


def blobs(shape, seed=0, count=3, radius=5):
    """Bytes and their classes: 1 for a bright ball, and 2 for a dark one."""
    random = np.random.default_rng(seed)
    classes, places = np.zeros(shape, np.uint8), np.indices(shape)
    for number in range(count):
        centre = random.uniform(0, shape).reshape(-1, *[1] * len(shape))
        classes[np.square(places - centre).sum(0) < radius**2] = 1 + number % 2
    levels = np.array([120, 220, 30])[classes] + random.normal(0, 8, shape)
    return levels.clip(0, 255).astype(np.uint8), classes


def touching(shape=(48, 48), seed=0):
    """Pairs of discs that touch, each brightest in its middle, and their numbers."""
    random = np.random.default_rng(seed)
    cells = [(y, x) for y in range(12, shape[0], 24) for x in range(12, shape[1], 24)]
    centres = []
    for cell in random.permutation(cells)[: random.integers(2, len(cells) + 1)]:
        angle = random.uniform(0, np.pi)
        centres += [cell + side * 4.5 * np.array([np.sin(angle), np.cos(angle)]) for side in (1, -1)]
    distances = np.linalg.norm(np.indices(shape) - np.array(centres)[..., None, None], axis=1)
    numbers = np.where(distances.min(0) < 6, 1 + distances.argmin(0), 0).astype(np.uint16)
    levels = np.where(numbers > 0, 240 - 25 * distances.min(0), 20) + random.normal(0, 4, shape)
    return levels.clip(0, 255).astype(np.uint8), numbers


def save(path, values, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path, **options)
    return Path(path)


def write_pairs(folder, seeds=range(12), shape=(32, 32), codes=(0, 1, 2)):
    for seed in seeds:
        pixels, classes = blobs(shape, seed)
        save(folder / "images" / f"{seed}.png", pixels)
        save(folder / "masks" / f"{seed}.png", np.array(codes, np.uint8)[classes])
    return folder


def tiny_net(outputs):
    """It has a stride and a receptive field, as a U-Net has."""
    coarse = nn.Sequential(nn.MaxPool(2), nn.Conv(8, 3, padding="same"), nn.ReLU(), nn.Upsample(2))
    return nn.Sequential(nn.Conv(8, 3, padding="same"), nn.ReLU(), nn.Residual(coarse), nn.Conv(outputs, 1))
