"""Some of the samples of a data set, ready to train or score on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from striate import data, tasks
from striate.graph import Array


@dataclass(frozen=True, eq=False)
class Part:
    """`rows` picks them out. The other arrays cover all of `loaded`, so that a split copies nothing."""

    loaded: data.Loaded
    samples: Array  # those of `loaded`, or their frozen features
    targets: Array
    weights: Array  # how much each sample counts in training
    rows: Array
    clusters: Array | None = None  # copies share a number, if any were looked for

    @classmethod
    def of(cls, loaded: data.Loaded, task: tasks.Task) -> "Part":
        targets = task.encode(np.asarray(loaded.labels))
        return cls(loaded, loaded.array, targets, np.ones(len(loaded), np.float32), np.arange(len(loaded)))

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """Of parts of the same loaded samples."""
        return replace(parts[0], rows=np.concatenate([part.rows for part in parts]))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Array) -> "Part":
        """By position among `rows`, or by a bool for each."""
        return replace(self, rows=self.rows[places])

    @property
    def truth(self) -> Array:
        return self.targets[self.rows]

    @property
    def groups(self) -> Array | None:
        return None if self.loaded.groups is None else self.loaded.groups[self.rows]

    @property
    def spans(self) -> data.Spans | None:
        return None if self.loaded.spans is None else self.loaded.spans.take(self.rows)

    @property
    def copies(self) -> Array:
        """A key for each of `rows`, which its copies share."""
        return (self.loaded.fingerprints if self.clusters is None else self.clusters)[self.rows]


class Round(NamedTuple):
    """The training of one model from the start."""

    title: str  # "fold 2", "refit", or nothing
    training: Part
    validation: Part | None

    def title_of(self, stage: str) -> str:
        """As the history names a stage of this round."""
        return f"{stage} {self.title}".strip()
