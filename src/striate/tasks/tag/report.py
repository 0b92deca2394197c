"""A tagger's part of the report."""

import numpy as np

from striate.graph import Array
from striate.report.blocks import GALLERY_SIZE, Caption, Examples, Gallery, Row, Section
from striate.tasks.metrics.sections import calibration, threshold_curves
from striate.tasks.tag.scores import TagScores
from striate.text import listed


def sections(scores: TagScores, examples: Examples) -> list[Row]:
    lead = (
        "Precision is how often a tag is right when it is given; recall, how often it is found. "
        "The baseline is the average precision of a guess."
    )
    return [
        [Section("tags", "Each tag", lead, scores.table())],
        [*threshold_curves(scores, np.arange(len(scores.tags)), "tags"), calibration(scores)],
        [_mistakes(scores, examples)],
    ]


def _mistakes(scores: TagScores, examples: Examples) -> Section:
    is_wrong = scores.predicted != scores.truth
    errors = np.where(is_wrong, abs(scores.probabilities - scores.truth), 0).sum(1)
    wrong = np.flatnonzero(is_wrong.any(1))
    worst = wrong[np.argsort(-errors[wrong], kind="stable")[:GALLERY_SIZE]]

    def named(has: Array) -> str:
        return listed([str(scores.tags[tag]) for tag in np.flatnonzero(has)]) or "no tag"

    items = [
        (examples(row), Caption(named(scores.truth[row]), ", taken for ", named(scores.predicted[row])))
        for row in worst
    ]
    lead = "The model was surest of its wrong tags for these. Some may be mislabelled." if items else "None."
    return Section("mistakes", "Worst mistakes", lead, Gallery(items))
