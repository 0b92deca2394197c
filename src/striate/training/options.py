"""What a user can ask of a training run."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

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
    """The options that every estimator takes, as in `st.Classifier("resnet20", epochs=10)`.

    An option left at None is chosen to suit the network and the data. All but `model` are keyword arguments,
    and `fit` checks them.

    Args:
        model: The network to train: a name such as `"resnet20"`, pretrained weights such as
            `"timm/resnet18.a1_in1k"`, a model file or run folder to continue from, a layer, a `Model` or a
            PyTorch module.
        effort: `"quick"`, `"normal"` or `"best"`. More effort takes longer and is usually more accurate.
        epochs: The number of passes over the training samples.
        batch_size: The number of samples in a training step. Multiples of 16 are fastest.
        lr: The peak learning rate of the schedule.
        seed: Decides the split, the initial weights, the order of the samples and the augmentation. None
            draws a new seed for each run.
        weight_decay: AdamW's weight decay. Biases and batch norm are not decayed.
        label_smoothing: The fraction of each target that is spread over all the classes.
        class_weight: `"auto"` gives rare classes more weight, and `"balanced"` gives every class the same
            total weight. It may also be `"none"`, or a dict with a weight for each class.
        shift: The largest random shift in training, as a fraction of each side.
        flip: True mirrors training samples left to right at random, a tuple names the spatial axes to mirror,
            and False forbids mirroring.
        augment: True also rotates, zooms, recolours and erases at random. An `Augmentation` says exactly how.
        size: The size that samples are resized to: one length for every axis, or one for each.
        resize: How they are resized: `"stretch"`, `"pad"` (which keeps proportions), `"crop"` (which loses
            the edges) or, for signals, `"repeat"`.
        unfreeze: After a new head has been fitted to a trained network, train the whole network for this many
            epochs. 0 keeps it frozen.
        validation: The fraction of the training samples to hold out as a validation set.
        folds: Cross-validate in this many folds, and then train on all the samples.
        refit: Whether a small data set is trained on again, whole, once it has been validated. False keeps
            the validated model.
        test: Labelled data to score the final model on: a path, or `(samples, labels)`.
        patience: Stop after this many epochs without a lower validation loss, and keep the best epoch.
        time_budget: The seconds that the training steps may take. The schedule is shortened to fit.
        precision: What the training steps multiply in: `"float32"` or `"int16"`. By default, whichever is
            quicker.
        callback: Called with each epoch's record, as `history_` holds it. Returning True stops that stage of
            training.
        label: A table's label column, by name or by number from 1, or a list of several.
        class_names: Names for the labels 0, 1, 2 and so on, as a list or joined by commas.
        group: The column or `.npz` key that names each sample's group, such as its patient. A group stays on
            one side of every split. `"none"` turns groups off.
        group_pattern: A regular expression whose first brackets match the group in a file's name.
        layout: Where an array's channels are: `"channels-last"`, `"channels-first"` or `"no-channels"`.
        shape: The shape of the sample in one flat row, with the channels last, such as `(28, 28, 1)`.
        window: The length of a window: in rows for a log, and in seconds for sound or video.
        hop: The distance from one window to the next, in the same units. By default, half a window.
        masks: Whether the values in a segmentation mask are `"classes"`, or number the `"objects"`.
        ignore: The value or colour that marks a mask's unlabelled pixels, or `"none"`.
        good: For an `AnomalyDetector`, the label of the good samples, or a list of several. Every other
            label is then a fault. By default, labels such as `"good"`, `"ok"` and 0 are the good ones.
        out: A run folder, which gets the model, a checkpoint, the scores and a report.
        resume: Continue the interrupted run in `out`.
        verbose: Print what was read, what was chosen and the progress to standard error.
    """

    model: str | Path | nn.Layer | None = None
    _: KW_ONLY
    effort: Effort = "normal"
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int | None = 0
    weight_decay: float | None = None
    label_smoothing: float | None = None
    class_weight: str | Mapping[Any, float] | None = "auto"
    shift: float | None = None
    flip: bool | tuple[int, ...] | None = None
    augment: bool | Augmentation = False
    size: int | Shape | None = None
    resize: str | None = None
    unfreeze: int | None = None
    validation: float | None = None
    folds: int | None = None
    refit: bool = True
    test: Any = None
    patience: int | None = None
    time_budget: float | None = None
    precision: str | None = None
    callback: Callable[[Record], bool | None] | None = None
    label: str | Sequence[str] | None = None
    class_names: str | Sequence[str] | None = None
    group: str | None = None
    group_pattern: str | None = None
    layout: data.Layout | None = None
    shape: Shape | None = None
    window: float | None = None
    hop: float | None = None
    masks: str | None = None
    ignore: int | str | None = None
    good: str | int | Sequence[str | int] | None = None
    out: str | Path | None = None
    resume: bool = False
    verbose: bool = False

    @property
    def good_labels(self) -> tuple[str, ...]:
        """`good` as separate texts."""
        if self.good is None:
            return ()
        labels = self.good.split(",") if isinstance(self.good, str) else np.atleast_1d(self.good).tolist()
        return tuple(str(int(label) if isinstance(label, bool) else label).strip() for label in labels)

    def hints(self, task: str | None, expected: Shape | None, schema: data.Schema | None) -> data.Hints:
        """The options that say how to read data, in the form that `data.read` takes."""
        return data.Hints(
            label=self.label,
            class_names=self.class_names,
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
        """Raise a `StriateError` for an option that is out of range, or for two that conflict.

        `fit` calls this, because scikit-learn requires a constructor that only stores its arguments.
        """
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
