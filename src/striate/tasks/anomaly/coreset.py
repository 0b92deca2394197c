"""A few patches that stand for many: each next one is the patch that lies furthest from those already chosen.

One at a time, that would read every patch for each choice. Here a round chooses many, among the few patches
that are furthest off, and one matrix product then brings every distance up to date.
"""

import math
from collections.abc import Callable

import numpy as np

from striate.graph import Array

_SHORTLIST = 3  # patches for each that a round chooses
_ROWS, _PATCHES_A_ROW = 8, 512  # one call's; the rows give the threads their work


def coreset(
    patches: Array, count: int, at_once: int, search: Callable[[Array, Array], Array], seed: int
) -> Array:
    """`count` of the patches, some of them twice if they are too few. `search` is `squared_distances`."""
    width = patches.shape[1]
    if len(patches) <= count:
        return np.resize(patches, (count, width))
    calls = math.ceil(len(patches) / (_ROWS * _PATCHES_A_ROW))
    blocks = np.resize(patches, (calls, _ROWS, _PATCHES_A_ROW, width))
    # Chance starts them off where patches are commonest.
    latest = patches[np.random.default_rng(seed).integers(len(patches), size=at_once)]
    chosen, remoteness = [latest], np.full(len(patches), np.inf, np.float32)
    while len(chosen) * at_once < count:
        entries = np.ascontiguousarray(latest.T)
        found = np.concatenate([search(block, entries) for block in blocks], axis=None)
        np.minimum(remoteness, found[: len(patches)], out=remoteness)
        shortlist = np.argsort(-remoteness, kind="stable")[: _SHORTLIST * at_once]
        latest = _furthest_first(patches[shortlist], remoteness[shortlist], at_once)
        chosen.append(latest)
    return np.concatenate(chosen)[:count]


def squared_gaps(vectors: Array, others: Array) -> Array:
    """Between each of the ones and each of the others."""
    lengths = np.vecdot(vectors, vectors)[:, None] + np.vecdot(others, others)
    return np.asarray(lengths - 2 * vectors @ others.T).clip(0)


def _furthest_first(patches: Array, remoteness: Array, count: int) -> Array:
    gaps, chosen = squared_gaps(patches, patches), []
    for _ in range(count):
        chosen.append(remoteness.argmax())
        remoteness = np.minimum(remoteness, gaps[chosen[-1]])
    return patches[chosen]
