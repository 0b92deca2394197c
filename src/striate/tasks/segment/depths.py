"""What a network learns in order to part touching objects: how deep each pixel lies in its own."""

from collections.abc import Iterable, Iterator

import numpy as np

from striate.graph import Array

_DEEPEST, _CONTACT = 12, 3  # pixels


def depths(numbers: Array) -> Array:
    """How deep each pixel lies in its object: 0 outside, and 1 at its deepest or at `_DEEPEST` pixels.

    Objects are worn away a layer at a time. Negative numbers, which are not known, wear nothing.
    """
    is_inside, padded = numbers > 0, np.pad(numbers, 1, "edge")
    layers = is_inside.astype(np.uint8)
    for neighbours in _neighbours(padded, range(numbers.ndim)):
        is_inside &= (neighbours == numbers) | (neighbours < 0)
    every_axis = [range(numbers.ndim)]
    each_axis = [[axis] for axis in range(numbers.ndim)]
    # Wearing away a cross and a box by turns keeps a disc nearly round.
    for turn in range(_DEEPEST - 1):
        layers += is_inside
        for axes in every_axis if turn % 2 else each_axis:
            padded = _bordered(is_inside | (numbers < 0))
            for neighbours in _neighbours(padded, axes):
                is_inside &= neighbours
    owners, deepest = numbers.clip(0), np.ones(max(numbers.max(), 0) + 1, np.uint8)
    np.maximum.at(deepest, owners.ravel(), layers.ravel())
    return np.divide(layers, deepest[owners], dtype=np.float32)


def contacts(numbers: Array) -> Array:
    """The pixels within `_CONTACT` of two objects, where the network is most apt to join them."""
    highest, lowest = numbers, np.where(numbers > 0, numbers, np.iinfo(numbers.dtype).max)
    for axis in range(numbers.ndim):
        highest, lowest = _spread(np.maximum, highest, axis), _spread(np.minimum, lowest, axis)
    return highest > lowest


def _spread(extreme: np.ufunc, values: Array, axis: int) -> Array:
    result = values.copy()
    source, target = values.swapaxes(0, axis), result.swapaxes(0, axis)
    for step in range(1, _CONTACT + 1):
        extreme(target[step:], source[:-step], out=target[step:])
        extreme(target[:-step], source[step:], out=target[:-step])
    return result


def _bordered(flags: Array) -> Array:
    """With True around them. `np.pad` takes longer than all else that is done with a patch."""
    padded = np.ones([length + 2 for length in flags.shape], bool)
    padded[(slice(1, -1),) * flags.ndim] = flags
    return padded


def _neighbours(padded: Array, axes: Iterable[int]) -> Iterator[Array]:
    """Views of an array that has a border of one, each moved by a step along one of the axes."""
    for axis in axes:
        for moved in slice(None, -2), slice(2, None):
            yield padded[tuple(moved if other == axis else slice(1, -1) for other in range(padded.ndim))]
