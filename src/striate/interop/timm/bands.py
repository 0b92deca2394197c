"""A network that knows red, green and blue, for pictures with one band or many.

This is for networks that go on to train: it costs nothing, but at first it sees only three mixtures of the
bands. A network that stays frozen takes them in threes instead, by `training.photos.BandGroups`.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np

from striate import nn
from striate.data import Preprocessing
from striate.graph import FLOAT, Array


def widened(model: nn.Model, net: nn.Layer | None, bands: int) -> nn.Model:
    """Where the layers `net` are known, the first convolution takes the bands. Otherwise a new one does."""
    *space, colours = model.input_shape
    shape, mixing = (*space, bands), _mixing(bands, colours)
    values = {path: variable.storage for path, variable in model.variables.items()}
    if net is not None:
        first = next(iter(values))
        return nn.Model(net, shape, values=values | {first: mixing @ values[first]})
    layers = nn.Sequential(
        bands=nn.Conv(colours, 1, bias=False),
        backbone=model.until("net.backbone"),
        head=nn.Dense(model.output_shape[0]),
    )
    head = {path: value for path, value in values.items() if path.startswith("net.head")}
    return nn.Model(layers, shape, values=head | {"net.bands.weight": mixing[None, None]})


def _mixing(bands: int, colours: int) -> Array:
    """(bands, colours). They pair off in turn until both are used up, and each colour is its bands' mean."""
    turns = np.arange(max(bands, colours))
    pairs = np.zeros((bands, colours), FLOAT)
    pairs[turns % bands, turns % colours] = 1
    return pairs / pairs.sum(0)


def rescaled(preprocessing: Preprocessing, bands: int) -> Preprocessing:
    """Grey is scaled as the colours are on average. Other bands are left to be measured."""
    mean, std = (fmean(preprocessing.mean), fmean(preprocessing.std)) if bands == 1 else (0.0, 1.0)
    return replace(preprocessing, shape=(*preprocessing.shape[:-1], bands), mean=(mean,), std=(std,))
