"""The recipe of airbench (Jordan, 2024): a whitened start, Muon, alternating flips and several views."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from striate import nn, zoo
from striate.graph import Array, Variable
from striate.optim import Muon, Optimizer
from striate.program import cluster
from striate.training import mirrors
from striate.training.recipes import MuonRecipe
from striate.training.step import Tick, Trainer

_MOMENTUM, _ROUNDS = 0.6, 3  # as published
# AdamW's rates, as multiples of Muon's. The head's is divided by its number of inputs.
_SHIFT_RATE, _HEAD_RATE = 0.26, 2.2
_WHITENING_VALUES = 2**20  # so many settle the covariance of a small patch
_TRIAL = 0.12  # of the schedule passes without flips, before they are judged
_FLIP_TEST_FRACTION, _FEWEST_TO_TEST, _MOST_TO_TEST = 0.2, 20, 1024
_UNDECIDED, _UNSAFE, _SAFE = range(3)
# Smoothing by 0.2 leaves logits about 1.5 times too small, which only validation samples would mend.
_SHARPENING = 2.5


class MuonTrainer(Trainer):
    recipe: MuonRecipe

    def _new_optimizer(self) -> Optimizer:
        """Batch norm's scales stay at 1, since the next filters' length is fixed."""
        *body, weight, bias = self.model.parameters
        filters = [x for x in body if x.ndim > 1]
        shifts = [x for x in body if x.name.endswith(".shift")]
        head_rate = _HEAD_RATE / weight.shape[0]
        return Muon(
            [*filters, *shifts, weight, bias],
            0.0,
            momentum=_MOMENTUM,
            rounds=_ROUNDS,
            scale="unit",
            weight_decay=self.recipe.weight_decay,
            undecayed=[*filters, *shifts, bias],
            plain=[weight],
            multipliers=dict.fromkeys(shifts, _SHIFT_RATE) | {weight: head_rate, bias: head_rate},
        )

    def _schedule(self, levels: int) -> Array:
        return self.recipe.lr * (1 - np.arange(levels) / levels)

    @property
    def own_variables(self) -> list[Variable]:
        return [*super().own_variables, self._flips]

    @cached_property
    def _flips(self) -> Variable:
        if not self.recipe.tries_flips:
            return Variable(_SAFE if self.recipe.mirrors else _UNSAFE)
        return Variable(_UNDECIDED if len(self._flip_test_rows) >= _FEWEST_TO_TEST else _UNSAFE)

    @cached_property
    def _flip_test_rows(self) -> Array:
        """The rows that are held out of training until they have shown whether flips are safe."""
        count = min(int(_FLIP_TEST_FRACTION * len(self.part)), _MOST_TO_TEST)
        return np.random.default_rng(self.seed).permutation(self.part.rows)[:count]

    def _trained_rows(self) -> Array:
        if self._flips.numpy() == _UNDECIDED:
            return np.setdiff1d(self.part.rows, self._flip_test_rows)
        return self.part.rows

    def _numbers(self, generator: np.random.Generator, order: Array, epoch: int) -> Array:
        """A sample is mirrored in every other epoch, which repeats a view less often than chance would."""
        numbers = super()._numbers(generator, order, epoch)
        if not self.recipe.mirrors:
            return numbers
        phases = np.random.default_rng(self.seed).integers(2, size=len(self.part.samples))
        is_mirrored = ((phases[order] + epoch) % 2 == 1) & (self._flips.numpy() == _SAFE)
        return self.recipe.augmentation.with_flips(numbers, is_mirrored, rank=2)

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        if epoch == 0:
            self._whiten()
        figures = super().train_epoch(epoch, tick)
        progress = max((epoch + 1) / self.recipe.epochs, self.seconds / (self.time_budget or np.inf))
        if self._flips.numpy() == _UNDECIDED and _TRIAL <= progress < 1:
            self._flips.assign(_SAFE if self._are_flips_safe() else _UNSAFE)
        return figures

    def _whiten(self) -> None:
        preprocessing, samples = self.inference.preprocessing, self.part.samples
        assert preprocessing is not None
        rows = np.random.default_rng(self.seed).permutation(self._trained_rows())
        zoo.whiten(self.model, preprocessing.scale(samples[rows[: 1 + _WHITENING_VALUES // samples[0].size]]))
        weight = self.model.weights[0]
        weight.assign(cluster.broadcast(weight.numpy()))  # another machine's LAPACK may choose other signs

    def _are_flips_safe(self) -> bool:
        task, held_out = self.task, replace(self.part, rows=self._flip_test_rows)
        samples, everyone = held_out.samples[held_out.rows], np.arange(len(held_out))
        return mirrors.are_safe(
            self.inference.shared(samples, everyone),
            self.inference.shared(np.ascontiguousarray(samples[:, :, ::-1]), everyone),
            task.loss_targets(held_out.truth),
            task.strata(held_out.truth),
            lambda outputs, targets: task.validation_loss(outputs, targets)[0],
        )

    def finished(self) -> nn.Model:
        net = self.recipe.architecture.build(self.model.input_shape, len(self.task.names))
        assert isinstance(net, nn.Sequential)
        model = zoo.with_views(net, self.model, self._further_views())
        for variable in model.weights[-2:]:
            variable.assign(variable.numpy() * (1 + _SHARPENING * self.recipe.label_smoothing))
        return model

    def _further_views(self) -> list[zoo.View]:
        """Only such changes as training has shown it."""
        recipe = self.recipe
        if self._flips.numpy() == _SAFE:
            views = [zoo.View(is_mirrored=True), zoo.View(shift=1), zoo.View(is_mirrored=True, shift=1)]
        else:
            views = [zoo.View(shift=1), zoo.View(shift=-1)]
        if round(recipe.augmentation.shift * min(self.model.input_shape[:-1])) == 0:
            views = [view for view in views if not view.shift]
        return views[: recipe.views - 1]

    def remarks(self) -> Iterator[str]:
        if self.recipe.tries_flips and self._flips.numpy() == _SAFE:
            yield "held-out samples showed that mirroring is safe, so it was used"
        elif self.recipe.tries_flips:
            yield "held-out samples did not show that mirroring is safe, so it was not used"
        if views := self._further_views():
            yield f"the model's answer is the mean over {1 + len(views)} views of a sample"
