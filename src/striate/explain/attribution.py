"""Which parts of a sample a model's answer rests on. Both methods differentiate one class's score."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import ShapeError, StriateError
from striate.explain.anatomy import Anatomy
from striate.functional import argmax, relu, where
from striate.graph import FLOAT, INT, Array, Node, describe, grad, is_open
from striate.nn import Model
from striate.nn.inlining import batch_size, inline
from striate.program import compile

_CHUNK = 8  # samples a call, which bounds both the memory and the number of programs
_PREDICTED = -1
_programs: WeakKeyDictionary[Model, dict[Node, Callable[..., Array]]] = WeakKeyDictionary()


def saliency(model: Model, samples: ArrayLike, *, target: ArrayLike | None = None) -> Array:
    """Saliency maps: the magnitude of the gradient of a class's score with respect to each input pixel.

    `samples` is a batch as the model takes it. The result is `(batch, *space)`, with the largest value over
    the channels. `target` is a class number, or one for each sample. By default it is the predicted class.
    """
    anatomy = Anatomy(model)
    return _attribute(model, anatomy, anatomy.input, samples, target)


def grad_cam(
    model: Model,
    samples: ArrayLike,
    *,
    target: ArrayLike | None = None,
    layer: str | None = None,
    resize: bool = True,
) -> Array:
    """Grad-CAM heat maps, `(batch, *space)`: the regions whose features raise a class's score.

    A layer's feature maps are each weighted by the score's mean gradient, summed, and passed through ReLU.

    Args:
        samples: A batch as the model takes it.
        target: A class number, or one for each sample. By default it is the predicted class.
        layer: A layer's path. By default it is the end of the last convolutional stage.
        resize: Whether to interpolate to the input's size, allowing for any border that unpadded layers lost.
    """
    anatomy = Anatomy(model)
    feature_map = anatomy.last_map if layer is None else model.until(layer).graph.outputs[0]
    if feature_map is None:
        raise StriateError("Grad-CAM needs a convolution that leaves more than one cell; use saliency")
    if feature_map not in set(anatomy.maps):
        raise StriateError(f"Grad-CAM needs feature maps, but {layer} gives {describe(feature_map.shape)}")
    centres = anatomy.centres(feature_map) if resize else []
    heat = _attribute(model, anatomy, feature_map, samples, target)
    for axis, known in enumerate(centres):
        heat = _interpolate(heat, 1 + axis, known, anatomy.space[axis])
    return heat


def class_scores(anatomy: Anatomy, output: Any) -> Any:
    """(batch, classes) from the model's output. One with space, such as a U-Net's, is summed over it."""
    if output.ndim == anatomy.input.ndim:
        output = output.transpose(anatomy.channels_last)
    if output.ndim > 2:
        return output.sum(tuple(range(1, output.ndim - 1)))
    return output if output.ndim == 2 else output.reshape(-1, 1)


def _heat(anatomy: Anatomy, probe: Node, samples: Node, targets: Node) -> Node:
    """Saliency if the `probe` is the input, and otherwise Grad-CAM of that feature map."""
    copies = inline(anatomy.graph, [samples], training=False)
    scores = class_scores(anatomy, copies[anatomy.output])
    classes = where(targets == _PREDICTED, argmax(scores, -1), targets)
    chosen = classes[:, None] == np.arange(scores.shape[-1])
    (gradient,) = grad(where(chosen, scores, 0.0).sum(), [copies[probe]])
    if probe is not anatomy.input:
        importance = gradient.mean(range(1, gradient.ndim - 1), keepdims=True)
        return relu((copies[probe] * importance).sum(-1))
    size = abs(gradient).transpose(anatomy.channels_last)
    return size.max(-1) if size.ndim > 2 else size


def _attribute(
    model: Model, anatomy: Anatomy, probe: Node, samples: ArrayLike, target: ArrayLike | None
) -> Array:
    batch = np.asarray(samples, FLOAT)
    count = batch_size(anatomy.graph, [batch.shape])
    if not count:
        raise ShapeError("there are no samples to explain")
    classes = class_scores(anatomy, anatomy.output).shape[-1]
    targets = np.full(count, _PREDICTED) if target is None else checked_targets(target, count, classes)
    programs = _programs.setdefault(model, {})
    if probe not in programs:
        programs[probe] = compile(partial(_heat, anatomy, probe))
    size = _CHUNK if count > 1 and is_open(anatomy.input.shape[0]) else count
    chunks = np.resize(np.arange(count), (math.ceil(count / size), size))  # the last is filled with repeats
    return np.concatenate([programs[probe](batch[rows], targets[rows]) for rows in chunks])[:count]


def checked_targets(target: ArrayLike, count: int, classes: int) -> Array:
    targets = np.asarray(target)
    if targets.dtype.kind not in "iu" or targets.shape not in ((), (count,)):
        raise StriateError(
            f"target must be a class number, or one for each of the {count} samples: {target!r}"
        )
    if (strays := targets[(targets < 0) | (targets >= classes)]).size:
        raise StriateError(f"target {strays[0]} is out of range: the model's classes are 0 to {classes - 1}")
    return np.broadcast_to(targets, count).astype(INT)


def _interpolate(heat: Array, axis: int, centres: Array, length: int) -> Array:
    """Linear between the centres, and level beyond the first and the last."""
    # Padded strides put cells up to half a step off the even grid, and training largely undoes that.
    step = length / len(centres)
    even = (np.arange(len(centres)) + 0.5) * step - 0.5
    if np.abs(centres - even).max() <= step / 2:
        centres = even
    order = np.argsort(centres)
    place = np.interp(np.arange(length), centres[order], order)
    below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - below).astype(FLOAT).reshape(-1, *(1,) * (heat.ndim - 1 - axis))
    return heat.take(below, axis) * (1 - share) + heat.take(above, axis) * share
