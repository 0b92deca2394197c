"""How a task that brings its own network plans a run. None of it is saved in the model file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from striate import data, nn
from striate.augment import Augmentation
from striate.graph import Array, Node, Shape
from striate.inference import View
from striate.optim import Optimizer

if TYPE_CHECKING:
    from striate.tasks.task import Task


class Trained(Protocol):
    """A model file, or pretrained weights."""

    @property
    def model(self) -> nn.Model: ...
    @property
    def preprocessing(self) -> data.Preprocessing: ...
    @property
    def task(self) -> "Task": ...


class DesignOptions(NamedTuple):
    """The options that bear on a design. Those that change a `Schedule` are applied to it afterwards."""

    effort: str = "normal"
    size: Shape | None = None
    name: str | None = None  # of the network that the user chose, if any
    trained: Trained | None = None  # that network, if it has been trained
    build: Callable[[Shape, "Task", int], nn.Model] | None = None  # if not, this makes it, given a seed


class Schedule(NamedTuple):
    epochs: int = 1
    steps_an_epoch: int = 1
    batch_size: int = 1
    lr: float = 0.0
    weight_decay: float = 0.0
    augmentation: Augmentation = Augmentation()
    is_solved: bool = False  # `SolvedDesign.solve` fits the model, with no gradients
    summary: str = ""  # what a solved schedule does, for the terminal and the report


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """One model, and the samples to fit it to."""

    task: Any
    model: nn.Model
    preprocessing: data.Preprocessing
    samples: Array  # all that were loaded
    targets: Array
    rows: Array  # those that train
    seed: int
    precision: str


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSetup(Setup):
    augmentation: Augmentation
    weights: Array  # of all the samples

    def forward(self, samples: Node) -> Any:
        """The model's outputs in training, for samples that are not yet scaled."""
        return self.model(self.preprocessing.scale(samples), training=True)


class Places(NamedTuple):
    """The positions of a rank's patches in the run."""

    step: int  # counted from the first epoch's first
    slots: list[int]  # in the whole batch, of which a rank has only some
    batch_size: int
    steps: int  # in the whole run, unless its time runs out


class Feed(ABC):
    """A task's half of a training step: `batch` cuts patches with NumPy, and `losses` is compiled."""

    draws_samples = False  # if so, it follows the samples' weights itself, and no loss is weighted again

    @abstractmethod
    def batch(
        self, rows: Array, generators: Sequence[np.random.Generator], places: Places
    ) -> tuple[Array, ...]:
        """Arrays with a patch for each of these samples, which its own generator and place alone decide."""

    @abstractmethod
    def losses(self, *batch: Node) -> tuple[Node, Node]:
        """Each patch's loss and measure."""

    def optimizer(self, weight_decay: float) -> Optimizer | None:
        """In place of AdamW on all the parameters alike. Its rate will follow the schedule."""
        return None

    def watched(self, samples: Array, rows: Array) -> Array:
        """Which of these validation samples to score after each epoch."""
        return rows

    def view(self, view: View) -> View:
        """The same view of a watched sample, or one that reuses what earlier epochs computed."""
        return view


class Design(ABC):
    """A task makes one from the headers and the labels, before any sample is loaded."""

    name: str  # of the network
    preprocessing: data.Preprocessing  # unless it is fitted already, its scaling will be

    @abstractmethod
    def build(self, task: Any, seed: int) -> nn.Model:
        """A new model, which shares no variable with any other."""

    @abstractmethod
    def schedule(self, task: Any, samples: int) -> Schedule:
        """For this many training samples."""


class TrainedDesign(Design):
    """Its model is trained by gradients, on patches."""

    @abstractmethod
    def feed(self, setup: TrainingSetup) -> Feed:
        """Called once for each model."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SolverSetup(Setup):
    ties: list[Array]  # keys for all the samples; those that share one must be held out together
    time_budget: float | None
    advance: Callable[[float], None]  # is called with the fraction of the work that is done


class Solved(NamedTuple):
    """Some of the training samples, with the outputs that they would have had if they were new."""

    rows: Array
    outputs: Array
    notes: list[str]
    warnings: list[str]


class SolvedDesign(Design):
    """It takes no gradients. Its schedule has a step for each sample that it reads."""

    @property
    @abstractmethod
    def precision(self) -> str:
        """Where the user does not say."""

    @abstractmethod
    def solve(self, setup: SolverSetup) -> Solved:
        """Assign the model's variables. Every rank calls this."""
