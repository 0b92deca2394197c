"""The compiled step, and the epochs of one stage."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice

import numpy as np

from striate import data, nn
from striate.errors import StriateError
from striate.functional import argmax, cross_entropy, where
from striate.graph import Array, Graph, Node, Variable, grad
from striate.ops import BatchNorm
from striate.optim import AdamW, one_cycle
from striate.program import cluster, compile
from striate.training.metrics import log_softmax
from striate.training.predictor import outputs
from striate.training.recipes import Recipe
from striate.training.splits import Part

_RATE_LEVELS = 4096  # the schedule is a table, read by the share of the steps or of the time that has gone
_WARMUP = 0.25
_SETTLING_STEPS = 16

Tick = Callable[[float, float], None]  # hears the share of the stage that is done, and the epoch's mean loss


class NonFiniteLoss(StriateError):
    """Training has diverged."""


class Trainer:
    """Trains `model` in place. Each epoch depends only on the variables, the seed and its own number."""

    def __init__(
        self,
        model: nn.Model,
        preprocessing: data.Preprocessing | None,
        part: Part,
        recipe: Recipe,
        *,
        seed: int,
        time_budget: float | None,
    ) -> None:
        self.model, self.preprocessing, self.part, self.recipe = model, preprocessing, part, recipe
        self.seed, self.time_budget = seed, time_budget
        vectors = [x for x in model.parameters if x.ndim < 2]
        self.optimizer = AdamW(model.parameters, 0.0, weight_decay=recipe.weight_decay, undecayed=vectors)
        self.steps_an_epoch = math.ceil(len(part.rows) / recipe.batch_size)
        self.seconds = 0.0  # spent in steps; compiling does not count
        schedule = one_cycle(recipe.lr, _RATE_LEVELS, warmup=_WARMUP)
        self._rates: list[float] = schedule(np.arange(_RATE_LEVELS)).tolist()
        self._step = compile(self._traced_step)

    def _traced_step(self, samples: Node, labels: Node, weights: Node) -> tuple[Node, Node]:
        inputs = self.preprocessing.scale(samples) if self.preprocessing else samples
        # A few hundred photos would measure worse statistics than those that the backbone came with.
        logits = self.model(inputs, training=self.recipe.stage != "unfreeze")
        losses = cross_entropy(logits, labels, reduction="none", label_smoothing=self.recipe.label_smoothing)
        loss, accuracy = (losses * weights).mean(), where(argmax(logits, axis=-1) == labels, 1.0, 0.0).mean()
        local = [loss, accuracy, *grad(loss, self.optimizer.parameters)]
        loss, accuracy, *gradients = cluster.average(local, weight=labels.size)
        self.optimizer.update(gradients)
        return loss, accuracy

    def _batches(self, epoch: int) -> Iterator[tuple[Array, ...]]:
        """Repeated samples fill the last batch, so that one shape compiles and batch norm has enough."""
        part, recipe = self.part, self.recipe
        missing = self.steps_an_epoch * recipe.batch_size - len(part.rows)
        repeated = np.random.default_rng([self.seed, epoch]).choice(part.rows, missing, replace=False)
        batches = data.batches(
            part.samples,
            part.labels,
            part.weights,
            size=recipe.batch_size,
            seed=(self.seed, epoch),
            rows=np.concatenate([part.rows, repeated]),
            augment=recipe.augmentation,
        )
        return batches if cluster.size() == 1 else (tuple(map(cluster.share, batch)) for batch in batches)

    def compile(self) -> None:
        self._step.prepare(*next(self._batches(0)))

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        """Epochs count from 0. Returns the mean loss and accuracy."""
        started, steps = time.monotonic() - self.seconds, self.recipe.epochs * self.steps_an_epoch
        total_loss = total_accuracy = 0.0
        for done, batch in enumerate(self._batches(epoch), 1):
            progress = (epoch * self.steps_an_epoch + done - 0.5) / steps
            if self.time_budget:
                progress = max(progress, cluster.broadcast(time.monotonic() - started) / self.time_budget)
            self.optimizer.rate = self._rates[min(int(progress * _RATE_LEVELS), _RATE_LEVELS - 1)]
            loss, accuracy = self._step(*batch)
            total_loss, total_accuracy = total_loss + loss.item(), total_accuracy + accuracy.item()
            if not math.isfinite(total_loss):
                raise NonFiniteLoss(f"the loss became {loss.item()} at step {done} of epoch {epoch + 1}")
            tick(progress, total_loss / done)
            if progress >= 1:
                break
        self.seconds = cluster.broadcast(time.monotonic() - started)
        return total_loss / done, total_accuracy / done

    @property
    def is_out_of_time(self) -> bool:
        return self.time_budget is not None and self.seconds >= self.time_budget

    def settle_statistics(self, epoch: int) -> None:
        """Measure batch norm's running statistics afresh, for the weights as they now are.

        They are moving averages, so early in a run they mostly remember their start. Some steps at a rate of
        0 feed them, and what is left of the old values is then taken out.
        """
        norms = [node for node in self.model.graph.nodes if isinstance(node.op, BatchNorm)]
        if not norms or self.recipe.stage == "unfreeze":
            return
        steps, before = max(4, min(self.steps_an_epoch, _SETTLING_STEPS)), snapshot(self.model)
        self.optimizer.rate = 0.0
        for batch in islice(cycle(self._batches(epoch)), steps):
            self._step(*batch)
        for norm in norms:
            left = (1 - norm.op.momentum) ** steps  # type: ignore[attr-defined]
            for statistic, least in zip(norm.inputs[3:], (-np.inf, 0), strict=True):
                for variable in Graph((), (statistic,)).variables:
                    old = before.pop(variable, None)
                    if old is not None and left < 1:
                        variable.assign((old + (variable.numpy() - old) / (1 - left)).clip(least))

    def validate(self, part: Part) -> tuple[float, float, Array]:
        """The plain cross-entropy, the accuracy, and each sample's log-probabilities."""
        logits = outputs(self.model, self.preprocessing, part.samples, shared_rows=part.rows)
        if not np.isfinite(logits).all():
            raise NonFiniteLoss("the validation loss is no longer finite")
        logs = log_softmax(logits)
        loss = -np.take_along_axis(logs, part.truth[:, None], axis=1).mean()
        return float(loss), float((logs.argmax(-1) == part.truth).mean()), logs


def snapshot(model: nn.Model) -> dict[Variable, Array]:
    return {variable: variable.numpy() for variable in model.variables.values()}
