"""`striate train`."""

import shlex
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, Command, Context, HelpFormatter, Option, argument, command, option, pass_obj

from striate.cli import runs
from striate.cli.arguments import (
    PRECISIONS,
    device_option,
    group_option,
    group_pattern_option,
    join_repeats,
    json_option,
    parse_lengths,
    reading_options,
    threads_option,
    use_hardware,
)
from striate.cli.printing import note, print_json, print_table, show

if TYPE_CHECKING:
    from striate.estimators import Estimator

_DEMO_NETWORK = "lenet5"
_count = partial(option, type=int, metavar="N")
_number = partial(option, type=float, metavar="X")
# The headings in --help, by the option that each stands above.
_HEADINGS = {
    "task": "Main options",
    "epochs": "Optimisation",
    "weight_decay": "Regularisation and augmentation",
    "validation": "Validation",
    "label": "Reading the data",
    "precision": "Other options",
}


class _CommandWithHeadings(Command):
    def format_options(self, context: Context, formatter: HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = ""
        for parameter in self.get_params(context):
            heading = _HEADINGS.get(str(parameter.name), heading)
            if isinstance(parameter, Option) and (row := parameter.get_help_record(context)):
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


@command(cls=_CommandWithHeadings)
@argument("source", metavar="[DATA]", required=False)
@option(
    "--task",
    metavar="NAME",
    help="classify, tag, regress, segment, detect or anomaly. By default it is inferred from the labels.",
)
@option(
    "--model",
    metavar="NAME",
    help="A network such as lenet5 or resnet20, pretrained weights as timm/NAME, "
    "or a model file or run folder to continue from.",
)
@option(
    "--effort",
    type=Choice(["quick", "normal", "best"]),
    help="More effort takes longer and is usually more accurate. The default is normal.",
)
@option("--out", type=Path, metavar="FOLDER", help="The run folder. The default is a new one in runs/.")
@option("--resume", is_flag=True, help="Continue the interrupted run in --out, or the latest on this data.")
@_count("--epochs", help="The number of passes over the training set.")
@_count("--batch-size", help="The number of samples in a step. Multiples of 16 are fastest.")
@_number("--lr", help="The peak learning rate.")
@_count("--unfreeze", help="Also train a pretrained backbone, for N epochs. 0 keeps it frozen.")
@_count("--patience", help="Stop early, after N epochs with no lower validation loss.")
@_number("--time-budget", metavar="SECONDS", help="Shorten the schedule so that its steps take this long.")
@_count("--seed", help="The random seed of the split, the initial weights and the order. The default is 0.")
@_number("--weight-decay", help="AdamW's weight decay.")
@_number("--label-smoothing", help="The fraction of each target that is spread over all classes.")
@option(
    "--class-weight",
    type=Choice(["auto", "balanced", "none"]),
    help="Class weights for imbalanced data. auto, the default, raises only those of rare classes. "
    "balanced gives every class the same total weight.",
)
@_number("--shift", help="Shift samples at random, by up to this fraction of each side.")
@option(
    "--flip/--no-flip",
    default=None,
    help="Mirror samples left to right at random. By default, small images are mirrored if a trial shows "
    "that it does no harm.",
)
@option(
    "--augment", is_flag=True, default=None, help="Shift, rotate, zoom, recolour and erase samples at random."
)
@_number("--validation", help="The fraction of the training samples to hold out as a validation set.")
@option("--test", metavar="DATA", help="A labelled test set, on which to score the final model.")
@_count("--folds", help="Cross-validate in N folds, and then train on all the samples.")
@option(
    "--refit/--no-refit",
    default=None,
    help="After validating a small data set, train again on all of it. This is the default.",
)
@option(
    "--good",
    multiple=True,
    callback=join_repeats,
    metavar="LABEL",
    help="With --task anomaly, the label or folder of the good samples. Commas separate several.",
)
@group_option
@group_pattern_option
@reading_options
@option("--class-names", metavar="A,B,C", help="Names for the labels 0, 1, 2 and so on.")
@option(
    "--size",
    callback=parse_lengths,
    metavar="64x96",
    help="Resize samples to this height and width. A single number sets every axis.",
)
@option(
    "--resize",
    type=Choice(["stretch", "crop", "pad", "repeat"]),
    help="How to fit samples to that size. The default is stretch, or repeat for signals of unequal length.",
)
@option(
    "--masks",
    type=Choice(["classes", "objects"]),
    help="Whether a segmentation mask's values are classes, or number its objects. "
    "By default this is inferred.",
)
@option("--ignore", metavar="VALUE", help="The value or #colour of a mask's unlabelled pixels, or none.")
@option(
    "--precision", type=PRECISIONS, help="The number format of products. The default is whichever is faster."
)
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

    DATA is a folder with one subfolder for each class, a folder of pictures with masks or boxes, a table,
    a sensor log, an array file, or the name mnist or fashion-mnist. With no DATA, it runs a demo on a sample
    of Fashion-MNIST. Any option that you leave out is chosen to suit the data.
    """
    started = time.perf_counter()
    from striate import data, estimators
    from striate.program import cluster

    if given["size"] and len(given["size"]) == 1:  # one length serves every axis
        given["size"] = given["size"][0]
    resume = given["resume"]
    options = {name: value for name, value in given.items() if value is not None}
    defaults = {} if source else {"model": _DEMO_NETWORK, "class_names": data.SAMPLE_CLASSES}
    use_hardware(threads, device)

    with runs.folder_for(source, out, resume=resume) as folder:
        inherited = runs.saved_options(folder) if resume else {}
        options = (inherited or defaults) | options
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
            note("Or train on your own pictures, with one subfolder for each class: striate train FOLDER")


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
