"""From a picture of any size to its objects: tiles, the cells that see something, and one box for each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from striate import data
from striate.data.resizing import resampled
from striate.errors import StriateError
from striate.graph import Array, Shape
from striate.inference import View
from striate.tasks.detect.objective import SIDES, STRIDE, distances
from striate.tasks.detect.objects import Detections, clipped, overlaps, scaled, shifted
from striate.tasks.probabilities import sigmoid

# Each shape of tile costs a compile, so a side is the least of these that will do.
TILE_SIDES = (64, 128, 192, 256, 320, 384, 448, 512, 576, 640, 768, 896, 1024)
TILE_OVERLAP = 384  # a cell sees at least half of this on every side
LEAST_SCORE = 0.02
CELLS_A_CANDIDATE = 2  # at the fewest; it bounds the work where a poor model sees things everywhere
SAME_OBJECT = 0.5  # the IoU past which the less likely of two boxes is dropped
VOTING = 0.6  # the IoU past which a box helps to place the one that is kept
OVERVIEW_FROM = 1.5  # times the longest side in training, which is about as far as the mosaics zoom

LEAST_LOGIT = math.log(LEAST_SCORE / (1 - LEAST_SCORE))


class Tile(NamedTuple):
    scene: data.Scene
    start: Shape
    outputs: Array  # (rows, columns, classes + 4)
    own: tuple[slice, ...]  # the cells that lie in the picture, and deeper in this tile than in any other


def tiles_along(length: int) -> tuple[int, int]:
    """How many tiles cover an axis, and their side. Each starts `TILE_OVERLAP` before the last one's end."""
    count = max(1, math.ceil((length - TILE_OVERLAP) / (TILE_SIDES[-1] - TILE_OVERLAP)))
    needed = (length + (count - 1) * TILE_OVERLAP) / count
    return count, next(side for side in TILE_SIDES if side >= needed)


def _spans(length: int) -> Iterator[tuple[int, int, slice]]:
    """Each tile's start and side, and its own cells."""
    count, side = tiles_along(length)
    margin = TILE_OVERLAP // 2 // STRIDE
    for number in range(count):
        start = number * (side - TILE_OVERLAP)
        first = 0 if number == 0 else margin
        end = math.ceil((length - start) / STRIDE) if number == count - 1 else side // STRIDE - margin
        yield start, side, slice(first, end)


def tile_pixels(shape: Shape) -> int:
    """How many pixels the network meets for a scene of this size."""
    return math.prod(math.prod(tiles_along(length)) for length in shape)


def tiles(view: View, longest: int) -> Iterator[Tile]:
    """Those of the picture, and of any overview. `longest` is the longest side that training met."""
    for scene in filter(None, (view.scene, _overview(view.scene, longest))):
        height, width = scene.shape
        for (top, rows, own_rows), (left, columns, own_columns) in product(_spans(height), _spans(width)):
            pixels = scene.window((top, left), (rows, columns), view.preprocessing.fill)
            yield Tile(scene, (top, left), view.run(pixels[None])[0], (own_rows, own_columns))


def _overview(scene: data.Scene, longest: int) -> data.Scene | None:
    """A picture far larger than those of training may show more, or the same in finer pixels.

    Nothing says which, so it is searched a second time, shrunk to their size.
    """
    if max(scene.shape) <= OVERVIEW_FROM * longest:
        return None
    size = tuple(max(1, round(length * longest / max(scene.shape))) for length in scene.shape)
    return replace(scene, pixels=shrunk(scene, size))


def shrunk(scene: data.Scene, size: Shape) -> Array:
    """The width first, a band of rows at a time, so that a huge scene is never held as floats."""
    height, width = scene.shape
    step = max(1, TILE_SIDES[-1] ** 2 // width)
    bands = (scene.window((top, 0), (min(step, height - top), width)) for top in range(0, height, step))
    pixels = resampled(np.concatenate([resampled(band, (len(band), size[1])) for band in bands]), size)
    return pixels.round().astype(np.uint8) if scene.pixels.dtype == np.uint8 else pixels


def candidates(tile: Tile) -> Detections:
    """What the tile's own cells see, in the pixels of the scene's source."""
    scene, outputs = tile.scene, tile.outputs[tile.own]
    if not np.isfinite(outputs).all():
        raise StriateError("a picture has no finite answer: its values overflow the network")
    rows, columns, labels = np.nonzero(outputs[..., :-SIDES] > LEAST_LOGIT)
    scores = sigmoid(outputs[rows, columns, labels].astype(np.float64))
    reach = distances(outputs[rows, columns, -SIDES:].astype(np.float64))
    centres = (np.c_[columns + tile.own[1].start, rows + tile.own[0].start] + 0.5) * STRIDE
    boxes = shifted(np.c_[centres - reach[:, :2], centres + reach[:, 2:]], tile.start)
    boxes = clipped(scaled(boxes, 1 / scene.scale), scene.source_shape)
    found = Detections(boxes, labels, scores).with_area().likeliest_first()
    return found.take(np.arange(min(len(found.labels), tile.outputs[..., 0].size // CELLS_A_CANDIDATE)))


def merged(candidates: list[Detections]) -> Detections:
    """Non-maximum suppression within each class. A kept box moves to the mean of those very like it."""
    found = Detections.joined(candidates).likeliest_first()
    boxes, is_kept = found.boxes.copy(), np.zeros(len(found.labels), bool)
    for label in np.unique(found.labels):
        rows = np.flatnonzero(found.labels == label)
        for place, box in _survivors(found.boxes[rows], found.probabilities[rows] ** 2):
            boxes[rows[place]], is_kept[rows[place]] = box, True
    return found._replace(boxes=boxes).take(is_kept)


def _survivors(boxes: Array, votes: Array) -> Iterator[tuple[int, Array]]:
    """Boxes that overlap by half have centres less than a width apart, so only that strip is searched."""
    middles, widths = (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 2] - boxes[:, 0]
    order = np.argsort(middles, kind="stable")
    starts, ends = (np.searchsorted(middles[order], middles + reach) for reach in (-widths, widths))
    is_dropped = np.zeros(len(boxes), bool)
    for place in range(len(boxes)):
        if not is_dropped[place]:
            near = order[starts[place] : ends[place]]
            (overlap,) = overlaps(boxes[place, None], boxes[near])
            is_dropped[near[overlap > SAME_OBJECT]] = True
            voters = near[overlap > VOTING]
            yield place, (boxes[voters] * votes[voters, None]).sum(0) / votes[voters].sum()
