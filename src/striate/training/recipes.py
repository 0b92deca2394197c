"""The stages of a run: a network's defaults, fitted to the task, the amount of data and the options."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from striate import nn, tasks, zoo
from striate.augment import Augmentation
from striate.errors import StriateError
from striate.graph import Shape
from striate.text import counted
from striate.training.networks import Network
from striate.training.options import Effort, Options

_SHORT_RUN = 8  # epochs; so few do not overfit, and shifted samples would only slow the learning
_SHIFT = 0.05  # one pixel of 28 or 32
_BATCHES_AN_EPOCH, _SMALLEST_BATCH = 24, 16  # batches shrink until an epoch has this many
_UNFROZEN_RATE, _UNFROZEN_BATCH = 5e-5, 16
_HEAD = zoo.Defaults(epochs=10, batch_size=256, lr=2e-3, steps=400, most_epochs=40)
_CONTINUED = zoo.Defaults(epochs=8, lr=1e-3, steps=500, most_epochs=50)
_LENGTHS: dict[Effort, float] = {"quick": 1 / 3, "normal": 1, "best": 3}  # of a schedule

# A head does badly if it leaves more than such a fraction of the loss: with few pictures, which are soon
# trained on, and with many.
_BAD_HEADS: dict[Effort, tuple[float, float]] = {
    "quick": (0.6, 0.6),
    "normal": (0.15, 0.35),
    "best": (0.05, 0.05),
}
_FEW_PICTURES = 128
_AFTER_BAD_HEAD = zoo.Defaults(epochs=2, batch_size=8, steps=80, most_epochs=20)

# The length of Muon's schedule, and the views that the model then takes.
_MUON_EFFORTS: dict[Effort, tuple[zoo.Defaults, int]] = {
    "quick": (zoo.Defaults(epochs=2, steps=200, most_epochs=20), 1),
    "normal": (zoo.Defaults(epochs=6, steps=600, most_epochs=60), 2),
    "best": (zoo.Defaults(epochs=8, steps=700, most_epochs=100), 4),
}
_MUON_RATE, _MUON_STEPS = (
    0.24,
    200,
)  # as published. More steps take a rate that is lower by their square root.
_LEAST_MUON_RATE = 0.03
_SMALLEST_MUON_BATCH = 32  # orthogonalising costs as much as several samples do
_MUON_SMOOTHING = 4  # times the task's usual, which gives classes the published 0.2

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


@dataclass(frozen=True, kw_only=True)
class MuonRecipe(Recipe):
    """Muon, whose rate falls in a line from `lr`."""

    architecture: zoo.Architecture
    tries_flips: bool  # whether its flips wait until held-out samples have shown them to be safe

    @property
    def mirrors(self) -> bool:
        return self.augmentation.flip in ((-1,), (1,))

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name != "architecture"}

    def describe(self) -> str:
        text = super().describe().replace(", rate", ", Muon at rate")
        return text.replace("flips", "flips if they prove safe") if self.tries_flips else text


def choose(options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int) -> list[Recipe]:
    """The stages of a run on this many training samples."""
    if network.trained and (network.is_pretrained or network.takes_photos or options.unfreeze is not None):
        return _transfer(options, network, task, shape, samples)
    if options.unfreeze:
        raise StriateError(f"unfreeze needs a trained network, and {network.name} starts from scratch")
    if not isinstance(network.source, zoo.Architecture):
        defaults = _CONTINUED if network.trained else zoo.Defaults()
    elif network.source.defaults.optimizer == "muon":
        return [_with_muon(network.source, options, task, shape, samples)]
    else:
        defaults = network.source.defaults
    recipe = _fitted("train", _at_effort(defaults, options.effort), options, task, samples)
    return [_augmented(recipe, options, task, shape)]


def _at_effort(defaults: zoo.Defaults, effort: Effort) -> zoo.Defaults:
    lengths = {name: getattr(defaults, name) for name in ("epochs", "steps", "most_epochs")}
    return defaults._replace(**{name: math.ceil(n * _LENGTHS[effort]) for name, n in lengths.items()})


def _with_muon(
    architecture: zoo.Architecture, options: Options, task: tasks.Task, shape: Shape, samples: int
) -> Recipe:
    lengths, views = _MUON_EFFORTS[options.effort]
    defaults = lengths._replace(batch_size=architecture.defaults.batch_size, weight_decay=0.0)
    base = _fitted("train", defaults, options, task, samples, smallest_batch=_SMALLEST_MUON_BATCH)
    steps = base.epochs * base.steps_for(samples)
    rate = min(max(_MUON_RATE * math.sqrt(_MUON_STEPS / steps), _LEAST_MUON_RATE), _MUON_RATE)
    augmentation = _augmented(base, options, task, shape, short_run=0).augmentation
    tries_flips = options.flip is None and not isinstance(options.augment, Augmentation)
    return MuonRecipe(
        "train",
        base.epochs,
        base.batch_size,
        lr=float(_given(options.lr, round(rate, 3))),
        weight_decay=base.weight_decay,
        label_smoothing=float(_given(options.label_smoothing, _MUON_SMOOTHING * task.label_smoothing)),
        augmentation=replace(augmentation, flip=(-1,)) if tries_flips else augmentation,
        views=views,
        architecture=architecture,
        tries_flips=tries_flips,
    )


def _transfer(
    options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int
) -> list[Recipe]:
    assert network.trained is not None
    head = _fitted("head", _HEAD, options, task, samples)
    for_steps = options.epochs, options.lr, options.weight_decay, options.label_smoothing
    # Solving would forget what a model's own head has learned.
    goes_on = not network.is_pretrained and task.positions_in(network.trained.task).min() >= 0
    is_solved = task.linear_model is not None and not goes_on and all(x is None for x in for_steps)
    first = replace(head, epochs=1, is_solved=True) if is_solved else head
    if options.unfreeze:
        size = min(options.batch_size or _UNFROZEN_BATCH, samples)
        rate = _UNFROZEN_RATE * head.lr / _HEAD.lr
        whole = replace(head, stage="unfreeze", epochs=int(options.unfreeze), batch_size=int(size), lr=rate)
        return [first, _augmented(whole, options, task, shape)]
    if options.shift or options.flip or options.augment:
        raise StriateError("frozen features are computed once, so shift, flip and augment need unfreeze")
    if options.unfreeze is None and is_solved:
        return [first, _if_head_does_badly(network.trained.model, options, task, samples)]
    return [first]


def _if_head_does_badly(model: nn.Model, options: Options, task: tasks.Task, samples: int) -> Recipe:
    record = zoo.backbone_of(model)
    defaults = _at_effort(_AFTER_BAD_HEAD, options.effort)
    defaults = defaults._replace(lr=record.unfrozen_lr if record else _UNFROZEN_RATE)
    recipe = _fitted("unfreeze", defaults, options, task, samples, smallest_batch=_AFTER_BAD_HEAD.batch_size)
    few, many = _BAD_HEADS[options.effort]
    return replace(
        recipe,
        label_smoothing=0.0,  # which would raise the validation loss that must beat the head's
        augmentation=replace(_FOR_PICTURES, erase=0) if task.is_shift_invariant else _NO_AUGMENTATION,
        needed_above=few if samples <= _FEW_PICTURES else many,
    )


def _fitted(
    stage: Stage,
    defaults: zoo.Defaults,
    options: Options,
    task: tasks.Task,
    samples: int,
    smallest_batch: int = _SMALLEST_BATCH,
) -> Recipe:
    roomy = 2 ** int(math.log2(max(samples / _BATCHES_AN_EPOCH, smallest_batch)))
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


def _augmented(
    recipe: Recipe, options: Options, task: tasks.Task, shape: Shape, short_run: int = _SHORT_RUN
) -> Recipe:
    """Nothing is mirrored unasked, since left and right may tell the targets apart."""
    is_signal = len(shape) == 2  # a shift would put a flat stretch in it
    if isinstance(options.augment, Augmentation):
        chosen = options.augment
    elif options.augment:
        chosen = _FOR_SIGNALS if is_signal else _FOR_PICTURES
    elif task.is_shift_invariant and not is_signal and recipe.epochs > short_run:
        chosen = Augmentation(shift=_SHIFT)
    else:
        chosen = _NO_AUGMENTATION
    if options.shift is not None:
        chosen = replace(chosen, shift=options.shift)
    if options.flip:
        chosen = replace(chosen, flip=options.flip if isinstance(options.flip, tuple | list) else (-1,))
    return replace(recipe, augmentation=chosen)
