"""Validation splits that leak nothing, and leaks in the splits that a user made."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.data.loading import Loaded
from striate.data.samples import Array
from striate.errors import StriateError


class Duplicate(NamedTuple):
    """A sample that an earlier split holds too."""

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
) -> tuple[Array, Array]:
    """Rows for training and rows for validation, with about `fraction` of each class held out.

    Samples that share a group or a fingerprint stay on one side, and every class keeps a training sample.
    """
    if not 0 < fraction < 1:
        raise StriateError(f"the validation fraction must lie between 0 and 1, but got {fraction}")
    _, classes, totals = np.unique(labels, return_inverse=True, return_counts=True)
    random = np.random.default_rng(seed)
    clusters = _clusters(len(classes), [keys for keys in (groups, fingerprints) if keys is not None])
    alone = np.bincount(clusters)[clusters] == 1
    held = np.isin(clusters, _hold_clusters(clusters[~alone], classes[~alone], totals, fraction, random))

    # Samples that are tied to no other fill what is left of each class's share.
    wanted = np.minimum(np.maximum(1, np.round(fraction * totals)), totals - 1)
    wanted -= np.bincount(classes[held], minlength=len(totals))
    rows = random.permutation(np.flatnonzero(alone))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    place_in_class = np.arange(len(rows)) - np.searchsorted(classes[rows], classes[rows])
    held[rows[place_in_class < wanted[classes[rows]]]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def _clusters(count: int, keys: list[ArrayLike]) -> Array:
    """For each row, one row that stands for all those tied to it through any chain of equal keys."""
    parents = list(range(count))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        for row in np.flatnonzero(first[inverse] != np.arange(count)).tolist():
            parents[root(row)] = root(int(first[inverse[row]]))
    return np.array([root(row) for row in range(count)], np.int64)


def _hold_clusters(
    clusters: Array, classes: Array, totals: Array, fraction: float, random: np.random.Generator
) -> list[int]:
    """In random order, hold out each cluster that brings the classes nearer to their shares."""
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for cluster, label in zip(clusters.tolist(), classes.tolist(), strict=True):
        members[cluster][label] += 1
    tied = np.bincount(classes, minlength=len(totals))
    shares = fraction * tied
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
        if cluster not in held and any(taken[c] == 0 and tied[c] == totals[c] for c in members[cluster]):
            hold(cluster)
    return sorted(held)


def duplicates(splits: Mapping[str, Loaded]) -> list[Duplicate]:
    """The samples of each split that an earlier one holds too, value for value once loaded."""
    found = []
    for (earlier, originals), (later, copies) in combinations(splits.items(), 2):
        rows = np.flatnonzero(np.isin(copies.fingerprints, originals.fingerprints))
        keys, first = np.unique(originals.fingerprints, return_index=True)
        matches = first[np.searchsorted(keys, copies.fingerprints[rows])]
        for row, match in zip(rows.tolist(), matches.tolist(), strict=True):
            found.append(Duplicate(later, copies.name(row), earlier, originals.name(match)))
    return found


def shared_groups(splits: Mapping[str, Loaded]) -> list[str]:
    """The groups that appear in more than one split."""
    groups = [set(map(str, part.groups.tolist())) for part in splits.values() if part.groups is not None]
    return sorted({group for one, other in combinations(groups, 2) for group in one & other})
