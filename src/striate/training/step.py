"""One epoch of one stage: what every learner does, and compiled steps of AdamW."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np

from striate import data, nn, random
from striate.augment.appearance import blended, partners
from striate.errors import StriateError
from striate.graph import Array, Graph, Node, Variable, grad
from striate.inference import Inference
from striate.ops import BatchNorm
from striate.optim import AdamW, Optimizer, one_cycle
from striate.program import Compiled, cluster, compile
from striate.training.part import Part
from striate.training.recipes import Recipe

_RATE_LEVELS = 4096  # the schedule is a table, read by the fraction of the steps or of the time that has gone
_WARMUP = 0.25
_EARLY_STEPS = 60  # until then, batch norm's moving averages mostly remember their start
_SHORT_RUN_STEPS = 1000  # a shorter schedule ends too abruptly for them to catch up
_FEWEST_SETTLING_STEPS, _MOST_SETTLING_STEPS = 4, 16

# Hears the fraction of the stage that is done, and the epoch's mean loss.
Tick = Callable[[float, float], None]


class NonFiniteLoss(StriateError):
    """Training has diverged."""


@dataclass(eq=False)
class Learner(ABC):
    """Trains a model in place. Each epoch depends only on the variables, the seed and its own number."""

    inference: Inference
    task: Any  # a `tasks.LabelTask`, unless a subclass says otherwise
    part: Part
    recipe: Recipe
    seed: int
    precision: str
    time_budget: float | None
    seconds: float = 0.0  # spent in steps; compiling does not count
    unexplained: float | None = None  # of the loss, by a solved head, as `linear.Solution` has it

    @property
    def model(self) -> nn.Model:
        return self.inference.model

    @property
    def own_variables(self) -> list[Variable]:
        """What a checkpoint needs beside the model."""
        return []

    @property
    def is_out_of_time(self) -> bool:
        return self.time_budget is not None and self.seconds >= self.time_budget

    def compile(self) -> None:  # noqa: B027
        """Do now whatever would make the first step slow."""

    @abstractmethod
    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        """Epochs count from 0. Returns the mean loss and the task's measure."""

    def finished(self) -> nn.Model:
        """The model to keep, once the last epoch is over."""
        return self.model

    def remarks(self) -> Iterable[str]:
        """What the stage found out, for the user."""
        return ()

    def validate(self, part: Part) -> tuple[float, float]:
        """The mean loss, with no weights or smoothing, and the task's measure."""
        total_loss = total_measure = 0.0
        for rows in self.inference.blocks(part.rows):
            outputs = self.inference.shared(part.samples, rows)
            if not np.isfinite(outputs).all():
                raise NonFiniteLoss("the validation loss is no longer finite")
            losses, measures = self.task.validation_loss(outputs, self.task.loss_targets(part.targets[rows]))
            total_loss += float(losses.sum(dtype=np.float64))
            total_measure += float(measures.sum(dtype=np.float64))
        return total_loss / len(part), total_measure / len(part)


class Trainer(Learner):
    @cached_property
    def optimizer(self) -> Optimizer:
        return self._new_optimizer()

    def _new_optimizer(self) -> Optimizer:
        vectors = [x for x in self.model.parameters if x.ndim < 2]
        return AdamW(self.model.parameters, 0.0, weight_decay=self.recipe.weight_decay, undecayed=vectors)

    @property
    def own_variables(self) -> list[Variable]:
        return list(self.optimizer.variables.values())

    @property
    def steps_an_epoch(self) -> int:
        return self.recipe.steps_for(len(self.part))

    @cached_property
    def _rates(self) -> list[float]:
        return self._schedule(_RATE_LEVELS).tolist()

    def _schedule(self, levels: int) -> Array:
        return one_cycle(self.recipe.lr, levels, warmup=_WARMUP)(np.arange(levels))

    @cached_property
    def _loss_targets(self) -> Array:
        return self.task.loss_targets(self.part.targets)

    def _losses(self, *batch: Node) -> tuple[Node, Node]:
        """Each sample's weighted loss, and its measure."""
        samples, targets, weights, numbers = batch
        task, preprocessing = self.task, self.inference.preprocessing
        smoothing, augmentation = self.recipe.label_smoothing, self.recipe.augmentation
        if augmentation.asked:
            samples = augmentation(samples, numbers=numbers)
        inputs = preprocessing.scale(samples) if preprocessing else samples
        # A few hundred photos would measure worse statistics than those that the backbone came with.
        outputs = self.model(inputs, training=self.recipe.stage != "unfreeze")
        losses, measures = task.loss(outputs, targets, smoothing)
        losses *= weights
        if augmentation.mixup:  # a blend of two losses serves every task, and each target's weight
            others = task.loss(outputs, partners(targets), smoothing)[0] * partners(weights)
            losses = blended(losses, others, augmentation.mixup_shares(numbers, samples.ndim - 2))
        return losses, measures

    @cached_property
    def _step(self) -> Compiled:
        optimizer = self.optimizer

        def step(*batch: Node) -> tuple[Node, Node]:
            losses, measures = self._losses(*batch)
            loss = losses.mean()
            local = [loss, measures.mean(), *grad(loss, optimizer.parameters)]
            loss, measure, *gradients = cluster.average(local, weight=losses.size)
            optimizer.update(gradients)
            return loss, measure

        return compile(step, precision=self.precision)

    def _batches(self, epoch: int) -> Iterator[tuple[Array, ...]]:
        """Repeated samples fill the last batch, so that one shape compiles and batch norm has enough."""
        part, recipe, trained = self.part, self.recipe, self._trained_rows()
        missing = self.steps_an_epoch * recipe.batch_size - len(trained)
        generator = np.random.default_rng([self.seed, epoch])
        repeated = generator.choice(trained, missing, replace=missing > len(trained))
        generator = np.random.default_rng([self.seed, epoch])  # afresh, as `data.batches` would start
        order = generator.permutation(np.concatenate([trained, repeated]))
        numbers = self._numbers(generator, order, epoch)
        rows = data.batches(
            part.samples, self._loss_targets, part.weights, size=recipe.batch_size, rows=order
        )
        own_numbers = numbers.reshape(self.steps_an_epoch, recipe.batch_size, numbers.shape[1])
        batches = ((*batch, own) for batch, own in zip(rows, own_numbers, strict=True))
        return batches if cluster.size() == 1 else (tuple(map(cluster.share, batch)) for batch in batches)

    def _trained_rows(self) -> Array:
        return self.part.rows

    def _numbers(self, generator: np.random.Generator, order: Array, epoch: int) -> Array:
        """Those that decide the augmentation of each of the rows `order`."""
        return self.recipe.augmentation.draw(generator, len(order), max(self.part.samples.ndim - 2, 0))

    def compile(self) -> None:
        self._step.prepare(*next(self._batches(0)))

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        random.seed(int(np.random.default_rng([self.seed, epoch]).integers(2**31)))
        started, steps_an_epoch = time.monotonic() - self.seconds, self.steps_an_epoch
        steps = self.recipe.epochs * steps_an_epoch
        total_loss = total_measure = 0.0
        last_level = None
        for done, batch in enumerate(self._batches(epoch), 1):
            progress = (epoch * steps_an_epoch + done - 0.5) / steps
            if self.time_budget:
                progress = max(progress, cluster.broadcast(time.monotonic() - started) / self.time_budget)
            level = min(int(progress * _RATE_LEVELS), _RATE_LEVELS - 1)
            if level != last_level:
                self.optimizer.rate, last_level = self._rates[level], level
            loss, measure = self._step(*batch)
            total_loss, total_measure = total_loss + loss.item(), total_measure + measure.item()
            if not math.isfinite(total_loss):
                raise NonFiniteLoss(f"the loss became {loss.item()} at step {done} of epoch {epoch + 1}")
            tick(progress, total_loss / done)
            if progress >= 1:
                break
        self.seconds = cluster.broadcast(time.monotonic() - started)
        is_last = epoch + 1 == self.recipe.epochs or self.is_out_of_time
        if self.optimizer.count.numpy() < (_SHORT_RUN_STEPS if is_last else _EARLY_STEPS):
            self._settle_statistics(epoch, lambda: tick(progress, total_loss / done))
        return total_loss / done, total_measure / done

    def _settle_statistics(self, epoch: int, tick: Callable[[], None]) -> None:
        """Measure batch norm's running statistics afresh, for the weights as they now are.

        They are moving averages, so early in a run they mostly remember their start. Some steps at a rate of
        0 feed them, and what is left of the old values is then taken out.
        """
        norms, steps = _measured_norms(self.model, self.recipe), _settling_steps(self.steps_an_epoch)
        if not norms:
            return
        before = snapshot(self.model)
        self.optimizer.rate = 0.0
        for batch in islice(cycle(self._batches(epoch)), steps):
            self._step(*batch)
            tick()
        for norm in norms:
            left = (1 - norm.op.momentum) ** steps  # type: ignore[attr-defined]
            for statistic, least in zip(norm.inputs[3:], (-np.inf, 0), strict=True):
                for variable in Graph((), (statistic,)).variables:
                    old = before.pop(variable, None)
                    if old is not None and left < 1:
                        variable.assign((old + (variable.numpy() - old) / (1 - left)).clip(least))


def _measured_norms(model: nn.Model, recipe: Recipe) -> list[Node]:
    if recipe.stage == "unfreeze":
        return []
    return [node for node in model.graph.nodes if isinstance(node.op, BatchNorm)]


def _settling_steps(steps_an_epoch: int) -> int:
    return min(max(steps_an_epoch, _FEWEST_SETTLING_STEPS), _MOST_SETTLING_STEPS)


def count_steps(model: nn.Model, recipe: Recipe, samples: int) -> int:
    """About how many steps a stage takes, with those that settle batch norm's statistics."""
    steps_an_epoch = recipe.steps_for(samples)
    steps = recipe.epochs * steps_an_epoch
    if not _measured_norms(model, recipe):
        return steps
    settling = _settling_steps(steps_an_epoch)
    early_epochs = min(_EARLY_STEPS // (steps_an_epoch + settling), recipe.epochs)
    return steps + settling * (early_epochs + 1)


def snapshot(model: nn.Model) -> dict[Variable, Array]:
    return {variable: variable.numpy() for variable in model.variables.values()}
