"""The stages of a run: a network's defaults, fitted to the task, the amount of data and the options."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from striate import tasks, zoo
from striate.augment import Augmentation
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

_NO_AUGMENTATION = Augmentation()
# What augment=True means. It keeps hues and mirrors nothing, since either can tell classes apart.
_FOR_PICTURES = Augmentation(
    shift=0.08, rotation=10, scale=(0.9, 1.15), brightness=0.2, contrast=0.2, saturation=0.2, erase=0.25
)
_FOR_SIGNALS = Augmentation(shift=0.03, scale=(0.9, 1.1), contrast=0.1, erase=0.25)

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
    augmentation: Augmentation = _NO_AUGMENTATION
    is_solved: bool = False  # a head that `linear.solve` fits in one go, in place of AdamW

    def steps_for(self, samples: int) -> int:
        """Those of an epoch."""
        return math.ceil(samples / self.batch_size)

    def settings(self) -> dict[str, Any]:
        """With the augmentation's among its own."""
        own = asdict(self)
        augmentation = own.pop("augmentation")
        return own | augmentation

    def describe(self) -> str:
        if self.is_solved:
            return "a linear head on frozen features, with its penalty tuned by cross-validation"
        stage = {"train": "", "head": " of the head alone", "unfreeze": " unfrozen"}[self.stage]
        details = [
            counted(self.epochs, "epoch") + stage,
            f"batch size {self.batch_size}",
            f"rate {self.lr:g}",
        ]
        if self.augmentation.shift:
            details.append(f"shifts up to {self.augmentation.shift:.0%}")
        if self.augmentation.flip:
            details.append("flips")
        others = replace(self.augmentation, shift=0, flip=()).asked
        details += [f"{name} {value}" for name, value in others.items()]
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
    elif options.shift or options.flip or options.augment:
        raise StriateError("frozen features are computed once, so shift, flip and augment need unfreeze")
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
    if isinstance(options.augment, Augmentation):
        chosen = options.augment
    elif options.augment:
        chosen = _FOR_SIGNALS if is_signal else _FOR_PICTURES
    elif task.is_shift_invariant and not is_signal and recipe.epochs > _SHORT_RUN:
        chosen = Augmentation(shift=_SHIFT)
    else:
        chosen = _NO_AUGMENTATION
    if options.shift is not None:
        chosen = replace(chosen, shift=options.shift)
    if options.flip:
        chosen = replace(chosen, flip=options.flip if isinstance(options.flip, tuple | list) else (-1,))
    return replace(recipe, augmentation=chosen)
