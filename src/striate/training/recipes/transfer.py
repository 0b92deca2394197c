"""The stages that put a trained network to a new task: its head, and then perhaps all of it."""

from dataclasses import replace

from striate import nn, tasks, zoo
from striate.errors import StriateError
from striate.graph import Shape
from striate.training.networks import Network
from striate.training.options import Effort, Options
from striate.training.recipes.base import FOR_PICTURES, NO_AUGMENTATION, Recipe, at_effort, augmented, fitted

_UNFROZEN_RATE, _UNFROZEN_BATCH = 5e-5, 16
_HEAD_PARAMETERS = 2  # a weight and a bias
_HEAD = zoo.Defaults(epochs=10, batch_size=256, lr=2e-3, steps=400, most_epochs=40)

# A head does badly if it leaves more than such a fraction of the loss: with few pictures, which are soon
# trained on, and with many.
_BAD_HEADS: dict[Effort, tuple[float, float]] = {
    "quick": (0.6, 0.6),
    "normal": (0.15, 0.35),
    "best": (0.05, 0.05),
}
_FEW_PICTURES = 128
_AFTER_BAD_HEAD = zoo.Defaults(epochs=2, batch_size=8, steps=80, most_epochs=20)


def for_transfer(
    options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int
) -> list[Recipe]:
    assert network.trained is not None
    # Solving would forget what a model's own head has learned.
    goes_on = not network.is_pretrained and task.positions_in(network.trained.task).min() >= 0
    stages = _as_asked(options, task, shape, samples, may_solve=not goes_on)
    if options.unfreeze is None and stages[0].is_solved:
        return [*stages, _if_head_does_badly(network.trained.model, options, task, samples)]
    return stages


def for_bank(
    options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int
) -> list[Recipe]:
    if options.unfreeze and len(network.build(shape, task, seed=0).parameters) <= _HEAD_PARAMETERS:
        raise StriateError(f"unfreeze needs a trained network, and the filters of {network.name} are fixed")
    return _as_asked(options, task, shape, samples, may_solve=True)


def _as_asked(
    options: Options, task: tasks.Task, shape: Shape, samples: int, *, may_solve: bool
) -> list[Recipe]:
    head = fitted("head", _HEAD, options, task, samples)
    for_steps = options.epochs, options.lr, options.weight_decay, options.label_smoothing
    is_solved = task.linear_model is not None and may_solve and all(x is None for x in for_steps)
    first = replace(head, epochs=1, is_solved=True) if is_solved else head
    if options.unfreeze:
        size = min(options.batch_size or _UNFROZEN_BATCH, samples)
        rate = _UNFROZEN_RATE * head.lr / _HEAD.lr
        whole = replace(head, stage="unfreeze", epochs=int(options.unfreeze), batch_size=int(size), lr=rate)
        return [first, augmented(whole, options, task, shape)]
    if options.shift or options.flip or options.augment:
        raise StriateError("frozen features are computed once, so shift, flip and augment need unfreeze")
    return [first]


def _if_head_does_badly(model: nn.Model, options: Options, task: tasks.Task, samples: int) -> Recipe:
    record = zoo.backbone_of(model)
    defaults = at_effort(_AFTER_BAD_HEAD, options.effort)
    defaults = defaults._replace(lr=record.unfrozen_lr if record else _UNFROZEN_RATE)
    recipe = fitted("unfreeze", defaults, options, task, samples, smallest_batch=_AFTER_BAD_HEAD.batch_size)
    few, many = _BAD_HEADS[options.effort]
    return replace(
        recipe,
        label_smoothing=0.0,  # which would raise the validation loss that must beat the head's
        augmentation=replace(FOR_PICTURES, erase=0) if task.is_shift_invariant else NO_AUGMENTATION,
        needed_above=few if samples <= _FEW_PICTURES else many,
    )
