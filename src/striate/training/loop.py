"""The epochs of a run, round by round and stage by stage, with early stopping and a checkpoint after each."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import median_high

import numpy as np

from striate import nn, random
from striate.graph import Array, Variable
from striate.inference import Inference
from striate.program import cluster
from striate.text import counted, duration, percent
from striate.training import designed, migration
from striate.training.features import FrozenFeatures
from striate.training.fine_tuning import HeadSolver, Unfreezer
from striate.training.forecast import FORWARD_PASS, Forecast, work_left
from striate.training.muon_trainer import MuonTrainer
from striate.training.options import Record
from striate.training.part import Part, Round
from striate.training.plan import Plan
from striate.training.progress import Advance, Monitor
from striate.training.read_out import BankFeatures, RidgeSolver
from striate.training.recipes import MuonRecipe, Recipe
from striate.training.run_folder import Run, State
from striate.training.step import Learner, NonFiniteLoss, Tick, Trainer, snapshot
from striate.training.trials import LazyTrial, Trial

_EPOCH_LINES = 12
_TICK_SECONDS = 0.1


@dataclass
class Position:
    """All that a checkpoint holds beside the variables."""

    history: list[Record] = field(default_factory=list)
    earned: list[int] = field(default_factory=list)  # the epochs that each finished stage proved worth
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


class Loop:
    def __init__(self, plan: Plan, model: nn.Model, run: Run, monitor: Monitor) -> None:
        self.plan, self.run, self.monitor = plan, run, monitor
        self.inference = self._inference_of(model)
        self.position = Position()
        kind = LazyTrial if self.inference.is_lazy else Trial
        self._trials = [kind(plan, part) for part in plan.splits.held_out]
        self._trial_variables = [variable for trial in self._trials for variable in trial.variables]
        self._forecast = Forecast(monitor, plan.options.time_budget)
        self._features: FrozenFeatures | None = None

    def _inference_of(self, model: nn.Model) -> Inference:
        return self.plan.task.inference(model, self.plan.preprocessing, sum(map(len, self.plan.loaded)))

    @property
    def model(self) -> nn.Model:
        """After a NonFiniteLoss, it is as the last good epoch left it."""
        return self.inference.model

    @property
    def trials(self) -> list[tuple[Part, Array]]:
        """The samples that each trial held out, and its outputs for them."""
        return [(trial.held_out, trial.outputs()) for trial in self._trials]

    @property
    def _is_frozen(self) -> bool:
        """Whether the latest round changed nothing but the head."""
        *_, last = self.plan.recipes
        return self._features is not None and (last.stage == "head" or self.position.earned[-1] == 0)

    def outputs(self, part: Part, rows: Array) -> Array:
        """Those of the finished model. Every rank must call this."""
        if self._features and self._is_frozen:
            return self._features.outputs(self.model, part, rows)
        return self.inference.shared(part.samples, rows)

    def frozen_features(self, part: Part) -> Array | None:
        """The finished model's embeddings of all that the part is taken from, if they are known already."""
        return self._features.of_loaded[part.loaded] if self._features and self._is_frozen else None

    def train(self) -> None:
        """From the start, or from the run's checkpoint."""
        with random.Generator(self.plan.seed).as_default():  # for layers that draw numbers
            is_resumed = self._resume()
            first = len(self.position.earned)
            self._forecast.expect(self._work_left())
            if self.plan.recipes[0].stage == "head":
                kind = BankFeatures if self.plan.network.is_bank else FrozenFeatures
                self._features = kind.of(self.plan, self.model, self.monitor, self._forecast)
            rounds, recipes = self.plan.splits.rounds, self.plan.recipes
            validated = None
            for number in range(first, len(rounds) * len(recipes)):
                round_number, stage_number = divmod(number, len(recipes))
                if stage_number == 0 and number > first:
                    validated = self.inference
                    self._start_round()
                try:
                    earned = self._stage(round_number, stage_number, restore=is_resumed and number == first)
                except NonFiniteLoss:
                    self.inference = validated or self.inference  # a finished model beats half of one
                    raise
                self.position = self.position.next_stage(earned)

    def _resume(self) -> bool:
        saved = cluster.broadcast(self.run.position())
        if saved is None:
            return False
        position, old_outputs = migration.checkpoint_position(saved)
        self.position = Position(**position)
        if old_outputs is None:
            self.run.restore({"trials": self._trial_variables})
        elif len(old_outputs):
            self._trial_variables[0].assign(old_outputs)
        self.run.write_history(self.position.history, self.plan.task.measure)
        self.monitor.note(f"resuming after {counted(len(self.position.history), 'finished epoch')}")
        return True

    def _work_left(self, *, is_unfreezing: bool = False) -> float:
        done = len(self.position.earned), self.position.epoch
        return work_left(self.plan, self.model, *done, is_unfreezing=is_unfreezing)

    def _start_round(self) -> None:
        """A solved head does not depend on its start, so a backbone that is as it came serves again."""
        if not (self._is_frozen and self.plan.recipes[0].is_solved):
            self.inference = self._inference_of(self.plan.new_model())

    def _recipe(self, round_number: int, stage_number: int) -> Recipe:
        """The stage as this round runs it, which may be for no epochs."""
        recipes, position = self.plan.recipes, self.position
        recipe = recipes[stage_number]
        if round_number > 0 and self.plan.splits.rounds[round_number].validation is None:
            # A refit lasts as long as the trials found best.
            return replace(recipe, epochs=median_high(position.earned[stage_number :: len(recipes)]))
        if recipe.needed_above is None:
            return recipe
        if position.unexplained <= recipe.needed_above:
            return replace(recipe, epochs=0)
        left = percent(position.unexplained)
        self.monitor.note(f"the head alone leaves {left} of the loss of a guess, so the backbone is unfrozen")
        self._forecast.start_afresh(self._work_left(is_unfreezing=True))
        return recipe

    def _stage(self, round_number: int, stage_number: int, *, restore: bool) -> int:
        """Run what is left of a stage, and return the number of epochs whose work is kept."""
        plan, recipe = self.plan, self._recipe(round_number, stage_number)
        if recipe.epochs == 0:
            return 0
        current = plan.splits.rounds[round_number]
        is_last = stage_number == len(plan.recipes) - 1
        budget = plan.options.time_budget if is_last else None  # the last stage is the costly one
        budget = budget and budget / len(plan.splits.rounds)

        inference, probe = self.inference, None
        if self._features and recipe.stage == "head":
            probe, current = self._features.probe(self.model, current, is_solved=recipe.is_solved)
            inference = Inference(probe.head, None)
        kind = designed.learner_for(recipe) or _learner_for(recipe, plan)
        learner = kind(inference, plan.task, current.training, recipe, plan.seed, plan.precision, budget)
        try:
            kept = self._epochs(learner, current, restore)
        finally:
            if probe:
                probe.write_into(self.model)
        for remark in learner.remarks():
            self.monitor.note(remark)
        if (finished := learner.finished()) is not learner.model:
            inference = self.inference = self._inference_of(finished)
        if current.validation and round_number < len(self._trials):
            self._trials[round_number].keep(inference, current.validation)
        # A stage that must first find its way cannot be squeezed into as few epochs as its best one.
        return recipe.epochs if kept and recipe.needed_above is not None else kept

    def _epochs(self, learner: Learner, current: Round, restore: bool) -> int:
        position, recipe, validation = self.position, learner.recipe, current.validation
        patience = self.plan.options.patience
        variables = list(learner.model.variables.values())
        keeps_best = bool(validation and (patience or recipe.stage == "unfreeze"))
        best = [Variable(x.numpy()) for x in variables if keeps_best]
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
            self._forecast.ignore_next()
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
                self._finish_epoch(record, recipe, current, state | {"trials": self._trial_variables})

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
            if not all(np.isfinite(variable.storage).all() for variable in before):
                raise NonFiniteLoss(f"the weights were no longer finite after epoch {epoch + 1}")
            if validation:
                record["validation_loss"], record[f"validation_{measure}"] = learner.validate(validation)
                if epoch == 0:
                    self._forecast.ignore_next()
                if learner.recipe.stage != "head":
                    self._forecast.advance(len(validation) * FORWARD_PASS)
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
        epochs, stage = recipe.epochs, record["stage"]
        if recipe.stage == "train":
            stage = current.title or "epoch"
        line = f"{stage} {record['epoch']:>{len(str(epochs))}}/{epochs}"
        line += f"  loss {record['loss']:.3f}  {measure} {show(record[measure]):>6}"
        if "validation_loss" in record:
            line += f"  validation {record['validation_loss']:.3f}, {show(record[f'validation_{measure}'])}"
        return f"{line}  {duration(record['seconds'])}"

    def _ticker(self, learner: Learner, advance: Advance) -> Tick:
        """Moves the bar, and tells the forecast."""
        recipe, heard, samples = learner.recipe, time.monotonic(), 0

        def tick(progress: float, loss: float) -> None:
            nonlocal heard, samples
            now, samples = time.monotonic(), samples + recipe.batch_size
            if now - heard > _TICK_SECONDS:
                advance(progress, 1, f"loss {loss:.3f}  {samples / (now - heard):,.0f} samples/s")
                if recipe.stage != "head":
                    self._forecast.advance(samples)
                heard, samples = now, 0

        return tick


def _learner_for(recipe: Recipe, plan: Plan) -> type[Learner]:
    if isinstance(recipe, MuonRecipe):
        return MuonTrainer
    if recipe.is_solved:
        return RidgeSolver if plan.network.is_bank else HeadSolver
    return Trainer if recipe.needed_above is None else Unfreezer


def _copy(sources: Iterable[Variable], targets: Iterable[Variable]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.assign(source.storage)
