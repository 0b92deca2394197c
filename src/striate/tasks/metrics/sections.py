"""The parts of a report that several tasks share."""

import math
from collections.abc import Sequence

import numpy as np

from striate.graph import Array
from striate.report.blocks import Axis, Chart, Figure, Row, Section, Series, Table
from striate.tasks.metrics import curves
from striate.tasks.metrics.labels import LabelScores
from striate.tasks.metrics.scores import Scores, mean_of_known
from striate.text import decimal, percent, sentence, short_path

_MOST_CURVES = 10  # more cannot be told apart
_DIAGONAL = Series("", [0, 1], [0, 1], "guide")


def headline(scores: Scores, split: str) -> Row:
    """The main metric, its baseline, and then the others."""

    def card(key: str, *remarks: str) -> Section:
        metric = scores.METRICS[key]
        lines = [*remarks, sentence(scores.describe_interval(key)), metric.meaning]
        return Section(key, sentence(metric.title), block=Figure(metric.format(scores.metrics[key]), lines))

    first, *others = scores.METRICS
    baseline = Figure(scores.METRICS[first].format(scores.baseline), [sentence(scores.BASELINE)])
    return [
        card(first, f"On {scores.describe_samples(split)}"),
        Section("baseline", "Baseline", block=baseline),
        *map(card, others),
    ]


def groups(scores: Scores) -> Row:
    if not scores.by_group:
        return []
    lead = "The samples of one group are not independent, so the intervals resample whole groups."
    return [Section("groups", "Each group", lead, group_table(scores))]


def group_table(scores: Scores) -> Table:
    rows = [
        (short_path(group), *_formatted(scores, metrics), f"{count:,}")
        for group, count, metrics in scores.by_group
    ]
    return Table(["group", *_titles(scores), "samples"], rows)


def folds(results: Sequence[Scores]) -> Row:
    if not results:
        return []
    lead = "Each fold was scored by a model that was trained on the others."
    return [Section("folds", "Cross-validation", lead, fold_table(results))]


def fold_table(results: Sequence[Scores]) -> Table:
    pooled = Scores.joined(results)
    named = {str(number): scores for number, scores in enumerate(results, 1)} | {"all": pooled}
    rows = [(name, *_formatted(x, x.metrics), f"{x.samples:,}") for name, x in named.items()]
    ranges = [
        "{} to {}".format(*map(metric.format, pooled.intervals[key]))
        for key, metric in pooled.METRICS.items()
    ]
    return Table(["fold", *_titles(pooled), "samples"], [*rows, ("95% interval", *ranges, "")])


def _titles(scores: Scores) -> list[str]:
    return [metric.title for metric in scores.METRICS.values()]


def _formatted(scores: Scores, metrics: dict[str, float]) -> list[str]:
    return [metric.format(metrics[key]) for key, metric in scores.METRICS.items()]


def threshold_curves(scores: LabelScores, labels: Array, plural: str) -> Row:
    """ROC and precision-recall curves for these labels, or for the weakest of them."""
    defined = [label for label in labels.tolist() if not math.isnan(scores.roc_auc[label])]
    shown = sorted(sorted(defined, key=lambda label: scores.average_precision[label])[:_MOST_CURVES])
    if not shown:
        return []
    roc_lines, precision_lines = [], []
    for label in shown:
        name, evidence = scores.names[label], scores.evidence(label)
        assert evidence is not None  # it has an area
        precision, recall, _ = curves.precision_recall(*evidence)
        roc_lines.append(Series(f"{name} ({decimal(scores.roc_auc[label])})", *curves.roc(*evidence)))
        # Each precision holds from the recall before it, as the area counts it.
        steps = np.r_[0, recall].repeat(2)[1:-1], precision.repeat(2)
        precision_lines.append(Series(f"{name} ({decimal(scores.average_precision[label])})", *steps))

    def lead(areas: Array, chance: float) -> str:
        area = "Mean area" if len(defined) > 1 else "Area"
        text = f"{area} {decimal(mean_of_known(areas[defined]))}; chance gives {decimal(chance)}."
        return f"{text} These are the {len(shown)} weakest {plural}." if len(shown) < len(defined) else text

    prevalence = float(scores.support[defined].mean()) / scores.samples
    roc = _unit_square("false positive rate", "true positive rate", [_DIAGONAL, *roc_lines])
    guide = Series("", [0, 1], [prevalence, prevalence], "guide")
    precision_recall = _unit_square("recall", "precision", [guide, *precision_lines])
    roc_lead, precision_lead = lead(scores.roc_auc, 0.5), lead(scores.average_precision, prevalence)
    return [
        Section("roc", "ROC curves", roc_lead, roc),
        Section("precision-recall", "Precision and recall", precision_lead, precision_recall),
    ]


def calibration(scores: LabelScores) -> Section:
    probability, frequency, _ = scores.reliability
    points = Series("below the diagonal is too sure", probability, frequency, "line dots")
    lead = f"Off by {percent(scores.calibration_error)} on average."
    chart = _unit_square("probability given", "how often it came true", [_DIAGONAL, points])
    return Section("calibration", "Calibration", lead, chart)


def _unit_square(x: str, y: str, series: Sequence[Series]) -> Chart:
    return Chart(Axis(x, "fraction", (0, 1)), Axis(y, "fraction", (0, 1)), series, "square")
