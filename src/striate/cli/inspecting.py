"""`striate summary`, `filter`, `explain` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, IntRange, argument, command, option

from striate.cli.arguments import (
    MODEL_HELP,
    array_and_table_options,
    json_option,
    parse_lengths,
    prepare_output,
)
from striate.cli.printing import note, print_json, show
from striate.errors import StriateError
from striate.text import short_path

if TYPE_CHECKING:
    from striate.data import Loaded, Samples
    from striate.graph import Array
    from striate.predictor import Predictor
    from striate.report.blocks import Timeline

_NEIGHBOURS = 500  # windows on each side of the one that is explained


@command()
@argument("model", metavar="NAME-OR-MODEL")
@option(
    "--input",
    "shape",
    callback=parse_lengths,
    metavar="32x32x1",
    help="The input's shape, with the channels last. The default is the network's own.",
)
@option(
    "--classes",
    type=int,
    metavar="N",
    help="The number of classes of a named network. The default is 10, or 1000 for resnet18 and resnet50.",
)
@json_option
def summary(model: str, shape: tuple[int, ...] | None, classes: int | None, as_json: bool) -> None:
    """List each layer's shape, weights and receptive field.

    NAME-OR-MODEL is a network's name, a model or ONNX file, or timm/NAME.
    """
    import striate as st
    from striate.predictor import Predictor, open_model
    from striate.training.networks import is_network_name

    if is_network_name(model):
        shape = shape or st.zoo.usual_input(model)
        count = st.zoo.architecture(model).usual_classes if classes is None else classes
        network = st.Model(st.zoo.network(model, shape, count), shape)
    elif model.lower().endswith(".onnx"):
        network = st.from_onnx(model, input_shape=shape)
    else:
        opened = open_model(model, None if shape is None else shape[:-1])
        network = opened.model if isinstance(opened, Predictor) else opened
        if classes not in (None, network.output_shape[-1]):
            raise StriateError(f"{model} has its own outputs, {network!r}; leave out --classes")
    table = network.summary(shape)
    if as_json:
        print_json(table.to_dict())
    else:
        show(*str(table).split("\n"))


@command()
@argument("image", type=Path)
@option("--out", type=Path, required=True, metavar="FILE", help="The picture to write, such as edges.png.")
@option(
    "--kernel",
    default="sobel-x",
    show_default=True,
    metavar="NAME",
    help="Such as sobel-x, sobel-y, vertical, laplacian, gaussian or gabor.",
)
@option("--stride", type=IntRange(1), default=1, show_default=True, metavar="N", help="The step, in pixels.")
@option(
    "--padding", default="valid", show_default=True, metavar="P", help="valid, same, or a number of pixels."
)
@option(
    "--padding-mode",
    type=Choice(["zeros", "reflect", "replicate", "circular"]),
    default="zeros",
    show_default=True,
    help="How to fill the padding.",
)
def filter(image: Path, out: Path, kernel: str, stride: int, padding: str, padding_mode: str) -> None:
    """Run a hand-designed filter over a picture."""
    from PIL import Image

    from striate import data, zoo
    from striate.files import replacing

    kind = Image.registered_extensions().get(out.suffix.lower())
    if kind not in Image.SAVE:
        raise StriateError(f"--out needs a picture's suffix, such as .png, and {out.name} has none")
    samples = data.read([image]).splits["train"]
    (pixels,) = data.load(samples, data.Preprocessing(data.survey(samples).shape)).array
    border = int(padding) if padding.isdecimal() else padding
    picture = zoo.filter_image(pixels, kernel, stride=stride, padding=border, padding_mode=padding_mode)
    prepare_output(out, [image])
    with replacing(out) as temporary:
        picture.save(temporary, kind)
    show(out)


@command(epilog=MODEL_HELP)
@argument("model")
@argument("source", metavar="INPUT")
@option(
    "--out", type=Path, required=True, metavar="FOLDER", help="Where to write index.html and its pictures."
)
@option(
    "--row",
    type=IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="Which sample or window to explain, from 1, if the input holds several.",
)
@option(
    "--target", metavar="NAME", help="The class, tag or column to explain. The default is the predicted one."
)
@option(
    "--layer",
    metavar="PATH",
    help="The layer for Grad-CAM, as summary names it. The default is the last convolutional stage.",
)
@array_and_table_options
def explain(
    model: str, source: str, out: Path, row: int, target: str | None, layer: str | None, **reading: Any
) -> None:
    """Draw a model's filters, feature maps, saliency and Grad-CAM.

    INPUT is a picture, a video, a sound, a table, a sensor log or an array file.
    """
    from striate import data, estimators
    from striate.explain import write
    from striate.tasks.task import Question

    estimator = estimators.load(model).set_params(**reading)
    (samples,) = data.read_inputs([source], hints=estimator.input_hints_)
    predictor = estimator.predictor_
    loaded, place = _around(predictor, samples, row - 1, source)
    predictions = predictor.predictions(loaded.array)
    question = Question(
        predictor.model, predictor.preprocessing, loaded.array[place], predictions[place], target
    )
    subject = predictor.task.explanation(question)
    files = write(
        subject.model,
        subject.sample,
        out,
        target=subject.target,
        layer=layer,
        title=subject.title,
        answers=subject.answers,
        rate=predictor.preprocessing.rate if predictor.preprocessing.is_sound else None,
        timeline=_timeline(predictor, loaded, predictions, place),
        keep=[source, model],
    )
    show(files[0])


def _around(predictor: "Predictor", samples: "Samples", row: int, source: str) -> tuple["Loaded", int]:
    """The sample in `row`, with its neighbours if it is a window, and its place among them."""
    import numpy as np

    if len(samples) == 1 and samples.spans is None:  # one recording, which may be many windows
        loaded = predictor.load(samples)
        _check_row(row, len(loaded), source)
        return loaded, row
    _check_row(row, len(samples), source)
    loaded = predictor.load(samples.take(np.array([row])))
    if samples.spans is None:
        return loaded, 0
    near = np.flatnonzero(samples.spans.recording == samples.spans.recording[row])
    near = near[np.abs(near - row) <= _NEIGHBOURS]
    loaded = predictor.load(samples.take(near), skip=True)
    return loaded, int(np.searchsorted(near[loaded.kept], row))


def _check_row(row: int, count: int, source: str) -> None:
    if row >= count:
        raise StriateError(f"--row is {row + 1}, but {source} holds {count:,}")
    if count > 1:
        note(f"explaining sample {row + 1} of {count:,}; --row chooses another")


def _timeline(
    predictor: "Predictor", loaded: "Loaded", predictions: "Array", place: int
) -> "Timeline | None":
    from striate.report.timeline import timeline

    if loaded.spans is None or len(loaded) == 1:
        return None
    task, channels = predictor.task, predictor.schema.values if predictor.schema else ()
    columns = task.comparison(task.decide(predictions), predictions)
    answers = {heading: cells for heading, cells in columns.items() if not heading.startswith("truth")}
    return timeline(loaded.spans, lambda row: short_path(loaded.name(row)), answers, channels, place)


@command(epilog=MODEL_HELP)
@argument("model")
@option("--out", type=Path, required=True, metavar="FILE", help="The file to write, such as model.onnx.")
def export(model: str, out: Path) -> None:
    """Export a model to ONNX, with its preprocessing and class names."""
    from striate.data import Tiling
    from striate.data.sources.logs.reading import describe_windows
    from striate.interop import to_onnx
    from striate.predictor import Predictor, open_model

    opened = open_model(model)
    prepare_output(out, [model])
    if isinstance(opened, Predictor):
        difference = opened.task.answering().export(opened.model, opened.preprocessing, out)
        if opened.schema and opened.schema.is_log:
            is_tiled = isinstance(opened.preprocessing, Tiling)
            note(f"the file takes {describe_windows(opened.schema, takes_any_length=is_tiled)}")
    else:
        difference = to_onnx(opened, out)
    note(f"ONNX Runtime gives the same answers, to within {difference:.1e}")
    show(out)
