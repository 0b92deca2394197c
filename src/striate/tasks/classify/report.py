"""A classifier's part of the report."""

import numpy as np

from striate.report.blocks import GALLERY_SIZE, Caption, Examples, Gallery, Matrix, Row, Section, Table
from striate.tasks.classify.scores import ClassScores
from striate.tasks.metrics.sections import calibration, threshold_curves
from striate.text import percent

_LARGEST_MATRIX = 30  # classes; past that, a list of the commonest confusions says more


def sections(scores: ClassScores, examples: Examples) -> list[Row]:
    lead = "Precision is how often an answer is right; recall, how much of a class is found."
    labels = np.arange(len(scores.classes))
    if len(labels) == 2:  # one curve says it all, and the rarer class is usually the one that is sought
        labels = np.flatnonzero(scores.support == scores.support.min())[-1:]
    return [
        [Section("classes", "Each class", lead, scores.table()), _confusion(scores)],
        [*threshold_curves(scores, labels, "classes"), calibration(scores)],
        [_mistakes(scores, examples)],
    ]


def _confusion(scores: ClassScores) -> Section:
    names = scores.classes
    if len(names) <= _LARGEST_MATRIX:
        lead = "Rows are the true class; columns, the prediction."
        return Section("confusion", "Confusion matrix", lead, Matrix(names, scores.confusion))
    rows = [(names[true], names[predicted], f"{count:,}") for true, predicted, count in scores.confusions]
    return Section("confusion", "Commonest confusions", block=Table(["class", "taken for", "samples"], rows))


def _mistakes(scores: ClassScores, examples: Examples) -> Section:
    wrong = np.flatnonzero(scores.predicted != scores.truth)
    worst = wrong[np.argsort(scores.likelihood[wrong], kind="stable")[:GALLERY_SIZE]]

    def caption(row: int) -> Caption:
        truth, answer = scores.classes[scores.truth[row]], scores.classes[scores.predicted[row]]
        return Caption(str(truth), ", taken for ", str(answer), f" ({percent(scores.confidence[row], 0)})")

    lead = "The true class seemed least likely for these. Some may be mislabelled." if len(worst) else "None."
    gallery = Gallery([(examples(row), caption(row)) for row in worst])
    return Section("mistakes", "Worst mistakes", lead, gallery)
