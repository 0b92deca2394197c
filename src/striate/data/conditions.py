"""Labels that say whether a sample is good or faulty, and perhaps where its fault lies."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.annotation import Annotation, objects
from striate.data.names import words
from striate.data.samples import Array, Dataset

GOOD, FAULTY = "good", "faulty"

_GOOD_NAMES = (
    "good goods ok okay io normal normals nominal pass passed healthy free intact flawless conforming"
)
_FAULT_NAMES = (
    "bad ko nok nio ng abnormal anomaly anomalies anomalous defect defects defective def fault faults faulty "
    "fail failed failure damage damaged broken flaw flawed outlier outliers reject rejects rejected"
)
_GOOD_WORDS, _FAULT_WORDS = frozenset(_GOOD_NAMES.split()), frozenset(_FAULT_NAMES.split())
_NEGATIONS = frozenset({"no", "non", "not", "without"})


@dataclass(frozen=True, repr=False)
class Condition(Annotation):
    """`name` is that of the sample's folder, such as good or scratch. Its masks are read only for a score."""

    name: str
    masks: tuple[Path | Array, ...] = field(default=(), compare=False)

    labels_whole_sample = True

    def key(self) -> Any:
        return self.name

    def __str__(self) -> str:
        return self.name


def says_good(name: str) -> bool:
    """As `good`, `ok_front`, `no_defect` and `defect-free` do."""
    return _verdict(name) is True


def says_faulty(name: str) -> bool:
    """As `bad`, `not_ok` and `structural_anomalies` do. `scratch` says neither."""
    return _verdict(name) is False


def _verdict(name: str) -> bool | None:
    found = {word.rstrip("0123456789") for word in words(name)}
    is_negated = not found.isdisjoint(_NEGATIONS)
    if not found.isdisjoint(_FAULT_WORDS):
        return is_negated or "free" in found
    return None if found.isdisjoint(_GOOD_WORDS) else not is_negated


def from_masks(labels: Any) -> Any:
    """A caller's masks, one array a sample, as conditions. Labels of any other form stay as they are."""
    is_list = isinstance(labels, list | tuple | np.ndarray) and len(labels) > 0
    if not is_list or np.size(labels[0]) < 2 or np.asarray(labels[0]).dtype.kind not in "biuf":
        return labels
    masks = (np.asarray(mask, np.float32) for mask in labels)
    return objects(Condition(FAULTY, (mask,)) if mask.any() else Condition(GOOD) for mask in masks)


def with_unlabelled_as_good(dataset: Dataset) -> Dataset:
    """Only training samples: of unlabelled ones beside them, nothing is known."""
    training = dataset.splits.get("train")
    if training is None or training.labels is not None:
        return dataset
    splits = dataset.splits | {"train": replace(training, labels=np.full(len(training), GOOD))}
    return replace(dataset, splits=splits, notes=[*dataset.notes, "samples with no label count as good"])
