"""Which samples are the same sample: copies within a data set, and those that a model has already met."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import xxhash

from striate.data.annotation import are_annotations
from striate.data.fingerprints import ROUGH_LENGTH
from striate.data.loading import Loaded
from striate.data.neighbours import near_pairs
from striate.data.samples import Array
from striate.data.windows import overlap
from striate.errors import StriateError

_FEWEST_VALUES_TO_HIDE = 128  # a smaller sample could be worked out from its rough fingerprint


def copies(parts: Sequence[Loaded]) -> list[Array]:
    """Find exact and near copies, within each of the loaded sets and across them.

    Near copies are mirrored, rotated by right angles, dimmed, resized or compressed again. They must have
    equal labels too: a left arrow is no copy of a right one, and only an equal label inflates a score.

    Returns:
        An array for each set, with a cluster number for each sample. Copies share a number. Give it to
        `split` as `fingerprints`.
    """
    exact = np.concatenate([part.fingerprints for part in parts])
    rough = np.concatenate([part.rough_fingerprints for part in parts])
    labels = np.concatenate([_label_hashes(part) for part in parts])
    distinct, rank = _first_rows(exact ^ labels), parts[0].rank
    crowd, threads = np.arange(len(distinct)), parts[0].threads
    near = distinct[near_pairs(rough.take(distinct, axis=0), labels[distinct], crowd, rank, threads)]
    near = _without_whole_classes(near, labels, distinct)
    clusters = connected(len(exact), [equal_pairs(exact), near])
    return np.split(clusters, np.cumsum([len(part) for part in parts])[:-1])


@dataclass(frozen=True, eq=False)
class Seen:
    """A record of the samples and groups that a model was trained on. It holds hashes, and no sample.

    A model file saves one, so that `evaluate` can leave those samples out. `a | b` joins two records::

        is_new = ~data.Seen.of(training).includes(test)

    Attributes:
        exact: A hash of each sample's values.
        rough: A few bytes for each sample, which are nearly equal for near copies.
        labels: A hash of each sample's label.
        groups: A hash of each group, and for logs the hashes that stand for stretches of time.
    """

    exact: Array
    rough: Array
    labels: Array
    groups: Array

    @classmethod
    def empty(cls) -> "Seen":
        """The record of no samples."""
        nothing = np.empty(0, np.uint64)
        return cls(nothing, np.empty((0, ROUGH_LENGTH), np.int8), np.empty(0, np.uint32), nothing)

    @classmethod
    def of(cls, loaded: Loaded, rows: Array | None = None) -> "Seen":
        """The record of the loaded samples at these row numbers, or of all."""
        chosen = slice(None) if rows is None else rows
        groups = np.empty(0, np.uint64) if loaded.subjects is None else _group_hashes(loaded.subjects[chosen])
        if loaded.spans is not None:
            groups = np.concatenate(
                [groups, overlap.landmarks(loaded.spans.take(np.arange(len(loaded))[chosen]))]
            )
        labels = _label_hashes(loaded)[chosen]
        rough = loaded.rough_fingerprints[chosen]
        if loaded.sample_size < _FEWEST_VALUES_TO_HIDE:
            rough = np.zeros_like(rough)
        return cls.empty() | cls(loaded.fingerprints[chosen], rough, labels, groups)

    def __len__(self) -> int:
        return len(self.exact)

    def __or__(self, other: "Seen") -> "Seen":
        exact, rough, labels, groups = (
            np.concatenate([getattr(self, field.name), getattr(other, field.name)]) for field in fields(self)
        )
        rows = _first_rows(exact ^ labels)
        return Seen(exact[rows], rough.take(rows, axis=0), labels[rows], np.unique(groups))

    def includes(self, loaded: Loaded) -> Array:
        """For each sample, whether the record has it, a copy of it, its group or an overlapping window."""
        met, spans = self.includes_copies(loaded), loaded.spans
        if spans is not None:
            met = overlap.overlaps(spans.windows, spans.windows.only(met))
            met |= overlap.is_near_landmark(spans, self.groups)
        return met | self.includes_groups(loaded)

    def includes_groups(self, loaded: Loaded) -> Array:
        """For each sample, whether the record has its group."""
        if loaded.subjects is None:
            return np.zeros(len(loaded), bool)
        return np.isin(_group_hashes(loaded.subjects), self.groups)

    def includes_copies(self, loaded: Loaded) -> Array:
        """For each sample, whether the record has it or a near copy of it."""
        met = np.isin(loaded.fingerprints, self.exact)
        new = np.flatnonzero(~met)
        if not len(self) or not len(new):
            return met
        rough = np.concatenate([self.rough, loaded.rough_fingerprints[new]])
        labels = np.concatenate([self.labels, _label_hashes(loaded)[new]])
        near = near_pairs(rough, labels, np.arange(len(self)), loaded.rank, loaded.threads)
        near = _without_whole_classes(near, labels, np.arange(len(self)))
        met[new] = connected(len(rough), [near])[len(self) :] < len(self)
        return met

    def to_arrays(self) -> dict[str, Array]:
        """The fields by name, for a model file."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Seen":
        """The record that `to_arrays` gave. Anything else raises a `StriateError`."""
        forms = cls.empty().to_arrays()
        is_whole = arrays.keys() == forms.keys() and all(
            (arrays[name].dtype, arrays[name].ndim, arrays[name].shape[1:])
            == (form.dtype, form.ndim, form.shape[1:])
            for name, form in forms.items()
        )
        if not is_whole or not len(arrays["exact"]) == len(arrays["rough"]) == len(arrays["labels"]):
            raise StriateError("the record of the samples that the model has met is damaged")
        return cls(**arrays)


def equal_pairs(keys: Array) -> Array:
    """`(2, pairs)` rows that chain together all those with equal keys."""
    order = np.argsort(keys)
    places = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    return np.stack([order[places], order[places + 1]])


def connected(count: int, pairs: Sequence[Array]) -> Array:
    """For each of `count` rows, the lowest row that any chain of pairs leads to."""
    roots = np.arange(count)
    ends = np.concatenate([np.empty((2, 0), np.int64), *pairs], axis=1)
    while ends.size:
        np.minimum.at(roots, ends.max(0), ends.min(0))
        while not np.array_equal(roots, grandparents := roots[roots]):
            roots = grandparents
        ends = roots[ends]
        ends = ends.compress(ends[0] != ends[1], axis=1)
    return roots


def _first_rows(keys: Array) -> Array:
    """The first row of each distinct key, in order."""
    roots = connected(len(keys), [equal_pairs(keys)])
    return np.flatnonzero(roots == np.arange(len(keys)))


def _without_whole_classes(pairs: Array, labels: Array, rows: Array) -> Array:
    """Where all of a class's `rows` are alike, the likeness is what the class means, not copying."""
    if not pairs.size:
        return pairs
    distinct, classes = np.unique(labels, return_inverse=True)
    if len(distinct) > math.sqrt(len(labels)):  # so many labels are measurements, each of one sample
        return pairs
    clusters = connected(len(labels), [pairs])
    cluster_sizes = np.bincount(clusters[rows], minlength=len(labels))[clusters[pairs[0]]]
    class_sizes = np.bincount(classes[rows], minlength=len(labels))[classes[pairs[0]]]
    return pairs.compress((cluster_sizes < class_sizes) | (class_sizes == 1), axis=1)


def _label_hashes(loaded: Loaded) -> Array:
    is_dense = are_annotations(loaded.labels) and not np.asarray(loaded.labels)[0].labels_whole_sample
    if loaded.labels is None or is_dense:  # a mirrored copy has a mirrored mask
        return np.zeros(len(loaded), np.uint32)
    return _hashes(loaded.labels).astype(np.uint32)


def _group_hashes(groups: Array) -> Array:
    """Another file may write a patient's name in another letter case."""
    return _hashes(np.strings.lower(groups) if groups.dtype.kind == "U" else groups)


def _hashes(values: Array) -> Array:
    """A hash of each label or group, the same for `7`, `7.0` and `"7"`, as different sources give them."""
    if values.ndim > 1 or values.dtype.kind == "O":
        return np.array([_hash(value) for value in values.tolist()], np.uint64)
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([_hash(value) for value in distinct.tolist()], np.uint64)[places]


def _hash(value: Any) -> int:
    if isinstance(value, bool | float) and float(value).is_integer():
        value = int(value)
    return xxhash.xxh3_64_intdigest(str(value).encode(errors="backslashreplace"))
