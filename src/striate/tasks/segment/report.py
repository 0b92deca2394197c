"""A segmenter's part of the report."""

import numpy as np

from striate.graph import Array
from striate.report.blocks import Axis, Caption, Chart, Example, Examples, Gallery, Row, Section, Series
from striate.tasks.metrics import mean_of_known
from striate.tasks.segment.drawing import side_by_side
from striate.tasks.segment.scores import MaskScores
from striate.text import decimal

_CASES_SHOWN = 6


def sections(scores: MaskScores, examples: Examples) -> list[Row]:
    dice = np.array([mean_of_known(row) for row in scores.each_dice])
    ranked = np.argsort(dice, kind="stable")[: np.isfinite(dice).sum()]  # NaN sorts last
    shown = min(_CASES_SHOWN, (len(ranked) + 1) // 2)

    def cases(identifier: str, heading: str, rows: Array) -> Row:
        items = []
        for row in rows.tolist():
            scene, name = examples(row)[:2]
            pair = side_by_side([preview.drawn(scene) for preview in scores.previews[row]])
            items.append((Example(pair, name), Caption(f"Dice {decimal(dice[row])}")))
        return [
            Section(
                identifier,
                heading,
                "First the true mask, then the prediction.",
                Gallery(items, is_large=True),
            )
        ]

    lead = "Precision is how much of what is marked is right; recall, how much of a class is marked."
    points = Series("", np.arange(1, len(ranked) + 1), dice[ranked], "line dots")
    spread = Chart(Axis("samples, the worst first", "whole"), Axis("Dice", span=(0, 1)), [points])
    return [
        [
            Section("classes", "Each class", lead, scores.table()),
            Section("spread", "Each sample", block=spread),
        ],
        cases("worst", "Worst cases", ranked[:shown]),
        cases("best", "Best cases", ranked[::-1][:shown]),
    ]
