"""A regressor's part of the report."""

import numpy as np

from striate.report.blocks import GALLERY_SIZE, Axis, Caption, Chart, Examples, Gallery, Row, Section, Series
from striate.tasks.regress.scores import NumberScores
from striate.text import decimal, number

_MOST_CHARTED = 6  # columns


def sections(scores: NumberScores, examples: Examples) -> list[Row]:
    lead = "The baseline is the RMSE of always answering the mean. A positive bias is answering too high."
    weakest = np.argsort(scores.r2, kind="stable")[:_MOST_CHARTED]
    if len(weakest) < len(scores.columns):
        lead += f" The {len(weakest)} columns with the lowest R² are drawn below."
    return [
        [Section("columns", "Each column", lead, scores.table())],
        *(_charts(scores, column) for column in sorted(weakest)),
        [_worst(scores, examples)],
    ]


def _charts(scores: NumberScores, column: int) -> Row:
    name, truth, predicted = scores.columns[column], scores.truth[:, column], scores.predicted[:, column]
    span = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    fit = Chart(
        Axis("true", span=span),
        Axis("predicted", span=span),
        [Series("", span, span, "guide"), Series("", truth, predicted, "dots")],
        "square",
    )
    residuals = Chart(
        Axis("predicted", span=span),
        Axis("predicted less true"),
        [Series("", span, [0, 0], "guide"), Series("", predicted, predicted - truth, "dots")],
        "square",
    )
    figures = f"RMSE {number(scores.rmse[column])}, R² {decimal(scores.r2[column])}."
    return [
        Section(f"predicted-{column}", f"{name}: predicted against true", figures, fit),
        Section(f"residuals-{column}", f"{name}: residuals", "A good fit leaves no pattern.", residuals),
    ]


def _worst(scores: NumberScores, examples: Examples) -> Section:
    """Columns may have different units, so each residual is measured against its column's spread."""
    spread = scores.truth.std(0)
    sizes = abs(scores.residuals) / np.where(spread > 0, spread, 1)

    def caption(row: int) -> Caption:
        column = sizes[row].argmax()
        truth = f"{scores.columns[column]} {number(scores.truth[row, column])}"
        return Caption(truth, ", taken for ", number(scores.predicted[row, column]))

    worst = np.argsort(-sizes.max(1), kind="stable")[:GALLERY_SIZE]
    gallery = Gallery([(examples(row), caption(row)) for row in worst])
    return Section("mistakes", "Worst residuals", "Some of these may be mislabelled.", gallery)
