"""What differs from one job to another. The rest of Striate calls these members and asks nothing else.

labels --encode--> targets; outputs --activate--> predictions --decide--> answers

Its subclasses are in `whole.py`, for one answer a sample, and in `dense.py`, for where things are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from striate import data, nn
from striate.data.samples import LabelKind
from striate.embeddings import embedder
from striate.errors import StriateError
from striate.files import OutputFolder
from striate.graph import Array, Shape
from striate.inference import Inference
from striate.report.blocks import Examples, Row
from striate.tasks.design import Design, DesignOptions
from striate.tasks.metrics import Scores
from striate.tasks.novelty import Novelty
from striate.text import listed

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_NAMES_SHOWN = 12
DECIMALS = 6  # of a probability in a table

Columns = dict[str, list[Any]]  # part of a table: a list of cells under each heading


class Labels(NamedTuple):
    """The labels of the training samples, as the data layer found them."""

    values: Array  # in one of the forms of `data.Samples.labels`
    columns: tuple[str, ...] = ()  # their headings, if they had any
    kind: str | None = None  # a `data.samples.LabelKind`, where the source itself says so
    good: tuple[str, ...] = ()  # the labels that the user has named as those of good samples


class Question(NamedTuple):
    """What `striate explain` asks about."""

    model: nn.Model
    preprocessing: data.Preprocessing
    sample: Any  # loaded, and not yet scaled
    prediction: Any
    wanted: str | None  # the one of the task's `names` to explain; by default, the answer


class Explanation(NamedTuple):
    """What `striate explain` draws."""

    model: nn.Model
    sample: Array  # as that model takes it
    target: int  # the output to explain
    title: str
    answers: Sequence[tuple[str, "Image"]] = ()  # pictures of the task's own, each with its caption


class LinearModel(NamedTuple):
    """A generalised linear model: a head is fitted by following `mean(outputs) - wanted(targets)`."""

    mean: Callable[[Array], Array]
    curvature: float  # the steepest slope of `mean`
    wanted: Callable[[Array], Array] = np.asarray  # from loss targets, with a column an output


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """A frozen record, saved in the model file. `activate` and `decide` take arrays or traced values."""

    name: ClassVar[str]  # as --task spells it
    summary: ClassVar[str]  # what it gives a sample, for messages
    label_kind: ClassVar[LabelKind | None] = None  # for readers to look for, if it is no plain label
    noun: ClassVar[str]  # for one of `names`
    plural: ClassVar[str]
    measure: ClassVar[str]  # the figure that each epoch records beside the loss
    record_keys: ClassVar[tuple[str, ...]]  # those of `records`

    # What the task asks of a recipe, where the user does not say.
    label_smoothing: ClassVar[float] = 0.0
    is_shift_invariant: ClassVar[bool] = True  # whether a shifted sample keeps its target
    needs_validation: ClassVar[bool] = False  # if so, some samples are held out even from arrays
    refits: ClassVar[bool] = True  # whether a small set, once validated, is trained on again in full
    small_hold_out: ClassVar[float] = 0.2  # the fraction of a small set that validates
    validates_itself: ClassVar[bool] = False  # its design holds out the training samples in turn
    pools_by_peak: ClassVar[bool] = False  # a recording answers as its strangest window, not as their mean
    judges_novelty: ClassVar[bool] = False  # if so, a run ends by calling `with_novelty`
    signal_network: ClassVar[str] = "fcn"  # where one learns its filters
    is_graded: ClassVar[bool] = False  # whether a target changes by degrees as its sample does
    image_network: ClassVar[str] = "airbench"  # for small images
    calibration_caveat: ClassVar[str] = ""  # for scores on the very samples that `calibrated` saw

    # From labels to targets

    @classmethod
    def suits(cls, labels: Labels) -> bool:
        """Whether a user who names no task could mean this one."""
        return labels.kind == cls.label_kind

    @classmethod
    @abstractmethod
    def of(cls, labels: Labels) -> Self:
        """The task that these labels set. Raises if they cannot be its labels."""

    @property
    @abstractmethod
    def names(self) -> list[Any]:
        """One for each of the network's outputs, as JSON can hold them."""

    @property
    def output_shape(self) -> Shape:
        return (len(self.names),)

    def fits(self, model: nn.Model) -> bool:
        """Whether the model has the outputs that this task needs."""
        return model.output_shape == self.output_shape

    @abstractmethod
    def encode(self, labels: Array) -> Array:
        """The targets, with one row a sample."""

    def unknown_names(self, labels: Array) -> list[str]:
        """Whatever `encode` passes over in these labels."""
        return []

    @abstractmethod
    def describe(self, targets: Array) -> list[str]:
        """What was understood, a line at a time."""

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """A number for each sample. A split holds out the same fraction of each."""

    def positions_in(self, earlier: "Task") -> Array:
        """Which output of an earlier model answers for each of `names`, or -1 where none does."""
        if earlier.name != self.name:
            return np.full(len(self.names), -1)
        return data.encode(self.names, earlier.names, unknown=-1)

    # Training

    @classmethod
    def design(cls, dataset: data.Dataset, survey: data.Survey, options: DesignOptions) -> Design | None:
        """A network and a recipe of the task's own. With none, they are those of the zoo or of the user."""
        return None

    def balanced(self, targets: Array, class_weight: Any) -> tuple[Self, Array]:
        """The task as it is under this `class_weight` option, and how much each sample then counts."""
        if class_weight not in ("auto", "none", None):
            raise StriateError(f"class_weight is for classes, not for {self.summary}; give sample_weight")
        return self, np.ones(len(targets))

    def amended(self, preprocessing: data.Preprocessing) -> data.Preprocessing:
        """The record as the model keeps it, once it has been fitted to the training samples."""
        return preprocessing

    @property
    def linear_model(self) -> LinearModel | None:
        """With one, a head on frozen features is solved for."""
        return None

    @abstractmethod
    def format_measure(self, value: float) -> str: ...

    def calibrated(self, outputs: Array, targets: Array) -> Self:
        """The task with its final activation and decision fitted to held-out samples."""
        return self

    def with_novelty(self, novelty: Novelty) -> Self:
        """The task with a record of what is familiar, whose classes are the `strata`."""
        raise NotImplementedError

    # Answers

    def answering(self) -> "Task":
        """The task as `predict` and `export` use it. It may compute more than training and scores need."""
        return self

    def inference(self, model: nn.Model, preprocessing: data.Preprocessing, expected: int = 0) -> Inference:
        """What runs the model over loaded samples."""
        return Inference(model, preprocessing, expected)

    def embedder(self, model: nn.Model) -> nn.Model:
        """The model that gives one vector a sample."""
        return embedder(model)

    def stacked(self, predictions: list[Any]) -> Array:
        """Those of single samples as one array, even if there are none."""
        return np.reshape(predictions, (-1, *self.output_shape))

    def with_min_probability(self, min_probability: float) -> Self:
        """The task as it decides under --min-probability."""
        raise StriateError(f"the task {self.name} has no use for --min-probability")

    def written(self, predictions: Array, names: list[str], folder: OutputFolder | None) -> Array:
        """The predictions, once any files of theirs are in the folder that `predict --out` names."""
        if folder is not None:
            raise StriateError(f"the task {self.name} writes no files, so it has no use for --out")
        return predictions

    @abstractmethod
    def activate(self, outputs: Any) -> Any:
        """Predictions: probabilities, or numbers in the user's units. Arrays come back as float64."""

    @abstractmethod
    def decide(self, predictions: Any) -> Any:
        """The answers, in the form of targets."""

    @property
    @abstractmethod
    def headings(self) -> list[str]:
        """Those of `cells`."""

    @abstractmethod
    def cells(self, predictions: Array) -> Iterable[list[str]]:
        """A row of `striate predict`'s table for each sample."""

    @abstractmethod
    def records(self, predictions: Array) -> list[dict[str, Any]]:
        """An object of `striate predict --json` for each sample."""

    @abstractmethod
    def captions(self, targets: Array) -> list[str]: ...

    def pictured(self, sample: Any, target: Any) -> Array:
        """A loaded sample as the report shows it."""
        return sample

    @abstractmethod
    def comparison(self, targets: Array, predictions: Array) -> Columns:
        """The truth beside the prediction, for the run's table of samples."""

    @abstractmethod
    def explanation(self, question: Question) -> Explanation: ...

    @abstractmethod
    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        """Write an ONNX file. Returns the most that ONNX Runtime's answers differ from ours."""

    @abstractmethod
    def export_metadata(self) -> dict[str, str]: ...

    # Scores

    @abstractmethod
    def score(self, targets: Array, predictions: Array, groups: Array | None = None) -> Scores: ...

    @abstractmethod
    def sections(self, scores: Any, examples: Examples) -> list[Row]:
        """The task's part of the report."""

    # The model file

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """It trusts nothing, and raises KeyError, TypeError, ValueError or OverflowError on damage."""

    def to_arrays(self) -> dict[str, Array]:
        """What is too large for JSON."""
        return {}

    def with_arrays(self, arrays: Mapping[str, Array], model: nn.Model) -> Self:
        """It trusts no more than `from_json` does."""
        return self

    def position_of(self, wanted: str) -> int:
        (position,) = data.encode([wanted], self.names, unknown=-1)
        if position < 0:
            raise self.unknown(wanted)
        return int(position)

    def unknown(self, name: str) -> StriateError:
        known = listed([str(name) for name in self.names], MOST_NAMES_SHOWN)
        return StriateError(f"unknown {self.noun} {name}; the model's {self.plural} are {known}")


def saved_numbers(saved: Any, count: int, *, positive: bool = False) -> Array:
    """So many finite numbers, from a model file."""
    numbers = np.array(saved, np.float64)
    if numbers.shape != (count,) or not np.isfinite(numbers).all() or (positive and numbers.min() <= 0):
        raise ValueError("its task holds numbers that cannot be right")
    return numbers


def saved_names(saved: Any) -> tuple[str, ...]:
    if not isinstance(saved, list) or not all(isinstance(name, str) for name in saved):
        raise ValueError("its task's names are not a list of texts")
    return tuple(saved)
