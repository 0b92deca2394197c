"""The network of airbench (Jordan, 2024), for small images of any shape, with its whitening and its views."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from striate import functional, nn
from striate.graph import FLOAT, Array, Node, Shape
from striate.nn.containers import Part
from striate.nn.initializers import uniform
from striate.zoo.parts import require_rank

NARROW, WIDE = (32, 64, 128), (64, 256, 256)  # the channels of each stage; further stages repeat the last
_SHORTEST_POOLED = 5  # a shorter axis keeps its length, so that a 3x3 window still has something to see
_STATISTICS_MOMENTUM = 0.2  # Muon moves the weights so fast that older batches soon mislead
_FEW_CHANNELS = 8  # with more, 2x2 patches would have too many components, so each pixel is whitened alone
# Added to each component's variance. Most components of many bands are noise, which must not become loud.
_FLOOR, _FLOOR_FOR_BANDS = 5e-4, 5e-2


class Whitening(nn.Layer):
    """A convolution that does not learn: each component of a small patch, and its negative. See `whiten`."""

    def __init__(self, window: Shape) -> None:
        self.window = window

    def forward(self, x: Node) -> Node:
        values = math.prod(self.window) * x.shape[-1]
        shape = *self.window, x.shape[-1], 2 * values
        return functional.conv(x, self.parameter("weight", shape, init=_each_value, trainable=False))


def _each_value(shape: Shape, random: "np.random.Generator") -> Array:
    return _both_signs(np.eye(shape[-1] // 2), shape)


def _both_signs(components: Array, shape: Shape) -> Array:
    return np.hstack([components, -components]).reshape(shape).astype(FLOAT)


def whiten(model: nn.Model, images: Array) -> None:
    """Set the first layer of an airbench model so that it whitens patches of these images.

    `images` is `(count, height, width, channels)`, scaled as in training.
    """
    weight = model.weights[0]
    *window, channels, _ = weight.shape
    windows = sliding_window_view(images, window, axis=(1, 2))
    patches = np.moveaxis(windows, 3, -1).reshape(-1, math.prod(window) * channels).astype(np.float64)
    # einsum adds in one order, where BLAS's would depend on its threads.
    variances, components = np.linalg.eigh(np.einsum("ni,nj->ij", patches, patches) / len(patches))
    floor = _FLOOR if channels <= _FEW_CHANNELS else _FLOOR_FOR_BANDS
    # The strongest come first, since those are what a narrower next layer starts by passing on.
    scaled = (components / np.sqrt(variances + floor))[:, ::-1]
    weight.assign(_both_signs(scaled, weight.shape))


def _identity(shape: Shape, random: "np.random.Generator") -> Array:
    """The first filters pass their own channels on unchanged. Any others get PyTorch's default variance."""
    weights = uniform(shape, random, variance=1 / (3 * math.prod(shape[:-1])))
    passed = np.arange(min(shape[-2:]))
    weights[..., passed] = 0
    weights[1, 1, passed, passed] = 1  # at the centre of the 3x3 window
    return weights


def _small(shape: Shape, random: "np.random.Generator") -> Array:
    return uniform(shape, random, variance=1 / shape[0] ** 2)


def airbench(input_shape: Shape, classes: int, widths: Sequence[int] = NARROW) -> nn.Sequential:
    """A network for small images that trains in few epochs, after airbench (Jordan, 2024).

    A fixed whitening layer, which `whiten` sets, is followed by stages of two 3x3 convolutions. `widths`
    gives each stage's channels. Pooling comes before batch norm, to save work.
    """
    require_rank("airbench", input_shape, "height", "width")
    *space, channels = input_shape
    window = tuple(min(length, 2) if channels <= _FEW_CHANNELS else 1 for length in space)
    space = [length - size + 1 for length, size in zip(space, window, strict=True)]
    layers: list[nn.Layer] = [Whitening(window), nn.GELU()]
    stage = 0
    while stage < len(widths) or max(space) >= _SHORTEST_POOLED:
        pool = [2 if length >= _SHORTEST_POOLED else 1 for length in space]
        layers.append(_stage(widths[min(stage, len(widths) - 1)], pool))
        space, stage = [length // size for length, size in zip(space, pool, strict=True)], stage + 1
    backbone = nn.Sequential(*layers, nn.GlobalMaxPool())
    return nn.Sequential(backbone=backbone, head=nn.Dense(classes, init=_small))


def airbench_wide(input_shape: Shape, classes: int) -> nn.Sequential:
    """`airbench` at the published widths: 64, 256 and 256 channels."""
    return airbench(input_shape, classes, WIDE)


def _stage(width: int, pool: Sequence[int]) -> nn.Layer:
    first, second = (nn.Conv(width, 3, padding=1, bias=False, init=_identity) for _ in range(2))
    pooling = [nn.MaxPool(tuple(pool))] if max(pool) > 1 else []
    return nn.Sequential(
        first, *pooling, nn.BatchNorm(momentum=_STATISTICS_MOMENTUM), nn.GELU(),
        second, nn.BatchNorm(momentum=_STATISTICS_MOMENTUM), nn.GELU(),
    )  # fmt: skip


class View(NamedTuple):
    """A test-time augmentation: an image mirrored left to right, or shifted down and right by pixels."""

    is_mirrored: bool = False
    shift: int = 0  # pixels, down and to the right; the edge is repeated into the gap

    def of(self, x: Node) -> Node:
        """This view of traced images, `(batch, height, width, channels)`."""
        if self.is_mirrored:
            x = functional.flip(x, -2)
        if not self.shift:
            return x
        before, after = max(self.shift, 0), max(-self.shift, 0)
        padded = functional.pad(x, [(0, 0), (before, after), (before, after), (0, 0)], "edge")
        kept = slice(after, -before if before else None)
        return padded[:, kept, kept]


class Views(nn.Sequential):
    """A `Sequential` that, in evaluation, averages its outputs over an image and its `further` views."""

    def __init__(self, further: Sequence[View], /, *layers: Part) -> None:
        super().__init__(*layers)
        self.further = tuple(further)

    def forward(self, x: Node, training: bool = False) -> Node:
        total: Node = super().forward(x)
        if training:
            return total
        for view in self.further:
            total += super().forward(view.of(x))
        return total / (1 + len(self.further))


def with_views(net: nn.Sequential, model: nn.Model, further: Sequence[View]) -> nn.Model:
    """A copy of a trained airbench model with test-time augmentation.

    `net` is the layer that `model` was built from. The copy averages the backbone's features over each image
    and its `further` views, before the head.
    """
    backbone, head = net
    assert isinstance(backbone, nn.Sequential)
    values = {path: variable.storage for path, variable in model.variables.items()}
    viewing = nn.Sequential(backbone=Views(further, *backbone), head=head)
    return nn.Model(viewing, model.input_shape, values=values)
