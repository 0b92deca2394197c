"""Why a detector gave one box: the evidence for the score of the cell that answers for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from striate import data, nn
from striate.graph import Node
from striate.tasks.detect.drawing import labelled, over_scene
from striate.tasks.detect.objective import SIDES, STRIDE
from striate.tasks.detect.objects import Detections, scaled
from striate.tasks.task import Explanation
from striate.text import percent

_PICTURE_SIDE = 640  # pixels


class CellScores(nn.Layer):
    """The logits of one cell."""

    def __init__(self, detector: nn.Model, row: int, column: int) -> None:
        self.detector, self.row, self.column = detector, row, column

    def forward(self, x: Node) -> Node:
        return self.detector(x)[:, self.row, self.column, :-SIDES]


def explanation(
    model: nn.Model,
    preprocessing: data.Preprocessing,
    scene: data.Scene,
    found: Detections,
    names: Sequence[Any],
    cut: float,
    label: int | None,
) -> Explanation:
    """Of the likeliest box, of any class or of the one given, in a patch around it."""
    chosen = found if label is None else found.take(found.labels == label)
    if len(chosen.labels):
        label, (left, top, right, bottom) = int(chosen.labels[0]), scaled(chosen.boxes[0], scene.scale)
        centre = np.array([top + bottom, left + right]) / 2
        title = f"Why {names[label]} here? Its probability is {percent(chosen.probabilities[0])}."
    else:
        label, centre = label or 0, np.divide(scene.shape, 2)
        title = f"No {names[label]} was found. What speaks for one in the middle?"

    patch = np.array(model.input_shape[:-1])
    start = np.clip(centre - patch / 2, 0, np.maximum(scene.shape - patch, 0)).astype(int)
    pixels = scene.window(start.tolist(), model.input_shape[:-1], preprocessing.offset)
    row, column = ((centre - start) // STRIDE).astype(int).tolist()
    scores = nn.Model(CellScores(model, row, column), model.input_shape)
    answers = [("The boxes", over_scene(scene, labelled(found.above(cut), names), _PICTURE_SIDE))]
    if len(chosen.labels):
        one = labelled(chosen.take(slice(1)), names)
        answers.append(("The box that is explained", over_scene(scene, one, _PICTURE_SIDE)))
    return Explanation(scores, preprocessing.scale(pixels), label, title, answers)
