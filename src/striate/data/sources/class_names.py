"""Names for classes that the data only numbers, as IDX and most `.npz` files do."""

from dataclasses import replace

import numpy as np

from striate.data.labels import respellings
from striate.data.samples import Array, Dataset, Hints
from striate.errors import StriateError


def with_class_names(dataset: Dataset, hints: Hints) -> Dataset:
    """The labels 0, 1, 2 and so on become the names that the user gave, now or when the model was trained."""
    names = _given(hints)
    if not names:
        return dataset
    splits = dict(dataset.splits)
    for split, samples in dataset.splits.items():
        labels = samples.labels
        if labels is None:
            continue
        if labels.ndim == 1 and labels.dtype.kind in "biuf":
            splits[split] = replace(samples, labels=_named(labels, names))
        elif hints.schema is None:  # a trained model's data may use the names themselves
            raise StriateError(
                "--class-names (class_names=) is for labels that number the classes from 0, "
                f"and the {split} samples have other labels; leave it out"
            )
    schema = replace(dataset.schema, class_names=names)
    return replace(dataset, splits=splits, schema=schema, label_kind="classes")


def _given(hints: Hints) -> tuple[str, ...]:
    if hints.class_names is None:
        return hints.schema.class_names if hints.schema else ()
    given = hints.class_names.split(",") if isinstance(hints.class_names, str) else hints.class_names
    names = tuple(str(name).strip() for name in given)
    if "" in names or len(set(names)) < len(names) or respellings(names):
        raise StriateError("--class-names (class_names=) needs a different name for each class")
    return names


def _named(labels: Array, names: tuple[str, ...]) -> Array:
    unnamed = labels[~np.isin(labels, range(len(names)))]
    if len(unnamed):
        raise StriateError(
            f"the label {unnamed[0]} has no name: the class names are for the labels 0 to {len(names) - 1}"
        )
    return np.array(names)[labels.astype(np.int64)]
