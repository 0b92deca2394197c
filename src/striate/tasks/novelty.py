"""How unlike the training samples a sample is: its embedding's distance from the nearest class.

The distance is Mahalanobis's, with one covariance for all classes, between embeddings of unit length. A
network answers much the same whatever an embedding's length, and that varies widely among familiar samples.
(Values on another scale altogether never get this far: `data/familiarity.py` refuses them.)

The record holds only averages: centres of several different samples, and a few axes of their spread.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from striate.data.samples import row_blocks
from striate.functional import argmin, take
from striate.graph import FLOAT, Array, Node
from striate.tasks.metrics.thresholds import PASSED, threshold_of

SMALLEST_POOL = 3  # different samples behind a centre; from the mean of two, either gives the other away
_WIDEST = 1024  # a longer embedding is folded to this, which changes its distances by a few percent
_MOST_AXES = 64  # more told unfamiliar samples apart no better
_SAMPLES_AN_AXIS = 8  # with as many axes as samples, the samples could be worked out from them
_ENOUGH_FOR_AXES = 2048  # samples
_POWER_STEPS = 2
_SHRINKAGE = 10  # times the mean variance, added to every axis: a new class differs along the main ones too
# The power of the distance from the mean centre, by which a distance is divided. With 0, a new class that
# lies among the known ones passes as familiar. With 1, so does much that is far from all of them.
_CONTRAST = 0.75
_PASSED_IF_LEARNED = 0.975  # learned samples lie a little closer along the other axes too
_PARTING_KEPT = 0.4  # of a length along the axes that part the classes; with none, a blend of two passes
_MOST_PARTING = 0.25  # of the width
_TINY = 1e-12  # added to squares, for embeddings that are zero or all alike


class Embedded(NamedTuple):
    """The directions of some different samples, and the class of each."""

    directions: Array
    classes: Array
    are_learned: bool = False  # the network was trained on them, and no others are there to set the threshold

    def take(self, rows: Array) -> "Embedded":
        return Embedded(self.directions[rows], self.classes[rows], self.are_learned)


def directions_of(embeddings: Any) -> Any:
    """Arrays or traced values, at unit length and a bounded width."""
    folds = math.ceil(embeddings.shape[1] / _WIDEST)
    if folds > 1:
        width = embeddings.shape[1] // folds
        # Model files depend on these signs, and RandomState's are the same in every NumPy.
        signs = np.random.RandomState(0).choice([-1, 1], folds * width).astype(FLOAT)
        pieces, signs = embeddings[:, : folds * width].reshape(-1, folds, width), signs.reshape(folds, width)
        if isinstance(pieces, Node):
            embeddings = (pieces * signs).sum(1)
        else:  # with no copy as large as the embeddings
            embeddings = np.einsum("nfw,fw->nw", pieces, signs)
    return embeddings / _lengths(embeddings)[:, None]


@dataclass(frozen=True, eq=False)
class Novelty:
    """novelty = |z - nearest centre| / |z - mean centre| ** contrast / threshold.

    Here z = x - x @ axes @ axes.T is the whitened direction of the embedding.

    Much of a distance from any centre is the sample's own background, which the second distance cancels.
    """

    axes: Array  # (width, count); each is as long as it takes to shrink its spread to that of the rest
    centres: Array  # (pools, width), whitened
    contrast: Array
    threshold: Array  # the distance up to which a sample is familiar

    @classmethod
    def around(cls, samples: Embedded) -> "Novelty":
        """With a threshold of 1, so that it gives plain distances."""
        pools, is_own_class = _pools(samples.classes)
        directions, pools = samples.directions[pools >= 0], pools[pools >= 0]
        order, counts = np.argsort(pools, kind="stable"), np.bincount(pools)
        sums = np.add.reduceat(directions[order], np.cumsum(counts) - counts)
        centres = sums / counts[:, None].astype(FLOAT)
        # In a pool of rare classes, a sample's offset is large, and could become an axis all by itself.
        rows = np.flatnonzero(is_own_class[pools])
        rows = rows[:: max(1, len(rows) // _ENOUGH_FOR_AXES)]
        offsets = directions[rows] - centres[pools[rows]]
        if samples.are_learned:
            # Training pulls its own samples closest along the axes that part the classes: shrink those.
            parting = _parting_axes(centres)
            axes = np.c_[parting * math.sqrt(1 - _PARTING_KEPT), _whitening_axes(_whitened(offsets, parting))]
            contrast = 0.0  # it would bring back what lies along them
        else:
            axes, contrast = _whitening_axes(offsets), _CONTRAST
        return cls(axes, _whitened(centres, axes), np.array(contrast, FLOAT), np.ones((), FLOAT))

    def with_threshold(self, held_out: Array, *, are_learned: bool) -> "Novelty":
        """Given the distances of held-out samples."""
        threshold = threshold_of(held_out, _PASSED_IF_LEARNED if are_learned else PASSED)
        return replace(self, threshold=np.array(max(threshold, _TINY**0.5), FLOAT))

    def __call__(self, directions: Any) -> Any:
        """One novelty a sample, for an array or a traced value."""
        if isinstance(directions, Node):
            return self._of_block(directions)
        return np.concatenate([self._of_block(directions[rows]) for rows in row_blocks(directions)])

    def _of_block(self, directions: Any) -> Any:
        whitened = _whitened(directions, self.axes)
        remoteness = (self.centres**2).sum(1) / 2 - whitened @ self.centres.T
        if isinstance(directions, Node):
            nearest = take(self.centres, argmin(remoteness, axis=-1), axis=0)
        else:
            nearest = self.centres[remoteness.argmin(-1)]
        # Both are taken afresh, since a difference of large products is too coarse.
        near, far = _lengths(whitened - nearest), _lengths(whitened - self.centres.mean(0))
        return near / far ** float(self.contrast) / self.threshold

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], embedding_length: int) -> "Novelty":
        """The arrays may be damaged, which raises a KeyError or ValueError."""
        record = cls(*(arrays[field.name] for field in fields(cls)))
        width = directions_of(np.zeros((1, embedding_length), FLOAT)).shape[1]
        are_numbers = all(x.dtype == FLOAT and x.size and np.isfinite(x).all() for x in arrays.values())
        shapes = (
            record.axes.shape[:-1],
            record.centres.shape[1:],
            record.contrast.shape,
            record.threshold.shape,
        )
        if not are_numbers or shapes != ((width,), (width,), (), ()) or record.threshold <= 0:
            raise ValueError("its record of what is familiar does not fit its network")
        return record


def crossed_distances(
    samples: Embedded, folds: list[tuple[Array, Array]], enough: int
) -> Iterator[tuple[Array, Array]]:
    """The rows that each fold holds out, and their distances by a record of the others, until `enough`."""
    for kept, held in folds:
        if len(kept) >= SMALLEST_POOL and enough > 0:
            held = held[:: max(1, len(held) // enough)]
            yield held, Novelty.around(samples.take(kept))(samples.directions[held])
            enough -= len(held)


def _pools(classes: Array) -> tuple[Array, Array]:
    """Each sample's pool, and for each pool whether it is one class.

    Classes with too few samples share pools. If even together they are too few, their pool is -1: none.
    """
    _, places, counts = np.unique(classes, return_inverse=True, return_counts=True)
    is_common = counts >= SMALLEST_POOL
    pools = np.where(is_common, np.cumsum(is_common) - 1, -1)[places]
    rare = np.flatnonzero(pools < 0)
    common_count, shared_count = int(is_common.sum()), len(rare) // SMALLEST_POOL
    if shared_count:
        by_class = rare[np.argsort(places[rare], kind="stable")]
        pools[by_class] = common_count + np.arange(len(rare)) * shared_count // len(rare)
    return pools, np.arange(common_count + shared_count) < common_count


def _whitening_axes(offsets: Array) -> Array:
    """The main axes of the offsets from the centres. Along all others, the variance is taken to be equal."""
    width = offsets.shape[1]
    count = min(_MOST_AXES, len(offsets) // _SAMPLES_AN_AXIS, width)
    if not count:
        return np.zeros((width, 1), FLOAT)
    basis = _main_space(offsets, count)
    along = offsets @ basis
    variances, turn = np.linalg.eigh(along.T @ along / len(offsets))
    total = np.square(offsets).sum() / len(offsets)
    added = _SHRINKAGE * total / width + _TINY
    elsewhere = max(total - variances.sum(), 0) / max(width - count, 1)
    factors = np.sqrt((elsewhere + added) / (variances.clip(elsewhere) + added))
    return (basis @ turn * np.sqrt(1 - factors)).astype(FLOAT)


def _parting_axes(centres: Array) -> Array:
    """The main axes of the centres, at unit length."""
    width = centres.shape[1]
    count = min(_MOST_AXES, len(centres) - 1, int(_MOST_PARTING * width))
    if not count:
        return np.zeros((width, 0), FLOAT)
    return _main_space(centres - centres.mean(0), count)


def _main_space(offsets: Array, count: int) -> Array:
    basis = np.random.default_rng(0).standard_normal((offsets.shape[1], count), FLOAT)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(offsets.T @ (offsets @ basis))
    return basis


def _orthonormal(columns: Array) -> Array:
    """Columns that span the same space, sooner than QR gives them. Those that it does not need are zero."""
    exact = columns.astype(np.float64)
    squares, turn = np.linalg.eigh(exact.T @ exact)
    squares[squares <= _TINY * squares.max()] = np.inf
    return (exact @ (turn / np.sqrt(squares))).astype(FLOAT)


def _lengths(vectors: Any) -> Any:
    return ((vectors * vectors).sum(-1) + _TINY) ** 0.5


def _whitened(directions: Any, axes: Array) -> Any:
    return directions - (directions @ axes) @ axes.T
