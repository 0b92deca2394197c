"""`striate train`."""

import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, argument, command, option, pass_obj

from striate.cli import runs
from striate.cli.arguments import (
    PRECISIONS,
    device_option,
    group_option,
    group_pattern_option,
    json_option,
    parse_lengths,
    reading_options,
    threads_option,
    use_hardware,
)
from striate.cli.printing import note, print_json, print_table, show

if TYPE_CHECKING:
    from striate.estimators import Estimator

_SAMPLE_NETWORK = "lenet5"
_count = partial(option, type=int, metavar="N")
_number = partial(option, type=float, metavar="X")


@command()
@argument("source", metavar="[DATA]", required=False)
@option(
    "--task",
    metavar="NAME",
    help="classify, tag, regress, segment, detect or anomaly. By default, the data decides.",
)
@option(
    "--model",
    metavar="NAME",
    help="A network such as lenet5 or resnet20, timm/NAME, or a model file to go on from.",
)
@option(
    "--effort",
    type=Choice(["quick", "normal", "best"]),
    help="Seconds against the last point of accuracy; by default, normal.",
)
@_count("--epochs", help="Passes over the data.")
@_count("--batch-size", help="Samples a step; multiples of 16 are fastest.")
@_number("--lr", help="The peak learning rate.")
@_count("--seed", help="Decides the split, the first weights and the order; 0 by default.")
@option("--out", type=Path, metavar="FOLDER", help="The run folder; by default, a new one in runs/.")
@option("--resume", is_flag=True, help="Continue the run in --out, or the latest on this data.")
@_count("--unfreeze", help="After a trained network's new head, train it all for N epochs.")
@option(
    "--size",
    callback=parse_lengths,
    metavar="64x96",
    help="The size that samples are brought to; one length serves every axis.",
)
@option(
    "--resize",
    type=Choice(["stretch", "crop", "pad", "repeat"]),
    help="How; by default stretch, or repeat for signals of unequal length.",
)
@_number("--shift", help="Shift samples at random by up to this fraction of each side.")
@option(
    "--flip/--no-flip",
    default=None,
    help="Mirror samples left to right. By default, small images are mirrored if that proves safe.",
)
@option(
    "--augment", is_flag=True, default=None, help="Shift, turn, zoom, recolour and erase samples at random."
)
@_number("--weight-decay", help="AdamW's weight decay.")
@_number("--label-smoothing", help="The fraction of each target spread over all classes.")
@option(
    "--class-weight",
    type=Choice(["auto", "balanced", "none"]),
    help="By default, auto: only rare classes weigh more.",
)
@_number("--validation", help="The fraction of the training samples to hold out.")
@option("--test", metavar="DATA", help="Labelled data to score the final model on.")
@_count("--folds", help="Cross-validate in N folds, keeping each group in one.")
@option(
    "--refit/--no-refit",
    default=None,
    help="Once validated, a small set is trained again on all its samples, unless --no-refit.",
)
@_count("--patience", help="Stop after N epochs with no lower validation loss.")
@_number("--time-budget", metavar="SECONDS", help="Fit the schedule into this time.")
@option(
    "--masks",
    type=Choice(["classes", "objects"]),
    help="Whether a mask's values are classes, or number its objects; by default, the masks show which.",
)
@option("--ignore", metavar="VALUE", help="The value or #colour in a mask that says nothing, or none.")
@group_option
@group_pattern_option
@reading_options
@option("--precision", type=PRECISIONS, help="What the steps multiply in; by default, whichever is quicker.")
@threads_option
@device_option
@json_option
@pass_obj
def train(
    typed: list[str],
    /,
    source: str | None,
    out: Path | None,
    threads: int | None,
    device: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Train a model, score it and write a report.

    DATA is class folders of pictures or clips, a table, a log, arrays, IDX files, mnist or fashion-mnist.
    With none, it is a sample of Fashion-MNIST. Whatever you leave out is chosen to suit the data.
    """
    started = time.perf_counter()
    from striate import data, estimators
    from striate.program import cluster

    if given["size"] and len(given["size"]) == 1:  # one length serves every axis
        given["size"] = given["size"][0]
    resume = given["resume"]
    options = {name: value for name, value in given.items() if value is not None}
    defaults = {} if source else {"model": _SAMPLE_NETWORK}
    use_hardware(threads, device)

    with runs.folder_for(source, out, resume=resume) as folder:
        inherited = runs.saved_options(folder) if resume else {}
        options = defaults | inherited | options
        try:
            estimator = estimators.train(source or data.SAMPLE_FOLDER, out=folder, verbose=True, **options)
        except KeyboardInterrupt:
            if cluster.rank() == 0:
                note(runs.after_interruption(folder, typed, has_out=out is not None, has_resume=resume))
            raise
    if cluster.rank() == 0:
        _print_result(estimator, folder, time.perf_counter() - started, as_json=as_json)
        if source is None:
            note(f"Try next: {shlex.join(['striate', 'summary', str(folder)])}")
            note("Or train on your own pictures, with one folder a class: striate train FOLDER")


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
