"""The scores' spread, and where in the samples the faults were found."""

import numpy as np
from PIL import Image

from striate.data.samples import evenly_spaced
from striate.graph import Array
from striate.report.blocks import Axis, Caption, Chart, Example, Examples, Gallery, Row, Section, Series
from striate.report.canvas import HEAT, cells, colour
from striate.report.outlines import as_picture
from striate.report.pictures import draw_heat
from striate.tasks.anomaly.pixels import enlarged
from striate.tasks.anomaly.scores import AnomalyScores
from striate.tasks.metrics import curves

EXPLAINED_SIZE, _GALLERY_PIXELS = 440, 240
_MOST_OPAQUE = 0.6  # so that the fault itself still shows
_SHOWN = 6  # samples in a gallery
_COLDEST, _HOTTEST = 0.8, 1.25  # scores; the same in every picture, unless its own peak is higher still
_BINS = 30


def sections(scores: AnomalyScores, examples: Examples) -> list[Row]:
    def gallery(identifier: str, heading: str, lead: str, rows: Array) -> Row:
        items = []
        for row in rows.tolist():
            example = examples(row)
            picture = heat_picture(example.sample, scores.maps[row], _GALLERY_PIXELS)
            caption = Caption(scores.kinds[row], remark=f", score {scores.scores[row]:.2f}")
            items.append((Example(np.asarray(picture.convert("RGB")), example.name), caption))
        return [Section(identifier, heading, lead, Gallery(items, is_large=True))] if items else []

    order = np.argsort(-scores.scores, kind="stable")
    truth, alarms = scores.truth[order], scores.predicted[order]
    found = order[truth & alarms]
    found = found[evenly_spaced(len(found), _SHOWN)]
    missed, good = order[truth & ~alarms][::-1][:_SHOWN], order[~truth][:_SHOWN]
    return [
        [Section("kinds", "Each kind", "A score above 1 raises an alarm.", scores.table()), _spread(scores)],
        _roc(scores),
        gallery("found", "Faults found", "From the plainest to the faintest. The fault should glow.", found),
        gallery("missed", "Faults missed", "These had the lowest scores.", missed),
        gallery("strangest", "Strangest good samples", "Some may be faulty after all.", good),
    ]


def heat_picture(sample: Array, scores: Array, size: int) -> Image.Image:
    """A picture keeps its own colours wherever its scores are usual."""
    warmth = (enlarged(scores, sample.shape[:-1]) - _COLDEST).clip(0)
    if sample.ndim != 3:
        return draw_heat(sample, warmth, size=size, least_peak=_HOTTEST - _COLDEST)
    warmth /= max(warmth.max(), _HOTTEST - _COLDEST)
    opacity = _MOST_OPAQUE * np.sqrt(warmth)[..., None]
    return cells((1 - opacity) * np.asarray(as_picture(sample)) + opacity * colour(warmth, HEAT), size)


def _spread(scores: AnomalyScores) -> Section:
    """One score far above the rest would leave them a single bin, so the last takes all beyond it."""
    top = min(scores.scores.max(), 2 * np.quantile(scores.scores, 0.75))
    edges = np.linspace(min(scores.scores.min(), _COLDEST), max(top, _HOTTEST), _BINS + 1)
    series = []
    for name, own in ("good", ~scores.truth), ("faulty", scores.truth):
        if own.any():
            counts, _ = np.histogram(scores.scores[own].clip(max=edges[-1]), edges)
            series.append(Series(name, edges.repeat(2)[1:-1], (counts / own.sum()).repeat(2)))
    threshold = Series("", [1, 1], [0, max(max(each.y) for each in series)], "guide")
    chart = Chart(Axis("score"), Axis("samples", "fraction"), [threshold, *series])
    return Section("scores", "Scores", "The upright line is the threshold.", chart)


def _roc(scores: AnomalyScores) -> Row:
    if "auroc" not in scores.metrics:
        return []
    series = [
        Series("", [0, 1], [0, 1], "guide"),
        Series("every threshold", *curves.roc(scores.truth, scores.scores)),
        Series("this one", [scores.metrics["false_alarm_rate"]], [scores.metrics["recall"]], "dots"),
    ]
    axes = Axis("false alarms", "fraction", (0, 1)), Axis("faults found", "fraction", (0, 1))
    return [Section("roc", "ROC curve", "What another threshold would give.", Chart(*axes, series, "square"))]
