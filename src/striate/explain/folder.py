"""One sample's whole explanation, as a folder of pictures and a page that shows them."""

import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from striate.errors import StriateError
from striate.explain.anatomy import Anatomy, filters
from striate.explain.attribution import checked_targets, class_scores, grad_cam, saliency
from striate.explain.ownership import write_own_files
from striate.graph import FLOAT, Array, Node, Shape, Transpose
from striate.graph.shapes import format_shape
from striate.nn import Model
from striate.report import signals
from striate.report.blocks import Pictures, Section, Timeline
from striate.report.pictures import MOST_TILES, draw_filters, draw_heat, draw_maps
from striate.report.thumbnails import thumbnail
from striate.text import counted

_SIGNAL_SIZE, _IMAGE_SIZE = 440, 300  # pixels
_BRIGHTEST = 0.995  # a quantile of saliency, whose few spikes would leave the rest of a photo black
_SECTIONS = {
    "Answer": "What the model finds in the sample.",
    "Evidence": "Saliency marks the cells whose change would move this answer's score most. Grad-CAM marks "
    "the regions whose features raise it. Each is scaled to its own peak.",
    "Filters": "The weights of each convolution, each filter on its own scale. Where a filter has many "
    "channels, its strongest is drawn.",
    "Feature maps": "Each layer's output for this sample, on its own scale: red is positive, blue negative.",
}


class _Figure(NamedTuple):
    section: str
    file: str
    caption: str
    picture: Image.Image


def write(
    model: Model,
    sample: ArrayLike,
    folder: str | os.PathLike[str],
    *,
    classes: Sequence[object] | None = None,
    target: int | None = None,
    layer: str | None = None,
    title: str | None = None,
    answers: Sequence[tuple[str, Image.Image]] = (),
    rate: float | None = None,
    timeline: Timeline | None = None,
    keep: Iterable[str | os.PathLike[str]] = (),
) -> list[Path]:
    """Write a page that explains one sample, with its saliency, Grad-CAM, filters and feature maps.

    Returns the files in `folder`, with index.html first. Nothing is written if that would replace a file that
    an earlier explanation did not write.

    Args:
        sample: As the model takes it, without the batch axis.
        classes: The names of the model's outputs.
        target: The number of the class to explain. By default it is the predicted class.
        layer: The path of the layer for Grad-CAM.
        answers: Pairs of a caption and a Pillow image, to show first.
        rate: A sample rate in Hz, with which a signal is drawn as a spectrogram.
        timeline: Shows the recording that the sample is a window of.
        keep: Files that must never be replaced, such as the input.
    """
    anatomy, batch = Anatomy(model), np.asarray(sample, FLOAT)[np.newaxis]
    output = model(batch)
    (scores,) = class_scores(anatomy, output[0] if isinstance(output, tuple) else output)
    if classes is None:
        classes = [f"class {number}" for number in range(len(scores))]
    names = list(map(str, classes))
    if len(names) != len(scores):
        raise StriateError(f"the model has {len(scores)} outputs, but there are {len(names)} class names")
    predicted = int(scores.argmax())
    target = predicted if target is None else checked_targets(target, 1, len(scores)).item()
    figures = [
        *(_Figure("Answer", f"answer-{number}.png", *answer) for number, answer in enumerate(answers, 1)),
        *_evidence(model, anatomy, batch, target, layer, rate),
        *_filters(model),
        *_feature_maps(model, anatomy, batch),
    ]
    if title is None and target == predicted:
        title = f"Why {names[predicted]}?"
    elif title is None:
        title = f"What speaks for {names[target]}? The model answers {names[predicted]}."
    contents = {"index.html": _page(title, figures, timeline)}
    contents |= {figure.file: _png(figure.picture) for figure in figures}
    return write_own_files(Path(folder), contents, keep)


def _evidence(
    model: Model, anatomy: Anatomy, batch: Array, target: int, layer: str | None, rate: float | None
) -> Iterator[_Figure]:
    sample = batch.transpose(anatomy.channels_last).reshape(*anatomy.space, -1)
    picture = _drawn(sample, None, rate)
    yield _Figure("Evidence", "input.png", "The sample as the network sees it", picture)
    (heat,) = saliency(model, batch, target=target)
    if ceiling := np.quantile(heat, _BRIGHTEST):
        heat = heat.clip(max=ceiling)
    yield _Figure("Evidence", "saliency.png", "Saliency", _drawn(sample, heat, rate))
    last = anatomy.last_map
    if layer is not None or (last is not None and last.ndim == sample.ndim + 1):
        (heat,) = grad_cam(model, batch, target=target, layer=layer)
        caption = "Grad-CAM" if heat.any() else "Grad-CAM: no region raises the score"
        yield _Figure("Evidence", "grad-cam.png", caption, _drawn(sample, heat, rate))


def _drawn(sample: Array, heat: Array | None, rate: float | None) -> Image.Image:
    if sample.ndim > 2:
        return thumbnail(sample, _IMAGE_SIZE) if heat is None else draw_heat(sample, heat, size=_IMAGE_SIZE)
    if heat is not None:
        heat = np.nan_to_num(heat, posinf=0)
        heat = heat / (heat.max() or 1)
    if rate:
        return signals.spectrogram(sample, rate, _SIGNAL_SIZE, heat)
    return signals.lines(sample, _SIGNAL_SIZE, heat=heat)


def _filters(model: Model) -> Iterator[_Figure]:
    # A window of one cell has no shape to show.
    banks = {path: weights for path, weights in filters(model).items() if math.prod(weights.shape[:-2]) > 1}
    for number, (path, weights) in enumerate(banks.items(), 1):
        caption = f"{path}: {_describe(weights.shape[:-2], weights.shape[-1], 'filter')}"
        yield _Figure("Filters", _file("filters", number, path), caption, draw_filters(weights))


def _feature_maps(model: Model, anatomy: Anatomy, batch: Array) -> Iterator[_Figure]:
    maps, layers = set(anatomy.maps), model.layers
    # A container ends in the same value as its last layer, which comes first and so gives the name.
    paths: dict[Node, str] = {}
    for path, (_, node) in layers.items():
        if node not in anatomy.repeats and (node.ndim == 2 or _untransposed(node)[0] in maps):
            paths.setdefault(node, path)
    for number, (path, output) in enumerate(model.activations(batch, layers=paths.values()).items(), 1):
        (values,) = output.transpose(_untransposed(layers[path].output)[1])
        *space, channels = values.shape
        contents = _describe(tuple(space), channels, "channel" if space else "value")
        caption = f"{path} ({layers[path].kind}): {contents}"
        yield _Figure("Feature maps", _file("maps", number, path), caption, draw_maps(values))


def _untransposed(node: Node) -> tuple[Node, list[int]]:
    """A layer may end by putting channels first. This gives the value before that, and the way back."""
    if isinstance(node.op, Transpose) and node.op.axes[0] == 0:
        return node.inputs[0], np.argsort(node.op.axes).tolist()
    return node, list(range(node.ndim))


def _describe(space: Shape, count: int, noun: str) -> str:
    shown = MOST_TILES.get(len(space), count)
    text = f"the first {shown} of {counted(count, noun)}" if shown < count else counted(count, noun)
    return f"{text}, size {format_shape(space)}" if space else text


def _file(folder: str, number: int, path: str) -> str:
    """A layer's path comes from a model file, so only its letters and digits reach the file system."""
    return f"{folder}/{number:03}-{'-'.join(re.findall('[A-Za-z0-9]+', path))[:80]}.png"


def _png(picture: Image.Image) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, "PNG")
    return encoded.getvalue()


def _page(title: str, figures: list[_Figure], timeline: Timeline | None) -> bytes:
    from striate.report.html import render  # Jinja2 is slow to import, and only a page needs it

    lead = "The model's answer for each window. The one that is explained below is framed."
    rows = [[Section("timeline", "Along the recording", lead, timeline)]] if timeline else []
    for heading, lead in _SECTIONS.items():
        if files := [(figure.file, figure.caption) for figure in figures if figure.section == heading]:
            rows.append([Section(heading.lower().replace(" ", "-"), heading, lead, Pictures(files))])
    return render(title, {}, rows).encode()
