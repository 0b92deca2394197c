"""What a user can ask of a training run."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from striate import data, nn, tasks
from striate.augment import Augmentation
from striate.errors import StriateError
from striate.graph import Shape
from striate.program.devices import known_precision

Record = dict[str, Any]  # one epoch of history
Effort = Literal["quick", "normal", "best"]

_LEAST_COUNTS = {"epochs": 1, "batch_size": 1, "seed": 0, "unfreeze": 0, "patience": 1, "folds": 2}
_LIMITS = {
    "lr": math.inf,
    "weight_decay": math.inf,
    "time_budget": math.inf,
    "label_smoothing": 1,
    "shift": 1,
    "validation": 1,
}


@dataclass(eq=False, repr=False)
class Options:
    """An option left at None is chosen to suit the network and the data."""

    model: str | Path | nn.Layer | None = None  # a network's name, a hub name, a model file or a layer
    _: KW_ONLY
    effort: Effort = "normal"  # the choice between seconds and the last point of accuracy
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None  # the peak of the one-cycle schedule
    seed: int | None = 0
    weight_decay: float | None = None
    label_smoothing: float | None = None
    class_weight: str | Mapping[Any, float] | None = "auto"  # or "balanced", "none", or a weight a class
    shift: float | None = None  # the largest random shift, as a fraction of each side
    flip: bool | tuple[int, ...] | None = None  # mirror left to right, or along these spatial axes
    augment: bool | Augmentation = False  # True also turns, zooms, recolours and erases at random
    size: int | Shape | None = None  # the lengths that samples are brought to
    resize: str | None = None  # "stretch", "crop", "pad", or for signals "repeat"
    unfreeze: int | None = None  # epochs for all of a trained network, after those for its new head
    validation: float | None = None  # the fraction of the training samples to hold out
    folds: int | None = None  # cross-validate on so many folds, before training on them all
    refit: bool = True  # after a hold-out of a small set, or folds, train again on all the samples
    test: Any = None  # labelled data to score the model on: a path, or (samples, labels)
    patience: int | None = None  # stop after this many epochs without a lower validation loss
    time_budget: float | None = None  # seconds; the schedule is squeezed to end within them
    precision: str | None = None  # of the training steps: "float32" or "int16"; by default, the quicker
    callback: Callable[[Record], bool | None] | None = None  # sees each epoch's record; True stops
    label: str | Sequence[str] | None = None  # this and the next four are those of `data.Hints`
    group: str | None = None
    group_pattern: str | None = None
    layout: data.Layout | None = None
    shape: Shape | None = None
    window: float | None = None  # the length of a window: in a log's rows, or in seconds of sound or video
    hop: float | None = None  # from one window to the next; by default, half of that
    masks: str | None = None  # whether the values in a mask are "classes", or number the "objects"
    ignore: int | str | None = None  # the value or colour in a mask that says nothing of its pixel, or "none"
    out: str | Path | None = None  # a run folder, for the model, the checkpoint and the report
    resume: bool = False
    verbose: bool = False

    def hints(self, task: str | None, expected: Shape | None, schema: data.Schema | None) -> data.Hints:
        return data.Hints(
            label=self.label,
            group=self.group,
            group_pattern=self.group_pattern,
            layout=self.layout,
            shape=self.shape,
            window=self.window,
            hop=self.hop,
            masks=self.masks,
            ignore=None if self.ignore is None else str(self.ignore),
            task=task,
            wanted=None if task is None else tasks.named(task).label_kind,
            expected=expected,
            schema=schema,
        )

    def check(self) -> None:
        """scikit-learn wants a constructor that only stores, so `fit` calls this."""
        for name, least in _LEAST_COUNTS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
                raise StriateError(f"{name} must be a whole number of at least {least}, not {value!r}")
        for name, limit in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < limit):
                below = f" and below {limit}" if limit < math.inf else ""
                raise StriateError(f"{name} must be a number of at least 0{below}, not {value!r}")
        if self.effort not in get_args(Effort):
            raise StriateError(f"effort must be quick, normal or best, not {self.effort!r}")
        if self.refit not in (True, False):
            raise StriateError(f"refit must be True or False, not {self.refit!r}")
        for name in ("window", "hop"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
                raise StriateError(f"{name} must be a number above 0, not {value!r}")
        if self.resize not in (None, "stretch", "crop", "pad", "repeat"):
            raise StriateError(f"resize must be stretch, crop, pad or repeat, not {self.resize!r}")
        if self.masks not in (None, "classes", "objects"):
            raise StriateError(f"masks must be classes or objects, not {self.masks!r}")
        known_precision(self.precision)
        if not isinstance(self.augment, bool | Augmentation | None):
            raise StriateError(f"augment must be True, False or an Augmentation, not {self.augment!r}")
        if isinstance(self.augment, Augmentation) and self.augment.crop is not None:
            raise StriateError("the network is trained at one size, so use scale=(1, 1.5) and not crop")
        weight = self.class_weight
        if not isinstance(weight, Mapping) and weight not in ("auto", "balanced", "none", None):
            raise StriateError(f"class_weight must be auto, balanced, none or a dict, not {weight!r}")
        if isinstance(weight, Mapping) and not all(map(_is_weight, weight.values())):
            raise StriateError("weights must be finite and at least 0")
        if self.folds and self.validation:
            raise StriateError("folds hold out every sample in turn, so give either folds or validation")
        if self.folds and not self.refit:
            raise StriateError("folds only measure, so they need the refit, which makes the model")
        if self.time_budget == 0:
            raise StriateError("a time_budget of 0 leaves no time to train")
        if self.resume and self.out is None:
            raise StriateError("resume needs the run's folder as `out`")


def _is_weight(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
