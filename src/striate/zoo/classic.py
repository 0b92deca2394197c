"""The networks that came before batch norm."""

import math
from collections.abc import Callable

import numpy as np

from striate import nn
from striate.graph import Array, Shape
from striate.zoo.filtering import FixedConv
from striate.zoo.kernels import gabor
from striate.zoo.parts import require_rank


def mlp(input_shape: Shape, classes: int) -> nn.Sequential:
    """The fully connected baseline, which does not know which inputs are neighbours."""
    return nn.Sequential(nn.Flatten(), nn.Dense(256), nn.ReLU(), nn.Dense(128), nn.ReLU(), nn.Dense(classes))


def lenet5(
    input_shape: Shape,
    classes: int,
    *,
    activation: Callable[[], nn.Layer] = nn.ReLU,
    pool: Callable[[int], nn.Layer] = nn.MaxPool,
) -> nn.Sequential:
    """LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998). An axis shorter than 32 is padded to 32.

    `activation` and `pool` are the classes of those layers.
    """
    missing = [max(32 - length, 0) for length in input_shape[:-1]]
    padding = tuple((cells // 2, cells - cells // 2) for cells in missing)
    return nn.Sequential(
        nn.Conv(6, 5, padding=padding), activation(), pool(2),
        nn.Conv(16, 5), activation(), pool(2),
        nn.Flatten(), nn.Dense(120), activation(), nn.Dense(84), activation(), nn.Dense(classes),
    )  # fmt: skip


def lenet5_classic(input_shape: Shape, classes: int) -> nn.Sequential:
    """LeNet-5 with the tanh and average pooling of its day."""
    return lenet5(input_shape, classes, activation=nn.Tanh, pool=nn.AvgPool)


def neocognitron(input_shape: Shape, classes: int) -> nn.Sequential:
    """In the style of Fukushima's (1980): only the read-out learns.

    Each stage has simple cells, which are oriented filters with a hinge, and complex cells, which pool them.
    The first finds edges and lines. The second finds, in each of those maps, where they begin and end.
    """
    require_rank("neocognitron", input_shape, "height", "width")
    strokes = _both_signs(gabor(5, orientations=4))
    ends = _both_signs(gabor(3, orientations=2, phases=[math.pi / 2]))
    steps = tuple(math.ceil(length / 16) for length in input_shape[:-1])  # leave at most 8x8 cells
    overlapping = nn.AvgPool([2 * n - 1 for n in steps], stride=steps, padding=[n - 1 for n in steps])
    return nn.Sequential(
        FixedConv(strokes, padding="same"), nn.ReLU(), nn.AvgPool(2, ceil_mode=True),
        FixedConv(ends, padding="same"), nn.ReLU(), overlapping,
        nn.Flatten(), nn.Dense(classes),
    )  # fmt: skip


def _both_signs(filters: Array) -> Array:
    """A hinge passes one sign, so each filter needs its opposite beside it."""
    return np.concatenate([filters, -filters], axis=-1)
