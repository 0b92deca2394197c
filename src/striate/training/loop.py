"""The course of a run: its stages, the refit, early stopping, and a checkpoint after every epoch."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from striate import data, nn
from striate.graph import Array, Variable
from striate.program import cluster
from striate.text import counted, duration, percent
from striate.training.options import Options, Record
from striate.training.predictor import outputs
from striate.training.progress import Advance, Forecast, Monitor
from striate.training.recipes import Recipe
from striate.training.run_folder import Run
from striate.training.splits import Corpus, Part
from striate.training.step import NonFiniteLoss, Tick, Trainer, snapshot
from striate.training.transfer import Probe, backbone

_EARLY_STEPS = 60  # until then, batch norm's moving averages mostly remember their start
_SHORT_RUN_STEPS = 1000  # a shorter schedule ends too abruptly for them to catch up
_EPOCH_LINES = 12
_TICK_SECONDS = 0.1


@dataclass
class Position:
    """All that a checkpoint holds beside the variables."""

    history: list[Record] = field(default_factory=list)
    earned: list[int] = field(default_factory=list)  # the epochs that each finished stage proved worth
    held_out: list[list[float]] = field(default_factory=list)  # validation log-probabilities, before a refit
    # The rest is of the stage in progress.
    epoch: int = 0
    seconds: float = 0.0
    best_epoch: int = 0
    best_loss: float | None = None
    stopped: bool = False

    def next_stage(self, earned: int) -> "Position":
        return Position(self.history, [*self.earned, earned], self.held_out)

    def improves(self, loss: float) -> bool:
        """Whether this is the lowest validation loss so far. If so, this epoch becomes the best."""
        if self.best_loss is not None and loss >= self.best_loss:
            return False
        self.best_loss, self.best_epoch = loss, self.epoch
        return True


@dataclass(eq=False)
class Course:
    corpus: Corpus
    preprocessing: data.Preprocessing
    recipes: list[Recipe]
    build: Callable[[], nn.Model]
    model: nn.Model  # after a NonFiniteLoss, it is as the last good epoch left it
    options: Options
    seed: int
    run: Run
    monitor: Monitor
    position: Position = field(default_factory=Position)

    def complete(self) -> None:
        """Train from the start, or from the run's checkpoint."""
        saved = cluster.broadcast(self.run.position())
        if saved is not None:
            self.position = Position(**saved)
            self.monitor.note(f"resuming after {counted(len(self.position.history), 'finished epoch')}")
        resumed, first_refit = len(self.position.earned), len(self.recipes)
        stages, validated = self.recipes * (2 if self.corpus.everything else 1), None
        for number, recipe in enumerate(stages[resumed:], resumed):
            if number == first_refit and number > resumed:
                validated, self.model = self.model, self.build()
            if is_refit := number >= first_refit:
                recipe = replace(recipe, epochs=self.position.earned[number - first_refit])
            try:
                earned = self._stage(recipe, is_refit, restore=saved is not None and number == resumed)
            except NonFiniteLoss:
                self.model = validated or self.model  # a finished model is better than half a refit
                raise
            self.position = self.position.next_stage(earned)

    def _stage(self, recipe: Recipe, is_refit: bool, *, restore: bool) -> int:
        part = self.corpus.everything if is_refit and self.corpus.everything else self.corpus.parts["train"]
        validation = None if is_refit else self.corpus.parts.get("validation")
        model, probe = self.model, None
        if recipe.stage == "head":
            features = self._features
            probe = Probe.of(model, features[part.loaded][part.rows])
            model, part = probe.head, replace(part, samples=probe.standardised(features[part.loaded]))
            if validation:
                validation = replace(validation, samples=probe.standardised(features[validation.loaded]))
        # The last recipe is the costly one. It runs twice if there is a refit.
        budget = self.options.time_budget if recipe.stage == self.recipes[-1].stage else None
        budget = budget and budget / (2 if self.corpus.everything else 1)
        scaling = None if probe else self.preprocessing
        trainer = Trainer(model, scaling, part, recipe, seed=self.seed, time_budget=budget)
        try:
            return self._epochs(trainer, validation, recipe.stage + " refit" * is_refit, restore)
        finally:
            if probe:
                probe.write_into(self.model)

    @cached_property
    def _features(self) -> dict[data.Loaded, Array]:
        body, features = backbone(self.model), {}
        sources = [part.loaded for name, part in self.corpus.parts.items() if name != "test"]
        forecast = Forecast(self.monitor, "computing the features")
        with self.monitor.bar("features") as advance:

            def report(done: float, total: float, detail: str = "", /) -> None:
                forecast.hear(done, total)
                advance(done, total)

            for loaded in dict.fromkeys(sources):
                rows = np.arange(len(loaded))
                features[loaded] = outputs(body, self.preprocessing, loaded.array, report, shared_rows=rows)
        return features

    def _epochs(self, trainer: Trainer, validation: Part | None, title: str, restore: bool) -> int:
        """Run what is left of a stage, and return the number of epochs whose work is kept."""
        position, recipe = self.position, trainer.recipe
        variables = list(trainer.model.variables.values())
        keeps_best = bool(validation and (self.options.patience or recipe.stage == "unfreeze"))
        best = [Variable(x.numpy()) for x in variables if keeps_best]
        state = {"model": variables, "optimizer": list(trainer.optimizer.variables.values()), "best": best}
        if restore:
            self.run.restore(state)
            trainer.seconds = position.seconds
        elif validation and recipe.stage == "unfreeze":  # to be kept, unfreezing must beat the head alone
            position.best_loss = trainer.validate(validation)[0]

        with self.monitor.bar(title) as advance:
            if position.epoch < recipe.epochs:
                trainer.compile()
            tick = self._ticker(trainer, advance)
            while position.epoch < recipe.epochs and not position.stopped:
                record: Record = {"stage": title, "epoch": position.epoch + 1}
                record |= self._epoch(trainer, validation, tick)
                position.history.append(record)
                position.epoch, position.seconds = position.epoch + 1, trainer.seconds
                if keeps_best and position.improves(record["validation_loss"]):
                    _copy(variables, best)
                waited = position.epoch - position.best_epoch if keeps_best else 0
                position.stopped = trainer.is_out_of_time or waited >= (self.options.patience or math.inf)
                self._finish_epoch(record, recipe, state)

        if keeps_best:
            _copy(best, variables)
            kept = f"epoch {position.best_epoch}" if position.best_epoch else "the frozen backbone"
            self.monitor.note(f"keeping {kept}, which had the lowest validation loss")
        if validation and self.corpus.everything:
            position.held_out = trainer.validate(validation)[2].tolist()
        return position.best_epoch if keeps_best else position.epoch

    def _epoch(self, trainer: Trainer, validation: Part | None, tick: Tick) -> Record:
        """One epoch. If it diverges, the variables go back to what they were."""
        epoch, before = self.position.epoch, snapshot(trainer.model)
        started, record = time.monotonic(), {}
        try:
            record["loss"], record["accuracy"] = trainer.train_epoch(epoch, tick)
            steps = trainer.optimizer.count.numpy()
            is_last = epoch + 1 == trainer.recipe.epochs or trainer.is_out_of_time
            if steps < (_SHORT_RUN_STEPS if is_last else _EARLY_STEPS):
                trainer.settle_statistics(epoch)
            if not all(np.isfinite(variable.storage).all() for variable in before):
                raise NonFiniteLoss(f"the weights were no longer finite after epoch {epoch + 1}")
            if validation:
                record["validation_loss"], record["validation_accuracy"], _ = trainer.validate(validation)
        except NonFiniteLoss:
            for variable, value in before.items():
                variable.assign(value)
            raise
        return record | {"seconds": round(time.monotonic() - started, 4)}

    def _finish_epoch(self, record: Record, recipe: Recipe, state: dict[str, Any]) -> None:
        """An epoch is announced only once it is safe on disk."""
        self.run.checkpoint(state, vars(self.position))
        epoch = record["epoch"]
        is_last = epoch == recipe.epochs or self.position.stopped
        if is_last or epoch % math.ceil(recipe.epochs / _EPOCH_LINES) == 0:
            self.monitor.note(_epoch_line(record, recipe.epochs))
        if self.options.callback:
            wants_stop = cluster.rank() == 0 and bool(self.options.callback(dict(record)))
            if cluster.broadcast(wants_stop):
                self.position.stopped = True
                self.run.checkpoint(state, vars(self.position))

    def _ticker(self, trainer: Trainer, advance: Advance) -> Tick:
        """Moves the bar. The last stage before any refit is the costly one, so it gives the time estimate."""
        is_costly = len(self.position.earned) == len(self.recipes) - 1
        forecast = Forecast(self.monitor if is_costly else Monitor(), "training")
        refit = len(self.corpus.everything.rows) / len(trainer.part.rows) if self.corpus.everything else 0
        heard, steps = time.monotonic(), 0

        def tick(progress: float, loss: float) -> None:
            nonlocal heard, steps
            now, steps = time.monotonic(), steps + 1
            if now - heard > _TICK_SECONDS:
                speed = steps * trainer.recipe.batch_size / (now - heard)
                advance(progress, 1, f"loss {loss:.3f}  {speed:,.0f} samples/s")
                forecast.hear(progress, 1 + refit)
                heard, steps = now, 0

        return tick


def _copy(sources: Iterable[Variable], targets: Iterable[Variable]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.assign(source.storage)


def _epoch_line(record: Record, epochs: int) -> str:
    stage = record["stage"].removeprefix("train").strip() or "epoch"
    line = f"{stage} {record['epoch']:>{len(str(epochs))}}/{epochs}"
    line += f"  loss {record['loss']:.3f}  accuracy {percent(record['accuracy']):>6}"
    if "validation_loss" in record:
        line += f"  validation {record['validation_loss']:.3f}, {percent(record['validation_accuracy'])}"
    return f"{line}  {duration(record['seconds'])}"
