"""The learners of a pretrained network: its head is solved for, and if that does badly, all of it trains."""

import math

from striate import data
from striate.errors import StriateError
from striate.optim import AdamW, Optimizer
from striate.program import cluster
from striate.training import linear
from striate.training.step import Learner, Tick, Trainer

_HEAD_FOLDS = 5
_ENOUGH_TO_TUNE = 2000  # held-out samples; further folds would choose the same penalty
_HEAD_RATE = 10  # times the backbone's
_LONGEST_GRADIENT = 1.0  # one wild batch can undo what the backbone knew


class HeadSolver(Learner):
    """Fits one dense layer, in a single epoch."""

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        solution = cluster.broadcast(self._solve() if cluster.rank() == 0 else None)
        assert solution is not None
        *values, self.unexplained = solution
        for variable, value in zip(self.model.weights, values, strict=True):
            variable.assign(value)
        return self.validate(self.part)

    def _solve(self) -> linear.Solution:
        task, part = self.task, self.part
        assert task.linear_model is not None
        part = part.take(part.weights[part.rows] > 0)
        try:
            strata = task.strata(part.truth)
            folds = data.folds(strata, _HEAD_FOLDS, self.seed, groups=part.groups, fingerprints=part.copies)
        except StriateError:  # too few samples or groups to tune on
            folds = []
        return linear.solve(
            task.linear_model,
            part.samples[part.rows],
            task.loss_targets(part.truth),
            part.weights[part.rows],
            folds[: math.ceil(_HEAD_FOLDS * _ENOUGH_TO_TUNE / len(part))],
            lambda outputs, targets: task.validation_loss(outputs, targets)[0],
        )


class Unfreezer(Trainer):
    """Trains all of a network whose head did badly, and so has far to go."""

    def _new_optimizer(self) -> Optimizer:
        parameters = self.model.parameters
        return AdamW(
            parameters,
            0.0,
            weight_decay=self.recipe.weight_decay,
            undecayed=[x for x in parameters if x.ndim < 2],
            clip_norm=_LONGEST_GRADIENT,
            multipliers=dict.fromkeys(parameters[-2:], _HEAD_RATE),
        )
