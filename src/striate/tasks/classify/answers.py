"""A classifier as `predict` and `export` use it: each answer comes with its novelty."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, nn
from striate.embeddings import with_ending
from striate.functional import concatenate
from striate.graph import Array, Node
from striate.inference import Inference
from striate.tasks.classify.task import Classify
from striate.tasks.novelty import directions_of
from striate.tasks.task import DECIMALS


@dataclass(frozen=True, eq=False)
class ClassifyWithNovelty(Classify):
    """Its outputs and predictions have one more column, so that a single pass gives the novelty too."""

    def inference(self, model: nn.Model, preprocessing: data.Preprocessing, expected: int = 0) -> Inference:
        return Inference(self._extended(model), preprocessing, expected)

    def _extended(self, model: nn.Model) -> nn.Model:
        def ending(logits: Node, embeddings: Node) -> Node:
            assert self.novelty is not None
            return concatenate([logits, self.novelty(directions_of(embeddings))[:, None]], axis=-1)

        return with_ending(model, ending)

    def activate(self, outputs: Array) -> Array:
        return np.c_[super().activate(outputs[:, :-1]), outputs[:, -1]]

    def stacked(self, predictions: list[Any]) -> Array:
        return np.reshape(predictions, (-1, len(self.classes) + 1))

    @property
    def headings(self) -> list[str]:
        return [*super().headings, "novelty", "familiar"]

    def cells(self, predictions: Array) -> list[list[str]]:
        rows = zip(super().cells(predictions[:, :-1]), predictions[:, -1].tolist(), strict=True)
        return [[*cells, f"{novelty:.{DECIMALS}f}", str(novelty <= 1).lower()] for cells, novelty in rows]

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        rows = zip(super().records(predictions[:, :-1]), predictions[:, -1].tolist(), strict=True)
        return [record | {"novelty": novelty, "familiar": novelty <= 1} for record, novelty in rows]

    def export(self, model: nn.Model, preprocessing: data.Preprocessing, path: Path) -> float:
        return super().export(self._extended(model), preprocessing, path)

    def export_outputs(self, outputs: Node) -> dict[str, Node]:
        novelty = outputs[:, -1]
        return {
            "probabilities": super().activate(outputs[:, :-1]),
            "novelty": novelty,
            "familiar": novelty <= 1,
        }
