"""An exact and a rough fingerprint of each loaded sample.

The rough one is the sample's products with a few fixed random patterns, each in all its mirrored and turned
forms. The patterns sum to zero, so brightness drops out. The products are divided by their own size, so
contrast does. Mirroring a sample only reorders one pattern's products, so they are sorted. What is left moves
little under compression or resizing, and is too short to rebuild the sample from.

Model files hold both kinds, so a change to either makes old models forget what they have met.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
import xxhash

from striate.data.samples import Array, Shape, row_blocks

ROUGH_LENGTH = 32
ROUGH_UNIT = 32  # the root mean square of a rough fingerprint, which leaves int8 room for four times that

_PATTERN_SIDE = {1: 256, 2: 16, 3: 8}  # by rank: fine enough for detail, coarser than compression's errors
_FEWEST_VALUES = 16  # samples of fewer resemble each other by chance
_BLUR = 1.0  # in a pattern's cells; resizing changes sharp detail most
_LUMA = (0.299, 0.587, 0.114)  # JPEG keeps this mix of red, green and blue best
_ROUNDING = 0.01  # of a grey level: more than float32 leaves of a flat picture, and less than one pixel adds
_BLOCK_BYTES = 1 << 18  # its floats stay in the processor's cache


def exact_fingerprints(samples: Array) -> Array:
    """A 64-bit hash of each sample's values."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, np.ascontiguousarray(samples)), np.uint64, len(samples))


def rough_fingerprints(samples: Array) -> Array:
    """`(n, ROUGH_LENGTH)` of int8, close for near copies. Flat or tiny samples get zeros: no match."""
    *space, channels = samples.shape[1:]
    if math.prod(samples.shape[1:]) < _FEWEST_VALUES:
        return np.zeros((len(samples), ROUGH_LENGTH), np.int8)
    side = _PATTERN_SIDE[len(space)]
    grid = tuple(side if length > 2 * side else length for length in space)
    patterns = _patterns(grid, channels)
    products = np.empty((len(samples), ROUGH_LENGTH), np.float32)
    for rows in row_blocks(samples, block_bytes=_BLOCK_BYTES):
        block = samples[rows].astype(np.float32)
        # Measured from its first pixel, a flat sample is exactly zero, and a large offset costs no precision.
        if samples.dtype.kind == "f":
            block -= block[:, *[slice(1)] * len(space)].copy()
        products[rows] = _shrunk(block, grid).reshape(len(block), -1) @ patterns
    orbits = np.sort(products.reshape(-1, _symmetry_count(len(space))))
    products = orbits.reshape(products.shape)
    size = np.sqrt(np.einsum("ij,ij->i", products, products, dtype=np.float64) / ROUGH_LENGTH)
    is_flat = size <= (0 if samples.dtype.kind == "f" else _ROUNDING)
    products *= (ROUGH_UNIT / np.where(is_flat, np.inf, size)).astype(np.float32)[:, None]
    return np.rint(products).clip(-127, 127).astype(np.int8)


def _shrunk(block: Array, grid: Shape) -> Array:
    for axis, cells in enumerate(grid, 1):
        length = block.shape[axis]
        if length == cells:
            continue
        if len(grid) == 1:  # a long signal would need a vast matrix
            edges = np.arange(cells + 1) * length // cells
            block = np.add.reduceat(block, edges[:-1], axis) / np.diff(edges)[:, None].astype(np.float32)
        else:
            lines = block.reshape(math.prod(block.shape[:axis]), length, -1)
            shape = (*block.shape[:axis], cells, *block.shape[axis + 1 :])
            block = (_averaging(length, cells) @ lines).reshape(shape)
    return block


@lru_cache
def _averaging(length: int, cells: int) -> Array:
    """The matrix that averages `length` values into `cells`, by the area that each shares with each."""
    old, new = np.linspace(0, cells, length + 1), np.arange(cells + 1)[:, None]
    overlap = np.minimum(new[1:], old[1:]) - np.maximum(new[:-1], old[:-1])
    return overlap.clip(0).astype(np.float32)


def _symmetry_count(rank: int) -> int:
    return len(_symmetries(np.zeros((1,) * (rank + 1))))


def _symmetries(pattern: Array) -> list[Array]:
    """The pattern mirrored along each set of spatial axes; for an image, turned by right angles too."""
    axes = range(pattern.ndim - 1)
    mirrors = [chosen for count in range(len(axes) + 1) for chosen in itertools.combinations(axes, count)]
    forms = [np.flip(pattern, chosen) for chosen in mirrors]
    if len(axes) == 2:
        forms += [form.swapaxes(0, 1) for form in forms]
    return forms


@lru_cache(4)
def _patterns(grid: Shape, channels: int) -> Array:
    """A column for each form of each pattern, for samples of `(*grid, channels)`."""
    rank, side = len(grid), _PATTERN_SIDE[len(grid)]
    is_colour = rank > 1 and channels == len(_LUMA)
    random = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in every NumPy
    gaps = np.arange(side) - np.arange(side)[:, None]
    blur = np.exp(-0.5 * (gaps / _BLUR) ** 2)
    columns: list[Array] = []
    while len(columns) < ROUGH_LENGTH:
        pattern = random.standard_normal((*[side] * rank, 1 if is_colour else channels))
        for axis in range(rank):
            pattern = _along(pattern, axis, blur)
        pattern -= pattern.mean(tuple(range(rank)))
        for form in _symmetries(pattern):
            for axis, length in enumerate(grid):
                form = _along(form, axis, _averaging(length, side))
            columns.append((form * _LUMA if is_colour else form).ravel())
    return np.stack(columns, 1).astype(np.float32)


def _along(values: Array, axis: int, matrix: Array) -> Array:
    return np.moveaxis(np.tensordot(values, matrix, (axis, 0)), -1, axis)
