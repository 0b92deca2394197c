"""Which rough fingerprints are near copies of each other, in time linear in their number.

Nearness alone will not do: two handwritten ones, or two spectra, may lie closer than a photo does to its own
JPEG. So a pair must also be much closer than either is to the crowd of samples that merely look like it.
"""

import math

import numpy as np

from striate.data.fingerprints import GRAIN_LENGTH, OUTLINE_LENGTH, ROUGH_UNIT
from striate.data.samples import Array
from striate.data.threads import computed

_NORM = ROUGH_UNIT * math.sqrt(OUTLINE_LENGTH)
# The most that editing moves an outline. Signals are not compressed as pictures are, and two recordings of
# one movement may lie very close.
_FARTHEST_BY_RANK = {1: 0.03 * _NORM, 2: 0.15 * _NORM, 3: 0.15 * _NORM}
# Noise of a quarter of the contrast, drawn afresh, moves the grain further than this; a JPEG does not.
_FARTHEST_GRAIN = 0.15 * ROUGH_UNIT * math.sqrt(GRAIN_LENGTH)
# A copy lies within this fraction of the distance to a sample's 6th nearest neighbour. A sample may have more
# copies than that, so lying within the smaller fraction of the distance to the 32nd will also do.
_FRACTION_BY_PLACE = {6: 0.25, 32: 0.15}
# The crowd is measured among a fixed number of samples, which keeps the time linear. The few make it seem
# further off than it is, so a pair that passes only narrowly is measured again among the many.
_FEW_REFERENCES, _MANY_REFERENCES = 128, 8192
_NARROWLY = 1 / 3  # of the radius
_CHANCE_COPIES = 3  # that may lie among the references, beyond their share

_HASHES = 3  # of 64 bits each
_ROTATIONS = (0, 16, 32, 48)
_WINDOW = 4  # how many followers in each order are compared
_MOST_DIFFERING_BITS = 4  # a JPEG differs from its original in one or two
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier spreads a label over all 64 bits
_ROW_BITS = 31  # two rows' numbers fit in one int64
_BLOCK = 8192  # rows at a time
_WORTH_THREADS = 20_000  # fewer samples are searched in about the time that threads take to start
_TABLE_VALUES = 1 << 18  # a table of distances that stays in the processor's cache


def near_pairs(rough: Array, labels: Array, crowd: Array, rank: int, threads: int | None = None) -> Array:
    """`(2, pairs)` rows that are near copies with equal labels. Those of one sample are joined by a chain.

    `crowd` holds the rows against which nearness is judged, and `rank` is the samples' count of spatial axes.
    """
    if len(rough) < _WORTH_THREADS:
        threads = 1
    outlines, grains = map(np.ascontiguousarray, np.split(rough, [OUTLINE_LENGTH], axis=1))
    pairs = _candidates(outlines, labels, threads)
    pairs = pairs.compress(_distances(grains, pairs, threads) < _FARTHEST_GRAIN, axis=1)
    distances = _distances(outlines, pairs, threads)
    is_close = distances < _FARTHEST_BY_RANK[rank]
    pairs, distances = pairs.compress(is_close, axis=1), distances[is_close]
    if not len(distances):
        return pairs
    # Rounding makes some fingerprints in a very tight crowd equal, which says nothing.
    distances = np.maximum(distances, 1)
    shuffled = crowd[np.random.RandomState(0).permutation(len(crowd))[:_MANY_REFERENCES]]
    radii = _copy_radii(outlines, pairs[0], outlines[shuffled[:_FEW_REFERENCES]], len(crowd), threads)
    narrow = (distances < radii) & (distances > _NARROWLY * radii)
    radii[narrow] = _copy_radii(outlines, pairs[0, narrow], outlines[shuffled], len(crowd), threads)
    return pairs.compress(distances < radii, axis=1)


def _distances(vectors: Array, pairs: Array, threads: int | None) -> Array:
    squares = np.empty(pairs.shape[1], np.float32)

    def measure(start: int) -> None:
        first, second = vectors.take(pairs[:, start : start + _BLOCK], axis=0).astype(np.float32)
        first -= second
        squares[start : start + _BLOCK] = np.einsum("ij,ij->i", first, first)

    computed(measure, range(0, len(squares), _BLOCK), threads)
    return np.sqrt(squares)


def _candidates(outlines: Array, labels: Array, threads: int | None) -> Array:
    """Charikar's search: a bit says on which side of a random plane a sample lies, so near samples share most
    bits, and fall side by side when the bits are sorted in one of several rotations.
    """
    rows = np.flatnonzero(outlines.any(1))
    if len(rows) < 2:
        return np.empty((2, 0), np.int64)
    # The labels move each other far away, and keep the distances within one.
    hashes = _plane_hashes(outlines.take(rows, axis=0), threads).T ^ labels[rows] * _SCRAMBLER
    codes = _distinct(computed(lambda each: _side_by_side(rows, each), hashes, threads))
    pairs = np.stack([codes >> _ROW_BITS, codes & (2**_ROW_BITS - 1)])
    return pairs.compress(labels[pairs[0]] == labels[pairs[1]], axis=1)


def _side_by_side(rows: Array, hashes: Array) -> Array:
    """The close pairs by one hash. Each is one number, so that sorting brings its repeats together."""
    found = []
    for turn in _ROTATIONS:
        rotated = (hashes << np.uint64(turn)) | (hashes >> np.uint64(64 - turn))
        order = np.argsort(rotated)
        ordered, ordered_rows = rotated[order], rows[order]
        for step in range(1, _WINDOW + 1):
            differing = np.bitwise_count(ordered[step:] ^ ordered[:-step])
            close = np.flatnonzero(differing <= _MOST_DIFFERING_BITS)
            one, other = ordered_rows[close], ordered_rows[close + step]
            found.append(np.minimum(one, other) << _ROW_BITS | np.maximum(one, other))
    return _distinct(found)


def _distinct(parts: list[Array]) -> Array:
    """Like `np.unique` of them all, which is far slower on millions of integers."""
    codes = np.concatenate(parts)
    codes.sort()
    return np.concatenate([codes[:1], codes[1:][codes[1:] != codes[:-1]]])


def _plane_hashes(outlines: Array, threads: int | None) -> Array:
    """`(n, _HASHES)` of uint64. The planes pass through the samples' mean, so that each divides them."""
    planes = np.random.RandomState(0).standard_normal((OUTLINE_LENGTH, 64 * _HASHES))
    # Small whole numbers sum exactly, so the ranks of a job agree whatever their processors.
    planes = np.rint(planes * ROUGH_UNIT).astype(np.float32)
    centre = np.rint(outlines.mean(0)).astype(np.float32)
    blocks = (outlines[start : start + _BLOCK] for start in range(0, len(outlines), _BLOCK))
    bits = computed(lambda block: np.packbits((block - centre) @ planes > 0, axis=1), blocks, threads)
    return np.concatenate(bits).view("<u8")


def _copy_radii(
    outlines: Array, rows: Array, references: Array, crowd_size: int, threads: int | None
) -> Array:
    """How near to each of these rows another must lie to stand out from the crowd."""
    distinct, repeats = np.unique(rows, return_inverse=True)
    places = [_place_among(len(references), crowd_size, place) for place in _FRACTION_BY_PLACE]
    references = references.astype(np.float32)
    lengths, doubled = np.einsum("ij,ij->i", references, references), -2 * references.T
    squares = np.empty((len(distinct), len(places)), np.float32)
    step = max(1, _TABLE_VALUES // len(references))

    def measure(start: int) -> None:
        block = outlines[distinct[start : start + step]].astype(np.float32)
        table = block @ doubled
        table += lengths
        table.partition(max(places))
        nearest = np.sort(table[:, : max(places) + 1])
        squares[start : start + step] = nearest[:, places] + np.einsum("ij,ij->i", block, block)[:, None]

    computed(measure, range(0, len(distinct), step), threads)
    return (np.sqrt(squares) * list(_FRACTION_BY_PLACE.values())).max(1)[repeats]


def _place_among(references: int, crowd_size: int, place: int) -> int:
    """Where the neighbour in that place in the whole crowd falls among the references."""
    place = min(place, max(crowd_size // 2, 2), references - 1)
    return min(place, math.ceil(place * references / crowd_size) + _CHANCE_COPIES)
