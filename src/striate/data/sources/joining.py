"""What can only be settled over all the splits of a set together."""

from dataclasses import replace
from itertools import chain

import numpy as np

from striate.data import cache
from striate.data.annotation import are_annotations
from striate.data.labels import as_tuples, respellings
from striate.data.samples import Array, Dataset, Hints, Samples, row_blocks
from striate.errors import StriateError
from striate.text import listed


def with_labels_alike(dataset: Dataset, hints: Hints) -> Dataset:
    """One form of labels for all splits. One-hot columns become classes, and `Cat` is `cat`."""
    labels = {name: part.labels for name, part in dataset.splits.items() if part.labels is not None}
    if any(map(are_annotations, labels.values())):
        return dataset
    if len({column.shape[1:] for column in labels.values()}) > 1:  # only some are one-hot
        labels = {name: _positions(column) for name, column in labels.items()}
    elif labels and _are_one_hot(list(labels.values()), hints):
        names = dataset.schema.labels
        if names and hints.schema and hints.schema.one_hot:
            names = hints.schema.labels or names  # this table may lack the columns of absent classes
        classes = np.array(names) if names else np.arange(next(iter(labels.values())).shape[1])
        labels = {name: classes[column.argmax(1)] for name, column in labels.items()}
        dataset = replace(dataset, schema=replace(dataset.schema, one_hot=True), label_kind="classes")
    notes = dataset.notes
    kinds = {column.dtype.kind for column in labels.values()}
    if "O" in kinds:
        labels = {name: as_tuples([] if x == "" else x for x in column) for name, column in labels.items()}
    elif "U" in kinds:
        texts = {name: list(map(str, column.tolist())) for name, column in labels.items()}
        usual = respellings(chain(*texts.values()))
        for name, column in texts.items():
            labels[name] = np.array([usual.get(text, text) for text in column])
        if usual:
            notes = [*notes, f"read {listed([f'{odd} as {label}' for odd, label in usual.items()])}"]
    splits = {name: replace(dataset.splits[name], labels=column) for name, column in labels.items()}
    return replace(dataset, splits=dataset.splits | splits, notes=notes)


def _are_one_hot(columns: list[Array], hints: Hints) -> bool:
    """A model of tags or numbers may meet rows that only happen to be."""
    if hints.schema and hints.schema.target_count > 1 and not hints.schema.one_hot:
        return False
    return all(map(_is_one_hot, columns))


def _is_one_hot(labels: Array) -> bool:
    return labels.ndim == 2 and bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _positions(labels: Array) -> Array:
    if labels.ndim > 1 and not _is_one_hot(labels):
        raise StriateError("the splits have different numbers of label columns")
    return labels.argmax(1) if labels.ndim > 1 else labels


def all_samples(dataset: Dataset) -> Samples:
    """Every split's samples in turn, without labels. Rows with no names are called `train/1` and so on."""
    parts = list(dataset.splits.values())
    if len(parts) == 1:
        if dataset.schema.is_log:  # a window's subject is part of where it lies
            return replace(parts[0], labels=None, notes=dataset.notes)
        return Samples(parts[0].items, names=parts[0].names)
    names = [
        f"{split}/{row + 1}" if part.names is None else part.name(row)
        for split, part in dataset.splits.items()
        for row in range(len(part))
    ]
    arrays = [part.items for part in parts if isinstance(part.items, np.ndarray)]
    if len(arrays) < len(parts) or len({(array.shape[1:], array.dtype) for array in arrays}) > 1:
        return Samples([item for part in parts for item in part.items], names=names)
    joined = cache.collect(array[rows] for array in arrays for rows in row_blocks(array))
    return Samples(joined.view(arrays[0].dtype).reshape(-1, *arrays[0].shape[1:]), names=names)
