"""An exact and a rough fingerprint of each loaded sample.

The rough one is the sample's products with a few fixed random patterns, each in all its mirrored and turned
forms. The patterns sum to zero, so brightness drops out. The products are divided by their own size, so
contrast does. Mirroring a sample only reorders one pattern's products, so they are sorted. What is left moves
little under compression or resizing, and is too short to rebuild the sample from.

Smooth patterns give its outline, by which near copies are found. Fine ones give its grain, which tells a copy
from another exposure of the same scene, with noise of its own.

Model files hold both kinds, so a change to either makes old models forget what they have met.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
import xxhash

from striate.data.samples import Array, Shape, row_blocks
from striate.data.threads import computed

OUTLINE_LENGTH, GRAIN_LENGTH = 32, 16
ROUGH_LENGTH = OUTLINE_LENGTH + GRAIN_LENGTH
ROUGH_UNIT = 32  # the root mean square of an outline, which leaves int8 room for four times that

# The patterns' sides, by the count of spatial axes
_OUTLINE_SIDE = {1: 256, 2: 16, 3: 8}
_GRAIN_SIDE = {1: 512, 2: 64, 3: 16}
_BLUR = 1.0  # of an outline's patterns, in their cells; resizing changes sharp detail most
_SMOOTH_ENOUGH = 0.5  # a sample whose outline is this strong beside its grain has its grain counted in full
_FEWEST_VALUES = 16  # samples of fewer resemble each other by chance
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # JPEG keeps this mix of red, green and blue best
_BLOCK_BYTES = 1 << 18  # its floats stay in the processor's cache


def exact_fingerprints(samples: Array) -> Array:
    """A 64-bit hash of each sample's values."""
    each = (sample for rows in row_blocks(samples) for sample in np.ascontiguousarray(samples[rows]))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, each), np.uint64, len(samples))


def rough_fingerprints(samples: Array, threads: int | None = None) -> Array:
    """`(n, ROUGH_LENGTH)` of int8, close for near copies. Flat or tiny samples get zeros: no match."""
    if math.prod(samples.shape[1:]) < _FEWEST_VALUES or not len(samples):
        return np.zeros((len(samples), ROUGH_LENGTH), np.int8)
    return np.concatenate(computed(_rough, (samples[rows] for rows in row_blocks(samples)), threads))


def _rough(samples: Array) -> Array:
    products, deviation = _products(samples)
    forms = products.reshape(-1, _symmetry_count(samples.ndim - 2))
    forms.sort()  # in place, and so in `products` too
    outline, grain = products[:, :OUTLINE_LENGTH], products[:, OUTLINE_LENGTH:]
    size = np.sqrt(np.einsum("ij,ij->i", outline, outline, dtype=np.float64) / OUTLINE_LENGTH)
    is_flat = (size == 0) | (deviation == 0)
    size[is_flat] = deviation[is_flat] = np.inf
    outline *= (ROUGH_UNIT / size)[:, None].astype(np.float32)
    # Compression changes the grain of a sample that is nearly all grain, so there it counts for less.
    grain_size = np.maximum(deviation, _SMOOTH_ENOUGH * deviation**2 / np.where(is_flat, 1, size))
    grain *= (ROUGH_UNIT / grain_size)[:, None].astype(np.float32)
    return np.rint(products, out=products).clip(-127, 127, out=products).astype(np.int8)


def _products(samples: Array) -> tuple[Array, Array]:
    """Each sample's products with the patterns, and its standard deviation over all channels."""
    *space, channels = samples.shape[1:]
    is_colour = len(space) > 1 and channels == len(_LUMA)
    grid = tuple(min(length, _GRAIN_SIDE[len(space)]) for length in space)
    patterns = _patterns(grid, 1 if is_colour else channels)
    products = np.empty((len(samples), ROUGH_LENGTH), np.float32)
    variances = np.empty(len(samples))
    first_pixel = [slice(1) for _ in space]
    for rows in row_blocks(samples, block_bytes=_BLOCK_BYTES):
        block = samples[rows].astype(np.float32)
        if is_colour:
            block = (block.reshape(-1, channels) @ _LUMA).reshape(-1, *space, 1)
        # Measured from its first pixel, a flat sample is exactly zero, and a large offset costs no precision.
        block -= block[:, *first_pixel].copy()
        values = _shrunk(block, grid).reshape(len(block), -1)
        products[rows] = values @ patterns
        means = np.einsum("ijk->ik", values.reshape(len(block), math.prod(grid), -1)) / math.prod(grid)
        variances[rows] = np.vecdot(values, values) / math.prod(grid) - np.vecdot(means, means)
    return products, np.sqrt(variances.clip(0))


def _shrunk(block: Array, grid: Shape) -> Array:
    for axis, cells in enumerate(grid, 1):
        length = block.shape[axis]
        if length == cells:
            continue
        if len(grid) == 1:  # a long signal would need a vast matrix
            starts = np.arange(cells) * length // cells
            block = np.add.reduceat(block, starts, axis) / np.diff(starts, append=length)[:, None]
        else:
            block = _along(block, axis, _averaging(length, cells).T)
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
    random = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in every NumPy
    rank, columns = len(grid), []
    kinds = [(OUTLINE_LENGTH, _OUTLINE_SIDE[rank], _BLUR), (GRAIN_LENGTH, _GRAIN_SIDE[rank], None)]
    for length, side, blur in kinds:
        for _ in range(length // _symmetry_count(rank)):
            # So scaled, patterns of any side answer a smooth sample equally strongly.
            pattern = random.standard_normal((*[side] * rank, channels)) / math.sqrt(side**rank)
            if blur:
                for axis in range(rank):
                    pattern = _along(pattern, axis, _blurring(side, blur))
            pattern -= pattern.mean(tuple(range(rank)))
            for form in _symmetries(pattern.astype(np.float32)):
                for axis, cells in enumerate(grid):
                    form = _along(form, axis, _averaging(cells, side))
                columns.append(form.ravel())
    return np.stack(columns, 1)


@lru_cache
def _blurring(side: int, deviation: float) -> Array:
    gaps = np.arange(side) - np.arange(side)[:, None]
    return np.exp(-0.5 * (gaps / deviation) ** 2) / (deviation * math.sqrt(2 * math.pi))


def _along(values: Array, axis: int, matrix: Array) -> Array:
    return np.moveaxis(np.tensordot(values, matrix, (axis, 0)), -1, axis)
