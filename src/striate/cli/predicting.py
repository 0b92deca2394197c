"""`striate evaluate`, `predict` and `embed`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import FloatRange, argument, command, option

from striate.cli.arguments import (
    MODEL_HELP,
    device_option,
    group_option,
    group_pattern_option,
    json_option,
    precision_option,
    reading_options,
    threads_option,
    together,
    use_hardware,
)
from striate.cli.printing import note, print_json, print_table, show
from striate.text import spreadsheet_line

if TYPE_CHECKING:
    from striate.data import Hints
    from striate.estimators import Estimator
    from striate.estimators.answers import Answer
    from striate.files import OutputFolder
    from striate.predictor import Predictor

windows_option = option(
    "--windows",
    is_flag=True,
    help="Give an answer for each window of a sound or video, with its start and end. --hop implies this.",
)

hardware_options = together(threads_option, device_option, precision_option)
answering_options = together(reading_options, windows_option, hardware_options, json_option)


def _open(
    model: str, threads: int | None, device: str | None, precision: str | None, **reading: Any
) -> "Estimator":
    """The model's estimator, set to read data as the options say."""
    from striate import estimators

    use_hardware(threads, device, precision)
    return estimators.load(model).set_params(**reading)


@command(epilog=MODEL_HELP)
@argument("model")
@argument("source", metavar="DATA")
@group_option
@group_pattern_option
@reading_options
@hardware_options
@json_option
def evaluate(model: str, source: str, as_json: bool, **options: Any) -> None:
    """Score a model on labelled data.

    If DATA has splits, its test set is scored. Samples that the model was trained on are left out.
    """
    from striate import data
    from striate.tasks.metrics.sections import group_table
    from striate.training.progress import monitor_for

    estimator = _open(model, **options)
    predictor, monitor = estimator.predictor_, monitor_for(verbose=True)
    dataset = data.read(source, hints=estimator.input_hints_)
    for line in dataset.describe(classes=False):
        note(line)
    with monitor.bar("loading") as advance:
        split, scores, skipped, warnings = predictor.evaluate(dataset, skip=True, progress=advance)
    monitor.warn_of_skipped(skipped)
    for warning in warnings:
        monitor.warn(warning)
    if as_json:
        context = {
            "task": predictor.task.name,
            "split": split,
            "skipped": len(skipped),
            "warnings": monitor.warnings,
        }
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
@option(
    "--min-probability",
    type=FloatRange(0, 1),
    metavar="P",
    help="The confidence threshold: leave out detected objects that are less probable.",
)
@answering_options
def predict(
    model: str,
    inputs: tuple[str, ...],
    out: Path | None,
    min_probability: float | None,
    windows: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Predict for new samples, and print the answers as CSV.

    Each INPUT is a picture, a video, a sound, a folder of them, a table, a sensor log or an array file.
    """
    from striate import data
    from striate.files import OutputFolder

    estimator = _open(model, **options)
    predictor = estimator.predictor_.answering
    if min_probability is not None:
        predictor = replace(predictor, task=predictor.task.with_min_probability(min_probability))
    folder = OutputFolder(out) if out else None
    predictor.task.written(data.objects([]), [], folder)  # so that a wrong --out is refused at once
    _print_all(predictor, inputs, estimator.input_hints_, folder, windows=windows, as_json=as_json)


@command(epilog=MODEL_HELP)
@argument("model")
@argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@answering_options
def embed(model: str, inputs: tuple[str, ...], windows: bool, as_json: bool, **options: Any) -> None:
    """Print a feature vector for each sample, for search or clustering.

    Each INPUT is anything that predict takes.
    """
    estimator = _open(model, **options)
    _print_all(
        estimator.predictor_.embedding, inputs, estimator.input_hints_, None, windows=windows, as_json=as_json
    )


def _print_all(
    predictor: "Predictor",
    inputs: tuple[str, ...],
    hints: "Hints",
    folder: "OutputFolder | None",
    *,
    windows: bool,
    as_json: bool,
) -> None:
    from striate import data
    from striate.estimators import answers

    by_window = windows or answers.is_of_logs(predictor) or bool(hints.window or hints.hop)
    if by_window:
        predictor = answers.for_windows(predictor, hints.window, hints.hop)
    places = answers.place_headings(predictor, by_window=by_window)
    has_failed = False
    if not as_json:
        _print_row(places, predictor.task.headings)
    for samples in data.read_inputs(inputs, hints=hints):
        for line in samples.notes:
            note(line)
        for block in answers.answers(predictor, samples, by_window=by_window):
            has_failed |= any(answer.problem for answer in block)
            _print_answers(predictor, block, places, folder, as_json=as_json)
    if has_failed:
        sys.exit(1)


def _print_answers(
    predictor: "Predictor",
    block: list["Answer"],
    places: list[str],
    folder: "OutputFolder | None",
    *,
    as_json: bool,
) -> None:
    """One row for each, in order."""
    from striate.estimators import answers

    for answer in block:
        if answer.problem:
            note(f"error: {answer.title}: {answer.problem}")
    task, answered = predictor.task, [answer.place["input"] for answer in block if not answer.problem]
    predictions = task.written(answers.predictions_of(predictor, block), answered, folder)
    if as_json:
        for record in answers.records(predictor, block, predictions):
            print_json(dict.fromkeys(places) | record)
        return
    rows, blanks = iter(task.cells(predictions)), [""] * (len(task.headings) - 1)
    for answer in block:
        cells = [f"error: {answer.problem}", *blanks] if answer.problem else next(rows)
        _print_row([str(answer.place.get(heading, "")) for heading in places], cells)


def _print_row(place: list[str], cells: list[str]) -> None:
    sys.stdout.write(f"{spreadsheet_line(place)},{spreadsheet_line(cells)}\n")
