"""The separate objects in a mask: telling them apart, listing them, and matching them to the true ones."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from striate.graph import Array
from striate.tasks.segment.runs import Runs, slabs

CORE_LOGIT = -0.4  # a depth of 0.4; a deeper cut parts more objects that touch, but breaks up long ones
RIM_REACH = 32  # pixels of the network's, by which a core may grow
CORES_AN_OBJECT = 2  # a core is a speck if so many of it are smaller than the smallest object
_LEAST_OVERLAP = 0.5  # over the union; above it, an object can match only one other


def separated(classes: Array, cores: Array, smallest: int, reach: int) -> Runs:
    """Each core is an object, and grows by up to `reach` pixels into the rim around it. What no core
    reaches is no object. `cores` holds the classes, with 0 on the rims.
    """
    seeds = Runs.of(cores).components().without_small(smallest // CORES_AN_OBJECT)

    def grown() -> Iterator[Array]:
        for rows in slabs(classes):
            wider = slice(max(rows.start - reach, 0), rows.stop + reach)
            numbers = _grown(seeds.painted(wider), classes[wider], reach)
            yield numbers[rows.start - wider.start : rows.stop - wider.start]

    return Runs.of_slabs(classes.shape, grown()).without_small(smallest)


def _grown(numbers: Array, classes: Array, reach: int) -> Array:
    """In each round, an unclaimed pixel joins a neighbour of its own class."""
    padded, kinds = np.pad(numbers, 1), np.pad(classes, 1).ravel()
    flat = padded.ravel()
    steps = [sign * math.prod(padded.shape[axis + 1 :]) for axis in range(padded.ndim) for sign in (1, -1)]
    waiting = np.flatnonzero((kinds > 0) & (flat == 0))
    for _ in range(reach):
        offers = [
            np.where(kinds[waiting + step] == kinds[waiting], flat[waiting + step], 0) for step in steps
        ]
        flat[waiting] = joined = np.maximum.reduce(offers)
        if not joined.any():
            break
        waiting = waiting[flat[waiting] == 0]
    return padded[(slice(1, -1),) * padded.ndim]


def matches(found: Runs, truth: Callable[[slice], Array], parts: Sequence[slice]) -> tuple[int, int, int]:
    """How many objects are found, made up and missed. `truth` gives the true numbers in some rows, with 0
    for the background and -1 where they are not known.
    """
    base = int(found.values.max(initial=0)) + 1  # so that one number stands for a pair of objects
    keys, counts = [], []
    for rows in parts:
        true, ours = truth(rows), found.painted(rows)
        is_counted = (true > 0) | ((true == 0) & (ours > 0))
        some, pixels = np.unique(true[is_counted] * np.int64(base) + ours[is_counted], return_counts=True)
        keys.append(some)
        counts.append(pixels)
    pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
    shared = np.bincount(places, np.concatenate(counts), len(pairs))
    true, ours = np.divmod(pairs, base)
    _, true_places = np.unique(true, return_inverse=True)
    union = np.bincount(true_places, shared)[true_places] + np.bincount(ours, shared)[ours] - shared
    hits = int(((shared > _LEAST_OVERLAP * union) & (true > 0) & (ours > 0)).sum())
    return hits, len(np.unique(ours[ours > 0])) - hits, len(np.unique(true[true > 0])) - hits


def measured(objects: Runs, classes: Array) -> tuple[Array, Array, Array]:
    """Each object's class, its pixels, and its centre along each axis, where the first pixel's is 0."""
    _, firsts = np.unique(objects.values, return_index=True)
    sizes, lengths = objects.sizes[1:], objects.lengths
    *places, columns = np.unravel_index(objects.starts, objects.shape)
    middles = [*places, columns + (lengths - 1) / 2]
    sums = [np.bincount(objects.values, middle * lengths, minlength=1)[1:] for middle in middles]
    return classes.ravel()[objects.starts[firsts]], sizes, np.stack(sums, 1) / sizes[:, None]
