"""Boxes stay on their objects: through loading, mosaics and augmentation, and back from the tiles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from striate import data
from striate.augment import Augmentation
from striate.inference import View
from striate.tasks import Detect
from striate.tasks.detect import objective, search
from striate.tasks.detect.mosaics import Mosaics
from striate.tasks.detect.objects import UNSCORED, Detections, overlaps

HINTS = data.Hints(task="detect", wanted="boxes")
AUGMENTATIONS = [
    Augmentation(),
    Augmentation(flip=(0, 1), shift=0.1, brightness=0.1, outside="zeros"),
    Augmentation(rotation=30, scale=(0.8, 1.3), aspect=1.2, outside="zeros"),
]


def loaded_object(generator, size, tiling):
    """A dark picture with one object, which is bright in the first channel."""
    height, width = (int(generator.integers(16, length // 2)) for length in size)
    top, left = generator.integers(size[0] - height), generator.integers(size[1] - width)
    pixels = np.zeros((*size, 3), np.uint8)
    pixels[top : top + height, left : left + width, 0] = 255
    box = (left, top, left + width, top + height)
    loaded = data.load(data.read([pixels], [[box]], hints=HINTS).splits["train"], tiling)
    return loaded.array, Detect(("object",), 100).encode(loaded.labels)


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
@settings(max_examples=25)
@given(some.integers(0, 2**32), some.tuples(*[some.integers(60, 300)] * 2), some.floats(0.5, 2))
def test_boxes_stay_on_their_objects_in_mosaics(augmentation, seed, size, zoom):
    generator, tiling = np.random.default_rng(seed), data.Tiling((160, 160, 3), zoom=zoom)
    scenes, truth = loaded_object(generator, size, tiling)
    pixels, boxes, labels = Mosaics(scenes, truth, np.ones(1), tiling, augmentation).draw(generator)
    is_object, is_boxed = pixels[..., 0] > 128, np.zeros((160, 160), bool)
    for (left, top, right, bottom), label in zip(boxes.round().astype(int), labels, strict=True):
        is_boxed[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = True
        if label != UNSCORED and not augmentation.rotation:
            assert is_object[top + 1 : bottom - 1, left + 1 : right - 1].all()
        elif label != UNSCORED:
            assert is_object[top:bottom, left:right].mean() > 0.15
    assert not (is_object & ~is_boxed).any()


def test_samples_of_no_weight_are_never_shown():
    generator, tiling = np.random.default_rng(0), data.Tiling((96, 96, 3))
    (scene,), (truth,) = loaded_object(generator, (64, 64), tiling)
    white = data.Scene(np.full((64, 64, 3), 255, np.uint8), (64, 64))
    mosaics = Mosaics(
        data.objects([white, scene]), data.objects([truth] * 2), np.array([0, 1.0]), tiling, Augmentation()
    )
    assert not any(mosaics.draw(generator).pixels[..., 1].any() for _ in range(30))


def perfect_network(tiles):
    """It answers with the targets of the rectangles that it sees, each of which has its own level of red."""
    (tile,) = tiles[..., 0]
    boxes = []
    for level in np.unique(tile[tile > 0]):
        rows, columns = np.nonzero((tile == level).any(1))[0], np.nonzero((tile == level).any(0))[0]
        boxes.append([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
    targets = objective.target_map(np.reshape(boxes, (-1, 4)), np.zeros(len(boxes), int), tile.shape)
    logits = np.where(targets[..., 5:6] > 0, 4 * targets[..., 5:6], -20)
    return np.concatenate([logits, np.log((targets[..., :4] / objective.STRIDE + 0.5).clip(1e-9))], -1)[None]


@settings(max_examples=10)
@given(some.integers(0, 2**32), some.tuples(*[some.sampled_from([310, 1000, 1024, 1025, 1700, 2400])] * 2))
def test_each_object_is_found_once_whatever_the_tiles(seed, size):
    generator, pixels, boxes = np.random.default_rng(seed), np.zeros((*size, 1), np.uint8), []
    for level in range(1, 13):
        height, width = generator.choice([4, 9, 40, 300], 2)
        top, left = generator.integers(size[0] - height + 1), generator.integers(size[1] - width + 1)
        if not pixels[max(top - 16, 0) : top + height + 16, max(left - 16, 0) : left + width + 16].any():
            pixels[top : top + height, left : left + width] = level
            boxes.append([3 * left, 2 * top, 3 * (left + width), 2 * (top + height)])
    view = View(
        data.Scene(pixels, (2 * size[0], 3 * size[1])), perfect_network, None, data.Tiling((256, 256, 1))
    )
    found = Detect(("object",), max(size)).predict_one(view).found
    assert len(found.boxes) == len(boxes)
    assert overlaps(np.array(boxes), found.boxes).max(1).min() > 0.99


def test_suppression_matches_the_plain_algorithm():
    generator = np.random.default_rng(0)
    corners = generator.uniform(0, 100, (400, 2))
    boxes = np.c_[corners, corners + generator.uniform(5, 60, (400, 2))]
    found = Detections(boxes, generator.integers(0, 2, 400), generator.random(400)).likeliest_first()
    clashes = (overlaps(found.boxes, found.boxes) > search.SAME_OBJECT) & (
        found.labels[:, None] == found.labels
    )
    kept = []
    for row in range(400):
        if not clashes[row, kept].any():
            kept.append(row)
    assert search.merged([found]).probabilities.tolist() == found.probabilities[kept].tolist()
