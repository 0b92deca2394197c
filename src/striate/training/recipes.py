"""The settings that each kind of network trains well with, fitted to the amount of data."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from striate.data import Augmentation
from striate.errors import StriateError
from striate.graph import Shape
from striate.text import counted
from striate.training.networks import Origin, is_photo
from striate.training.options import Options

_SHORT_RUN = 8  # epochs; so few do not overfit, and shifted samples would only slow the learning
_SHIFT = 0.05  # one pixel of 28 or 32
_BATCHES_AN_EPOCH = 24  # batches shrink, down to 16 samples, until there are this many
_UNFROZEN_RATE, _UNFROZEN_BATCH = 5e-5, 16


class Habit(NamedTuple):
    """A small data set gets more than `epochs`, up to `most_epochs`, so as to make `steps` updates."""

    epochs: int = 12
    batch_size: int = 64
    lr: float = 3e-3
    weight_decay: float = 0.05
    label_smoothing: float = 0.05
    steps: int = 1000
    most_epochs: int = 100


_HEAD = Habit(epochs=10, batch_size=256, lr=2e-3, steps=400, most_epochs=40)
_CONTINUED = Habit(epochs=8, lr=1e-3, steps=500, most_epochs=50)
_HABITS = {
    "lenet5": Habit(epochs=20, lr=5e-3),
    "lenet5-classic": Habit(epochs=20, lr=5e-3),
    "neocognitron": Habit(epochs=6, batch_size=128, lr=1e-2),
    "convnet": Habit(epochs=8, batch_size=128, lr=5e-3),
    "inception": Habit(epochs=8, batch_size=128, lr=1e-2),
    "resnet20": Habit(epochs=8, batch_size=128, lr=1e-2),
    "fcn": Habit(epochs=20, batch_size=32, steps=1500, most_epochs=200),
    "conv3d": Habit(batch_size=32, steps=400, most_epochs=60),
}


@dataclass(frozen=True)
class Recipe:
    """One stage of training: AdamW, on a one-cycle schedule that peaks at `lr`."""

    stage: str  # "train"; or "head", on frozen features, and then "unfreeze"
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    label_smoothing: float
    shift: float = 0.0
    flip: tuple[int, ...] = ()

    @property
    def augmentation(self) -> Augmentation | None:
        return Augmentation(shift=self.shift, flip=self.flip) if self.shift or self.flip else None

    def describe(self) -> str:
        stage = {"train": "", "head": " of the head alone", "unfreeze": " unfrozen"}[self.stage]
        text = f"{counted(self.epochs, 'epoch')}{stage}, batch size {self.batch_size}, rate {self.lr:g}"
        return text + f", shifts up to {self.shift:.0%}" * bool(self.shift) + ", flips" * bool(self.flip)


def choose(options: Options, origin: Origin, shape: Shape, samples: int) -> list[Recipe]:
    """The stages of a run on this many training samples."""
    if origin.trained and (origin.is_pretrained or is_photo(shape) or options.unfreeze is not None):
        head = _fitted("head", _HEAD, options, samples)
        if not options.unfreeze:
            if options.shift or options.flip:
                raise StriateError("frozen features are computed once, so shift and flip need unfreeze")
            return [head]
        size = min(options.batch_size or _UNFROZEN_BATCH, samples)
        rate = _UNFROZEN_RATE * head.lr / _HEAD.lr
        whole = replace(head, stage="unfreeze", epochs=int(options.unfreeze), batch_size=int(size), lr=rate)
        return [head, _augmented(whole, options, shape)]
    if options.unfreeze:
        raise StriateError(f"unfreeze needs a trained network, and {origin.name} starts from scratch")
    habit = _CONTINUED if origin.trained else _HABITS.get(origin.name, Habit())
    return [_augmented(_fitted("train", habit, options, samples), options, shape)]


def _fitted(stage: str, habit: Habit, options: Options, samples: int) -> Recipe:
    def setting(name: str, default: float) -> Any:
        return default if (given := getattr(options, name)) is None else given

    roomy = 2 ** int(math.log2(max(samples / _BATCHES_AN_EPOCH, 16)))
    size = min(int(setting("batch_size", min(habit.batch_size, roomy))), samples)
    needed = math.ceil(habit.steps / math.ceil(samples / size))
    epochs = int(setting("epochs", min(max(habit.epochs, needed), habit.most_epochs)))
    numbers = {
        name: float(setting(name, getattr(habit, name))) for name in ("lr", "weight_decay", "label_smoothing")
    }
    return Recipe(stage, epochs, size, **numbers)  # type: ignore[arg-type]


def _augmented(recipe: Recipe, options: Options, shape: Shape) -> Recipe:
    """Nothing is mirrored unasked: no one can tell from the data that left and right mean the same."""
    is_worth_shifting = len(shape) > 2 and recipe.epochs > _SHORT_RUN  # zeros would put a step in a signal
    shift = _SHIFT * is_worth_shifting if options.shift is None else float(options.shift)
    flip = tuple(options.flip) if isinstance(options.flip, tuple | list) else (-1,) * bool(options.flip)
    return replace(recipe, shift=shift, flip=flip)
