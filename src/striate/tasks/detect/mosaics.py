"""Training patches: pieces of several pictures, each zoomed at random, packed to leave little blank."""

import math
from typing import NamedTuple

import numpy as np

from striate import data
from striate.augment import Augmentation, Boxes
from striate.data.resizing import resampled
from striate.graph import Array, Shape
from striate.tasks.detect.objects import LEAST_VISIBLE, UNSCORED, Truth, scaled, shifted, visible

_MOST_ZOOM = 1.42  # in or out
_MOST_STRETCH = 1.08  # of each axis apart
_NARROWEST_PIECE = 48  # pixels
_LEAST_AT_RANDOM, _MOST_AT_RANDOM = 0.15, 0.4  # of the pieces; the others are each placed over an object
_CROWDING = 0.75  # an object among n of its class is chosen n to this power less often than a lone one
_BOXES_A_PROGRAM = 512  # augmentation compiles for a number of boxes, so they are filled up to a multiple
_SWAPPED_AXES = [1, 0, 3, 2]  # augmentation takes (top, left, bottom, right)


class Mosaic(NamedTuple):
    pixels: Array
    boxes: Array
    labels: Array


class _Gap(NamedTuple):
    """A part of a mosaic that is still to be filled."""

    top: int
    left: int
    height: int
    width: int


class Mosaics:
    """mAP counts every class alike, so pieces favour the objects of rare classes."""

    def __init__(
        self,
        scenes: Array,
        truth: Array,
        weights: Array,
        tiling: data.Preprocessing,
        augmentation: Augmentation,
    ) -> None:
        self._scenes, self._truth, self._tiling, self._augmentation = scenes, truth, tiling, augmentation
        counts = [len(each.labels) for each in truth]
        # The objects of all the pictures are numbered in one series.
        self._owners = np.repeat(np.arange(len(truth)), counts)  # the picture of each object
        self._firsts = np.cumsum([0, *counts])  # the first object of each picture
        labels = np.concatenate([np.where(each.is_crowd, UNSCORED, each.labels) for each in truth])
        self._object_odds = np.cumsum(_odds(self._owners, labels) * weights[self._owners])
        self._picture_odds = np.cumsum(weights, dtype=np.float64)
        empty_fraction = counts.count(0) / len(counts)  # only a piece at random can show such a picture
        self._at_random = min(max(empty_fraction, _LEAST_AT_RANDOM), _MOST_AT_RANDOM)
        if not self._object_odds.any():
            self._at_random = 1.0

    def draw(self, generator: np.random.Generator) -> Mosaic:
        *size, _ = self._tiling.shape
        pixels = np.full(self._tiling.shape, self._tiling.offset, self._tiling.dtype)
        boxes, labels = [], []
        gaps = [_Gap(0, 0, *size)]
        while gaps:
            top, left, height, width = gaps.pop()
            piece = self._piece(generator, (height, width))
            rows, columns, _ = piece.pixels.shape
            pixels[top : top + rows, left : left + columns] = piece.pixels
            boxes.append(shifted(piece.boxes, (top, left)))
            labels.append(piece.labels)
            beside = _Gap(top, left + columns, rows, width - columns)
            below = _Gap(top + rows, left, height - rows, width)
            gaps += [gap for gap in (beside, below) if min(gap.height, gap.width) >= _NARROWEST_PIECE]
        mosaic = Mosaic(pixels, np.concatenate(boxes), np.concatenate(labels))
        return _augmented(mosaic, self._augmentation, generator)

    def _piece(self, generator: np.random.Generator, room: Shape) -> Mosaic:
        if generator.random() < self._at_random:
            row, focus = _drawn(self._picture_odds, generator), None
        else:
            number = _drawn(self._object_odds, generator)
            row = self._owners[number]
            focus = number - self._firsts[row]
        zoom = _MOST_ZOOM ** generator.uniform(-1, 1) * _MOST_STRETCH ** generator.uniform(-1, 1, 2)
        return _crop(self._scenes[row], self._truth[row], focus, zoom, room, generator.random(2))


def _odds(owners: Array, labels: Array) -> Array:
    """For each object. A class's odds are the root of the number of pictures that show it."""
    odds = np.zeros(len(labels))
    for label in np.unique(labels[labels != UNSCORED]):
        members = np.flatnonzero(labels == label)
        _, pictures, counts = np.unique(owners[members], return_inverse=True, return_counts=True)
        shares = counts[pictures] ** -_CROWDING
        odds[members] = shares / shares.sum() * math.sqrt(len(counts))
    return odds


def _drawn(cumulative_odds: Array, generator: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_odds, generator.random() * cumulative_odds[-1], side="right"))


def _crop(
    scene: data.Scene, truth: Truth, focus: int | None, zoom: Array, room: Shape, place: Array
) -> Mosaic:
    """As much of the zoomed scene as there is room for, with its object `focus` inside if that fits.

    `place` holds a number from 0 to 1 for each axis, which chooses among the positions that there are.
    """
    boxes, whole = scaled(truth.boxes, scene.scale), np.array(scene.shape)
    window = np.clip(np.round(room / zoom), 1, whole).astype(int)  # in the scene's pixels
    zoomed_whole = np.clip(np.round(whole * zoom), 1, room)
    size = np.where(window < whole, room, zoomed_whole).astype(int)  # in the mosaic's
    first, last = np.zeros(2), whole - window  # where the window may start
    if focus is not None:
        left, top, right, bottom = boxes[focus]
        first, last = np.array([bottom, right]) - window, np.array([top, left])
    start = np.clip(np.round(first + (last - first) * place), 0, whole - window).astype(int)

    pixels = resampled(scene.window(start.tolist(), tuple(window.tolist())), tuple(size.tolist()))
    if scene.pixels.dtype == np.uint8:
        pixels = pixels.round()
    moved = scaled(shifted(boxes, -start), size / window)
    return Mosaic(pixels, *visible(moved, truth, size))


def _augmented(mosaic: Mosaic, augmentation: Augmentation, generator: np.random.Generator) -> Mosaic:
    if not augmentation.asked:
        return mosaic
    marked = np.column_stack([mosaic.boxes[:, _SWAPPED_AXES], mosaic.labels]).astype(np.float32)
    filling = _BOXES_A_PROGRAM - len(marked) % _BOXES_A_PROGRAM
    rows = np.pad(marked, [(0, filling), (0, 0)])[None]
    numbers = augmentation.draw(generator, 1, rank=2)
    # A box that is lost becomes a row of zeros. The second copy loses those of which too little shows.
    roles = Boxes(rows, least_visible=0), Boxes(rows, LEAST_VISIBLE)
    (pixels,), (moved,), (scored,) = augmentation(mosaic.pixels[None], *roles, numbers=numbers)
    is_inside, is_scored = moved.any(1), scored.any(1)
    labels = np.where(is_scored, moved[:, -1], UNSCORED).astype(np.int64)
    return Mosaic(pixels, moved[is_inside][:, _SWAPPED_AXES].astype(np.float64), labels[is_inside])
