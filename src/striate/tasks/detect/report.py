"""A detector's part of the report."""

from typing import cast

import numpy as np

from striate.data import Scene
from striate.graph import Array
from striate.report.blocks import Axis, Caption, Chart, Example, Examples, Gallery, Row, Section, Series
from striate.report.outlines import Outline
from striate.tasks.detect.drawing import over_scene
from striate.tasks.detect.matching import AT_HALF, FALSE, HIT, RECALLS, THRESHOLDS
from striate.tasks.detect.objects import overlaps
from striate.tasks.detect.scores import DetectionScores
from striate.text import counted, percent

_CASES_SHOWN = 6
_CASE_SIDE = 480  # pixels
_MOST_CURVES = 10  # more cannot be told apart
_MOST_DOTS = 2000
_RIGHT, _WRONG, _MISSED = "#00c48c", "#ff4b3e", "#f0e442"
_KEY = "Green boxes are right and red ones wrong. Yellow ones are marked objects that were missed."


def sections(scores: DetectionScores, examples: Examples) -> list[Row]:
    lead = (
        f"Precision is how often a box is right, and recall how often an object is found, where boxes need a "
        f"probability of {percent(scores.cuts[0], 0)}. Average precision (AP) covers every such threshold."
    )
    objects, hits, false_alarms = scores.by_picture
    mistakes = objects - hits + false_alarms
    # A count of mistakes alone would only rank the crowded pictures last.
    worst_first = np.argsort((hits - mistakes) / (hits + mistakes + 1), kind="stable")
    shown = min(_CASES_SHOWN, (scores.samples + 1) // 2)
    return [
        [Section("classes", "Each class", lead, scores.table())],
        [_curves(scores), _counts(scores)],
        [Section("worst", "Worst cases", _KEY, _cases(scores, examples, worst_first[:shown]))],
        [Section("best", "Best cases", _KEY, _cases(scores, examples, worst_first[::-1][:shown]))],
    ]


def _curves(scores: DetectionScores) -> Section:
    shown = min(_MOST_CURVES, np.count_nonzero(scores.support))
    commonest = np.argsort(-scores.support, kind="stable")[:shown]
    series = [Series(str(scores.names[label]), RECALLS, scores.curves[label, AT_HALF]) for label in commonest]
    chart = Chart(Axis("recall", "fraction", (0, 1)), Axis("precision", "fraction", (0, 1)), series, "square")
    return Section(
        "precision-recall", "Precision and recall", "Each class, as the threshold is lowered.", chart
    )


def _counts(scores: DetectionScores) -> Section:
    objects, hits, false_alarms = (counts[:_MOST_DOTS] for counts in scores.by_picture)
    most = max(objects.max(), (hits + false_alarms).max(), 1)
    series = [Series("", [0, most], [0, most], "guide"), Series("", objects, hits + false_alarms, "dots")]
    chart = Chart(Axis("objects marked", "whole"), Axis("boxes given", "whole"), series, "square")
    lead = f"A dot for each picture. On average, a count is out by {scores.count_error:.1f}."
    return Section("counts", "Counting", lead, chart)


def _cases(scores: DetectionScores, examples: Examples, rows: Array) -> Gallery:
    items = []
    for row in rows.tolist():
        sample, name = examples(row)[:2]
        scene = cast(Scene, sample)
        objects, hits, false_alarms = (int(counts[row]) for counts in scores.by_picture)
        wrong = counted(false_alarms, "wrong box", "wrong boxes")
        picture = np.asarray(over_scene(scene, _verdicts(scores, row), _CASE_SIDE))
        items.append((Example(picture, name), Caption(f"Found {hits:,} of {objects:,}", f", with {wrong}")))
    return Gallery(items, is_large=True)


def _verdicts(scores: DetectionScores, row: int) -> list[Outline]:
    truth, found = scores.truth[row], scores.predicted[row]
    outcomes = scores.matches[row].outcomes[:, AT_HALF]
    is_answered = found.probabilities >= scores.cuts[row]
    right, wrong = (found.take(is_answered & (outcomes == outcome)) for outcome in (HIT, FALSE))
    names = [str(scores.names[label]) for label in wrong.labels]
    outlines = [Outline(box, _WRONG, name) for box, name in zip(wrong.boxes, names, strict=True)]
    for box, label in zip(truth.boxes[truth.is_scored], truth.labels[truth.is_scored], strict=True):
        if overlaps(box[None], right.boxes[right.labels == label]).max(initial=0) < THRESHOLDS[AT_HALF]:
            outlines.append(Outline(box, _MISSED))
    return outlines + [Outline(box, _RIGHT) for box in right.boxes]
