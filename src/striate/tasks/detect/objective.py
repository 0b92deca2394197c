"""What the network is to say in each cell of its output, and the loss for saying otherwise.

A cell gives a logit for each class, and its distances to the four sides of a box. Cells near an object's
centre answer for it, and count by a Gaussian of their distance (as in TTFNet, by Liu and others, 2020). The
score that a cell is to give is that Gaussian times the IoU of its own box, so that the best boxes rank first
(as in the quality focal loss, by Li and others, 2020).
"""

from typing import Any

import numpy as np

import striate.functional as st
from striate.graph import Array, Node, Shape
from striate.tasks.detect.objects import UNSCORED, areas

STRIDE = 8  # pixels from one cell to the next
SIDES = 4

_SPREAD = 0.15  # the Gaussian's deviation, as a fraction of the box's side
_LEAST_SPREAD = STRIDE / 2
_LEAST_CLOSENESS = 0.2  # a cell with less of the Gaussian's peak is background
_BOX_WEIGHT = 2.0  # of the box's loss, over the score's
_OBJECT_WEIGHT = 2.0  # of the score in an object's cells, over their share of it
LARGEST_EXPONENT = 7.0  # a distance of about 9,000 pixels; it keeps the areas finite

# The channels of a target map
_DISTANCES = slice(0, SIDES)  # from the cell's centre to the left, top, right and bottom of its object
_LABEL = 4
_CLOSENESS = 5  # the Gaussian: 1 at the object's centre, and 0 in the background
_SHARE = 6  # the weight of each of the object's cells
_IS_SCORED = 7  # 0 within a crowd, or within an object of which too little shows
_BACKGROUND = np.array([1, 1, 1, 1, 0, 0, 0, 1], np.float32)  # with a box of some area, to keep IoUs finite


def distances(outputs: Any) -> Any:
    """In pixels, from an array or a traced value. They start below 0, since a small box may miss a centre."""
    functions = st if isinstance(outputs, Node) else np
    return (functions.exp(functions.minimum(outputs, LARGEST_EXPONENT)) - 0.5) * STRIDE


def centres(cells: Array) -> Array:
    """In pixels, of the cells with these numbers along an axis."""
    return (cells + 0.5) * STRIDE


def target_map(boxes: Array, labels: Array, size: Shape) -> Array:
    """For a picture of this size. Where objects overlap, a cell takes the one that it is closest to."""
    down, across = (centres(np.arange(length // STRIDE)) for length in size)
    targets = np.tile(_BACKGROUND, (len(down), len(across), 1))
    for left, top, right, bottom in boxes[labels == UNSCORED]:
        targets[_within(down, top, bottom), _within(across, left, right), _IS_SCORED] = 0
    for row in np.argsort(-areas(boxes), kind="stable"):  # so that a small object keeps its peak
        if labels[row] == UNSCORED:
            continue
        left, top, right, bottom = boxes[row]
        rows, row_closeness = _bell(down, top, bottom)
        columns, column_closeness = _bell(across, left, right)
        closeness = np.outer(row_closeness, column_closeness)
        closeness[closeness < _LEAST_CLOSENESS] = 0
        y, x = down[rows, None], across[columns]
        # A large object has many cells. Its weight grows only as the root of their number.
        share = closeness.sum() ** -0.5
        channels = x - left, y - top, right - x, bottom - y, labels[row], closeness, share, 1
        window = targets[rows, columns]
        is_closest = (closeness > 0) & (closeness >= window[..., _CLOSENESS])
        for number, values in enumerate(channels):
            np.copyto(window[..., number], values, where=is_closest)
    return targets


def _within(positions: Array, low: float, high: float) -> slice:
    """The cells along one axis that a box touches."""
    first, end = np.searchsorted(positions, [low - STRIDE / 2, high + STRIDE / 2])
    return slice(first, end)


def _bell(positions: Array, low: float, high: float) -> tuple[slice, Array]:
    """Those cells, and a Gaussian over them that peaks at 1."""
    cells = _within(positions, low, high)
    deviations = (positions[cells] - (low + high) / 2) / max(_SPREAD * (high - low), _LEAST_SPREAD)
    bell = np.exp(-(deviations**2) / 2)
    return cells, bell / bell.max()


def losses(outputs: Node, targets: Node) -> Node:
    """For each picture, summed over its cells."""
    logits, given, wanted = outputs[..., :-SIDES], distances(outputs[..., -SIDES:]), targets[..., _DISTANCES]
    closeness, share = targets[..., _CLOSENESS], targets[..., _SHARE]

    shared = _area(st.minimum(given, wanted))
    union, hull = _area(given) + _area(wanted) - shared, _area(st.maximum(given, wanted))
    overlap = shared / union
    generalised_iou = overlap - (hull - union) / hull  # which still has a slope where the boxes do not meet
    box_losses = (1 - generalised_iou) * closeness * share

    is_own = (targets[..., _LABEL, None] == np.arange(logits.shape[-1])) & (closeness[..., None] > 0)
    quality = st.where(is_own, (st.stop_gradient(overlap) * closeness)[..., None], 0.0)
    weights = st.where(is_own, _OBJECT_WEIGHT * share[..., None], targets[..., _IS_SCORED, None])
    cross_entropy = st.softplus(logits) - logits * quality
    score_losses = cross_entropy * (st.sigmoid(logits) - quality) ** 2 * weights
    return score_losses.sum((1, 2, 3)) + _BOX_WEIGHT * box_losses.sum((1, 2))


def object_weight(targets: Array) -> float:
    """How much all the objects of a target map count, to which its loss is about proportional."""
    return float((targets[..., _CLOSENESS] * targets[..., _SHARE]).sum())


def _area(box: Node) -> Node:
    """Of a box as its distances from one point."""
    return st.maximum(box[..., 0] + box[..., 2], 0) * st.maximum(box[..., 1] + box[..., 3], 0)
