"""mAP against pycocotools, and what the scores count."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from striate.tasks.detect.objects import Detections, Truth
from striate.tasks.detect.scores import DetectionScores

CLASSES = 4


def truth_of(boxes, labels, difficult=(), crowds=()):
    rows = np.arange(len(labels))
    return Truth(
        np.reshape(boxes, (-1, 4)) * 1.0,
        np.array(labels, int),
        np.isin(rows, difficult),
        np.isin(rows, crowds),
    )


def random_boxes(generator, count):
    """Whole numbers, so that some overlaps tie and some fall exactly on a threshold."""
    corners = generator.integers(0, 30, (count, 2))
    return np.c_[corners, corners + generator.integers(4, 20, (count, 2))].astype(float)


def random_picture(generator):
    count, strays = generator.integers(0, 12), generator.choice([0, 5, 500])
    labels = generator.integers(0, CLASSES - 1, count)  # the last class has only false alarms
    truth = truth_of(
        random_boxes(generator, count), labels, crowds=np.flatnonzero(generator.random(count) < 0.15)
    )
    near = np.tile(truth.boxes, (2, 1)) + generator.integers(-1, 2, (2 * count, 4))
    labels = np.r_[labels, labels, generator.integers(0, CLASSES, strays)]
    probabilities = generator.random(len(labels)).round(2)
    return truth, Detections(np.r_[near, random_boxes(generator, strays)], labels, probabilities)


def cocos_figures(truths, found):
    def record(picture, box, label):
        bbox = [*box[:2], *(box[2:] - box[:2])]
        return {"image_id": picture, "category_id": int(label), "bbox": bbox, "area": bbox[2] * bbox[3]}

    marked = [
        record(picture, box, label) | {"iscrowd": int(is_crowd)}
        for picture, truth in enumerate(truths)
        for box, label, is_crowd in zip(truth.boxes, truth.labels, truth.is_crowd, strict=True)
    ]
    given = [
        record(picture, box, label) | {"score": probability}
        for picture, detections in enumerate(found)
        for box, label, probability in zip(*detections, strict=True)
    ]
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": picture} for picture in range(len(truths))],
        "categories": [{"id": label} for label in range(CLASSES)],
        "annotations": [each | {"id": number} for number, each in enumerate(marked, 1)],
    }
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(given), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map50_95": evaluation.stats[0], "map50": evaluation.stats[1]}


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools(seed):
    generator = np.random.default_rng(seed)
    truths, found = zip(*(random_picture(generator) for _ in range(10)), strict=True)
    pieces = [
        DetectionScores.of(range(CLASSES), truths[part], found[part], 0.5)
        for part in (slice(3), slice(3, None))
    ]
    scores = DetectionScores.joined(pieces)
    assert 0 < scores.map50_95 < scores.map50 < 1
    assert scores.metrics == pytest.approx(cocos_figures(truths, found), abs=1e-12)
    assert scores.measure(np.arange(4, 10)) == pytest.approx(cocos_figures(truths[4:], found[4:]), abs=1e-12)


def test_difficult_objects_count_neither_way():
    boxes = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]], float)
    found = Detections(boxes[[1, 0, 3]], np.zeros(3, int), np.array([0.9, 0.8, 0.6]))
    scores = DetectionScores.of(["cat"], [truth_of(boxes[:3], [0] * 3, difficult=[1, 2])], [found], 0.5)
    assert (scores.map50, scores.support[0], scores.recall[0], scores.precision[0]) == (1, 1, 1, 0.5)


def test_a_perfect_answer_to_a_throng_scores_one():
    boxes = np.arange(300)[:, None] * [10.0, 0, 10, 0] + [0, 0, 8, 8]
    found = Detections(boxes, np.zeros(300, int), np.full(300, 0.9))
    assert DetectionScores.of(["cell"], [truth_of(boxes, [0] * 300)], [found], 0.5).map50_95 == 1
