"""A linear head on very many features, by least squares with a ridge penalty.

    minimise  sum_i weight_i * |x_i W + b - aim_i|^2  +  penalty * |W|^2

With K = X X' and H = (K + penalty I)^-1, the solution is W = X' H aims. Had a set of samples S been left out,
its errors would have been (H_SS)^-1 (H aims)_S. So one eigendecomposition of K gives every sample's held-out
output under every penalty. Those choose the penalty, and the scale that makes logits of the outputs.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from striate.data.samples import row_blocks
from striate.graph import FLOAT, Array
from striate.training import triangle

_PENALTIES = np.logspace(-5, 1.5, 14)  # times a sample's mean squared distance from the mean
SCALES = 2 ** np.arange(-2, 3.1, 0.25)
_UNTUNED_PENALTY = 0.01  # where no sample can stand in for new ones
_ENOUGH_TO_TUNE = 1000  # samples; the eigendecomposition takes the cube of their number
_FEWEST_GROUPS = 3
_FREE_BIAS = 100  # a constant feature with so much of the mean square is all but spared the penalty
_CLEARLY_LESS = 0.9  # of the held-out squared error
_BLOCK_BYTES = 64 << 20


class Problem(NamedTuple):
    features: Array
    rows: Array  # of `features`; the other arrays have an entry for each of these
    aims: Array  # (samples, outputs)
    weights: Array
    strata: Array
    ties: list[Array]  # keys that samples share if they must be left out together, the widest first
    optional: int = 0  # so many of the last features are used only if they clearly help


# Each sample's loss, given outputs, and the places among `Problem.rows` of their samples and of the targets
Losses = Callable[[Array, Array, Array], Array]


class _Tuned(NamedTuple):
    kernel: Array  # of the samples that took part
    penalty: float
    errors: Array  # of the fair samples, each when it was held out


def solve(problem: Problem, losses: Losses, seed: int) -> tuple[Array, Array]:
    """The weight and the bias. The features must be about centred, or float32 would blur their products."""
    features, rows, random = problem.features, problem.rows, np.random.default_rng(seed)
    weights = problem.weights.astype(np.float64)
    shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
    mean, bias = _combined(features, rows, shares[:, None])[:, 0], shares @ problem.aims
    aims = (problem.aims - bias) * roots

    some = np.sort(random.permutation(len(rows))[:_ENOUGH_TO_TUNE])
    sets, are_fair = _sets_to_leave_out([keys[some] for keys in problem.ties], problem.strata[some])
    tune = partial(_tuned, aims=aims[some], roots=roots[some], sets=sets, are_fair=are_fair)
    tuned = tune(_kernel(features, rows[some], mean, roots[some]))
    if problem.optional:
        needed = len(mean) - problem.optional
        without = tune(tuned.kernel - _kernel(features[:, needed:], rows[some], mean[needed:], roots[some]))
        if np.square(tuned.errors).sum() >= _CLEARLY_LESS * np.square(without.errors).sum():
            tuned, features, mean = without, features[:, :needed], mean[:needed]
    kernel, penalty, scale = tuned.kernel, tuned.penalty, 1.0
    if len(judged := some[are_fair]):
        outputs = problem.aims[judged] - tuned.errors / roots[judged]
        scale = _best_scale(outputs, judged, weights, losses, random)

    if len(rows) > len(mean):
        moments = _combined(features, rows, aims * roots)  # the aims sum to 0, so the mean plays no part
        weight = triangle.solve(_scatter(features, rows, mean, roots), penalty, moments)
    else:
        panels = [kernel] if len(some) == len(rows) else _large_kernel(features, rows, mean, roots)
        duals = triangle.solve(panels, penalty, aims) * roots
        weight = _combined(features, rows, duals - shares[:, None] * duals.sum(0))
    bias -= mean.astype(np.float64) @ weight
    return scale * np.pad(weight, [(0, problem.features.shape[1] - len(weight)), (0, 0)]), scale * bias


def _tuned(kernel: Array, aims: Array, roots: Array, sets: Array, are_fair: Array) -> _Tuned:
    unit = np.trace(kernel) / len(kernel) or 1.0
    if not are_fair.any():
        return _Tuned(kernel, unit * _UNTUNED_PENALTY, aims[are_fair])
    errors = _held_out_errors(kernel / unit + _FREE_BIAS * roots * roots.T, aims, sets)[:, are_fair]
    best = np.square(errors).sum((1, 2)).argmin()
    return _Tuned(kernel, unit * _PENALTIES[best], errors[best])


def _combined(features: Array, rows: Array, coefficients: Array) -> Array:
    """features[rows].T @ coefficients, with no copy of the features."""
    spread = np.zeros((coefficients.shape[1], len(features)), FLOAT)
    spread[:, rows] = coefficients.T
    return (spread @ features).T


def _kernel(features: Array, rows: Array, mean: Array, roots: Array) -> Array:
    """(rows, rows): X X', where X is centred and weighted."""
    chosen = features if np.array_equal(rows, np.arange(len(features))) else features[rows]
    kernel = (chosen @ chosen.T).astype(np.float64)
    with_mean = chosen @ mean - mean @ mean / 2
    kernel -= with_mean
    kernel -= with_mean[:, None]
    kernel *= roots
    kernel *= roots.T
    return kernel


def _large_kernel(features: Array, rows: Array, mean: Array, roots: Array) -> triangle.Panels:
    """The lower half of the same. Only two blocks of X are made at a time."""
    blocks, panels = triangle.panel_rows(len(rows)), []
    for number, block in enumerate(blocks):
        own = _centred(features, rows[block], mean, roots[block])
        earlier = (_centred(features, rows[other], mean, roots[other]) for other in blocks[:number])
        panels.append(np.hstack([*(own @ other.T for other in earlier), own @ own.T], dtype=np.float64))
    return panels


def _scatter(features: Array, rows: Array, mean: Array, roots: Array) -> triangle.Panels:
    """The lower half of X' X, which is (features, features)."""
    columns = triangle.panel_rows(len(mean))
    panels = [np.zeros((own.stop - own.start, own.stop)) for own in columns]
    for block in row_blocks(features, len(rows), block_bytes=_BLOCK_BYTES):
        chosen = _centred(features, rows[block], mean, roots[block])
        for panel, own in zip(panels, columns, strict=True):
            panel += chosen[:, own].T @ chosen[:, : own.stop]
    return panels


def _centred(features: Array, rows: Array, mean: Array, roots: Array) -> Array:
    """Some rows of X."""
    chosen = features[rows]
    chosen -= mean
    chosen *= roots.astype(FLOAT)
    return chosen


def _sets_to_leave_out(ties: list[Array], strata: Array) -> tuple[Array, Array]:
    """A number for each sample's set, and whether others of its stratum are left when that set is out.

    The widest ties are taken that leave most samples so. Holding out a class's only recording shows nothing.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    for keys in [*ties, np.arange(len(strata))]:
        distinct, sets = np.unique(keys, return_inverse=True)
        pairs = np.unique(strata * len(distinct) + sets)
        are_fair = np.bincount(pairs // len(distinct))[strata] > 1
        if len(distinct) >= _FEWEST_GROUPS and are_fair.mean() > 0.5:
            break
    return sets, are_fair


def _held_out_errors(kernel: Array, aims: Array, sets: Array) -> Array:
    """(penalties, samples, outputs)."""
    squares, vectors = np.linalg.eigh(kernel)
    inverses = 1 / (squares.clip(0) + _PENALTIES[:, None])
    solutions = vectors @ (inverses[..., None] * (vectors.T @ aims))
    errors = solutions / (inverses @ (vectors**2).T)[..., None]  # right for each sample that is a set alone
    for number in np.flatnonzero(np.bincount(sets) > 1):
        members = np.flatnonzero(sets == number)
        own = vectors[members]
        errors[:, members] = np.linalg.solve((own * inverses[:, None]) @ own.T, solutions[:, members])
    return errors


def _best_scale(
    outputs: Array, places: Array, weights: Array, losses: Losses, random: np.random.Generator
) -> float:
    """If all are right, no scale would be too large. So one more sample is allowed for, with any target."""
    shuffled, doubt = random.permutation(places), 1 / len(places)

    def total(scale: float) -> float:
        right, wrong = (losses(scale * outputs, places, targets) for targets in (places, shuffled))
        return float(weights[places] @ (right + doubt * wrong))

    return float(min(SCALES, key=total))
