"""`striate train`."""

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from striate.cli import runs
from striate.cli.arguments import (
    AsJson,
    Device,
    Group,
    GroupPattern,
    Label,
    Layout,
    RowShape,
    Threads,
    lengths,
    reading_options,
    use_hardware,
)
from striate.cli.printing import note, print_json, print_table, show

if TYPE_CHECKING:
    from striate.estimators import Estimator

_SAMPLE_NETWORK = "lenet5"
_NOT_OPTIONS = ("source", "out", "threads", "device", "as_json")  # the rest go to the estimator as they are


def _count(help: str) -> Any:
    return Option(metavar="N", help=help)


def _number(help: str) -> Any:
    return Option(metavar="X", help=help)


def train(
    context: Context,
    source: Annotated[
        str | None,
        Argument(
            metavar="DATA",
            help="Class folders of pictures or clips, a table, arrays, IDX files, mnist or fashion-mnist. "
            "With none, a sample of Fashion-MNIST.",
        ),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="classify, tag or regress. By default, the labels decide.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A network such as lenet5 or resnet20, timm/NAME, or a model file to go on from.",
        ),
    ] = None,
    epochs: Annotated[int | None, _count("Passes over the data.")] = None,
    batch_size: Annotated[int | None, _count("Samples a step; multiples of 16 are fastest.")] = None,
    lr: Annotated[float | None, _number("The peak learning rate.")] = None,
    seed: Annotated[
        int | None, _count("Decides the split, the first weights and the order; 0 by default.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="The run folder; by default, a new one in runs/.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in --out, or the latest on this data.")
    ] = False,
    unfreeze: Annotated[
        int | None, _count("After a trained network's new head, train it all for N epochs.")
    ] = None,
    size: Annotated[
        str | None,
        Option(metavar="64x96", help="The size that samples are brought to; one length serves every axis."),
    ] = None,
    resize: Annotated[
        Literal["stretch", "crop", "pad"] | None, Option(help="How; by default, stretch.")
    ] = None,
    shift: Annotated[
        float | None, _number("Shift samples at random by up to this fraction of each side.")
    ] = None,
    flip: Annotated[bool, Option("--flip", help="Mirror samples left to right at random.")] = False,
    augment: Annotated[
        bool, Option("--augment", help="Shift, turn, zoom, recolour and erase samples at random.")
    ] = False,
    weight_decay: Annotated[float | None, _number("AdamW's weight decay.")] = None,
    label_smoothing: Annotated[
        float | None, _number("The fraction of each target spread over all classes.")
    ] = None,
    class_weight: Annotated[
        Literal["auto", "balanced", "none"] | None,
        Option(help="By default, auto: only rare classes weigh more."),
    ] = None,
    validation: Annotated[float | None, _number("The fraction of the training samples to hold out.")] = None,
    test: Annotated[
        str | None, Option(metavar="DATA", help="Labelled data to score the final model on.")
    ] = None,
    folds: Annotated[int | None, _count("Cross-validate in N folds, keeping each group in one.")] = None,
    patience: Annotated[int | None, _count("Stop after N epochs with no lower validation loss.")] = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Fit the schedule into this time.")
    ] = None,
    label: Label = None,
    group: Group = None,
    group_pattern: GroupPattern = None,
    layout: Layout = None,
    shape: RowShape = None,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train a model, score it and write a report.

    Whatever you leave out is chosen to suit the data.
    """
    started = time.perf_counter()
    from striate import data, estimators
    from striate.program import cluster

    given = context.params | reading_options(label, layout, shape, group, group_pattern)
    given |= {"size": _size(size), "flip": flip or None, "augment": augment or None}
    options = {name: value for name, value in given.items() if name not in _NOT_OPTIONS and value is not None}
    defaults = {} if source else {"model": _SAMPLE_NETWORK}
    use_hardware(threads, device)

    with runs.folder_for(source, out, resume=resume) as folder:
        inherited = runs.saved_options(folder) if resume else {}
        options = defaults | inherited | options
        try:
            estimator = estimators.train(source or data.SAMPLE_FOLDER, out=folder, verbose=True, **options)
        except KeyboardInterrupt:
            if cluster.rank() == 0:
                note(runs.after_interruption(folder, context.obj, has_out=out is not None, has_resume=resume))
            raise
    if cluster.rank() == 0:
        _print_result(estimator, folder, time.perf_counter() - started, as_json=as_json)
        if source is None:
            note(f"Try next: {shlex.join(['striate', 'summary', str(folder)])}")
            note("Or train on your own pictures, with one folder a class: striate train FOLDER")


def _size(text: str | None) -> Any:
    """One length, for every axis, or else one an axis."""
    size = lengths(text, "--size")
    return size[0] if size and len(size) == 1 else size


def _print_result(estimator: "Estimator", folder: Path, seconds: float, *, as_json: bool) -> None:
    from striate.tasks.metrics.sections import fold_table
    from striate.training import run_folder
    from striate.training.reporting import cross_validation

    scores, split, folds = estimator.scores_, estimator.split_, estimator.folds_
    assert scores and split  # a run with a folder is always scored
    paths = {"model": str(folder / run_folder.MODEL), "report": str(folder / run_folder.REPORT)}
    if as_json:
        context = {"task": estimator.predictor_.task.name, "split": split, "warnings": estimator.warnings_}
        print_json(paths | context | scores.summary() | cross_validation(folds) | {"seconds": seconds})
        return
    if folds:
        print_table(fold_table(folds))
    show(*scores.lines(split), *(f"{name}: {path}" for name, path in paths.items()))
