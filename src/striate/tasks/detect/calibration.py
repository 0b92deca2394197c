"""From the network's scores to probabilities, and the cut below which a box is no answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from striate.graph import Array
from striate.tasks.detect.matching import AT_HALF, HIT, IGNORED, matched
from striate.tasks.detect.objects import Detections, Truth
from striate.tasks.probabilities import SCALE_LIMITS, calibrate, sigmoid
from striate.tasks.task import DECIMALS

LEAST_PROBABILITY = 0.001  # of any box that is given or scored

_PIXEL_DECIMALS, _CUT_DECIMALS = 2, 3
_FEWEST_HITS = 10  # to fit anything to


class Calibration(NamedTuple):
    scale: float = 1.0  # a probability's logit is this times the network's, plus the offset
    offset: float = 0.0
    cut: float = 0.3  # a score, unlike a probability, seldom nears 1

    def probabilities(self, scores: Array) -> Array:
        return sigmoid(self.scale * _logit(scores) + self.offset)

    def applied(self, scored: Detections) -> Detections:
        """Rounded here, so that mAP is of the very numbers that `predict` prints."""
        boxes = scored.boxes.round(_PIXEL_DECIMALS)
        found = Detections(boxes, scored.labels, self.probabilities(scored.probabilities).round(DECIMALS))
        return found.with_area().above(LEAST_PROBABILITY)


def fitted(truths: Sequence[Truth], scored: Sequence[Detections]) -> Calibration:
    """Platt's scaling, to the chance that a box is right at an IoU of 0.5; then the cut with the best F1."""
    outcomes = np.concatenate([matches.outcomes[:, AT_HALF] for matches in map(matched, truths, scored)])
    scores = Detections.joined(list(scored)).probabilities[outcomes != IGNORED]
    is_hit = outcomes[outcomes != IGNORED] == HIT
    if is_hit.sum() < _FEWEST_HITS:
        return Calibration()
    terms = np.zeros((2, len(scores), 2))  # a softmax of two classes, whose first has the logit 0
    terms[0, :, 1], terms[1, :, 1] = _logit(scores), 1
    scale, offset = calibrate(terms, is_hit.astype(np.int64), start=(1.0, 0.0)).tolist()
    scaling = Calibration(float(np.clip(scale, *SCALE_LIMITS)), offset)
    objects = sum(int(truth.is_scored.sum()) for truth in truths)
    return scaling._replace(cut=_best_cut(scaling.probabilities(scores), is_hit, objects))


def _logit(probabilities: Array) -> Array:
    short_of_one = np.minimum(probabilities, 1 - 10.0**-DECIMALS)
    return np.log(short_of_one / (1 - short_of_one))


def _best_cut(probabilities: Array, is_hit: Array, objects: int) -> float:
    """Halfway between the last box that the best F1 takes and the first that it leaves."""
    order = np.argsort(-probabilities, kind="stable")
    hits, taken = np.cumsum(is_hit[order]), np.arange(1, len(order) + 1)
    best = int(np.argmax(2 * hits / (objects + taken)))
    descending = np.append(probabilities[order], 0.0)
    return round(float(descending[best] + descending[best + 1]) / 2, _CUT_DECIMALS)
