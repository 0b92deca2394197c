"""Which rough fingerprints are near copies of each other, in time linear in their number.

Nearness alone will not do: two handwritten ones, or two spectra, may lie closer than a photo does to its own
JPEG. So a pair must also be much closer than either is to the crowd of samples that merely look like it.
"""

import math

import numpy as np

from striate.data.fingerprints import ROUGH_LENGTH, ROUGH_UNIT
from striate.data.samples import Array

_NORM = ROUGH_UNIT * math.sqrt(ROUGH_LENGTH)
_FARTHEST = 0.2 * _NORM  # the most that editing moves a fingerprint; unrelated photos lie about 0.7 apart
_CROWD_RATIO = 0.2  # a copy is at least five times nearer than the crowd
_MOST_COPIES = 32  # more samples than this that are all alike are a crowd
_REFERENCES = 512  # the crowd is measured among this many samples, which keeps the time linear
_LEAST_CROWD_RANK = 3  # among those, so that a chance copy or two is not taken for the crowd

_HASHES = 3  # of 64 bits each
_ROTATIONS = (0, 16, 32, 48)
_WINDOW = 4  # how many followers in each order are compared
_MOST_DIFFERING_BITS = 10
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier spreads a label over all 64 bits
_BLOCK = 4096


def near_pairs(rough: Array, labels: Array, crowd: Array) -> Array:
    """`(2, pairs)` rows that are near copies with equal labels. Those of one sample are joined by a chain.

    `crowd` holds the rows against which nearness is judged.
    """
    pairs = _candidates(rough, labels)
    distances = np.empty(pairs.shape[1], np.float32)
    for start in range(0, len(distances), _BLOCK):
        first, second = pairs[:, start : start + _BLOCK]
        difference = rough[first].astype(np.float32) - rough[second]
        distances[start : start + _BLOCK] = np.sqrt(np.einsum("ij,ij->i", difference, difference))
    pairs, distances = pairs[:, distances < _FARTHEST], distances[distances < _FARTHEST]
    if not len(distances):
        return pairs
    rows, places = np.unique(pairs[0], return_inverse=True)
    spacing = _crowd_distances(rough[rows], rough[crowd])
    return pairs[:, distances < _CROWD_RATIO * spacing[places]]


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


def _crowd_distances(rough: Array, crowd: Array) -> Array:
    """How far each sample lies from its nearest look-alikes, once past those that may be its copies."""
    most_copies = min(_MOST_COPIES, len(crowd) // 2)
    chosen = np.random.RandomState(0).permutation(len(crowd))[:_REFERENCES]
    references = crowd[chosen].astype(np.float32)
    rank = max(_LEAST_CROWD_RANK, math.ceil(most_copies * len(references) / len(crowd)))
    rank = min(rank, len(references) - 1)
    lengths = np.einsum("ij,ij->i", references, references)
    squares = np.empty(len(rough), np.float32)
    for start in range(0, len(rough), _REFERENCES):
        block = rough[start : start + _REFERENCES].astype(np.float32)
        table = block @ (-2 * references.T) + lengths
        table.partition(rank)
        squares[start : start + _REFERENCES] = table[:, rank] + np.einsum("ij,ij->i", block, block)
    return np.sqrt(squares)
