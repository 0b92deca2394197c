"""A linear head on frozen features, with a ridge penalty that cross-validation chooses.

    minimise  sum_i weight_i * loss(x_i W + b, target_i)  +  penalty / 2 * |W|^2

Along the features' principal axes, the loss curves by at most the task's `curvature` times each axis's sum
of squares. Dividing the gradient by that bound gives a step that needs no learning rate (Böhning and Lindsay,
1988), and that solves least squares at once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from striate.graph import Array
from striate.tasks.task import LinearModel

# For each feature. The strongest comes first, so that each fit starts from the last.
_PENALTIES = np.logspace(3, -4, 22)
_UNTUNED_PENALTY = 1.0
_ONLY_BIAS = 1e9  # a penalty that leaves no weights
# A penalty both steadies the weights and shrinks them. Trying each fit at these sizes too keeps a steady fit
# from being passed over only because it is timid.
_GAINS = (1.0, 1.5, 2.25, 3.4)
_PATIENCE = 2  # penalties in a row that do worse
_MOST_STEPS = 300
_CLOSE_ENOUGH = 1e-6  # the gain that a step still promises, for each target
_CLOSE_ENOUGH_TO_COMPARE = 1e-5
_NOISE = 1e-7  # of the largest sum of squares: float32's rounding, and no axis of the data


@dataclass(eq=False)
class Problem:
    """Some samples along their principal axes, with a last column of ones, and the best fit so far."""

    model: LinearModel
    mean: Array
    axes: Array  # (features, rank)
    inputs: Array  # (samples, rank + 1)
    targets: Array
    weights: Array  # (samples, 1)
    coefficients: Array  # (rank + 1, outputs)

    @classmethod
    def of(cls, model: LinearModel, features: Array, targets: Array, weights: Array) -> "Problem":
        mean = np.average(features, axis=0, weights=weights)
        axes = _principal_axes((features - mean) * np.sqrt(weights)[:, None])
        inputs = np.c_[(features - mean) @ axes, np.ones(len(features), np.float32)]
        wanted = model.wanted(targets)
        coefficients = np.zeros((inputs.shape[1], wanted.shape[1]), np.float32)
        return cls(model, mean, axes, inputs, wanted, weights[:, None], coefficients)

    def solve(self, penalty: float, tolerance: float = _CLOSE_ENOUGH) -> tuple[Array, Array]:
        """The weight, and the outputs at the mean. Nesterov's momentum restarts when it overshoots."""
        penalties = np.full((self.inputs.shape[1], 1), penalty * len(self.mean), np.float32)
        penalties[-1] = 0
        bounds = self.model.curvature * (self.weights * self.inputs**2).sum(0)[:, None] + penalties
        ahead, streak = self.coefficients, 0
        for _ in range(_MOST_STEPS):
            errors = self.weights * (self.model.mean(self.inputs @ ahead) - self.targets)
            gradient = self.inputs.T @ errors + penalties * ahead
            step = gradient / bounds
            change = ahead - step - self.coefficients
            self.coefficients = ahead - step
            if (gradient * step).sum() < tolerance * self.targets.size:
                break
            streak = 0 if (gradient * change).sum() > 0 else streak + 1
            ahead = self.coefficients + streak / (streak + 3) * change
        return self.axes @ self.coefficients[:-1], self.coefficients[-1]


class Solution(NamedTuple):
    weight: Array
    bias: Array
    unexplained: float  # its held-out loss, as a fraction of that of a bias alone; 0 if there were no folds


def solve(
    model: LinearModel,
    features: Array,
    targets: Array,
    weights: Array,
    folds: Sequence[tuple[Array, Array]],
    losses: Callable[[Array, Array], Array],
) -> Solution:
    """The weight and bias under the penalty that gives the held-out rows of `folds` the lowest `losses`."""
    problems = [Problem.of(model, features[kept], targets[kept], weights[kept]) for kept, _ in folds]

    def held_out_losses(penalty: float) -> Array:
        """One for each gain."""
        totals = np.zeros(len(_GAINS))
        for problem, (_, held) in zip(problems, folds, strict=True):
            weight, centre = problem.solve(penalty, _CLOSE_ENOUGH_TO_COMPARE)
            varying = (features[held] - problem.mean) @ weight
            totals += [weights[held] @ losses(gain * varying + centre, targets[held]) for gain in _GAINS]
        return totals

    of_bias = float(held_out_losses(_ONLY_BIAS)[0])
    best, best_gain, lowest, waited = _UNTUNED_PENALTY, 1.0, math.inf, 0
    for penalty in _PENALTIES if folds else ():
        totals, waited = held_out_losses(penalty), waited + 1
        if totals.min() < lowest:
            best, best_gain, lowest, waited = penalty, _GAINS[totals.argmin()], float(totals.min()), 0
        if waited > _PATIENCE and penalty < _UNTUNED_PENALTY:
            break
    whole = Problem.of(model, features, targets, weights)
    weight, centre = whole.solve(best)
    weight = best_gain * weight
    return Solution(weight, centre - whole.mean @ weight, lowest / of_bias if of_bias else 0.0)


def _principal_axes(centred: Array) -> Array:
    """From the smaller of the two matrices of products."""
    is_wide = len(centred) < centred.shape[1]
    products = centred @ centred.T if is_wide else centred.T @ centred
    squares, vectors = np.linalg.eigh(products.astype(np.float64))
    real = squares > _NOISE * squares.max()
    axes = centred.T @ (vectors[:, real] / np.sqrt(squares[real])) if is_wide else vectors[:, real]
    return axes.astype(np.float32)
