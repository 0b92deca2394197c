"""Validation splits that leak nothing, and leaks in the splits that a user made."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.data.identity import connected, equal_pairs
from striate.data.loading import Loaded
from striate.data.samples import Array
from striate.errors import StriateError


class Duplicate(NamedTuple):
    """A sample that an earlier split holds too: its split and name, and those of the earlier copy."""

    split: str
    name: str
    other_split: str
    other_name: str


def split(
    labels: ArrayLike,
    *,
    fraction: float,
    seed: int,
    groups: ArrayLike | None = None,
    fingerprints: ArrayLike | None = None,
    pinned: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Return the row numbers to train on and those to hold out, stratified by label.

    Every class keeps at least one training sample.

    Args:
        labels: Each sample's class, or any other stratum.
        fraction: About how much of each class to hold out, between 0 and 1.
        seed: Decides which rows those are.
        groups: Each sample's group. A group stays on one side.
        fingerprints: Samples with equal values here stay on one side too. Give `Loaded.fingerprints` for
            exact copies, or the result of `copies` for near copies as well.
        pinned: True for each row that must stay in training, along with its group and its copies.
    """
    if not 0 < fraction < 1:
        raise StriateError(f"the validation fraction must lie between 0 and 1, but got {fraction}")
    _, classes, totals = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    random = np.random.default_rng(seed)
    clusters = _clusters(len(classes), groups, fingerprints)
    free = _unpinned(clusters, pinned)
    alone = np.bincount(clusters)[clusters] == 1
    tied, alone = free & ~alone, free & alone
    available = np.bincount(classes[free], minlength=len(totals))
    # The free rows make up for the pinned ones, but at least half of them are left to learn from.
    shares = np.minimum(fraction * (totals / np.maximum(available, 1)), max(fraction, 0.5))
    held = np.isin(clusters, _hold_clusters(clusters[tied], classes[tied], totals, available, shares, random))

    # Samples that are tied to no other fill what is left of each class's share.
    wanted = np.minimum(np.maximum(1, np.round(shares * available)), totals - 1)
    wanted -= np.bincount(classes[held], minlength=len(totals))
    rows = _shuffled_by_class(np.flatnonzero(alone), classes, random)
    place_in_class = np.arange(len(rows)) - np.searchsorted(classes[rows], classes[rows])
    held[rows[place_in_class < wanted[classes[rows]]]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(
    labels: ArrayLike,
    count: int,
    seed: int,
    *,
    groups: ArrayLike | None = None,
    fingerprints: ArrayLike | None = None,
    pinned: ArrayLike | None = None,
) -> list[tuple[Array, Array]]:
    """Return `count` pairs of training rows and held-out rows, for cross-validation.

    Every row that is not pinned is held out exactly once. The other arguments are those of `split`.
    """
    if count < 2:
        raise StriateError(f"cross-validation needs 2 folds or more, but got {count}")
    _, classes, totals = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    random = np.random.default_rng(seed)
    clusters = _clusters(len(classes), groups, fingerprints)
    free = _unpinned(clusters, pinned)
    if (units := len(np.unique(clusters[free]))) < count:
        raise StriateError(
            f"{count} folds need {count} independent samples or groups, but the data has only {units}"
        )
    alone = np.bincount(clusters)[clusters] == 1
    fold_of = np.full(len(classes), -1)  # by cluster
    taken = np.zeros((count, len(totals)))
    sizes = np.zeros(count, np.int64)

    # The largest cluster goes first, to the fold that has least of its classes.
    members = _members(clusters[free & ~alone], classes[free & ~alone])
    shuffled = random.permutation(list(members)).tolist()
    for cluster in sorted(shuffled, key=lambda cluster: -members[cluster].total()):
        present, counts = list(members[cluster]), np.array(list(members[cluster].values()))
        crowding = taken[:, present] @ (counts / totals[present] ** 2)
        fold = fold_of[cluster] = np.lexsort((sizes, crowding))[0]
        taken[fold, present] += counts
        sizes[fold] += counts.sum()

    # Each class's single samples then level it up, the smallest fold first.
    rows = _shuffled_by_class(np.flatnonzero(free & alone), classes, random)
    present_classes, starts = np.unique(classes[rows], return_index=True)
    for label, singles in zip(present_classes, np.split(rows, starts[1:]), strict=False):
        order = np.argsort(sizes, kind="stable")
        levels = taken[order, label] + np.arange(len(singles))[:, None]
        chosen = order[np.argsort(levels, axis=None, kind="stable")[: len(singles)] % count]
        fold_of[clusters[singles]] = chosen
        sizes += np.bincount(chosen, minlength=count)
    by_row = fold_of[clusters]
    return [(np.flatnonzero(by_row != fold), np.flatnonzero(by_row == fold)) for fold in range(count)]


def _clusters(count: int, *keys: ArrayLike | None) -> Array:
    """For each row, the first of those tied to it through any chain of equal keys."""
    return connected(count, [equal_pairs(np.asarray(key)) for key in keys if key is not None])


def _unpinned(clusters: Array, pinned: ArrayLike | None) -> Array:
    if pinned is None:
        return np.ones(len(clusters), bool)
    return ~np.isin(clusters, clusters[np.asarray(pinned)])


def _shuffled_by_class(rows: Array, classes: Array, random: np.random.Generator) -> Array:
    rows = random.permutation(rows)
    return rows[np.argsort(classes[rows], kind="stable")]


def _members(clusters: Array, classes: Array) -> dict[int, Counter[int]]:
    """How many samples of each class each cluster has."""
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for cluster, label in zip(clusters.tolist(), classes.tolist(), strict=True):
        members[cluster][label] += 1
    return members


def _hold_clusters(
    clusters: Array,
    classes: Array,
    totals: Array,
    available: Array,
    fractions: Array,
    random: np.random.Generator,
) -> list[int]:
    """In random order, hold out each cluster that brings the classes nearer to their shares."""
    members = _members(clusters, classes)
    tied = np.bincount(classes, minlength=len(totals))
    shares = fractions * tied
    taken = np.zeros(len(totals), np.int64)
    waiting = random.permutation(list(members)).tolist()
    held = set()

    def hold(cluster: int) -> None:
        if all(taken[label] + n < totals[label] for label, n in members[cluster].items()):
            held.add(cluster)
            for label, n in members[cluster].items():
                taken[label] += n

    for cluster in waiting:
        counts = members[cluster].items()
        # The change in the sum over classes of ((taken - share) / total)^2.
        if sum(n * (n + 2 * (taken[label] - shares[label])) / totals[label] ** 2 for label, n in counts) < 0:
            hold(cluster)
    # A class made only of large clusters still gives up its smallest, or it could not be scored.
    for cluster in sorted(waiting, key=lambda cluster: members[cluster].total()):
        if cluster not in held and any(taken[c] == 0 and tied[c] == available[c] for c in members[cluster]):
            hold(cluster)
    return sorted(held)


def duplicates(splits: Mapping[str, Loaded]) -> list[Duplicate]:
    """Find the samples that are in more than one of your own splits, which are given as a dict by name.

    Only samples that are equal once loaded count. `copies` finds near copies too.
    """
    found = []
    for (earlier, originals), (later, copies) in combinations(splits.items(), 2):
        rows = np.flatnonzero(np.isin(copies.fingerprints, originals.fingerprints))
        keys, first = np.unique(originals.fingerprints, return_index=True)
        matches = first[np.searchsorted(keys, copies.fingerprints[rows])]
        for row, match in zip(rows.tolist(), matches.tolist(), strict=True):
            found.append(Duplicate(later, copies.name(row), earlier, originals.name(match)))
    return found


def shared_groups(splits: Mapping[str, Loaded]) -> list[str]:
    """Return the groups that are in more than one of your own splits, which are given as a dict by name."""
    groups = [set(map(str, part.groups.tolist())) for part in splits.values() if part.groups is not None]
    return sorted({group for one, other in combinations(groups, 2) for group in one & other})
