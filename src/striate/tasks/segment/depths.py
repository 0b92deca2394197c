"""What a network learns in order to part touching objects: how deep each pixel lies in its own.

Both functions run for every patch. They work on bordered, flattened pixels, where a neighbour is a fixed
step away and NumPy is several times faster.
"""

import math

import numpy as np

from striate.graph import Array, Shape

_DEEPEST, _CONTACT = 12, 3  # pixels
_UNKNOWN = -1


def depths(numbers: Array) -> Array:
    """0 outside the objects, and 1 at each one's deepest or at `_DEEPEST` pixels.

    Objects are worn away a layer at a time. Pixels that are not known wear nothing.
    """
    flat, steps = _flattened(numbers, 1)
    is_inside, is_unknown = flat > 0, flat < 0
    layers = is_inside.astype(np.uint8)
    for step in steps:
        is_same = flat[step:] == flat[:-step]
        is_inside[step:] &= is_same | is_unknown[:-step]
        is_inside[:-step] &= is_same | is_unknown[step:]
    # Wearing away a box and a cross by turns keeps a disc nearly round.
    box, cross = [[step] for step in steps], [steps]
    for turn in range(_DEEPEST - 1):
        if not is_inside.any():
            break
        layers += is_inside.view(np.uint8)
        for together in cross if turn % 2 else box:
            is_solid = is_inside | is_unknown
            for step in together:
                is_inside[step:] &= is_solid[:-step]
                is_inside[:-step] &= is_solid[step:]

    places = np.flatnonzero(flat > 0)
    owners, own_layers = flat[places], layers[places]
    deepest, result = np.ones(owners.max(initial=0) + 1, np.uint8), np.zeros(len(flat), np.float32)
    np.maximum.at(deepest, owners, own_layers)
    result[places] = np.divide(own_layers, deepest[owners], dtype=np.float32)
    return _unflattened(result, numbers.shape, 1)


def contacts(numbers: Array) -> Array:
    """The pixels within `_CONTACT` of two objects, where the network is most apt to join them."""
    highest, steps = _flattened(numbers, _CONTACT)
    lowest = np.where(highest > 0, highest, np.iinfo(highest.dtype).max)
    for step in steps:
        highest, lowest = _spread(np.maximum, highest, step), _spread(np.minimum, lowest, step)
    return _unflattened(highest > lowest, numbers.shape, _CONTACT)


def _spread(extreme: np.ufunc, flat: Array, step: int) -> Array:
    result = flat.copy()
    for distance in range(step, (_CONTACT + 1) * step, step):
        extreme(result[distance:], flat[:-distance], out=result[distance:])
        extreme(result[:-distance], flat[distance:], out=result[:-distance])
    return result


def _flattened(numbers: Array, border: int) -> tuple[Array, list[int]]:
    """Also the step to the next pixel along each axis."""
    bordered = np.full([length + 2 * border for length in numbers.shape], _UNKNOWN, numbers.dtype)
    bordered[(slice(border, -border),) * numbers.ndim] = numbers
    return bordered.ravel(), [math.prod(bordered.shape[axis + 1 :]) for axis in range(numbers.ndim)]


def _unflattened(flat: Array, shape: Shape, border: int) -> Array:
    return flat.reshape([length + 2 * border for length in shape])[(slice(border, -border),) * len(shape)]
