"""`striate evaluate` and `striate predict`."""

import csv
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import FloatRange, argument, command, option

from striate.cli.arguments import (
    MODEL_HELP,
    device_option,
    group_option,
    group_pattern_option,
    hop_option,
    json_option,
    label_option,
    layout_option,
    precision_option,
    reading_options,
    shape_option,
    threads_option,
    use_hardware,
    window_option,
)
from striate.cli.printing import note, print_json, print_table, show
from striate.text import counted, spreadsheet_cell

if TYPE_CHECKING:
    from striate.data import Hints, Samples
    from striate.files import OutputFolder
    from striate.graph import Array
    from striate.predictor import Predictor


@command(epilog=MODEL_HELP)
@argument("model")
@argument("source", metavar="DATA")
@label_option
@group_option
@group_pattern_option
@layout_option
@shape_option
@window_option
@hop_option
@threads_option
@device_option
@precision_option
@json_option
def evaluate(
    model: str,
    source: str,
    label: tuple[str, ...],
    group: str | None,
    group_pattern: str | None,
    layout: str | None,
    shape: str | None,
    window: float | None,
    hop: float | None,
    threads: int | None,
    device: str | None,
    precision: str | None,
    as_json: bool,
) -> None:
    """Score a model on labelled samples that it has not met.

    If DATA has splits, the test split is scored.
    """
    from striate import data, estimators
    from striate.tasks.metrics.sections import group_table
    from striate.training.progress import monitor_for

    use_hardware(threads, device, precision)
    options = reading_options(label, layout, shape) | {"window": window, "hop": hop}
    estimator = estimators.load(model).set_params(**options, group=group, group_pattern=group_pattern)
    predictor, monitor = estimator.predictor_, monitor_for(verbose=True)
    dataset = data.read(source, hints=estimator.input_hints_)
    for line in dataset.describe(classes=False):
        note(line)
    with monitor.bar("loading") as advance:
        split, scores, skipped, warnings = predictor.evaluate(dataset, skip=True, progress=advance)
    for sample in skipped:
        monitor.alert(f"skipped {sample.name}: {sample.reason}")
    if skipped:
        warnings = [f"{counted(len(skipped), 'unreadable sample')} skipped", *warnings]
    for warning in warnings:
        monitor.alert(warning)
    if as_json:
        context = {"task": predictor.task.name, "split": split, "skipped": len(skipped), "warnings": warnings}
        print_json(context | scores.to_json())
        return
    show(*scores.lines(split))
    print_table(scores.table())
    if scores.by_group:
        print_table(group_table(scores))


@command(epilog=MODEL_HELP)
@argument("model")
@argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@option("--out", type=Path, metavar="FOLDER", help="Where to write masks, or pictures with their boxes.")
@option("--min-probability", type=FloatRange(0, 1), metavar="P", help="Leave out what is less likely.")
@label_option
@layout_option
@shape_option
@window_option
@hop_option
@threads_option
@device_option
@precision_option
@json_option
def predict(
    model: str,
    inputs: tuple[str, ...],
    out: Path | None,
    min_probability: float | None,
    label: tuple[str, ...],
    layout: str | None,
    shape: str | None,
    window: float | None,
    hop: float | None,
    threads: int | None,
    device: str | None,
    precision: str | None,
    as_json: bool,
) -> None:
    """Give each sample's label, tags or numbers, as CSV.

    Each INPUT is a picture, a clip, a folder of them, a table or an array file.
    """
    from striate import data, estimators
    from striate.files import OutputFolder

    use_hardware(threads, device, precision)
    estimator = estimators.load(model).set_params(
        **reading_options(label, layout, shape), window=window, hop=hop
    )
    predictor = estimator.predictor_.answering
    if min_probability is not None:
        predictor = replace(predictor, task=predictor.task.with_cut(min_probability))
    folder = OutputFolder(out) if out else None
    predictor.task.written(data.objects([]), [], folder)  # so that a wrong --out is refused at once
    _print_all(predictor, inputs, estimator.input_hints_, folder, as_json=as_json)


@command(epilog=MODEL_HELP)
@argument("model")
@argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@label_option
@layout_option
@shape_option
@window_option
@hop_option
@threads_option
@device_option
@precision_option
@json_option
def embed(
    model: str,
    inputs: tuple[str, ...],
    label: tuple[str, ...],
    layout: str | None,
    shape: str | None,
    window: float | None,
    hop: float | None,
    threads: int | None,
    device: str | None,
    precision: str | None,
    as_json: bool,
) -> None:
    """Give each sample one vector, as CSV, for search or clustering.

    Each INPUT is anything that predict takes.
    """
    from striate import estimators

    use_hardware(threads, device, precision)
    options = reading_options(label, layout, shape)
    estimator = estimators.load(model).set_params(**options, window=window, hop=hop)
    _print_all(estimator.predictor_.embedding, inputs, estimator.input_hints_, None, as_json=as_json)


def _print_all(
    predictor: "Predictor",
    inputs: tuple[str, ...],
    hints: "Hints",
    folder: "OutputFolder | None",
    *,
    as_json: bool,
) -> None:
    from striate import data

    has_failed = False
    if not as_json:
        _print_row([*_place_headings(predictor), *predictor.task.headings])
    for samples in data.read_inputs(inputs, hints=hints):
        for line in samples.notes:
            note(line)
        for piece in _pieces(samples, predictor.samples_at_once):
            has_failed |= _print_answers(predictor, piece, folder, as_json=as_json)
    if has_failed:
        sys.exit(1)


def _pieces(samples: "Samples", size: int) -> Iterator["Samples"]:
    import numpy as np

    for start in range(0, len(samples), size):
        yield samples.take(np.arange(start, min(start + size, len(samples))))


def _print_answers(
    predictor: "Predictor", samples: "Samples", folder: "OutputFolder | None", *, as_json: bool
) -> bool:
    """One row for each sample, in order. Returns whether any could not be answered."""
    predictions, reasons = _predict(predictor, samples)
    task = predictor.task
    answered = [samples.name(row) for row in range(len(samples)) if row not in reasons]
    predictions = task.written(predictions, answered, folder)
    answers: Iterator[Any] = iter(task.records(predictions) if as_json else task.cells(predictions))
    for row in range(len(samples)):
        place = dict.fromkeys(_place_headings(predictor)) | samples.place(row)
        if row in reasons:
            note(f"error: {samples.title(row)}: {reasons[row]}")
            _print_failure(predictor, place, reasons[row], as_json=as_json)
        elif as_json:
            print_json(place | next(answers))
        else:
            _print_row([*_cells(place, predictor), *next(answers)])
    return bool(reasons)


def _predict(predictor: "Predictor", samples: "Samples") -> tuple["Array", dict[int, str]]:
    """The predictions of the samples that have one, and by row the reason why any other has none."""
    loaded = predictor.load(samples, skip=True)
    predictions, reasons = [], {sample.row: sample.reason for sample in loaded.skipped}
    for row, prediction in zip(loaded.kept.tolist(), predictor.each_prediction(loaded.array), strict=True):
        if prediction is None:
            reasons[row] = "its values overflow the network"
        else:
            predictions.append(prediction)
    return predictor.task.stacked(predictions), reasons


def _print_failure(predictor: "Predictor", place: dict[str, Any], reason: str, *, as_json: bool) -> None:
    if as_json:
        print_json({**place, **dict.fromkeys(predictor.task.record_keys), "error": reason})
    else:
        _print_row(
            [*_cells(place, predictor), f"error: {reason}", *("" for _ in predictor.task.headings[1:])]
        )


def _place_headings(predictor: "Predictor") -> list[str]:
    schema = predictor.schema
    if schema is None or not schema.is_log:
        return ["input"]
    return ["input", "start", "end"] if schema.group in (None, "none") else ["input", "start", "end", "group"]


def _cells(place: dict[str, Any], predictor: "Predictor") -> list[str]:
    return ["" if place[heading] is None else str(place[heading]) for heading in _place_headings(predictor)]


def _print_row(cells: list[str]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(spreadsheet_cell, cells))
