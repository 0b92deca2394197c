"""One sample's whole explanation, as a folder of pictures and a page that shows them."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from striate.errors import StriateError
from striate.explain.anatomy import Anatomy, filters
from striate.explain.attribution import checked_targets, class_scores, grad_cam, saliency
from striate.explain.pictures import MOST_TILES, draw, draw_filters, draw_heat, draw_maps
from striate.files import replacing
from striate.graph import FLOAT, Array, Node, Shape, Transpose
from striate.graph.shapes import format_shape
from striate.nn import Model

_SECTIONS = {
    "Evidence": "Saliency marks the cells whose change would move this class's score most. Grad-CAM marks "
    "the regions whose features raise it. Each is scaled to its own peak.",
    "Filters": "The weights of each convolution, each filter on its own scale. Where a filter has many "
    "channels, its strongest is drawn.",
    "Feature maps": "Each layer's output for this sample, on its own scale: red is positive, blue negative.",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
section { display: flex; flex-wrap: wrap; gap: 1.25rem }
figure { margin: 0; max-width: 100% }
figcaption { font-size: 14px; color: #555 }
img { max-width: 100% }
"""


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
    keep: Iterable[str | os.PathLike[str]] = (),
) -> list[Path]:
    """Explain one sample, as the model takes it less the batch axis. Returns the files, the page first.

    `classes` names the outputs; `target` and `layer` are those of `grad_cam`. Nothing is written if a file in
    `keep` would be replaced.
    """
    anatomy, batch = Anatomy(model), np.asarray(sample, FLOAT)[np.newaxis]
    output = model(batch)
    (scores,) = class_scores(anatomy, output[0] if isinstance(output, tuple) else output)
    names = (
        [f"class {number}" for number in range(len(scores))] if classes is None else list(map(str, classes))
    )
    if len(names) != len(scores):
        raise StriateError(f"the model has {len(scores)} outputs, but there are {len(names)} class names")
    predicted = int(scores.argmax())
    target = predicted if target is None else checked_targets(target, 1, len(scores)).item()
    figures = [
        *_evidence(model, anatomy, batch, target, layer),
        *_filters(model),
        *_feature_maps(model, anatomy, batch),
    ]
    paths = [Path(folder, name) for name in ("index.html", *(figure.file for figure in figures))]
    _require_unharmed(keep, paths)

    for figure, path in zip(figures, paths[1:], strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as temporary:
            figure.picture.save(temporary, "PNG")
    title = (
        f"Why {names[predicted]}?"
        if target == predicted
        else f"What speaks for {names[target]}? The model answers {names[predicted]}."
    )
    with replacing(paths[0], durable=False) as temporary:
        temporary.write_text(_page(title, figures), "utf-8", errors="replace")
    return paths


def _require_unharmed(keep: Iterable[str | os.PathLike[str]], paths: list[Path]) -> None:
    existing = [path for path in paths if path.exists()]
    for kept in map(Path, keep):
        if kept.exists() and any(map(kept.samefile, existing)):
            raise StriateError(f"the explanation would replace its input {kept}; choose another folder")


def _evidence(
    model: Model, anatomy: Anatomy, batch: Array, target: int, layer: str | None
) -> Iterator[_Figure]:
    sample = batch.transpose(anatomy.channels_last).reshape(*anatomy.space, -1)
    size = 440 if sample.ndim == 2 else 300
    yield _Figure("Evidence", "input.png", "The sample as the network sees it", draw(sample, size=size))
    (heat,) = saliency(model, batch, target=target)
    heat = heat.clip(max=np.quantile(heat, 0.995) or None)  # or a few spikes leave the rest of a photo black
    yield _Figure("Evidence", "saliency.png", "Saliency", draw_heat(sample, heat, size=size))
    last = anatomy.last_map
    if layer is not None or (last is not None and last.ndim == sample.ndim + 1):
        (heat,) = grad_cam(model, batch, target=target, layer=layer)
        caption = "Grad-CAM" if heat.any() else "Grad-CAM: no region raises the score"
        yield _Figure("Evidence", "grad-cam.png", caption, draw_heat(sample, heat, size=size))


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
        if node.ndim == 2 or _untransposed(node)[0] in maps:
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
    amount = f"the first {shown} of {count}" if shown < count else count
    return f"{amount} {noun}{'s' * (count > 1)}" + (f", size {format_shape(space)}" if space else "")


def _file(folder: str, number: int, path: str) -> str:
    """A layer's path comes from a model file, so only its letters and digits reach the file system."""
    return f"{folder}/{number:03}-{'-'.join(re.findall('[A-Za-z0-9]+', path))[:80]}.png"


def _page(title: str, figures: list[_Figure]) -> str:
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
    ]
    for section in dict.fromkeys(figure.section for figure in figures):
        lines.append(f"<h2>{section}</h2><p>{_SECTIONS[section]}</p><section>")
        lines += [
            f'<figure><figcaption>{escape(caption)}</figcaption><img src="{file}" alt=""></figure>'
            for home, file, caption, _ in figures
            if home == section
        ]
        lines.append("</section>")
    return "\n".join(lines) + "\n"
