"""`striate train`."""

import re
import shlex
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from striate.cli.arguments import AsJson, Device, Label, Layout, RowShape, Threads, lengths, use_hardware
from striate.cli.printing import note, print_accuracy, print_json
from striate.errors import StriateError

_SAMPLE_NETWORK = "lenet5"


def _count(help: str) -> Any:
    return Option(metavar="N", help=help)


def _number(help: str) -> Any:
    return Option(metavar="X", help=help)


def train(
    source: Annotated[
        str | None,
        Argument(
            metavar="DATA",
            help="Class folders of pictures or clips, a table, arrays, IDX files, mnist or fashion-mnist. "
            "With none, a sample of Fashion-MNIST.",
        ),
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
    size: Annotated[str | None, Option(metavar="64x96", help="The size that samples are brought to.")] = None,
    resize: Annotated[
        Literal["stretch", "crop", "pad"] | None, Option(help="How; by default, stretch.")
    ] = None,
    shift: Annotated[
        float | None, _number("Shift samples at random by up to this share of each side.")
    ] = None,
    flip: Annotated[bool, Option("--flip", help="Mirror samples left to right at random.")] = False,
    weight_decay: Annotated[float | None, _number("AdamW's weight decay.")] = None,
    label_smoothing: Annotated[
        float | None, _number("The share of each target spread over all classes.")
    ] = None,
    class_weight: Annotated[
        Literal["auto", "balanced", "none"] | None,
        Option(help="By default, auto: only rare classes weigh more."),
    ] = None,
    validation: Annotated[float | None, _number("The share of the training samples to hold out.")] = None,
    patience: Annotated[int | None, _count("Stop after N epochs with no lower validation loss.")] = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Fit the schedule into this time.")
    ] = None,
    label: Label = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows alike in this column stay in one split.")
    ] = None,
    layout: Layout = None,
    shape: RowShape = None,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train a classifier, score it and write a report.

    Whatever you leave out is chosen to suit the data.
    """
    started, given = time.perf_counter(), dict(locals())
    from striate import data
    from striate.program import cluster
    from striate.training import Classifier, run_folder

    is_first = cluster.rank() == 0
    use_hardware(threads, device)
    folder = out or cluster.broadcast(_default_folder(source, resume) if is_first else Path())
    classifier = Classifier(None if source else _SAMPLE_NETWORK, out=folder, verbose=True)
    if resume:
        saved = (
            run_folder.saved_settings(folder) if is_first and (folder / run_folder.SETTINGS).exists() else {}
        )
        classifier.set_params(**cluster.broadcast(saved.get("options", {})))
    given |= {"size": lengths(size, "--size"), "shape": lengths(shape, "--shape"), "flip": flip or None}
    classifier.set_params(
        **{name: given[name] for name in classifier.get_params() if given.get(name) is not None}
    )

    try:
        classifier.fit(data.SAMPLE_FOLDER if source is None else source)
    except KeyboardInterrupt:
        if is_first:
            again = shlex.join(
                ["striate", "train", *filter(None, [source]), "--out", str(folder), "--resume"]
            )
            note(
                f"interrupted; to continue: {again}"
                if (folder / run_folder.SETTINGS).exists()
                else "interrupted"
            )
        raise
    scores, saved_model = classifier.scores_, folder / run_folder.MODEL
    if not is_first or scores is None:
        return
    if as_json:
        figures = {
            name: value for name, value in scores.to_json().items() if name not in ("classes", "confusion")
        }
        paths = {"model": str(saved_model), "report": str(folder / run_folder.REPORT)}
        print_json({**paths, "split": classifier.split_, **figures, "seconds": time.perf_counter() - started})
    else:
        print_accuracy(scores, classifier.split_ or "")
        print(f"model: {saved_model}\nreport: {folder / run_folder.REPORT}")
    if source is None:
        note(f"\nTry next: {shlex.join(['striate', 'summary', str(saved_model)])}")
        note("Or train on your own pictures, with one folder a class: striate train FOLDER")


def _default_folder(source: str | None, resume: bool) -> Path:
    """runs/NAME-1, runs/NAME-2 and so on: the next one, or the latest to resume."""
    import platformdirs

    runs = Path("runs")
    if source and runs.resolve().is_relative_to(Path(source).resolve()):  # never among the user's data
        runs = platformdirs.user_data_path("striate") / "runs"
    name = re.sub(r"[^\w-]+", "-", Path(source).resolve().stem) if source else "sample"
    numbers = [path.name.removeprefix(f"{name}-") for path in runs.glob(f"{name}-*")]
    latest = max((int(number) for number in numbers if number.isdecimal()), default=0)
    if resume and not latest:
        raise StriateError(f"{runs} holds no run on this data to resume; name the run's folder with --out")
    return runs / f"{name}-{latest + (not resume)}"
