"""Fits a finished classifier's record of what is familiar, and finds the strangest samples for the report."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from striate import data, tasks
from striate.data.samples import evenly_spaced
from striate.embeddings import embedder
from striate.errors import StriateError
from striate.graph import Array
from striate.inference import Inference
from striate.tasks.metrics.thresholds import FEWEST_FOR_A_THRESHOLD
from striate.tasks.novelty import SMALLEST_POOL, Embedded, Novelty, crossed_distances, directions_of
from striate.training.loop import Loop
from striate.training.part import Part

_ENOUGH_TO_FIT = 2048  # training samples; more would only cost time
_ENOUGH_OF_A_CLASS = 8  # where the classes are many
_ENOUGH_TO_JUDGE = 1000  # held-out samples; they place the threshold to within a point or so
_ENOUGH_VALIDATION = 200  # with fewer, a frozen network's training samples are held out in turn as well
_FOLDS = 5


class Judged(NamedTuple):
    """Samples that played no part in the record of what is familiar, and the novelty of each."""

    split: str
    part: Part
    novelties: Array


class NoveltyFitter:
    """Every rank must make the same calls."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._splits = loop, loop.plan.splits
        self._record: Novelty | None = None
        self._crossed: Judged | None = None
        self._validated: Judged | None = None

    def add_to(self, task: tasks.Task) -> tasks.Task:
        """The task with a record of what is familiar, if it keeps one."""
        if not task.judges_novelty:
            return task
        training = _representatives(self._splits.final.training, task, self._loop.plan.seed)
        if len(training) <= SMALLEST_POOL:
            self._loop.monitor.note(
                "the model gives no novelty score, since its record would reveal so few samples"
            )
            return task
        validation = self._splits.final.validation
        is_frozen = self._loop.frozen_features(training) is not None
        # Samples that the network has learned set a threshold only where there are next to no others.
        enough = _ENOUGH_VALIDATION if is_frozen else FEWEST_FOR_A_THRESHOLD
        needs_folds = validation is None or len(validation) < enough
        are_learned = needs_folds and not is_frozen
        samples = Embedded(self._directions(training), task.strata(training.truth), are_learned)
        record = Novelty.around(samples)
        if validation:
            validation = _spread(validation)
            self._validated = Judged("validation", validation, record(self._directions(validation)))
        if needs_folds:
            self._crossed = self._in_turn(training, samples)
        distances = np.concatenate([held.novelties for held in (self._validated, self._crossed) if held])
        if len(distances) < FEWEST_FOR_A_THRESHOLD:
            self._loop.monitor.note("with so few samples, more than 5% of new ones may be called unfamiliar")
        self._record = record.with_threshold(distances, are_learned=are_learned)
        return task.with_novelty(self._record)

    def judged(self) -> Judged | None:
        """The samples that were held out furthest."""
        if self._record is None:
            return None
        if test := self._splits.parts.get("test"):
            test = _spread(test)
            return Judged("test", test, self._record(self._directions(test)))
        held = self._validated or self._crossed
        assert held is not None  # they set the threshold
        return held._replace(novelties=held.novelties / self._record.threshold)

    def _in_turn(self, training: Part, samples: Embedded) -> Judged:
        """Each fold is measured against the others. Groups stay together, if enough is then left."""
        for groups in training.groups, None:
            units = len(training) if groups is None else len(set(groups.tolist()))
            try:
                folds = data.folds(samples.classes, min(_FOLDS, units), self._loop.plan.seed, groups=groups)
            except StriateError:
                continue
            if results := list(crossed_distances(samples, folds, _ENOUGH_TO_JUDGE)):
                break
        places, distances = map(np.concatenate, zip(*results, strict=True))
        return Judged("cross-validation", training.take(places), distances)

    @cached_property
    def _embedder(self) -> Inference:
        return Inference(embedder(self._loop.model), self._loop.plan.preprocessing)

    def _directions(self, part: Part) -> Array:
        if (features := self._loop.frozen_features(part)) is not None:
            return directions_of(features[part.rows])
        blocks = (self._embedder.shared(part.samples, rows) for rows in self._embedder.blocks(part.rows))
        return np.concatenate([directions_of(block) for block in blocks])


def _representatives(part: Part, task: tasks.Task, seed: int) -> Part:
    """A bounded number from each class, of which none copies another."""
    part = part.take(np.random.default_rng(seed).permutation(np.unique(part.copies, return_index=True)[1]))
    classes = task.strata(part.truth)
    order = np.argsort(classes, kind="stable")
    place_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    most = max(_ENOUGH_TO_FIT // len(np.unique(classes)), _ENOUGH_OF_A_CLASS)
    return replace(part, rows=np.sort(part.rows[order[place_in_class < most]]))


def _spread(part: Part) -> Part:
    """Enough of the samples, from first to last."""
    return part.take(evenly_spaced(len(part), _ENOUGH_TO_JUDGE))
