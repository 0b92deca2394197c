"""A backbone, and a small pyramid that turns its maps into one map of scores and boxes."""

import math
from collections.abc import Sequence

import numpy as np

import striate.functional as st
from striate import nn, zoo
from striate.errors import StriateError
from striate.graph import Array, Graph, Input, Node, Shape, Variable, rebuild
from striate.tasks.detect.objective import SIDES, STRIDE
from striate.zoo.parts import conv_norm, unit

MOST_DEVIATIONS = 8  # ConvNeXt gives a few cells huge values, which would swamp the rest

_STRIDES = (STRIDE, 16, 32)
# The width and the number of residual convolutions at each stride. A coarse one costs a quarter as much.
_LEVELS = ((64, 3), (96, 4), (96, 1))
_CLASSES_A_WIDTH = 32  # more classes than this get a pyramid that is twice as wide
_FIRST_SCORE = 0.018  # nearly every cell is background
_FIRST_BOX = 1.2  # the logarithm of a distance in cells: a box of about 45 pixels
_FIRST_WEIGHT = 0.01
_LEAST_DEVIATION = 0.1  # of the mean one: a channel that is nearly constant must not become loud


class Standardise(nn.Layer):
    """By a mean and a deviation for each channel that are measured once. The backbone ends before these."""

    def __init__(self) -> None:
        self.given = nn.Sequential()  # an identity, which gives the raw map a path to measure it by

    def forward(self, x: Node) -> Node:
        mean = self.parameter("mean", x.shape[-1], init=0.0, trainable=False)
        factor = self.parameter("factor", x.shape[-1], init=1.0, trainable=False)
        return st.clip((self.given(x) - mean) * factor, -MOST_DEVIATIONS, MOST_DEVIATIONS)


class Level(nn.Layer):
    def __init__(self, width: int, depth: int) -> None:
        self.standardise, self.lateral = Standardise(), nn.Sequential(*conv_norm(width, 1))
        self.from_above = nn.Sequential(*conv_norm(width, 1))
        self.blocks = nn.Sequential(*(nn.Residual(nn.Sequential(*unit(width))) for _ in range(depth)))

    def forward(self, maps: Node, above: Node | None = None) -> Node:
        x = self.lateral(self.standardise(maps))
        if above is not None:
            x = x + st.resize(self.from_above(above), x.shape[1:-1], mode="linear")
        return self.blocks(x)


class Pyramid(nn.Layer):
    """From the coarsest map down to the finest, so that each cell knows both what it shows and how far."""

    def __init__(self, backbone: zoo.FeatureMaps, classes: int) -> None:
        widening = 2 if classes > _CLASSES_A_WIDTH else 1
        self.backbone = backbone
        self.levels = [Level(widening * width, depth) for width, depth in _LEVELS[: len(backbone.paths)]]

    def forward(self, x: Node) -> Node:
        maps = self.backbone(x)
        y = self.levels[-1](maps[-1])
        for number in reversed(range(len(maps) - 1)):
            y = self.levels[number](maps[number], y)
        return y


def on_backbone(classifier: nn.Model, shape: Shape, classes: int, seed: int) -> nn.Model:
    """It copies the classifier's weights, and whether they are frozen."""
    present = zoo.stages_by_stride(classifier)
    if STRIDE not in present:
        raise StriateError(f"a detector's backbone needs maps at a stride of {STRIDE}, as convnet has")
    strides = [stride for stride in _STRIDES if stride in present]
    model = _with_answers(Pyramid(zoo.FeatureMaps(classifier, strides), classes), shape, classes, seed)
    if model.output_shape[:-1] != tuple(length // STRIDE for length in shape[:-1]):
        raise StriateError(
            "a detector's backbone must pad its convolutions, so that its maps cover the picture"
        )
    return model


def continued(earlier: nn.Model, shape: Shape, known: Array, seed: int) -> nn.Model:
    """`known` gives each class's position among the earlier model's, or -1."""
    inner = [path for path, tap in earlier.layers.items() if tap.output is not earlier.graph.outputs[0]]
    model = _with_answers(earlier.until(inner[-1]), shape, len(known), seed)
    outputs = earlier.output_shape[-1]
    sources = np.concatenate([known, np.arange(outputs - SIDES, outputs)])  # of each of the new outputs
    for new, old in zip(answer_weights(model), answer_weights(earlier), strict=True):
        new.assign(np.where(sources >= 0, old.storage[..., sources], new.storage))
    return model


def _with_answers(pyramid: nn.Layer, shape: Shape, classes: int, seed: int) -> nn.Model:
    answers = nn.Conv(classes + SIDES, 1, init=_small_weights)
    model = nn.Model(nn.Sequential(pyramid=pyramid, answers=answers), shape, seed=seed)
    logit = math.log(_FIRST_SCORE / (1 - _FIRST_SCORE))
    _, bias = answer_weights(model)
    bias.assign(np.array([logit] * classes + [_FIRST_BOX] * SIDES))
    return model


def answer_weights(model: nn.Model) -> Sequence[Variable]:
    """The weight and the bias of the last layer, which gives the scores and the boxes."""
    return model.weights[-2:]


def _small_weights(shape: Shape, generator: np.random.Generator) -> Array:
    return generator.normal(0, _FIRST_WEIGHT, shape)


def feature_paths(model: nn.Model) -> list[str]:
    """The layers that give the backbone's standardised maps."""
    return [path for path, tap in model.layers.items() if tap.kind == Standardise.__name__]


def has_frozen_backbone(model: nn.Model) -> bool:
    body = Graph(model.graph.inputs, tuple(model.layers[path].output for path in feature_paths(model)))
    return set(model.parameters).isdisjoint(body.variables)


def has_statistics(model: nn.Model) -> bool:
    return any(model.variables[f"{path}.mean"].storage.any() for path in feature_paths(model))


def raw_features(model: nn.Model, x: Node) -> list[Node]:
    paths = [f"{path}.given" for path in feature_paths(model)]
    return list(model.activations(x, training=False, layers=paths).values())


def assign_statistics(model: nn.Model, means: Sequence[Array], deviations: Sequence[Array]) -> None:
    """One array for each of `raw_features`."""
    for path, mean, deviation in zip(feature_paths(model), means, deviations, strict=True):
        least = _LEAST_DEVIATION * deviation.mean() if deviation.any() else 1
        model.variables[f"{path}.mean"].assign(mean)
        model.variables[f"{path}.factor"].assign(1 / np.maximum(deviation, least))


def features(model: nn.Model, x: Node) -> list[Node]:
    return list(model.activations(x, training=False, layers=feature_paths(model)).values())


def head(model: nn.Model) -> nn.Model:
    """All that follows `features`, at the model's own size. It shares the model's variables."""
    maps = [model.layers[path].output for path in feature_paths(model)]
    inputs = {node: Input(node.shape, node.dtype)() for node in maps}
    copies = rebuild(model.graph.outputs, inputs)
    return nn.Model.from_graph(Graph(tuple(inputs.values()), (copies[model.graph.outputs[0]],)))
