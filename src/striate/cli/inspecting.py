"""`striate summary`, `filter`, `explain` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from striate.cli.arguments import (
    AsJson,
    Label,
    Layout,
    ModelFile,
    RowShape,
    lengths,
    prepare_output,
    reading_options,
)
from striate.cli.printing import note, print_json, show
from striate.errors import StriateError


def summary(
    model: Annotated[
        str, Argument(metavar="NAME-OR-MODEL", help="A network's name, a model or ONNX file, or timm/NAME.")
    ],
    input: Annotated[
        str | None, Option(metavar="32x32x1", help="For a named network: a sample's shape, channels last.")
    ] = None,
    classes: Annotated[
        int | None,
        Option(metavar="N", help="For a named network; by default 10, and 1000 for resnet18 and -50."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show each layer's shape, weights, work and receptive field."""
    import striate as st
    from striate.predictor import Predictor, open_model
    from striate.training.networks import is_network_name

    shape = lengths(input, "--input")
    if is_network_name(model):
        shape = shape or st.zoo.usual_input(model)
        count = st.zoo.architecture(model).usual_classes if classes is None else classes
        network = st.Model(st.zoo.network(model, shape, count), shape)
    elif model.lower().endswith(".onnx"):
        network = st.from_onnx(model, input_shape=shape)
    else:
        opened = open_model(model, shape and shape[:-1])
        network = opened.model if isinstance(opened, Predictor) else opened
        if shape not in (None, network.input_shape) or classes not in (None, network.output_shape[-1]):
            raise StriateError(f"{model} has its own shapes, {network!r}; leave out --input and --classes")
    if as_json:
        print_json(network.summary().to_dict())
    else:
        show(*str(network.summary()).split("\n"))


def filter(
    image: Annotated[Path, Argument(metavar="IMAGE", help="A picture file.")],
    out: Annotated[Path, Option(metavar="FILE", help="The picture to write, such as edges.png.")],
    kernel: Annotated[
        str, Option(metavar="NAME", help="Such as sobel-x, sobel-y, vertical, laplacian, gaussian or gabor.")
    ] = "sobel-x",
    stride: Annotated[int, Option(min=1, metavar="N", help="The step between windows.")] = 1,
    padding: Annotated[str, Option(metavar="P", help="valid, same, or a number of pixels.")] = "valid",
    padding_mode: Annotated[
        Literal["zeros", "reflect", "replicate", "circular"], Option(help="What the padding holds.")
    ] = "zeros",
) -> None:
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


def explain(
    model: ModelFile,
    source: Annotated[str, Argument(metavar="INPUT", help="A picture, a clip, a table or an array file.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write index.html and its pictures.")],
    row: Annotated[int, Option(min=1, metavar="N", help="Which sample, if the input holds several.")] = 1,
    target: Annotated[
        str | None,
        Option(metavar="NAME", help="The class, tag or column to explain; by default, the answer."),
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="PATH", help="The layer for Grad-CAM; by default, the last feature map.")
    ] = None,
    label: Label = None,
    layout: Layout = None,
    shape: RowShape = None,
) -> None:
    """Draw a model's filters, feature maps, saliency and Grad-CAM."""
    import numpy as np

    from striate import data, estimators
    from striate.explain import write

    estimator = estimators.load(model).set_params(**reading_options(label, layout, shape))
    (samples,) = data.read_inputs([source], hints=estimator.input_hints_)
    if row > len(samples):
        raise StriateError(f"--row is {row}, but {source} holds {len(samples):,}")
    if len(samples) > 1:
        note(f"explaining sample {row} of {len(samples):,}; --row chooses another")
    predictor = estimator.predictor_
    loaded = predictor.load(samples.take(np.array([row - 1])))
    (prediction,) = predictor.predictions(loaded.array)
    output, title = predictor.task.explained(prediction, target)
    (sample,) = predictor.preprocessing.scale(loaded.array)
    files = write(predictor.model, sample, out, target=output, layer=layer, title=title, keep=[source, model])
    show(files[0])


def export(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write, such as model.onnx.")],
) -> None:
    """Write one ONNX file, with the preprocessing, final activation and names inside."""
    from striate.interop import to_onnx
    from striate.predictor import Predictor, open_model

    opened = open_model(model)
    prepare_output(out, [model])
    if isinstance(opened, Predictor):
        difference = to_onnx(
            opened.model,
            out,
            preprocessing=opened.preprocessing,
            activation=opened.task.export_outputs,
            metadata=opened.task.export_metadata(),
        )
    else:
        difference = to_onnx(opened, out)
    note(f"ONNX Runtime gives the same answers, to within {difference:.1e}")
    show(out)
