"""Which pretrained network looks at large pictures, and how it looks at those with many bands."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from striate import data, nn, zoo
from striate.functional import concatenate
from striate.graph import FLOAT, Array, Node, Shape
from striate.predictor import Predictor
from striate.training.options import Effort
from striate.training.transfer import backbone

_COLOURS = 3
_MOST_GROUPS = 5  # of three bands; each costs a pass through the backbone


class Allowance(NamedTuple):
    sides: tuple[int, ...]  # in pixels, to try in turn
    gigaflops: float  # for the features of all the pictures


# A small picture through the strong network says more than a large one through the light network.
_STRONG, _LIGHT = zoo.BACKBONES["convnext_tiny"], zoo.BACKBONES["efficientnet_b0"]
_ALLOWANCES: dict[Effort, Allowance] = {
    "quick": Allowance((128,), 5_000),
    "normal": Allowance((224, 160, 128), 45_000),
    "best": Allowance((288, 224, 160), 450_000),
}


def choose(pictures: int, bands: int, effort: Effort, size: Shape | None) -> tuple[zoo.Backbone, Shape]:
    """The strong backbone, at the largest size that the effort allows, or else the light one."""
    allowance = _ALLOWANCES[effort]
    sizes = [size] if size else [(side, side) for side in allowance.sides]
    for each in sizes:
        if pictures * _groups(bands) * _STRONG.cost(math.prod(each)) <= allowance.gigaflops:
            return _STRONG, each
    return _LIGHT, sizes[0]


def _groups(bands: int) -> int:
    return min(math.ceil(bands / _COLOURS), _MOST_GROUPS)


class BandGroups(nn.Layer):
    """The features of each three channels in turn, side by side.

    Mixing the bands into three colours would lose what sets them apart, before any head could see it.
    """

    def __init__(self, shared: nn.Model) -> None:
        self.shared = shared

    def forward(self, x: Node) -> Node:
        starts = range(0, x.shape[-1], _COLOURS)
        return concatenate([self.shared(x[..., start : start + _COLOURS]) for start in starts], axis=-1)


def for_bands(pretrained: Predictor, survey: data.Survey) -> Predictor:
    """A network for colour photos, made to take other bands. Grey needs nothing: it is loaded as colour."""
    bands = survey.shape[-1]
    if bands in (1, _COLOURS) or pretrained.model.input_shape[-1] != _COLOURS:
        return pretrained
    geometry, groups = pretrained.preprocessing, _groups(bands)
    shape = (*geometry.shape[:-1], bands)
    layers = nn.Sequential(
        bands=nn.Conv(_COLOURS * groups, 1, bias=False, init=_dealt(bands, _COLOURS * groups)[None, None]),
        backbone=BandGroups(backbone(pretrained.model)),
        head=nn.Dense(len(pretrained.task.names), init=nn.zeros),
    )
    unscaled = data.Preprocessing(shape, filter=geometry.filter, units=survey.units)
    return replace(pretrained, model=nn.Model(layers, shape), preprocessing=unscaled)


def _dealt(bands: int, slots: int) -> Array:
    """(bands, slots). The last band fills any spare slots. Where they are too few, neighbours share one."""
    if bands <= slots:
        return np.eye(bands, dtype=FLOAT)[:, np.minimum(np.arange(slots), bands - 1)]
    members = np.eye(slots, dtype=FLOAT)[np.arange(bands) * slots // bands]
    return members / members.sum(0)
