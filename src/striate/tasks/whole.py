"""Tasks that give one answer for a whole sample, from outputs of one fixed shape."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

from striate import data, nn
from striate.graph import Array, Node
from striate.tasks.task import Explanation, Question, Task


@dataclass(frozen=True, eq=False)
class SampleTask(Task):
    def loss_targets(self, targets: Array) -> Array:
        """The targets in the units of the network's outputs."""
        return targets

    @abstractmethod
    def validation_loss(self, outputs: Array, loss_targets: Array) -> tuple[Array, Array]:
        """Each sample's loss and `measure`."""

    @abstractmethod
    def explained(self, prediction: Array, wanted: str | None) -> tuple[int, str]:
        """The output to explain for one sample, and a title for it. `wanted` is one of `names`."""

    @abstractmethod
    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        """The outputs of an ONNX file, by name."""

    def explanation(self, question: Question) -> Explanation:
        output, title = self.explained(question.prediction, question.wanted)
        return Explanation(question.model, question.preprocessing.scale(question.sample), output, title)

    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        from striate.interop import to_onnx

        return to_onnx(
            model,
            path,
            preprocessing=preprocessing,
            activation=self.export_outputs,
            metadata=self.export_metadata(),
            pools_by_peak=self.pools_by_peak,
        )


@dataclass(frozen=True, eq=False)
class LabelTask(SampleTask):
    """One that any network can be trained for, by gradients."""

    @abstractmethod
    def loss(self, outputs: Node, loss_targets: Node, label_smoothing: float) -> tuple[Node, Node]:
        """As `validation_loss`, but traced, and smoothed."""
