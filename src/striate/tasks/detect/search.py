"""From a picture of any size to its objects: tiles, the cells that see something, and one box for each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from striate import data
from striate.data.resizing import resampled
from striate.graph import Array, Shape
from striate.inference import Overflow, View
from striate.tasks.detect.objective import SIDES, STRIDE, centres, distances
from striate.tasks.detect.objects import Detections, clipped, overlaps, scaled, shifted
from striate.tasks.probabilities import sigmoid

# Each shape of tile costs a compile, so a side is the least of these that will do.
TILE_SIDES = (64, 128, 192, 256, 320, 384, 448, 512, 576, 640, 768, 896, 1024)
TILE_OVERLAP = 384  # a cell sees at least half of this on every side
LEAST_SCORE = 0.02  # of a cell that is a candidate for an object
CELLS_A_CANDIDATE = 2  # at the fewest; it bounds the work where a poor model sees things everywhere
SAME_OBJECT = 0.5  # the IoU past which the less likely of two boxes is dropped
VOTING = 0.6  # the IoU past which a box helps to place the one that is kept
OVERVIEW_FROM = 1.5  # times the longest side in training, which is about as far as the mosaics zoom

LEAST_LOGIT = math.log(LEAST_SCORE / (1 - LEAST_SCORE))

_PIXELS_A_BAND = 1 << 20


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
    return math.prod(count * side for count, side in map(tiles_along, shape))


def detections(view: View, longest: int) -> Detections:
    """With the network's own scores, which are not yet calibrated."""
    return merged([candidates(tile) for tile in tiles(view, longest)])


def tiles(view: View, longest: int) -> Iterator[Tile]:
    """Those of the picture, and of any overview. `longest` is the longest side that training met."""
    for scene in _scales(view.scene, longest):
        height, width = scene.shape
        for (top, rows, own_rows), (left, columns, own_columns) in product(_spans(height), _spans(width)):
            pixels = scene.window((top, left), (rows, columns), view.preprocessing.fill)
            yield Tile(scene, (top, left), view.run(pixels[None])[0], (own_rows, own_columns))


def _scales(scene: data.Scene, longest: int) -> Iterator[data.Scene]:
    """A picture far larger than those of training may show more, or the same in finer pixels.

    Nothing says which, so it is searched a second time in an overview, which is shrunk to their size.
    """
    yield scene
    if max(scene.shape) > OVERVIEW_FROM * longest:
        yield replace(scene, pixels=resized(scene, longest))


def resized(scene: data.Scene, longer_side: int) -> Array:
    """The width first, a band of rows at a time, so that a huge scene is never held as floats."""
    height, width = scene.shape
    new_height, new_width = (max(1, round(length * longer_side / max(scene.shape))) for length in scene.shape)
    step, narrowed = max(1, _PIXELS_A_BAND // width), []
    for top in range(0, height, step):
        band = scene.window((top, 0), (min(step, height - top), width))
        narrowed.append(resampled(band, (len(band), new_width)))
    pixels = resampled(np.concatenate(narrowed), (new_height, new_width))
    return pixels.round().astype(np.uint8) if scene.pixels.dtype == np.uint8 else pixels


def candidates(tile: Tile) -> Detections:
    """What the tile's own cells see, in the pixels of the scene's source."""
    scene, outputs = tile.scene, tile.outputs[tile.own]
    if not np.isfinite(outputs).all():
        raise Overflow("a picture has no finite answer: its values overflow the network")
    rows, columns, labels = np.nonzero(outputs[..., :-SIDES] > LEAST_LOGIT)
    scores = sigmoid(outputs[rows, columns, labels].astype(np.float64))
    to_left, to_top, to_right, to_bottom = distances(outputs[rows, columns, -SIDES:].astype(np.float64)).T
    own_rows, own_columns = tile.own
    x, y = centres(own_columns.start + columns), centres(own_rows.start + rows)
    in_tile = np.column_stack([x - to_left, y - to_top, x + to_right, y + to_bottom])
    boxes = clipped(scaled(shifted(in_tile, tile.start), 1 / scene.scale), scene.source_shape)
    cells = math.prod(tile.outputs.shape[:-1])
    found = Detections(boxes, labels, scores).with_area().likeliest_first()
    return found.take(slice(cells // CELLS_A_CANDIDATE))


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
    """The place of each box that is kept, and where its voters put it. The likeliest come first.

    Boxes that overlap by half have centres less than a width apart, so only that strip is searched.
    """
    middles, widths = (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 2] - boxes[:, 0]
    order = np.argsort(middles, kind="stable")
    starts = np.searchsorted(middles[order], middles - widths)
    ends = np.searchsorted(middles[order], middles + widths)
    is_dropped = np.zeros(len(boxes), bool)
    for place in range(len(boxes)):
        if not is_dropped[place]:
            near = order[starts[place] : ends[place]]
            (overlap,) = overlaps(boxes[place, None], boxes[near])
            is_dropped[near[overlap > SAME_OBJECT]] = True
            voters = near[overlap > VOTING]
            yield place, (boxes[voters] * votes[voters, None]).sum(0) / votes[voters].sum()
