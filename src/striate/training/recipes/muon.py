"""The settings of airbench's recipe, for any amount of data."""

import math
from dataclasses import dataclass, replace
from typing import Any

from striate import tasks, zoo
from striate.augment import Augmentation
from striate.graph import Shape
from striate.training.options import Effort, Options
from striate.training.recipes.base import (
    Recipe,
    augmented,
    fitted,
    given,
)

# The length of the schedule, and the views that the model then takes.
_EFFORTS: dict[Effort, tuple[zoo.Defaults, int]] = {
    "quick": (zoo.Defaults(epochs=2, steps=200, most_epochs=20), 1),
    "normal": (zoo.Defaults(epochs=7, steps=600, most_epochs=60), 2),
    "best": (zoo.Defaults(epochs=8, steps=700, most_epochs=100), 4),
}
# As published. More steps take a rate that is lower by their square root, as a random walk's length suggests.
_RATE, _STEPS = 0.24, 200
_LEAST_RATE = 0.03  # a time budget may come with far more epochs than will run
_SMALLEST_BATCH = 32  # orthogonalising costs as much as several samples do
_SMOOTHING = 4  # times the task's usual, which gives classes the published 0.2


@dataclass(frozen=True, kw_only=True)
class MuonRecipe(Recipe):
    """Muon, whose rate falls in a line from `lr`."""

    architecture: zoo.Architecture
    tries_flips: bool  # whether its flips wait until held-out samples have shown them to be safe

    @property
    def mirrors(self) -> bool:
        """Whether its flips are from left to right alone."""
        return self.augmentation.flip in ((-1,), (1,))

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name != "architecture"}

    def _rate_in_words(self) -> str:
        return f"Muon at learning rate {self.lr:g}"

    def _flips_in_words(self) -> str:
        return "flips if they prove safe" if self.tries_flips else "flips"


def with_muon(
    architecture: zoo.Architecture, options: Options, task: tasks.Task, shape: Shape, samples: int
) -> Recipe:
    lengths, views = _EFFORTS[options.effort]
    defaults = lengths._replace(batch_size=architecture.defaults.batch_size, weight_decay=0.0)
    base = fitted("train", defaults, options, task, samples, smallest_batch=_SMALLEST_BATCH)
    steps = base.epochs * base.steps_for(samples)
    rate = min(max(_RATE * math.sqrt(_STEPS / steps), _LEAST_RATE), _RATE)
    augmentation = augmented(base, options, task, shape, short_run=0).augmentation
    tries_flips = options.flip is None and not isinstance(options.augment, Augmentation)
    return MuonRecipe(
        "train",
        base.epochs,
        base.batch_size,
        lr=float(given(options.lr, round(rate, 3))),
        weight_decay=base.weight_decay,
        label_smoothing=float(given(options.label_smoothing, _SMOOTHING * task.label_smoothing)),
        augmentation=replace(augmentation, flip=(-1,)) if tries_flips else augmentation,
        views=views,
        architecture=architecture,
        tries_flips=tries_flips,
    )
