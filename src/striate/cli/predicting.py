"""`striate evaluate` and `striate predict`."""

import csv
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.cli.arguments import (
    AsJson,
    Device,
    Label,
    Layout,
    ModelFile,
    RowShape,
    Threads,
    lengths,
    use_hardware,
)
from striate.cli.printing import note, print_accuracy, print_classes, print_json
from striate.text import spreadsheet_cell

if TYPE_CHECKING:
    from striate.data import Samples
    from striate.training import Classifier

_PIECE = 512  # samples decoded at once, so that rows appear early and memory stays flat


def open_classifier(model: str, label: str | None, layout: str | None, shape: str | None) -> "Classifier":
    from striate.training import Classifier

    return Classifier.load(model).set_params(label=label, layout=layout, shape=lengths(shape, "--shape"))


def evaluate(
    model: ModelFile,
    source: Annotated[
        str, typer.Argument(metavar="DATA", help="Labelled data. If it has splits, the test split is scored.")
    ],
    label: Label = None,
    layout: Layout = None,
    shape: RowShape = None,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data."""
    from striate import data
    from striate.training.classifier import scores_of
    from striate.training.progress import Terminal

    use_hardware(threads, device)
    classifier, terminal = open_classifier(model, label, layout, shape), Terminal()
    dataset = data.read(source, hints=classifier.input_hints_)
    for line in dataset.describe():
        note(line)
    split, samples = dataset.for_evaluation()
    with terminal.bar("loading") as advance:
        loaded = classifier.predictor_.load(samples, skip=True, progress=advance)
    for sample in loaded.skipped:
        terminal.caution(f"skipped {sample.name}: {sample.reason}")
    scores = scores_of(classifier.predictor_, loaded)
    if as_json:
        print_json(scores.to_json() | {"skipped": len(loaded.skipped)})
    else:
        print_accuracy(scores, split if len(dataset.splits) > 1 else "")
        print_classes(scores)


def predict(
    model: ModelFile,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, clips, folders of them, tables or arrays."),
    ],
    label: Label = None,
    layout: Layout = None,
    shape: RowShape = None,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Label samples, as CSV: input,label,probability."""
    from striate import data

    use_hardware(threads, device)
    classifier = open_classifier(model, label, layout, shape)
    table, failed = csv.writer(sys.stdout, lineterminator="\n"), False
    if not as_json:
        table.writerow(["input", "label", "probability"])
    for samples in data.read_inputs(inputs, hints=classifier.input_hints_):
        for row in _rows(classifier, samples, with_all=as_json):
            if error := row.get("error"):
                failed = True
                note(f"error: {row['input']}: {error}")
            if as_json:
                print_json(row)
            else:
                answer = (f"error: {error}", "") if error else (row["label"], f"{row['probability']:.6f}")
                table.writerow(map(spreadsheet_cell, (row["input"], *answer)))
    if failed:
        raise typer.Exit(1)


def _rows(classifier: "Classifier", samples: "Samples", *, with_all: bool) -> Iterator[dict[str, Any]]:
    import numpy as np

    predictor = classifier.predictor_
    classes = predictor.class_list
    for rows in np.split(np.arange(len(samples)), range(_PIECE, len(samples), _PIECE)):
        loaded = predictor.load(samples.take(rows), skip=True)
        reasons = {sample.row: sample.reason for sample in loaded.skipped}
        answers = iter(np.exp(predictor.log_probabilities(loaded.array)))
        for place, row in enumerate(rows.tolist()):
            result = {"input": samples.name(row), "label": None, "probability": None, "probabilities": None}
            if place in reasons:
                yield result | {"error": reasons[place]}
                continue
            shares = next(answers)
            by_class = dict(zip(map(str, classes), shares.tolist(), strict=True)) if with_all else None
            yield result | {
                "label": classes[shares.argmax()],
                "probability": shares.max(),
                "probabilities": by_class,
            }
