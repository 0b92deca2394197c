"""The stages of a run: a network's defaults, fitted to the task, the amount of data and the options."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from striate import tasks, zoo
from striate.data import Augmentation
from striate.errors import StriateError
from striate.graph import Shape
from striate.text import counted
from striate.training.networks import Network
from striate.training.options import Options

_SHORT_RUN = 8  # epochs; so few do not overfit, and shifted samples would only slow the learning
_SHIFT = 0.05  # one pixel of 28 or 32
_BATCHES_AN_EPOCH, _SMALLEST_BATCH = 24, 16  # batches shrink until an epoch has this many
_UNFROZEN_RATE, _UNFROZEN_BATCH = 5e-5, 16
_HEAD = zoo.Defaults(epochs=10, batch_size=256, lr=2e-3, steps=400, most_epochs=40)
_CONTINUED = zoo.Defaults(epochs=8, lr=1e-3, steps=500, most_epochs=50)

Stage = Literal["train", "head", "unfreeze"]  # all of it; or its head on frozen features, and then all of it


@dataclass(frozen=True)
class Recipe:
    """One stage of training: AdamW, on a one-cycle schedule that peaks at `lr`."""

    stage: Stage
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    label_smoothing: float
    shift: float = 0.0
    flip: tuple[int, ...] = ()
    is_solved: bool = False  # a head that `linear.solve` fits in one go, in place of AdamW

    @property
    def augmentation(self) -> Augmentation | None:
        return Augmentation(shift=self.shift, flip=self.flip) if self.shift or self.flip else None

    def describe(self) -> str:
        if self.is_solved:
            return "a linear head on frozen features, with its penalty tuned by cross-validation"
        stage = {"train": "", "head": " of the head alone", "unfreeze": " unfrozen"}[self.stage]
        details = [
            counted(self.epochs, "epoch") + stage,
            f"batch size {self.batch_size}",
            f"rate {self.lr:g}",
        ]
        if self.shift:
            details.append(f"shifts up to {self.shift:.0%}")
        if self.flip:
            details.append("flips")
        return ", ".join(details)


def choose(options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int) -> list[Recipe]:
    """The stages of a run on this many training samples."""
    if network.trained and (network.is_pretrained or network.takes_photos or options.unfreeze is not None):
        return _transfer(options, task, shape, samples)
    if options.unfreeze:
        raise StriateError(f"unfreeze needs a trained network, and {network.name} starts from scratch")
    if isinstance(network.source, zoo.Architecture):
        defaults = network.source.defaults
    else:
        defaults = _CONTINUED if network.trained else zoo.Defaults()
    return [_augmented(_fitted("train", defaults, options, task, samples), options, task, shape)]


def _transfer(options: Options, task: tasks.Task, shape: Shape, samples: int) -> list[Recipe]:
    head = _fitted("head", _HEAD, options, task, samples)
    stages = [head]
    asks_for_steps = any(x is not None for x in (options.epochs, options.lr, options.weight_decay))
    if task.linear_model and not asks_for_steps:
        stages = [replace(head, epochs=1, is_solved=True)]
    if options.unfreeze:
        size = min(options.batch_size or _UNFROZEN_BATCH, samples)
        rate = _UNFROZEN_RATE * head.lr / _HEAD.lr
        whole = replace(head, stage="unfreeze", epochs=int(options.unfreeze), batch_size=int(size), lr=rate)
        stages.append(_augmented(whole, options, task, shape))
    elif options.shift or options.flip:
        raise StriateError("frozen features are computed once, so shift and flip need unfreeze")
    return stages


def _fitted(stage: Stage, defaults: zoo.Defaults, options: Options, task: tasks.Task, samples: int) -> Recipe:
    roomy = 2 ** int(math.log2(max(samples / _BATCHES_AN_EPOCH, _SMALLEST_BATCH)))
    size = min(int(_given(options.batch_size, min(defaults.batch_size, roomy))), samples)
    needed = math.ceil(defaults.steps / math.ceil(samples / size))
    return Recipe(
        stage,
        epochs=int(_given(options.epochs, min(max(defaults.epochs, needed), defaults.most_epochs))),
        batch_size=size,
        lr=float(_given(options.lr, defaults.lr)),
        weight_decay=float(_given(options.weight_decay, defaults.weight_decay)),
        label_smoothing=float(_given(options.label_smoothing, task.label_smoothing)),
    )


def _given(option: Any, default: float) -> Any:
    return default if option is None else option


def _augmented(recipe: Recipe, options: Options, task: tasks.Task, shape: Shape) -> Recipe:
    """Nothing is mirrored unasked: no one can tell from the data that left and right mean the same."""
    is_signal = len(shape) == 2  # a shift would put a flat stretch in it
    is_worth_shifting = task.is_shift_invariant and not is_signal and recipe.epochs > _SHORT_RUN
    shift = float(_given(options.shift, _SHIFT if is_worth_shifting else 0.0))
    if isinstance(options.flip, tuple | list):
        return replace(recipe, shift=shift, flip=tuple(options.flip))
    return replace(recipe, shift=shift, flip=(-1,) if options.flip else ())
