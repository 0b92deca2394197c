"""One stage of training: a network's defaults, fitted to the task, the amount of data and the options."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from striate import tasks, zoo
from striate.augment import Augmentation
from striate.graph import Shape
from striate.text import counted
from striate.training.options import Effort, Options

_SHORT_RUN = 8  # epochs; so few do not overfit, and shifted samples would only slow the learning
_SHIFT = 0.05  # one pixel of 28 or 32
_BATCHES_AN_EPOCH, _SMALLEST_BATCH = 24, 16  # batches shrink until an epoch has this many
_LENGTHS: dict[Effort, float] = {"quick": 1 / 3, "normal": 1, "best": 3}  # times a schedule's usual length

NO_AUGMENTATION = Augmentation()
# What augment=True means. It keeps hues and mirrors nothing, since either can tell classes apart.
FOR_PICTURES = Augmentation(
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
    augmentation: Augmentation = NO_AUGMENTATION
    is_solved: bool = False  # a head that `linear.solve` fits in one go, in place of AdamW
    needed_above: float | None = None  # if given, it runs only if the head left this fraction of the loss
    views: int = 1  # the most that the finished model takes of a sample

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
        if self.needed_above is not None:
            return f"{counted(self.epochs, 'epoch')} unfrozen, if the head alone does badly"
        details = [self._length_in_words(), f"batch size {self.batch_size}", self._rate_in_words()]
        if self.augmentation.shift:
            details.append(f"shifts up to {self.augmentation.shift:.0%}")
        if self.augmentation.flip:
            details.append(self._flips_in_words())
        others = replace(self.augmentation, shift=0, flip=()).asked
        details += [f"{name} {value}" for name, value in others.items()]
        return ", ".join(details)

    def _length_in_words(self) -> str:
        stage = {"train": "", "head": " of the head alone", "unfreeze": " unfrozen"}[self.stage]
        return counted(self.epochs, "epoch") + stage

    def _rate_in_words(self) -> str:
        return f"learning rate {self.lr:g}"

    def _flips_in_words(self) -> str:
        return "flips"


def at_effort(defaults: zoo.Defaults, effort: Effort) -> zoo.Defaults:
    lengths = {name: getattr(defaults, name) for name in ("epochs", "steps", "most_epochs")}
    return defaults._replace(**{name: math.ceil(n * _LENGTHS[effort]) for name, n in lengths.items()})


def fitted(
    stage: Stage,
    defaults: zoo.Defaults,
    options: Options,
    task: tasks.Task,
    samples: int,
    smallest_batch: int = _SMALLEST_BATCH,
) -> Recipe:
    """A small set gets smaller batches, and more epochs, so that it still takes enough steps."""
    largest_useful = 2 ** int(math.log2(max(samples / _BATCHES_AN_EPOCH, smallest_batch)))
    size = min(int(given(options.batch_size, min(defaults.batch_size, largest_useful))), samples)
    needed = math.ceil(defaults.steps / math.ceil(samples / size))
    return Recipe(
        stage,
        epochs=int(given(options.epochs, min(max(defaults.epochs, needed), defaults.most_epochs))),
        batch_size=size,
        lr=float(given(options.lr, defaults.lr)),
        weight_decay=float(given(options.weight_decay, defaults.weight_decay)),
        label_smoothing=float(given(options.label_smoothing, task.label_smoothing)),
    )


def given(option: Any, default: float) -> Any:
    return default if option is None else option


def augmented(
    recipe: Recipe, options: Options, task: tasks.Task, shape: Shape, short_run: int = _SHORT_RUN
) -> Recipe:
    """Nothing is mirrored unasked, since left and right may tell the targets apart."""
    is_signal = len(shape) == 2  # a shift would put a flat stretch in it
    if isinstance(options.augment, Augmentation):
        chosen = options.augment
    elif options.augment:
        chosen = _FOR_SIGNALS if is_signal else FOR_PICTURES
    elif task.is_shift_invariant and not is_signal and recipe.epochs > short_run:
        chosen = Augmentation(shift=_SHIFT)
    else:
        chosen = NO_AUGMENTATION
    if options.shift is not None:
        chosen = replace(chosen, shift=options.shift)
    if options.flip:
        chosen = replace(chosen, flip=options.flip if isinstance(options.flip, tuple | list) else (-1,))
    return replace(recipe, augmentation=chosen)
