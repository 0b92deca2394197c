"""Good samples and faulty ones, as arrays and in MVTec's layout."""

import numpy as np
from PIL import Image

SIDE, STEPS = 16, 64


def cloths(count, seed=0, *, faulty=False):
    """Stripes at any phase. A faulty one has a bright square. Returns the pictures and their masks."""
    random = np.random.default_rng(seed)
    stripes = np.sin(np.arange(SIDE) * 1.3 + random.uniform(0, 7, (count, 1, 1)))
    pictures = (100 + 40 * stripes + random.normal(0, 6, (count, SIDE, SIDE))).astype(np.uint8)
    masks = np.zeros((count, SIDE, SIDE), bool)
    for mask, (top, left) in zip(masks, random.integers(1, SIDE - 4, (count, 2)), strict=True):
        mask[top : top + 3, left : left + 3] = faulty
    pictures[masks] = 230
    return pictures, masks


def hums(count, seed=0, *, spike=0.0):
    """A tone in noise, with any spike at step 40."""
    random = np.random.default_rng(seed)
    signals = np.sin(np.arange(STEPS) * 0.4 + random.uniform(0, 7, (count, 1)))
    signals += random.normal(0, 0.1, signals.shape)
    signals[:, 40] += spike
    return signals.astype(np.float32)


def write(folder, pictures, pattern="{:03}.png"):
    for number, picture in enumerate(pictures):
        path = folder / pattern.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture * np.uint8(255) if picture.dtype == bool else picture).save(path)
    return folder


def write_mvtec(root):
    faulty, masks = cloths(12, seed=2, faulty=True)
    write(root / "train" / "good", cloths(60)[0])
    write(root / "test" / "good", cloths(20, seed=1)[0])
    write(root / "test" / "spot", faulty)
    write(root / "ground_truth" / "spot", masks, "{:03}_mask.png")
    return root
