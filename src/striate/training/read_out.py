"""The read-out of a bank of fixed filters: its features, their scaling, and its solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from striate import nn, zoo
from striate.data import cache
from striate.data.degrading import degraded
from striate.data.samples import row_blocks
from striate.embeddings import embedder
from striate.graph import FLOAT, Array
from striate.inference import Inference
from striate.program import cluster
from striate.tasks.task import LinearModel
from striate.training import ridge
from striate.training.features import FrozenFeatures, counter
from striate.training.forecast import Forecast
from striate.training.part import Part, Round
from striate.training.plan import Plan
from striate.training.progress import Monitor
from striate.training.step import Learner, Tick
from striate.training.transfer import Probe
from striate.zoo.sound import LEVEL_FEATURES

_LEAST_DEVIATION = 0.1  # of its pool's mean one: a feature that is nearly constant must not become loud
_MOST_COPIES, _COPIES_A_SOUND = 768, 4
_COPIES_AT_ONCE = 64
# A direction keeps half its variance once the copies' squared changes along it add up to so many times a
# sample's mean square.
_NUISANCE_TOLERANCE = 0.3
_SAMPLES_AT_ONCE = 2048
_STEPS_TO_AIMS = 20
_CACHED_BYTES = 1 << 19  # a block that stays in the processor's cache between passes


class Changes(NamedTuple):
    """What happens to some training sounds' features when those are delayed, muffled or given noise."""

    rows: Array
    differences: Array


@dataclass(frozen=True, eq=False)
class BankPart(Part):
    optional: int = 0  # of its last features, as in `ridge.Problem`


@dataclass(frozen=True, eq=False)
class BankProbe(Probe):
    """Standardised features are then shrunk along some orthonormal `directions`, to the fractions `kept`."""

    directions: Array
    kept: Array

    def standardised(self, features: Array) -> Array:
        result = features - self.mean
        result /= self.deviation
        return self._scaled(result, self.kept)

    def _scaled(self, rows: Array, factors: Array) -> Array:
        """In place."""
        if len(factors):
            rows += (rows @ self.directions.T * (factors - 1)) @ self.directions
        return rows

    def start_from(self, weight: Array, bias: Array) -> None:
        self.head.weights[0].assign(self._scaled(weight.T * self.deviation, 1 / self.kept).T)
        self.head.weights[1].assign(bias + self.mean @ weight)

    def write_into(self, model: nn.Model) -> None:
        weight = (self._scaled(self.head.weights[0].numpy().T, self.kept) / self.deviation).T
        model.weights[-2].assign(weight)
        model.weights[-1].assign(self.head.weights[1].numpy() - self.mean.astype(np.float64) @ weight)


@dataclass(frozen=True, eq=False)
class BankFeatures(FrozenFeatures):
    """They are not cached, being about as quick to compute as to read."""

    first_head: list[Array]  # the weight and bias that each round starts from
    changes: Changes | None

    @classmethod
    def of(cls, plan: Plan, model: nn.Model, monitor: Monitor, forecast: Forecast) -> "BankFeatures":
        body, training = Inference(embedder(model), plan.preprocessing), plan.splits.final.training
        copies = min(_COPIES_A_SOUND * len(training), _MOST_COPIES) if plan.preprocessing.is_sound else 0
        with counter(sum(map(len, plan.loaded)) + copies, monitor, forecast) as count:
            features = {each: _features(body, each.array, count) for each in plan.loaded}
            random = np.random.default_rng(plan.seed)
            rows = np.resize(random.permutation(training.rows), copies)
            changed = []
            for start in range(0, copies, _COPIES_AT_ONCE):
                sounds = training.samples[rows[start : start + _COPIES_AT_ONCE]]
                sounds = degraded(sounds, plan.preprocessing.rate or 0, random)
                changed.append(body.shared(sounds, np.arange(len(sounds)), count))
        changes = Changes(rows, np.concatenate(changed) - features[training.loaded][rows]) if copies else None
        return cls(features, [x.numpy() for x in model.weights[-2:]], changes)

    def probe(self, model: nn.Model, current: Round, *, is_solved: bool) -> tuple[Probe, Round]:
        training, validation = current.training, current.validation
        mean, spread = _moments(self.of_loaded[training.loaded], training.rows)
        gains = zoo.pool_gains(model)
        deviation = _deviation(spread, gains or [np.full(len(mean), len(mean) ** -0.5)])
        optional = LEVEL_FEATURES if gains else 0
        directions, kept = np.empty((0, len(mean)), FLOAT), np.empty(0, FLOAT)
        if self.changes:
            differences = self.changes.differences[np.isin(self.changes.rows, training.rows)] / deviation
            needed = len(mean) - optional
            differences[:, needed:] = 0  # so that the optional features stay apart from the rest
            directions, kept = _nuisances(differences, float(np.square(spread / deviation)[:needed].sum()))
        head = nn.Model(nn.Dense(model.output_shape[0], init=nn.zeros), mean.shape)
        probe = BankProbe(head, mean, deviation, directions, kept)
        probe.start_from(*self.first_head)

        used = {part.loaded for part in (training, validation) if part}
        scaled = {loaded: probe.standardised(self.of_loaded[loaded]) for loaded in used}
        for loaded in used:
            cache.release(self.of_loaded[loaded])
        validation = replace(validation, samples=scaled[validation.loaded]) if validation else None
        training = BankPart(**vars(replace(training, samples=scaled[training.loaded])), optional=optional)
        return probe, Round(current.title, training, validation)


def _features(body: Inference, samples: Array, count: Callable[[int], None]) -> Array:
    """Many go to a temporary file, since the solver needs the memory for its own copy."""
    if len(samples) <= _SAMPLES_AT_ONCE:
        return body.shared(samples, np.arange(len(samples)), count)
    blocks = np.split(np.arange(len(samples)), range(_SAMPLES_AT_ONCE, len(samples), _SAMPLES_AT_ONCE))
    features = cache.collect(body.shared(samples, rows, count) for rows in blocks)
    return features.view(FLOAT).reshape(len(samples), -1)


def _moments(features: Array, rows: Array) -> tuple[Array, Array]:
    """Each feature's mean and standard deviation. Measured from one sample, they keep their precision."""
    origin, (sums, squares) = features[rows[0]], np.zeros((2, features.shape[1]))
    for block in row_blocks(features, len(rows), block_bytes=_CACHED_BYTES):
        offsets = features[rows[block]]
        offsets -= origin
        sums += offsets.sum(0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    mean = sums / len(rows)
    return (origin + mean).astype(FLOAT), np.sqrt((squares / len(rows) - mean**2).clip(0))


def _deviation(spread: Array, gains: list[Array]) -> Array:
    """What to divide features by, so that each varies by about its gain."""
    pools = np.split(spread, np.cumsum([len(gain) for gain in gains])[:-1])
    floored = [pool + (_LEAST_DEVIATION * pool.mean() or 1) for pool in pools]
    return (np.concatenate(floored) / np.concatenate(gains)).astype(FLOAT)


def _nuisances(differences: Array, mean_square: float) -> tuple[Array, Array]:
    """The directions in which features change for no good reason, and how much of each to keep.

    A ridge penalty on features so shrunk also penalises each change that the differences make in an answer.
    """
    squares, vectors = np.linalg.eigh((differences @ differences.T).astype(np.float64))
    tolerance = _NUISANCE_TOLERANCE * mean_square
    matter = squares > tolerance / _MOST_COPIES
    directions = (vectors[:, matter] / np.sqrt(squares[matter])).T.astype(FLOAT) @ differences
    return directions, np.sqrt(tolerance / (tolerance + squares[matter])).astype(FLOAT)


class RidgeSolver(Learner):
    """Adds to a dense layer what its outputs still lack, in a single epoch."""

    def train_epoch(self, epoch: int, tick: Tick) -> tuple[float, float]:
        changes = cluster.broadcast(self._solve() if cluster.rank() == 0 else ())
        for variable, change in zip(self.model.weights, changes, strict=True):
            variable.assign(variable.storage + change)
        return self.validate(self.part)

    def validate(self, part: Part) -> tuple[float, float]:
        """One product of matrices is not worth compiling."""
        losses, measures = self.task.validation_loss(self._outputs(part), self.task.loss_targets(part.truth))
        return float(losses.mean(dtype=np.float64)), float(measures.mean(dtype=np.float64))

    def _solve(self) -> tuple[Array, ...]:
        task, part = self.task, self.part.take(self.part.weights[self.part.rows] > 0)
        assert task.linear_model is not None and isinstance(part, BankPart)
        targets, starts = task.loss_targets(part.truth), self._outputs(part)
        problem = ridge.Problem(
            part.samples,
            part.rows,
            _aims(task.linear_model, starts, targets) - starts,
            part.weights[part.rows],
            task.strata(part.truth),
            ties=[keys for keys in (part.groups, part.copies) if keys is not None],
            optional=part.optional,
        )

        def losses(changes: Array, places: Array, places_of_targets: Array) -> Array:
            return task.validation_loss(starts[places] + changes, targets[places_of_targets])[0]

        return ridge.solve(problem, losses, self.seed)

    def _outputs(self, part: Part) -> Array:
        weight, bias = (x.storage for x in self.model.weights)
        if not weight.any():
            return np.broadcast_to(bias, (len(part), len(bias)))
        return (part.samples @ weight + bias)[part.rows]


def _aims(model: LinearModel, outputs: Array, targets: Array) -> Array:
    """Outputs that give each sample its target, or nearly so where that would take an infinite logit."""
    wanted = model.wanted(targets)
    for _ in range(_STEPS_TO_AIMS):
        outputs = outputs + (wanted - model.mean(outputs)) / model.curvature
    return outputs
