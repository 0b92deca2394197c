"""Embeddings as a model's answers, so that `embed` reads, reports and prints just as `predict` does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from striate import data, nn
from striate.graph import Array
from striate.inference import Inference, MeanOverTiles
from striate.tasks.regress import Regress


@dataclass(frozen=True, eq=False)
class Embed(Regress):
    """Numbers for each sample, like any others, though no run trains for them."""

    source: nn.Model  # which takes the place of the model that it was cut from

    record_keys = ("embedding",)

    @classmethod
    def by(cls, embedder: nn.Model) -> Self:
        (length,) = embedder.output_shape
        columns = tuple(f"embedding_{position}" for position in range(length))
        return cls(columns, np.zeros(length), np.ones(length), np.zeros(length, bool), embedder)

    def inference(self, model: nn.Model, preprocessing: data.Preprocessing, expected: int = 0) -> Inference:
        kind = MeanOverTiles if isinstance(preprocessing, data.Tiling) else Inference
        return kind(self.source, preprocessing, expected)

    def activate(self, outputs: Array) -> Array:
        return outputs

    def cells(self, predictions: Array) -> Iterator[list[str]]:
        """A row at a time, and each in one call, since a filter bank's has ten thousand numbers."""
        template = " ".join(["%.7g"] * len(self.columns))
        return ((template % tuple(row.tolist())).split() for row in predictions)

    def records(self, predictions: Array) -> list[dict[str, Any]]:
        return [{"embedding": list(map(float, row))} for row in self.cells(predictions)]
