"""The run's `scores.json` and `report.html`. The task gives its own sections; these are the rest."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from striate.report import html
from striate.report.blocks import (
    GALLERY_SIZE,
    Axis,
    Bullets,
    Caption,
    Chart,
    Example,
    Gallery,
    Row,
    Section,
    Series,
    Table,
)
from striate.report.timeline import timeline
from striate.tasks import Task
from striate.tasks.metrics import Scores, sections
from striate.text import counted, duration, json_text, percent, sentence, short_path
from striate.training import run_folder
from striate.training.findings import Findings
from striate.training.options import Record
from striate.training.part import Part
from striate.training.unfamiliar import Judged

_Examples = Callable[[Part, int], Example]

_MEASURE_AXES = {
    "map50": Axis("mAP50"),
    "accuracy": Axis("accuracy", "fraction"),
    "mae": Axis("mean absolute error"),
}


def write(run: run_folder.Run, findings: Findings) -> None:
    document = {
        "task": findings.task.name,
        "split": findings.split,
        **findings.scores.to_json(),
        **cross_validation(findings.folds),
        "warnings": findings.warnings,
    }
    run.write(run_folder.SCORES, json_text(document))
    run.write(run_folder.REPORT, _page(findings))


def cross_validation(folds: Sequence[Scores]) -> dict[str, Any]:
    """For JSON: the figures of each fold, and of all their samples together."""
    if not folds:
        return {}
    return {"folds": [fold.summary() for fold in folds], "cross_validation": Scores.joined(folds).summary()}


def _page(findings: Findings) -> str:
    task, scores, warnings = findings.task, findings.scores, findings.warnings
    example = partial(_example, findings.sound_rate)
    rows = [
        sections.headline(scores, findings.split),
        [Section("cautions", "Take care", block=Bullets(warnings))] if warnings else [],
        _curves(findings.history, task.measure),
        _timeline(findings),
        *task.sections(scores, partial(example, findings.scored)),
        [_unfamiliar(findings.judged, task, example)] if findings.judged else [],
        [*sections.groups(scores), *sections.folds(findings.folds)],
        [_samples(findings.training, task, example)],
        _left_out(findings),
    ]
    longest = max((record["seconds"] for record in findings.history), default=0)
    return html.render(findings.title, findings.facts | {"longest epoch": duration(longest)}, rows)


def _curves(history: list[Record], measure: str) -> Row:
    def chart(key: str, axis: Axis) -> Section:
        epochs = range(1, len(history) + 1)
        series = [
            Series("training", epochs, [record.get(key, math.nan) for record in history]),
            Series("validation", epochs, [record.get(f"validation_{key}", math.nan) for record in history]),
        ]
        lines = Chart(Axis("epoch", "whole"), axis, series)
        return Section(f"{key}-curves", f"{sentence(axis.title)} by epoch", block=lines)

    if len(history) < 2:
        return []
    return [chart(measure, _MEASURE_AXES.get(measure, Axis(measure))), chart("loss", Axis("loss"))]


def _timeline(findings: Findings) -> Row:
    part, spans = findings.scored, findings.scored.spans
    if spans is None or not findings.answers:
        return []

    def name(place: int) -> str:
        file, subjects = short_path(part.loaded.name(part.rows[place])), part.loaded.subjects
        return file if subjects is None else f"{file}, group {subjects[part.rows[place]]}"

    lead = f"The longest recordings, and those with the most mistakes. Only {findings.split} windows show."
    return [
        Section(
            "timeline",
            "Along the time line",
            lead,
            timeline(spans, name, findings.answers, findings.channels),
        )
    ]


def _example(sound_rate: float | None, part: Part, place: int) -> Example:
    row = part.rows[place]
    name = short_path(part.loaded.title(row))
    return Example(part.samples[row], f"sample {name}" if part.loaded.names is None else name, sound_rate)


def _samples(part: Part, task: Task, example: _Examples) -> Section:
    """One from each stratum in turn, so that every kind of target shows."""
    truth = part.truth
    strata = task.strata(truth)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)[:GALLERY_SIZE]]
    in_turn = [places[turn] for turn in range(GALLERY_SIZE) for places in members if turn < len(places)]
    chosen = in_turn[:GALLERY_SIZE]
    captions = task.captions(truth[chosen])
    items = []
    for place, text in zip(chosen, captions, strict=True):
        plain = example(part, place)
        items.append((plain._replace(sample=task.pictured(plain.sample, truth[place])), Caption(text)))
    lead = "Training samples after resizing. If what matters cannot be seen here, try a larger size."
    return Section("samples", "What the network sees", lead, Gallery(items))


def _unfamiliar(judged: Judged, task: Task, example: _Examples) -> Section:
    split, part, novelties = judged
    strangest = np.argsort(-novelties, kind="stable")[:GALLERY_SIZE]
    captions = task.captions(part.truth[strangest])
    items = [
        (example(part, place), Caption(text, remark=f", novelty {novelties[place]:.2f}"))
        for place, text in zip(strangest, captions, strict=True)
    ]
    lead = (
        "A sample is familiar up to a novelty of 1, which is set to pass 95% of new samples like those in "
        f"training. It passes {percent((novelties <= 1).mean())} of {counted(len(part), f'{split} sample')}. "
        "These are the strangest of them."
    )
    return Section("unfamiliar", "Unfamiliar samples", lead, Gallery(items))


def _left_out(findings: Findings) -> Row:
    def listing(identifier: str, heading: str, columns: list[str], rows: Sequence[Sequence[str]]) -> Section:
        if not rows:
            return Section(identifier, heading, "None.")
        return Section(identifier, heading, block=Table(columns, rows, "words"))

    skipped = [(short_path(sample.name), sample.reason) for sample in findings.skipped]
    copies = [(short_path(a), here, short_path(b), there) for a, here, b, there in findings.dropped]
    return [
        listing("skipped", "Skipped samples", ["sample", "why"], skipped),
        listing("duplicates", "Copies dropped", ["sample", "split", "copy of", "split"], copies),
    ]
