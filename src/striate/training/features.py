"""A frozen backbone's features. They are kept by sample in the cache, so that no run computes one twice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from striate import data, nn
from striate.cpu.cache import graph_key
from striate.data import cache
from striate.errors import StriateError
from striate.graph import FLOAT, Array
from striate.inference import Inference
from striate.program import cluster, devices
from striate.text import counted
from striate.training.forecast import FORWARD_PASS, Forecast
from striate.training.part import Part, Round
from striate.training.plan import Plan
from striate.training.progress import Monitor
from striate.training.transfer import Probe, backbone

_SAMPLES_AN_ENTRY = 512  # so many are the most that a killed run can lose


@dataclass(eq=False)
class Extractor:
    """An entry of the cache is a record a sample: its fingerprint and its features."""

    backbone: nn.Model
    preprocessing: data.Preprocessing
    precision: str

    def __post_init__(self) -> None:
        self._inference = Inference(self.backbone, self.preprocessing, precision=self.precision)
        self._record = np.dtype([("fingerprint", np.uint64), ("features", FLOAT, self.backbone.output_shape)])
        self._prefix = f"features-{self._key()}-"

    def _key(self) -> str:
        """All that decides a sample's features, but the sample."""
        settings = repr(self.preprocessing), self.precision, devices.runs_on_cpu()
        digest = xxhash.xxh3_128(graph_key(self.backbone.graph, settings).encode())
        for variable in self.backbone.graph.variables:
            digest.update(variable.storage.data)
        return digest.hexdigest()

    def recall(self, loaded: data.Loaded) -> tuple[Array, Array]:
        """The features that the cache has, and the rows that it lacks. Every rank must call this."""
        recalled = cluster.broadcast(self._recall(loaded.fingerprints) if cluster.rank() == 0 else None)
        assert recalled is not None
        return recalled

    def _recall(self, fingerprints: Array) -> tuple[Array, Array]:
        features = np.zeros((len(fingerprints), *self.backbone.output_shape), FLOAT)
        is_missing = np.ones(len(fingerprints), bool)
        for key, unchecked in cache.entries(self._prefix):
            # Only an entry that serves is recalled, since that puts off its expiry.
            if not np.isin(fingerprints[is_missing], self._records(unchecked)["fingerprint"]).any():
                continue
            if (stored := cache.recall(key)) is not None:
                records = self._records(stored)
                order = np.argsort(records["fingerprint"])
                rows = np.flatnonzero(np.isin(fingerprints, records["fingerprint"]))
                places = order[np.searchsorted(records["fingerprint"], fingerprints[rows], sorter=order)]
                features[rows], is_missing[rows] = records["features"][places], False
        return features, np.flatnonzero(is_missing)

    def _records(self, stored: Array) -> Array:
        return np.frombuffer(stored.data, self._record, len(stored) // self._record.itemsize)

    def compute(self, loaded: data.Loaded, rows: Array, count: Callable[[int], None]) -> Array:
        """`count` hears how many samples each batch has added. Every rank must call this."""
        features = np.empty((len(rows), *self.backbone.output_shape), FLOAT)
        for start in range(0, len(rows), _SAMPLES_AN_ENTRY):
            block = slice(start, start + _SAMPLES_AN_ENTRY)
            features[block] = self._inference.shared(loaded.array, rows[block], count)
            if cluster.rank() == 0:
                self._remember(loaded.fingerprints[rows[block]], features[block])
        return features

    def _remember(self, fingerprints: Array, features: Array) -> None:
        records = np.empty(len(features), self._record)
        records["fingerprint"], records["features"] = fingerprints, features
        key = self._prefix + xxhash.xxh3_64_hexdigest(fingerprints.data)
        with suppress(OSError, StriateError):  # a full cache costs only time
            cache.remember(key, [records], records.nbytes)


@contextmanager
def counter(total: int, monitor: Monitor, forecast: Forecast) -> Iterator[Callable[[int], None]]:
    """Hears how many samples' features this rank has added, and moves the bar and the forecast."""
    done = 0
    forecast.expect_more(total * FORWARD_PASS)
    with monitor.bar("features") as advance:

        def count(samples: int) -> None:
            nonlocal done
            done += samples * cluster.size()
            forecast.advance(samples * cluster.size() * FORWARD_PASS)
            advance(done, total)

        yield count


@dataclass(frozen=True, eq=False)
class FrozenFeatures:
    """The backbone's output for every sample. All rounds share it, and so does the final scoring."""

    of_loaded: dict[data.Loaded, Array]

    @classmethod
    def of(cls, plan: Plan, model: nn.Model, monitor: Monitor, forecast: Forecast) -> "FrozenFeatures":
        extractor = Extractor(backbone(model), plan.preprocessing, plan.precision)
        recalled = {loaded: extractor.recall(loaded) for loaded in plan.loaded}
        total = sum(len(missing) for _, missing in recalled.values())
        if known := sum(map(len, recalled)) - total:
            monitor.note(f"the features of {counted(known, 'sample')} come from the cache")
        with counter(total, monitor, forecast) as count:
            for loaded, (features, missing) in recalled.items():
                features[missing] = extractor.compute(loaded, missing, count)
        return cls({loaded: features for loaded, (features, _) in recalled.items()})

    def probe(self, model: nn.Model, current: Round, *, is_solved: bool) -> tuple[Probe, Round]:
        """The model's head, and the round with standardised features in place of its samples."""
        training, validation = current.training, current.validation
        probe = Probe.of(model, self.of_loaded[training.loaded][training.rows], is_solved=is_solved)

        def as_features(part: Part) -> Part:
            return replace(part, samples=probe.standardised(self.of_loaded[part.loaded]))

        validation = as_features(validation) if validation else None
        return probe, Round(current.title, as_features(training), validation)

    def outputs(self, model: nn.Model, part: Part, rows: Array) -> Array:
        weight, bias = (x.storage for x in model.weights[-2:])
        return np.einsum("nf,fk->nk", self.of_loaded[part.loaded][rows], weight) + bias
