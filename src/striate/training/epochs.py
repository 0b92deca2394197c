"""The epochs of one stage, with early stopping and a checkpoint after each."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from striate.graph import Variable
from striate.program import cluster
from striate.text import duration
from striate.training.forecast import FORWARD_PASS, Forecast
from striate.training.options import Record
from striate.training.part import Part, Round
from striate.training.plan import Plan
from striate.training.progress import Advance, Monitor
from striate.training.recipes import Recipe
from striate.training.run_folder import Run, State
from striate.training.step import Learner, NonFiniteLoss, Tick, snapshot

_EPOCH_LINES = 12
_TICK_SECONDS = 0.1


@dataclass
class Position:
    """All that a checkpoint holds beside the variables."""

    history: list[Record] = field(default_factory=list)
    earned: list[int] = field(default_factory=list)  # for each finished stage, the epochs whose work is kept
    unexplained: float = 0.0  # the fraction of the loss that the latest solved head left
    # The rest is of the stage in progress.
    epoch: int = 0
    seconds: float = 0.0
    best_epoch: int = 0
    best_loss: float | None = None
    stopped: bool = False

    def next_stage(self, earned: int) -> "Position":
        return Position(self.history, [*self.earned, earned], self.unexplained)

    def improves(self, loss: float) -> bool:
        """Whether this is the lowest validation loss so far. If so, this epoch becomes the best."""
        if self.best_loss is not None and loss >= self.best_loss:
            return False
        self.best_loss, self.best_epoch = loss, self.epoch
        return True


@dataclass(frozen=True, eq=False)
class Epochs:
    plan: Plan
    run: Run
    monitor: Monitor
    forecast: Forecast
    position: Position  # which they move on
    trial_variables: list[Variable]  # what earlier rounds left, which every checkpoint must hold too

    def train(self, learner: Learner, current: Round, *, restore: bool) -> int:
        """Run those that are left, and return the number whose work is kept."""
        position, recipe, validation = self.position, learner.recipe, current.validation
        patience = self.plan.options.patience
        variables = list(learner.model.variables.values())
        keeps_best = bool(validation and (patience or recipe.stage == "unfreeze"))
        best = [Variable(x.numpy()) for x in variables] if keeps_best else []
        state = {"model": variables, "optimizer": learner.own_variables, "best": best}
        if restore:
            self.run.restore(state)
            learner.seconds = position.seconds
        elif validation and recipe.stage == "unfreeze":  # to be kept, unfreezing must beat the head alone
            position.best_loss = learner.validate(validation)[0]

        title = current.title_of(recipe.stage)
        with self.monitor.bar(title) as advance:
            if position.epoch < recipe.epochs:
                learner.compile()
            self.forecast.ignore_next()
            tick = self._ticker(learner, advance)
            while position.epoch < recipe.epochs and not position.stopped:
                figures = self._epoch(learner, validation, tick)
                record: Record = {"stage": title, "epoch": position.epoch + 1, **figures}
                position.history.append(record)
                if learner.unexplained is not None:
                    position.unexplained = learner.unexplained
                position.epoch, position.seconds = position.epoch + 1, learner.seconds
                if keeps_best and position.improves(record["validation_loss"]):
                    _copy(variables, best)
                waited = position.epoch - position.best_epoch if keeps_best else 0
                position.stopped = learner.is_out_of_time or waited >= (patience or math.inf)
                self._finish_epoch(record, recipe, current, state | {"trials": self.trial_variables})

        if not keeps_best:
            return position.epoch
        _copy(best, variables)
        kept = f"epoch {position.best_epoch}" if position.best_epoch else "the frozen backbone"
        self.monitor.note(f"keeping {kept}, which had the lowest validation loss")
        return position.best_epoch

    def _epoch(self, learner: Learner, validation: Part | None, tick: Tick) -> Record:
        """One epoch. If it diverges, the variables go back to what they were."""
        epoch, before, measure = self.position.epoch, snapshot(learner.model), self.plan.task.measure
        started, record = time.monotonic(), {}
        try:
            record["loss"], record[measure] = learner.train_epoch(epoch, tick)
            if math.isnan(record[measure]):  # only whole samples have it, and the steps saw patches
                del record[measure]
            if not all(np.isfinite(variable.storage).all() for variable in before):
                raise NonFiniteLoss(f"the weights were no longer finite after epoch {epoch + 1}")
            if validation:
                record["validation_loss"], record[f"validation_{measure}"] = learner.validate(validation)
                if epoch == 0:
                    self.forecast.ignore_next()
                if learner.recipe.stage != "head":
                    self.forecast.advance(len(validation) * FORWARD_PASS)
        except NonFiniteLoss:
            for variable, value in before.items():
                variable.assign(value)
            raise
        return record | {"seconds": round(time.monotonic() - started, 4)}

    def _finish_epoch(self, record: Record, recipe: Recipe, current: Round, state: State) -> None:
        """An epoch is announced only once it is safe on disk."""
        self.run.checkpoint(state, vars(self.position))
        self.run.write_history(self.position.history, self.plan.task.measure)
        epoch, callback = record["epoch"], self.plan.options.callback
        is_last = epoch == recipe.epochs or self.position.stopped
        if is_last or epoch % math.ceil(recipe.epochs / _EPOCH_LINES) == 0:
            self.monitor.note(self._epoch_line(record, recipe, current))
        if callback:
            wants_stop = cluster.rank() == 0 and bool(callback(dict(record)))
            if cluster.broadcast(wants_stop):
                self.position.stopped = True
                self.run.checkpoint(state, vars(self.position))

    def _epoch_line(self, record: Record, recipe: Recipe, current: Round) -> str:
        measure, show = self.plan.task.measure, self.plan.task.format_measure
        figures = []
        if recipe.is_solved:  # it has one pass, whose loss on its own samples says little
            figures.append(f"{current.title}: fitted" if current.title else "fitted")
        else:
            stage = record["stage"] if recipe.stage != "train" else current.title or "epoch"
            figures.append(f"{stage} {record['epoch']:>{len(str(recipe.epochs))}}/{recipe.epochs}")
            figures.append(f"loss {record['loss']:.3f}")
            if measure in record:
                figures.append(f"{measure} {show(record[measure]):>6}")
        if "validation_loss" in record:
            figures.append(f"validation loss {record['validation_loss']:.3f}")
            figures.append(f"{measure} {show(record[f'validation_{measure}']):>6}")
        return "  ".join([*figures, duration(record["seconds"])])

    def _ticker(self, learner: Learner, advance: Advance) -> Tick:
        """Moves the bar, and tells the forecast."""
        recipe, last_tick, samples = learner.recipe, time.monotonic(), 0

        def tick(progress: float, loss: float) -> None:
            nonlocal last_tick, samples
            now, samples = time.monotonic(), samples + recipe.batch_size
            if now - last_tick > _TICK_SECONDS:
                advance(progress, 1, f"loss {loss:.3f}  {samples / (now - last_tick):,.0f} samples/s")
                if recipe.stage != "head":
                    self.forecast.advance(samples)
                last_tick, samples = now, 0

        return tick


def _copy(sources: Iterable[Variable], targets: Iterable[Variable]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.assign(source.storage)
