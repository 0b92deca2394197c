"""What a network learns in order to part touching objects: how deep each pixel lies in its own.

Both functions are traced into the training step, which shares their work among the threads. They take
`(batch, *space, 1)` floats: each object's own number, 0 for the background, and -1 for what is ignored.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

import striate.functional as st
from striate.graph import FLOAT, INT, Node, cast
from striate.graph.gathering import Scatter

_DEEPEST = 12  # pixels; the inside of a thicker object is all equally deep
_CONTACT = 3  # pixels
# Objects whose numbers differ by a multiple of this share a row of a table. Two such seldom meet in a patch,
# and the thinner is then only taught as a little shallower.
_TABLE_ROWS = 1024


def depths(numbers: Node) -> Node:
    """0 outside the objects, and 1 at each one's deepest pixels."""
    layers = _layers(numbers)
    owners = cast(st.maximum(numbers, 0) % _TABLE_ROWS, INT).reshape(len(numbers), -1, 1)
    own_layers = cast(layers, INT).reshape(owners.shape)
    # For each sample, a table of how many pixels each object has in each layer.
    table_shape = len(numbers), _TABLE_ROWS, _DEEPEST + 1
    pixels = Scatter((1, 2), table_shape)(st.ones(owners.shape), owners, own_layers)
    deepest = st.where(pixels > 0, np.arange(_DEEPEST + 1.0), 0.0).max(-1, keepdims=True)
    return layers / st.take_along_axis(st.maximum(deepest, 1), owners, axis=1).reshape(layers.shape)


def contacts(numbers: Node) -> Node:
    """1 at the pixels that are near two objects, where the network is most apt to join them."""
    highest = _box_maximum(numbers, _CONTACT)
    lowest = -_box_maximum(st.where(numbers > 0, -numbers, -np.inf), _CONTACT)
    return cast(highest > lowest, FLOAT)


def _layers(numbers: Node) -> Node:
    """How many rounds each pixel lasts, when the objects are worn away from their edges.

    Ignored pixels, and whatever lies past the border, wear nothing away.
    """
    is_known = numbers >= 0
    highest = _cross_maximum(numbers)
    lowest = -_cross_maximum(st.where(is_known, -numbers, -np.inf))
    is_worn = cast(is_known & ((numbers == 0) | (highest > lowest)), FLOAT)
    rounds_lasted = 2 - is_worn
    for turn in range(_DEEPEST - 2):
        # A box and a cross by turns keep a disc nearly round.
        spread = _cross_maximum(is_worn) if turn % 2 else _box_maximum(is_worn, 1)
        is_worn = st.where(is_known, spread, 0.0)
        rounds_lasted += 1 - is_worn
    return st.where(numbers > 0, rounds_lasted, 0.0)


def _cross_maximum(x: Node) -> Node:
    """Over each pixel and those that share a side with it."""
    return reduce(st.maximum, (_maximum_along(x, axis, 1) for axis in _spatial_axes(x)))


def _box_maximum(x: Node, reach: int) -> Node:
    for axis in _spatial_axes(x):
        x = _maximum_along(x, axis, reach)
    return x


def _maximum_along(x: Node, axis: int, reach: int) -> Node:
    window = tuple(2 * reach + 1 if each == axis else 1 for each in _spatial_axes(x))
    return st.max_pool(x, window, stride=1, padding="same")


def _spatial_axes(x: Node) -> Iterable[int]:
    return range(1, x.ndim - 1)
