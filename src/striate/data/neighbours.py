"""Which rough fingerprints are near copies of each other, in time linear in their number.

Nearness alone will not do: two handwritten ones, or two spectra, may lie closer than a photo does to its own
JPEG. So a pair must also be much closer than either is to the crowd of samples that merely look like it.
"""

import math

import numpy as np

from striate.data.fingerprints import ROUGH_LENGTH, ROUGH_UNIT
from striate.data.samples import Array

_NORM = ROUGH_UNIT * math.sqrt(ROUGH_LENGTH)
# The most that editing moves a fingerprint. Signals are not compressed as pictures are, and two recordings of
# one movement may lie very close.
_FARTHEST_BY_RANK = {1: 0.04 * _NORM, 2: 0.15 * _NORM, 3: 0.15 * _NORM}
# A copy lies within this fraction of the distance to a sample's 6th nearest neighbour. A sample may have more
# copies than that, so lying within the far smaller fraction of the distance to the 32nd will also do.
_FRACTION_BY_PLACE = {6: 0.2, 32: 0.05}
_REFERENCES = 512  # the crowd is measured among this many samples, which keeps the time linear
_FIRST_CROWD_PLACE = 3  # among those, so that a chance copy or two is not taken for the crowd

_HASHES = 3  # of 64 bits each
_ROTATIONS = (0, 16, 32, 48)
_WINDOW = 4  # how many followers in each order are compared
_MOST_DIFFERING_BITS = 10
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier spreads a label over all 64 bits
_BLOCK = 4096


def near_pairs(rough: Array, labels: Array, crowd: Array, rank: int) -> Array:
    """`(2, pairs)` rows that are near copies with equal labels. Those of one sample are joined by a chain.

    `crowd` holds the rows against which nearness is judged, and `rank` is the samples' count of spatial axes.
    """
    pairs = _candidates(rough, labels)
    distances = np.empty(pairs.shape[1], np.float32)
    for start in range(0, len(distances), _BLOCK):
        first, second = pairs[:, start : start + _BLOCK]
        difference = rough[first].astype(np.float32) - rough[second]
        distances[start : start + _BLOCK] = np.sqrt(np.einsum("ij,ij->i", difference, difference))
    is_close = distances < _FARTHEST_BY_RANK[rank]
    pairs, distances = pairs[:, is_close], distances[is_close]
    if not len(distances):
        return pairs
    rows, places = np.unique(pairs[0], return_inverse=True)
    radii = _copy_radii(rough[rows], rough[crowd])
    # Rounding makes some fingerprints in a very tight crowd equal, which says nothing.
    return pairs[:, np.maximum(distances, 1) < radii[places]]


def _candidates(rough: Array, labels: Array) -> Array:
    """Charikar's search: a bit says on which side of a random plane a sample lies, so near samples share most
    bits, and fall side by side when the bits are sorted in one of several rotations.
    """
    rows = np.flatnonzero(rough.any(1))
    if len(rows) < 2:
        return np.empty((2, 0), np.int64)
    labels = labels[rows]
    scrambled = labels * _SCRAMBLER
    found = []
    for hashes in _plane_hashes(rough[rows]).T:
        hashes = hashes ^ scrambled  # moves other labels far away, and keeps the distances within one
        for turn in _ROTATIONS:
            rotated = (hashes << np.uint64(turn)) | (hashes >> np.uint64(64 - turn))
            order = np.argsort(rotated)
            ordered = rotated[order]
            for step in range(1, _WINDOW + 1):
                close = np.flatnonzero(
                    np.bitwise_count(ordered[step:] ^ ordered[:-step]) <= _MOST_DIFFERING_BITS
                )
                one, other = order[close], order[close + step]
                found.append(np.minimum(one, other) * len(rows) + np.maximum(one, other))
    codes = np.sort(np.concatenate(found))
    pairs = np.stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], len(rows)))
    return rows[pairs[:, labels[pairs[0]] == labels[pairs[1]]]]


def _plane_hashes(rough: Array) -> Array:
    """`(n, _HASHES)` of uint64. The planes pass through the samples' mean, so that each divides them."""
    planes = np.random.RandomState(0).standard_normal((ROUGH_LENGTH, 64 * _HASHES))
    planes = np.rint(planes * 16).astype(np.float32)  # whole numbers sum exactly, so every machine agrees
    centre = np.rint(rough.mean(0)).astype(np.float32)
    bits = [
        np.packbits((rough[start : start + _BLOCK] - centre) @ planes > 0, axis=1)
        for start in range(0, len(rough), _BLOCK)
    ]
    return np.concatenate(bits).view("<u8")


def _copy_radii(rough: Array, crowd: Array) -> Array:
    """How near to each sample another must lie to stand out from the crowd."""
    chosen = np.random.RandomState(0).permutation(len(crowd))[:_REFERENCES]
    references = crowd[chosen].astype(np.float32)
    places = [_place_among(len(references), len(crowd), place) for place in _FRACTION_BY_PLACE]
    lengths = np.einsum("ij,ij->i", references, references)
    squares = np.empty((len(rough), len(places)), np.float32)
    for start in range(0, len(rough), _REFERENCES):
        block = rough[start : start + _REFERENCES].astype(np.float32)
        table = block @ (-2 * references.T) + lengths
        table.sort()
        squares[start : start + _REFERENCES] = table[:, places] + np.einsum("ij,ij->i", block, block)[:, None]
    return (np.sqrt(squares) * list(_FRACTION_BY_PLACE.values())).max(1)


def _place_among(references: int, crowd: int, place: int) -> int:
    """Where the neighbour in that place in the whole crowd falls among the references."""
    place = min(place, crowd // 2)
    return min(max(_FIRST_CROWD_PLACE, math.ceil(place * references / crowd)), references - 1)
