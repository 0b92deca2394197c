"""The model: at each place, the distance from the sample's patch to the nearest in a memory of good ones."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from striate import nn
from striate.functional import argmin, concatenate, conv, max_pool, maximum, resize, sqrt, take, zeros_like
from striate.graph import FLOAT, Node, Variable

_BLUR, _BLUR_RADIUS = 1.0, 2  # cells; a fault shows in neighbouring patches too, and noise does not
_MOST_POSITIONS = 4096  # along an axis of the map, which is then pooled
_SLOTS_A_VECTOR = 16
_TINY = 1e-12  # keeps the root's slope finite
_PATH = "net.memories[{}]"


class Capacity(NamedTuple):
    patches: int  # in one memory
    width: int | None  # longer patches are stored along so many principal axes; None keeps them whole
    samples: int  # that there are to fill it from


class Memory(nn.Layer):
    """Its variables are filled, not trained."""

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.patches = nn.Lambda(lambda x: x)  # gives the input a path

    def forward(self, x: Node) -> Node:
        def variable(name: str, *shape: int) -> Variable:
            return self.parameter(name, shape, init=nn.zeros, trainable=False)

        x, (most, width, samples) = self.patches(x), self.capacity
        features, available = int(x.shape[-1]), samples * math.prod(map(int, x.shape[1:-1]))
        slots = math.ceil(min(most, available) / _SLOTS_A_VECTOR) * _SLOTS_A_VECTOR
        width = min(width or features, features)
        axes = variable("axes", features, width) if width < features else None
        coordinates, leftover = projected(x, variable("centre", features), axes)
        return distances(coordinates, leftover, variable("entries", width, slots)) * variable("weight", 1)


class PatchSearch(nn.Layer):
    """(batch, *positions, 1). Each kind of patch has its own memory, so that none drowns another's fault."""

    def __init__(self, features: nn.Layer, kinds: int, capacity: Capacity) -> None:
        self.features = features
        self.memories = [Memory(capacity) for _ in range(kinds)]

    def forward(self, x: Node) -> Node:
        maps = self.features(x)
        return combined([memory(patches) for memory, patches in zip(self.memories, maps, strict=True)])


class Stored(NamedTuple):
    """One memory of a built model."""

    patches: str  # the path of the layer that gives them
    centre: Variable
    axes: Variable | None
    entries: Variable  # (width, slots)
    weight: Variable

    @classmethod
    def all_of(cls, model: nn.Model) -> list["Stored"]:
        variables = model.variables
        paths = takewhile(lambda path: f"{path}.entries" in variables, map(_PATH.format, count()))
        return [
            cls(
                f"{path}.patches",
                variables[f"{path}.centre"],
                variables.get(f"{path}.axes"),
                variables[f"{path}.entries"],
                variables[f"{path}.weight"],
            )
            for path in paths
        ]


def projected(patches: Node, centre: Variable, axes: Variable | None) -> tuple[Node, Node]:
    """A patch's coordinates, and the square of what they leave out.

    Good patches hardly vary in the directions that are left out, so a fault may well lie there.
    """
    offsets = patches - centre
    if axes is None:
        return offsets, zeros_like(offsets[..., :1])
    coordinates = offsets @ axes
    return coordinates, _squared_length(offsets - coordinates @ axes.T)


def squared_distances(coordinates: Node, entries: Node | Variable) -> Node:
    """To the nearest entry. Products only find it: their differences are too coarse to measure by."""
    nearest = argmin((entries * entries).sum(0) / 2 - coordinates @ entries, axis=-1)
    return _squared_length(coordinates - take(entries.T, nearest, axis=0))


def distances(coordinates: Node, leftover: Node, entries: Node | Variable) -> Node:
    """The smoothed map, as (batch, *positions, 1)."""
    lengths = sqrt(squared_distances(coordinates, entries) + leftover + _TINY)
    bell = np.exp(-0.5 * (np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1) / _BLUR) ** 2)
    kernel = reduce(np.multiply.outer, [bell / bell.sum()] * (lengths.ndim - 2)).astype(FLOAT)
    return conv(lengths, kernel[..., None, None], padding=_BLUR_RADIUS, padding_mode="replicate")


def combined(maps: Sequence[Node]) -> Node:
    """One map, at the size of the first, which is the finest. Its peak is the highest of all their peaks.

    Its shape is that of those that have one, since a map of a single cell cannot tell where a fault lies.
    """
    if len(maps) == 1:
        return maps[0]
    space, axes = [int(length) for length in maps[0].shape[1:-1]], range(1, maps[0].ndim)
    shaped = [resize(each, space) for each in maps if math.prod(each.shape[1:]) > 1] or maps
    lengths = sqrt(_squared_length(concatenate(shaped, axis=-1)) + _TINY)
    if max(space) > _MOST_POSITIONS:
        lengths = max_pool(lengths, [math.ceil(length / _MOST_POSITIONS) for length in space], ceil_mode=True)
    peak = reduce(maximum, (each.max(axes, keepdims=True) for each in maps))
    return lengths * (peak / lengths.max(axes, keepdims=True))


def _squared_length(vectors: Node) -> Node:
    return (vectors * vectors).sum(-1, keepdims=True)
