"""Fills a model's memories with good patches, and scores the training samples as if they were new.

Each memory is one coreset for each fold, side by side. So a fold can be scored against the others' alone, and
every sample both fills the memory and helps to set the threshold, from one pass through the network.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from striate.errors import StriateError
from striate.functional import adaptive_avg_pool, concatenate
from striate.graph import Array, Node
from striate.nn.network import of_one_sample
from striate.program import cluster, compile
from striate.tasks.anomaly import folds
from striate.tasks.anomaly.coreset import coreset
from striate.tasks.anomaly.network import Stored, combined, distances, projected, squared_distances
from striate.tasks.design import Solved, SolverSetup
from striate.tasks.metrics.thresholds import FEWEST_FOR_A_THRESHOLD

SAMPLES_FOR_AXES = 64
_PATCHES_FOR_AXES = 8192
_CANDIDATES_A_SLOT = 32  # the coreset is chosen among so many patches, drawn at random
_ROUNDS = 6  # of choosing, for each fold's coreset
_LARGEST_BATCH, _VALUES_A_BATCH = 16, 2**23
_MOST_SCORED, _VALUES_KEPT = 2000, 2**26  # the patches of those that are scored wait in memory
_FEWEST_SCORED = 64
_OUTLINE_CELLS, _OUTLINE_FEATURES = 16, 64
_ONE_SIGMA = 0.84  # the quantile that lies a standard deviation above a normal mean
_FINEST_FAULT = 0.01, 1e-4  # of the patches' spread, and outright; anything less may be rounding
# The share of the time that has gone when each phase ends, as measured on photos.
_READ, _CHOSEN = 0.6, 0.7


class _Batch(NamedTuple):
    """What is kept of some samples. Each list has an item for each memory."""

    candidates: list[Array]  # (samples, some patches, width)
    whole: list[tuple[Array, Array]] | None  # coordinates and leftovers, if these samples are to be scored
    outlines: Array


@dataclass(eq=False)
class Filling:
    """Every rank must make the same calls."""

    setup: SolverSetup
    most_samples: int
    seeks_look_alikes: bool

    def __post_init__(self) -> None:
        self._memories, layers = Stored.all_of(self.setup.model), self.setup.model.layers
        self._shapes = [of_one_sample(layers[memory.patches].output) for memory in self._memories]
        self._batch_size = min(max(_VALUES_A_BATCH // sum(map(math.prod, self._shapes)), 1), _LARGEST_BATCH)
        self._patches = compile(self._trace_patches, precision=self.setup.precision)
        self._project = compile(self._trace_projection)
        self._search = compile(squared_distances, precision=self.setup.precision)
        self._distances = compile(distances, precision=self.setup.precision)

    @property
    def most_scored(self) -> int:
        """A whole number of batches, unless that is all the samples."""
        pairs = zip(self._shapes, self._memories, strict=True)
        values = sum(math.prod(shape[:-1]) * memory.entries.shape[0] for shape, memory in pairs)
        count = min(max(_VALUES_KEPT // values, _FEWEST_SCORED), _MOST_SCORED)
        return min(count // self._batch_size * self._batch_size, len(self._rows))

    @cached_property
    def _rows(self) -> Array:
        """In random order, so that any first few stand for all; but with good ones first, for the axes."""
        rows = np.random.default_rng(self.setup.seed).permutation(self.setup.rows)
        are_faulty = self.setup.task.are_faulty(self.setup.targets[rows])
        if (~are_faulty).sum() < 2:
            raise StriateError("finding faults takes two good samples or more, and 20 for a sound threshold")
        first = np.flatnonzero(~are_faulty)[:FEWEST_FOR_A_THRESHOLD]
        return np.concatenate([rows[first], np.delete(rows, first)])[: self.most_samples]

    def run(self) -> Solved:
        setup, batches = self.setup, self._read()
        outlines = np.concatenate([batch.outlines for batch in batches])
        rows = self._rows[: len(outlines)]
        are_faulty = setup.task.are_faulty(setup.targets[rows])
        order = np.argsort(rows)
        ties = [keys[rows[order]] for keys in setup.ties]
        looks = outlines[order] if self.seeks_look_alikes else None
        division = folds.divide(are_faulty[order], ties, looks, setup.seed)
        fold_of = division.numbers[np.argsort(order)]

        owners = self._choose(batches, np.where(are_faulty, -1, fold_of))
        scored = [batch.whole for batch in batches if batch.whole]
        maps = self._score(scored, fold_of, owners)
        are_good = ~are_faulty[: len(maps[0])]
        for memory, own, spread in zip(self._memories, maps, self._spreads(batches[0]), strict=True):
            memory.weight.assign([1 / _usual_peak(own[are_good], spread)])
            own *= memory.weight.storage
        outputs = compile(combined)(maps)
        order = np.argsort(rows[: len(outputs)])
        return Solved(rows[order], outputs[order], *self._remarks(len(rows), int(are_good.sum()), division))

    # One pass through the network

    def _trace_patches(self, samples: Node) -> list[Node]:
        scaled, paths = self.setup.preprocessing.scale(samples), [x.patches for x in self._memories]
        return list(self.setup.model.activations(scaled, training=False, layers=paths).values())

    def _trace_projection(self, maps: list[Node]) -> tuple[list[tuple[Node, Node]], Node]:
        """Also each sample's outline: a few features, averaged over a few cells."""
        whole, outlines = [], []
        for memory, patches in zip(self._memories, maps, strict=True):
            coordinates, leftover = projected(patches, memory.centre, memory.axes)
            whole.append((coordinates, leftover))
            side = round(_OUTLINE_CELLS ** (1 / (patches.ndim - 2)))
            some = coordinates[..., :: math.ceil(coordinates.shape[-1] / _OUTLINE_FEATURES)]
            outline = adaptive_avg_pool(some, [min(side, length) for length in patches.shape[1:-1]])
            outlines.append(outline.reshape(len(outline), -1))
        return whole, concatenate(outlines, axis=-1)

    def _patches_from(self, start: int) -> list[Array]:
        rows = np.resize(self._rows[start : start + self._batch_size], self._batch_size)
        return list(self._patches(self.setup.samples.take(rows, axis=0)))

    def _read(self) -> list[_Batch]:
        starts = range(0, len(self._rows), self._batch_size)
        first = {start: self._patches_from(start) for start in starts if start < SAMPLES_FOR_AXES}
        self._fit_axes(list(first.values()))

        def read(start: int) -> _Batch:
            return self._kept(first.pop(start) if start in first else self._patches_from(start), start)

        batches, budget, started = list[_Batch](), self.setup.time_budget, time.monotonic()
        for wave in range(0, len(starts), cluster.size()):
            batches += _by_rank(read, starts[wave : wave + cluster.size()])
            self.setup.advance(_READ * len(batches) / len(starts))
            is_late = budget is not None and time.monotonic() - started > _READ * budget
            if budget and cluster.broadcast(is_late) and len(batches) * self._batch_size >= SAMPLES_FOR_AXES:
                break
        return batches

    def _fit_axes(self, batches: list[list[Array]]) -> None:
        rows = self._rows[: len(batches) * self._batch_size]
        good = np.flatnonzero(~self.setup.task.are_faulty(self.setup.targets[rows]))
        random = np.random.default_rng(self.setup.seed)
        for number, memory in enumerate(self._memories):
            count = _PATCHES_FOR_AXES // len(good)
            drawn = np.concatenate([_drawn(maps[number], count, random) for maps in batches])[good]
            patches = drawn.reshape(-1, drawn.shape[-1])
            _require_finite(patches)
            memory.centre.assign(patches.mean(0, dtype=np.float64))
            if memory.axes is not None:
                offsets = patches - memory.centre.storage
                axes = np.linalg.eigh(offsets.T @ offsets)[1]
                memory.axes.assign(axes[:, ::-1][:, : memory.axes.shape[1]])

    def _kept(self, maps: list[Array], start: int) -> _Batch:
        count, random = len(self._rows) - start, np.random.default_rng([self.setup.seed, start])
        whole, outlines = self._project(maps)
        _require_finite(outlines)
        candidates = []
        for memory, (coordinates, _) in zip(self._memories, whole, strict=True):
            share = math.ceil(_CANDIDATES_A_SLOT * memory.entries.shape[1] / len(self._rows))
            candidates.append(_drawn(coordinates[:count], share, random))
        whole = [(coordinates[:count], leftover[:count]) for coordinates, leftover in whole]
        return _Batch(candidates, whole if start < self.most_scored else None, outlines[:count])

    # The coresets, and the scores in turn

    def _choose(self, batches: list[_Batch], fold_of: Array) -> list[Array]:
        """Fill each memory, and return the fold that each of its slots comes from. -1 is in no fold."""
        numbers, owners = np.unique(fold_of[fold_of >= 0]), []
        for place, memory in enumerate(self._memories):
            candidates = np.concatenate([batch.candidates[place] for batch in batches])
            width, slots = memory.entries.shape
            bounds = np.linspace(0, slots, len(numbers) + 1).round().astype(int)
            at_once = math.ceil(slots / folds.FOLDS / _ROUNDS)
            choose = partial(coreset, at_once=at_once, search=self._search, seed=self.setup.seed)
            jobs = [
                partial(choose, candidates[fold_of == number].reshape(-1, width), end - start)
                for number, (start, end) in zip(numbers, pairwise(bounds), strict=True)
            ]
            chosen = _by_rank(lambda job: job(), jobs)
            memory.entries.assign(np.concatenate(chosen).T)
            owners.append(np.repeat(numbers, np.diff(bounds)))
            self.setup.advance(_READ + (_CHOSEN - _READ) * len(owners) / len(self._memories))
        return owners

    def _score(
        self, scored: list[list[tuple[Array, Array]]], fold_of: Array, owners: list[Array]
    ) -> list[Array]:
        """Each memory's maps of the first samples, each from the entries of the other folds."""
        size = self._batch_size
        fold_of = fold_of[: sum(len(whole[0][0]) for whole in scored)]
        members = [np.flatnonzero(fold_of == number) for number in np.unique(fold_of)]
        jobs = [places[start : start + size] for places in members for start in range(0, len(places), size)]
        done = 0

        def score(places: Array) -> list[Array]:
            nonlocal done
            maps = []
            for number, (memory, owner) in enumerate(zip(self._memories, owners, strict=True)):
                # Other entries take the fold's own slots, so that one program serves every fold.
                others = np.flatnonzero(owner != fold_of[places[0]])
                entries = memory.entries.storage.take(np.resize(others, len(owner)), axis=1)
                spots = [divmod(place, size) for place in np.resize(places, size).tolist()]
                coordinates = np.stack([scored[batch][number][0][row] for batch, row in spots])
                leftovers = np.stack([scored[batch][number][1][row] for batch, row in spots])
                maps.append(self._distances(coordinates, leftovers, entries)[: len(places)])
            done += cluster.size()
            self.setup.advance(_CHOSEN + (1 - _CHOSEN) * min(done / len(jobs), 1))
            return maps

        order = np.argsort(np.concatenate(jobs))
        return [np.concatenate(maps)[order] for maps in zip(*_by_rank(score, jobs), strict=True)]

    def _spreads(self, batch: _Batch) -> Iterable[float]:
        return (math.sqrt(np.square(patches).sum(-1).mean()) for patches in batch.candidates)

    def _remarks(self, read: int, good: int, division: folds.Folds) -> tuple[list[str], list[str]]:
        notes, warnings = [], []
        if read < len(self.setup.rows):
            limit = "the time budget" if read < len(self._rows) else "this effort"
            notes.append(f"the memory is of {read:,} samples, drawn at random, as {limit} allows no more")
        if division.look_alikes:
            notes.append(f"{division.look_alikes:,} samples were held out with others that look alike")
        if division.is_leaky:
            warnings.append(
                "nearly all good samples are of one group, or copies of each other, so the threshold knows "
                "nothing of others and may raise too many alarms"
            )
        if good < FEWEST_FOR_A_THRESHOLD:
            warnings.append(f"with only {good} good samples, one new one in {good + 1} may raise an alarm")
        return notes, warnings


def _drawn(maps: Array, count: int, random: np.random.Generator) -> Array:
    """So many patches of each sample, or all that it has."""
    patches = maps.reshape(len(maps), -1, maps.shape[-1])
    if count >= patches.shape[1]:
        return patches
    places = random.random(patches.shape[:2]).argsort()[:, :count]
    return patches[np.arange(len(patches))[:, None], places]


def _usual_peak(maps: Array, spread: float) -> float:
    """Two standard deviations above the mean peak, by quantiles, which one odd sample does not move."""
    median, high = np.quantile(maps.reshape(len(maps), -1).max(1), [0.5, _ONE_SIGMA])
    relative, absolute = _FINEST_FAULT
    return max(float(median + 2 * (high - median)), relative * spread, absolute)


def _require_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise StriateError("the values of a training sample overflow the network")


def _by_rank(work: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """The results in order, with the jobs dealt out among the ranks of an MPI job."""
    size = cluster.size()
    results = cluster.gather([work(job) for job in jobs[cluster.rank() :: size]])
    return [results[place % size][place // size] for place in range(len(jobs))]
