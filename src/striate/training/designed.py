"""A task's own design in the pipeline's terms: a network, a recipe, and the learner that follows them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from striate import data, nn, tasks
from striate.augment import Augmentation
from striate.errors import StriateError
from striate.functional.options import per_axis
from striate.graph import Array, Node, Shape
from striate.inference import Overflow
from striate.optim import Optimizer
from striate.program import cluster
from striate.tasks.dense import DenseTask
from striate.tasks.design import (
    Design,
    DesignOptions,
    Feed,
    Places,
    Schedule,
    Solved,
    SolvedDesign,
    SolverSetup,
    TrainedDesign,
    TrainingSetup,
)
from striate.text import counted, listed
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.part import Part
from striate.training.recipes import Recipe
from striate.training.step import Learner, NonFiniteLoss, Tick, Trainer

_FOR_WHOLE_SAMPLES = ("unfreeze", "label_smoothing")
_FOR_STEPS = ("epochs", "batch_size", "lr", "weight_decay", "augment", "shift", "flip", "resize")


@dataclass(frozen=True, eq=False)
class DesignedNetwork(Network):
    """Its `source` is only what the user gave the design to start from."""

    design: Design = field(kw_only=True)

    def preprocessing(self, survey: data.Survey, options: Options) -> data.Preprocessing:
        return self.design.preprocessing

    def build(self, shape: Shape, task: tasks.Task, seed: int) -> nn.Model:
        return self.design.build(task, seed)


def network(
    task: type[tasks.Task],
    dataset: data.Dataset,
    survey: data.Survey,
    given: Network | None,
    options: Options,
) -> Network | None:
    """The task's own network, if it has one, and otherwise the one that was given."""
    size = None if options.size is None else per_axis("size", options.size, survey.rank)
    asked = DesignOptions(options.effort, size)
    if given is not None:
        build = None if given.trained else given.build
        asked = asked._replace(name=given.name, trained=given.trained, build=build)
    design = task.design(dataset, survey, asked)
    if design is None:
        return given
    if given is None:
        return DesignedNetwork(design.name, nn.Sequential(), design=design)
    return DesignedNetwork(design.name, given.source, given.is_pretrained, design=design)


def recipes(options: Options, network: Network, task: tasks.Task, samples: int) -> list[Recipe]:
    """The one stage of a task's own network; or none, for any other."""
    if not isinstance(network, DesignedNetwork):
        return []
    for name in _FOR_WHOLE_SAMPLES:
        if getattr(options, name):
            raise StriateError(f"the task {task.name} has no use for {name}; leave it out")
    schedule = _as_asked(network.design.schedule(task, samples), options)
    return [DesignedRecipe("train", label_smoothing=0.0, design=network.design, **schedule._asdict())]


def _as_asked(schedule: Schedule, options: Options) -> Schedule:
    if schedule.is_solved:
        if unused := [name for name in _FOR_STEPS if getattr(options, name)]:
            return schedule._replace(summary=f"{schedule.summary}; it has no use for {listed(unused)}")
        return schedule
    if options.batch_size:  # an epoch keeps its number of patches
        steps = math.ceil(schedule.steps_an_epoch * schedule.batch_size / options.batch_size)
        schedule = schedule._replace(batch_size=int(options.batch_size), steps_an_epoch=steps)
    if options.epochs:
        schedule = schedule._replace(epochs=int(options.epochs))
    if options.lr is not None:
        schedule = schedule._replace(lr=float(options.lr))
    if options.weight_decay is not None:
        schedule = schedule._replace(weight_decay=float(options.weight_decay))
    augmentation = options.augment if isinstance(options.augment, Augmentation) else schedule.augmentation
    if options.shift is not None:
        augmentation = replace(augmentation, shift=options.shift)
    if options.flip:
        usual_axes = augmentation.flip or (-1,)
        axes = options.flip if isinstance(options.flip, tuple | list) else usual_axes
        augmentation = replace(augmentation, flip=axes)
    elif options.flip is not None and not isinstance(options.augment, Augmentation):
        augmentation = replace(augmentation, flip=())
    return schedule._replace(augmentation=augmentation)


@dataclass(frozen=True, kw_only=True)
class DesignedRecipe(Recipe):
    """An epoch is so many steps, on patches of samples that are taken in turn."""

    design: Design
    steps_an_epoch: int
    summary: str

    def steps_for(self, samples: int) -> int:
        return self.steps_an_epoch

    def settings(self) -> dict[str, Any]:
        shared = Recipe(**{each.name: getattr(self, each.name) for each in fields(Recipe)})
        return shared.settings() | {"steps an epoch": self.steps_an_epoch}

    def describe(self) -> str:
        return self.summary if self.is_solved else super().describe()

    def _length_in_words(self) -> str:
        return f"{counted(self.epochs, 'epoch')} of {counted(self.steps_an_epoch, 'step')}"


def _setup_of(learner: Learner) -> dict[str, Any]:
    """The fields that every `Setup` has."""
    return {
        "task": learner.task,
        "model": learner.model,
        "preprocessing": learner.inference.preprocessing,
        "samples": learner.part.samples,
        "targets": learner.part.targets,
        "rows": learner.part.rows,
        "seed": learner.seed,
        "precision": learner.precision,
    }


class PatchTrainer(Trainer):
    task: DenseTask
    recipe: DesignedRecipe

    @cached_property
    def _feed(self) -> Feed:
        assert isinstance(self.recipe.design, TrainedDesign)
        setup = TrainingSetup(
            **_setup_of(self), augmentation=self.recipe.augmentation, weights=self.part.weights
        )
        return self.recipe.design.feed(setup)

    def _new_optimizer(self) -> Optimizer:
        return self._feed.optimizer(self.recipe.weight_decay) or super()._new_optimizer()

    def _losses(self, *batch: Node) -> tuple[Node, Node]:
        *arrays, weights = batch
        losses, measures = self._feed.losses(*arrays)
        if not self._feed.draws_samples:
            losses = losses * weights
        return losses, measures

    def _batches(self, epoch: int) -> Iterator[tuple[Array, ...]]:
        """Each patch has a generator of its own, so that no rank need cut another's."""
        part, recipe = self.part, self.recipe
        count = self.steps_an_epoch * recipe.batch_size
        first = epoch * count
        passes = range(first // len(part), math.ceil((first + count) / len(part)))
        order = np.concatenate([np.random.default_rng([self.seed, n]).permutation(part.rows) for n in passes])
        order = order[first % len(part) :]
        for step, places in enumerate(np.arange(count).reshape(-1, recipe.batch_size)):
            mine = cluster.share(places)
            rows = order[mine]
            generators = [np.random.default_rng([self.seed, epoch, place + 1]) for place in mine.tolist()]
            slots, steps = (mine - places[0]).tolist(), recipe.epochs * self.steps_an_epoch
            where = Places(epoch * self.steps_an_epoch + step, slots, len(places), steps)
            yield *self._feed.batch(rows, generators, where), part.weights[rows]

    def validate(self, part: Part) -> tuple[float, float]:
        watched = self._feed.watched(part.samples, part.rows)
        rows = cluster.share(watched)
        views = map(self._feed.view, self.inference(part.samples, rows))
        results: list[tuple[float, Any]] = [(math.nan, None)]
        with suppress(Overflow):  # every rank must hear of it
            results = list(map(self.task.validate_one, views, part.targets[rows]))
        if len(watched) >= cluster.size():
            results = [result for theirs in cluster.gather(results) for result in theirs]
        losses, pieces = zip(*results, strict=True)
        if not np.isfinite(losses).all():
            raise NonFiniteLoss("the validation loss is no longer finite")
        scores = type(pieces[0]).joined(pieces)
        return float(np.mean(losses)), scores.metrics[scores.headline]


class DesignSolver(Learner):
    """A checkpoint holds only the model, so a run that resumes after the one epoch solves it again."""

    task: tasks.SampleTask
    recipe: DesignedRecipe
    _tick: Tick | None = None
    _steps = 0

    @cached_property
    def solved(self) -> Solved:
        part, design = self.part, self.recipe.design
        assert isinstance(design, SolvedDesign)
        every = replace(part, rows=np.arange(len(part.loaded)))
        # One still moment in each would tie all recordings together, so windows go by their groups alone.
        ties = [keys for keys in (every.groups, None if every.spans else every.copies) if keys is not None]
        setup = SolverSetup(**_setup_of(self), ties=ties, time_budget=self.time_budget, advance=self._advance)
        return design.solve(setup)

    def _advance(self, fraction: float) -> None:
        while self._tick and self._steps < fraction * self.recipe.steps_an_epoch:
            self._steps += 1
            self._tick(fraction, 0.0)

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        self._tick = tick
        truth = self.task.loss_targets(self.part.targets[self.solved.rows])
        losses, measures = self.task.validation_loss(self.solved.outputs, truth)
        return float(losses.mean()), float(measures.mean())

    def remarks(self) -> list[str]:
        return self.solved.notes


def learner_for(recipe: Recipe) -> type[Learner] | None:
    if not isinstance(recipe, DesignedRecipe):
        return None
    return DesignSolver if recipe.is_solved else PatchTrainer
