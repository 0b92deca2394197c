"""Which detections are right, and their average precision, by COCO's rules."""

import math
from typing import NamedTuple

import numpy as np

from striate.graph import Array
from striate.tasks.detect.objects import Detections, Truth, areas, intersections

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # of the IoU that makes a detection right
AT_HALF = 0  # the place of 0.5 among them
RECALLS = np.linspace(0, 1, 101)  # at which the precision is taken
HIT, FALSE, IGNORED = 1, 0, -1

_MOST_RANKED = 100  # of one class in one picture
_PAIRS_AT_ONCE = 1 << 20


class Matches(NamedTuple):
    """How each of a picture's detections fared."""

    outcomes: Array  # (detections, thresholds)
    is_ranked: Array  # whether it counts towards the average precision


def matched(truth: Truth, found: Detections) -> Matches:
    """`found` has the likeliest first. Each in turn takes the free object that it overlaps most."""
    outcomes = np.full((len(found.labels), len(THRESHOLDS)), FALSE, np.int8)
    is_ranked = np.ones(len(found.labels), bool)
    for label in np.unique(found.labels):
        rows, own = np.flatnonzero(found.labels == label), truth.take(truth.labels == label)
        if len(own.labels):
            outcomes[rows] = _outcomes(own, found.boxes[rows])
        # COCO's limit would keep even a perfect answer from finding all of a larger throng.
        if own.is_scored.sum() <= _MOST_RANKED:
            is_ranked[rows[_MOST_RANKED:]] = False
    return Matches(outcomes, is_ranked)


def _outcomes(truth: Truth, boxes: Array) -> Array:
    """For the objects and the detections of one class."""
    outcomes = np.full((len(boxes), len(THRESHOLDS)), FALSE, np.int8)
    is_scored, levels = truth.is_scored, np.arange(len(THRESHOLDS))
    is_free = np.tile(is_scored, (len(THRESHOLDS), 1))
    step = math.ceil(_PAIRS_AT_ONCE / len(truth.boxes))
    for start in range(0, len(boxes), step):
        block = _overlaps(truth, boxes[start : start + step])
        for place in np.flatnonzero(block.max(1) >= THRESHOLDS[0]):
            # Reversed, because of equal overlaps COCO takes the last.
            near = np.flatnonzero(block[place] >= THRESHOLDS[0])[::-1]
            overlap = block[place, near]
            offered = np.where(is_free[:, near], overlap, 0)
            best = offered.argmax(1)
            is_hit = offered[levels, best] >= THRESHOLDS
            is_free[levels[is_hit], near[best[is_hit]]] = False
            is_excused = overlap[~is_scored[near]].max(initial=0) >= THRESHOLDS
            outcomes[start + place] = np.select([is_hit, is_excused], [HIT, IGNORED], FALSE)
    return outcomes


def _overlaps(truth: Truth, boxes: Array) -> Array:
    """A detection may lie anywhere within a crowd, so there the union is the detection alone."""
    shared, own = intersections(boxes, truth.boxes), areas(boxes)[:, None]
    return shared / np.where(truth.is_crowd, own, own + areas(truth.boxes) - shared)


def precisions(outcomes: Array, objects: int) -> Array:
    """(thresholds, RECALLS): the best precision at each recall or beyond, for one class's ranked outcomes."""
    table = np.zeros((outcomes.shape[1], len(RECALLS)))
    for level, column in enumerate(outcomes.T):
        hits = np.cumsum(column[column != IGNORED])
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        table[level] = best_from_here[np.searchsorted(hits / objects, RECALLS)]
    return table
