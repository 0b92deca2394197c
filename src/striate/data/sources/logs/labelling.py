"""From a label on each row of a log to one for each window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.data.labels import as_labels, respellings
from striate.data.samples import Array, Hints
from striate.data.schema import Labelling
from striate.data.sources.logs.rows import Vocabulary
from striate.data.sources.tables import headings, targets
from striate.data.sources.tables.cells import are_flags, is_missing, is_number

UNLABELLED = -1
STEADY_SHARE = 0.9  # of a window's steps
SHORTEST_EPISODE = 16  # steps; labels that change sooner set no limit to a window

_TAG_HEADINGS = ("tags", "tag")
_MANY_NUMBERS = 20  # different whole numbers; fewer are classes
_BRIEF_EPISODE = 64  # steps; many whole numbers that change sooner are counts, and no classes


@dataclass(frozen=True, eq=False)
class Labels:
    """The different labels, and for each step of each run its place among them, or `UNLABELLED`."""

    values: Array
    of_runs: list[Array]

    @cached_property
    def episodes(self) -> tuple[Array, Array]:
        """The label and the length of each unbroken stretch of one label."""
        firsts = [np.flatnonzero(np.diff(run, prepend=UNLABELLED - 1)) for run in self.of_runs]
        pairs = list(zip(self.of_runs, firsts, strict=True))
        labels = np.concatenate([run[each] for run, each in pairs])
        lengths = np.concatenate([np.diff(each, append=len(run)) for run, each in pairs])
        return labels[labels != UNLABELLED], lengths[labels != UNLABELLED]

    @property
    def typical_episode(self) -> int:
        _, lengths = self.episodes
        return typical(lengths)

    @property
    def are_measurements(self) -> bool:
        if self.values.dtype.kind not in "iuf" or np.isin(self.values, (0, 1)).all():
            return False
        if (self.values != np.rint(self.values)).any():
            return True
        return len(self.values) > _MANY_NUMBERS and self.typical_episode < _BRIEF_EPISODE

    def longest_window(self) -> int | None:
        """Half of the typical episode, and no more than that of any one class."""
        labels, lengths = self.episodes
        if self.are_measurements or typical(lengths) < SHORTEST_EPISODE:
            return None
        each = [typical(lengths[labels == label]) for label in np.unique(labels)]
        return min([typical(lengths) // 2, *(length for length in each if length >= SHORTEST_EPISODE)])


def typical(lengths: Array) -> int:
    """The length of the stretch that the middle step lies in, once they are sorted."""
    if not len(lengths):
        return 0
    lengths = np.sort(lengths)
    return int(lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)])


def from_cells(vocabulary: Vocabulary, names: Sequence[str], hints: Hints) -> tuple[Array, Array]:
    """The different labels, and for each entry of the vocabulary its place among them, or `UNLABELLED`."""
    distinct = {cell for cells in vocabulary.cells for cell in cells}
    are_tags = are_flags(distinct) if len(names) > 1 else headings.bare(names[0]) in _TAG_HEADINGS
    are_words = not all(map(is_number, distinct))

    def is_labelled(cells: tuple[str, ...]) -> bool:
        if are_tags:  # where only the yeses are written, an empty cell is a no
            return True
        gaps = [cell for cell in cells if is_missing(cell) or cell.lower() in ("unlabeled", "unlabelled")]
        return not gaps or (are_words and gaps[0].lower() == "none")

    known = [entry for entry, cells in enumerate(vocabulary.cells) if is_labelled(cells)]
    places = np.full(len(vocabulary.cells), UNLABELLED, np.int32)
    if not known:
        return np.empty(0), places
    columns = [[vocabulary.cells[entry][column] for entry in known] for column in range(len(names))]
    lines = [vocabulary.lines[entry] for entry in known]
    has_commas = any("," in cell for cell in distinct) and not any("." in cell for cell in distinct)
    decimal = "," if has_commas else "."
    if len(names) > 1:
        labels = targets.several_columns(columns, lines, list(names), decimal)
    else:
        labels = targets.one_column(columns[0], lines, names[0], decimal, hints)
    if labels.dtype.kind == "U":
        usual = respellings(labels.tolist())
        labels = np.array([usual.get(label, label) for label in labels.tolist()])
    values, places[known] = np.unique(labels, axis=0 if labels.ndim > 1 else None, return_inverse=True)
    return values, places


def from_array(given: Array) -> tuple[Array, Array]:
    """The same for a caller's labels, one a row. None and NaN mark a row that has none."""
    flat = given.reshape(len(given), -1)
    if given.dtype.kind == "O":
        is_gap = np.array([any(map(_is_gap, row)) for row in flat.tolist()])
    else:
        is_gap = (flat != flat).any(1)  # true of NaN alone, and unlike `isnan` it takes words too
    places = np.full(len(given), UNLABELLED, np.int32)
    if is_gap.all():
        return np.empty(0), places
    known = given[~is_gap]
    labels = as_labels(known.tolist() if known.dtype.kind == "O" else known, len(known))
    if is_gap.any() and labels.dtype.kind == "f" and (labels == np.rint(labels)).all():
        labels = labels.astype(np.int64)  # only the gaps made them floats
    values, places[~is_gap] = np.unique(labels, axis=0 if labels.ndim > 1 else None, return_inverse=True)
    return values, places


def _is_gap(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))


def choose(labels: Labels, starts: list[Array], length: int) -> Labelling:
    """Windows across a change of label are left out, unless that would lose most of them, or a class."""
    if labels.are_measurements:
        return "mean"
    found, shares = _commonest(labels, starts, length)
    is_steady = shares >= STEADY_SHARE
    keeps_classes = set(found[is_steady].tolist()) >= set(found[shares > 0.5].tolist())
    return "steady" if 2 * is_steady.sum() >= np.count_nonzero(shares) and keeps_classes else "commonest"


def of_windows(labels: Labels, starts: list[Array], length: int, rule: Labelling) -> tuple[Array, Array]:
    """Which windows have a label, and theirs. `starts` has those of each run."""
    if rule == "mean" and labels.values.dtype.kind in "iuf":
        return _means(labels, starts, length)
    found, shares = _commonest(labels, starts, length)
    if rule == "steady":
        is_kept = shares >= STEADY_SHARE
    else:
        is_kept = _are_covered(_labelled_steps(labels, starts, length))
    return is_kept, labels.values[found[is_kept]]


def _commonest(labels: Labels, starts: list[Array], length: int) -> tuple[Array, Array]:
    """The commonest label of each window, and the share of its steps that have it."""
    found, shares = [], []
    for run, own in zip(labels.of_runs, starts, strict=True):
        commonest = run[own]
        counts = np.where(commonest == UNLABELLED, 0, length)
        changes = _sums(np.diff(run) != 0, own, length - 1)
        for window in np.flatnonzero(changes):
            steps = run[own[window] : own[window] + length]
            votes = np.bincount(steps[steps != UNLABELLED])
            commonest[window], counts[window] = votes.argmax(), votes.max()
        found.append(commonest)
        shares.append(counts / length)
    return np.concatenate(found), np.concatenate(shares)


def _means(labels: Labels, starts: list[Array], length: int) -> tuple[Array, Array]:
    # Measured from one of them, a running sum loses no precision to a large offset.
    origin = labels.values[0].astype(np.float64)
    padded = np.concatenate([labels.values - origin, np.zeros_like(origin)[None]])  # `UNLABELLED` adds 0
    pairs = zip(labels.of_runs, starts, strict=True)
    sums = np.concatenate([_sums(padded[run], own, length) for run, own in pairs])
    counts = _labelled_steps(labels, starts, length)
    is_kept = _are_covered(counts)
    divisors = counts[is_kept] if sums.ndim == 1 else counts[is_kept, None]
    return is_kept, origin + sums[is_kept] / divisors


def _labelled_steps(labels: Labels, starts: list[Array], length: int) -> Array:
    pairs = zip(labels.of_runs, starts, strict=True)
    return np.concatenate([_sums(run != UNLABELLED, own, length) for run, own in pairs])


def _are_covered(counts: Array) -> Array:
    """Labels may come only now and then, so a window needs half as many as is usual."""
    if not counts.any():
        return np.zeros(len(counts), bool)
    return 2 * counts >= np.median(counts[counts > 0])


def _sums(values: Array, starts: Array, length: int) -> Array:
    """Over each window, as differences of a running sum."""
    totals = np.cumsum(np.concatenate([np.zeros_like(values, shape=(1, *values.shape[1:])), values]), axis=0)
    return totals[starts + length] - totals[starts]
