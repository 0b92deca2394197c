"""Running a model over many loaded samples."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from striate import data, nn
from striate.errors import StriateError
from striate.graph import Array, Node, Shape
from striate.nn.network import of_one_sample
from striate.program import cluster, compile, devices

_BATCH_SIZES = (256, 64, 16, 4)
_MANY_SAMPLES = 20_000  # fewer are done before the largest batch could pay
_LARGE_SAMPLE, _LARGE_SAMPLES_A_BATCH = 2**14, 16  # values; with these, a larger batch is no faster
# A sample takes up to this many times as long alone as in a batch.
_SMALL_SAMPLE_ALONE, _LARGE_SAMPLE_ALONE = 8, 2
_TINY_SAMPLE = 32  # values; one such sample gains nothing from a program of its own, which rounds otherwise
_VALUES_A_BATCH = 2**25  # in the largest layer
_EXACT_SHAPES = 3  # of patches; each has a program, which holds its own packed copy of the weights
_OUTPUTS_A_BLOCK = 2**18  # scoring goes by blocks, so that its memory is not samples times classes


class Inference:
    """Scaling and model as one program. Each batch size costs a compile, so the last batch is filled up."""

    is_lazy: ClassVar[bool] = False  # whether an output is computed only when it is used

    def __init__(
        self,
        model: nn.Model,
        preprocessing: data.Preprocessing | None,
        expected: int = 0,
        *,
        precision: str | None = None,
    ) -> None:
        """`expected` is about how many samples will come, if that is known."""
        self.model, self.preprocessing = model, preprocessing  # None where the samples are features
        self._batch_size = _batch_size(model, expected)
        self._most_alone = _most_alone(model, self._batch_size)
        self._compiled = compile(partial(_forward, model, preprocessing), precision=precision)

    def __call__(
        self, samples: Array, rows: Array | None = None, count: Callable[[int], None] | None = None
    ) -> Array:
        """The output for each sample in `rows`. `count` hears how many each batch has added."""
        rows = np.arange(len(samples)) if rows is None else rows
        size = 1 if len(samples) <= self._most_alone else self._batch_size
        results = np.empty((len(rows), *self.model.output_shape), np.float32)
        for start in range(0, len(rows), size):
            chosen = rows[start : start + size]
            batch = samples.take(chosen if len(chosen) == size else np.resize(chosen, size), axis=0)
            results[start : start + size] = self._compiled(batch)[: len(chosen)]
            if count:
                count(len(chosen))
        return results

    def shared(self, samples: Array, rows: Array, count: Callable[[int], None] | None = None) -> Array:
        """The same, with the rows divided among the ranks of an MPI job. Every rank must call it."""
        mine = self(samples, cluster.share(rows), count)
        return mine if len(rows) < cluster.size() else np.concatenate(cluster.gather(mine))

    def blocks(self, rows: Array) -> list[Array]:
        """The rows in runs of whole batches, each with a bounded number of outputs."""
        batches = _OUTPUTS_A_BLOCK // (self._batch_size * math.prod(self.model.output_shape))
        size = self._batch_size * max(batches, 1)
        return [rows[start : start + size] for start in range(0, len(rows), size)]


class Overflow(StriateError):
    """A view has turned out to have no finite answer."""


class View(NamedTuple):
    """A model's output for a scene, of which nothing has been computed yet."""

    scene: data.Scene
    run: Callable[[Array], Any]  # the outputs for a batch of unscaled patches of any one shape
    model: nn.Model  # its own size is that of the patches that it was trained on
    preprocessing: data.Tiling


class PatchRunner:
    """Scaling and model, for patches of any shape.

    Most sets have only a few shapes, and the first to come get a program each. All others share the model's
    canvases, so that pictures of many sizes cost a bounded time to compile and a bounded memory.
    """

    def __init__(self, model: nn.Model, preprocessing: data.Tiling, precision: str | None) -> None:
        self._preprocessing, self._evaluator = preprocessing, model.evaluator(precision)
        self._compiled = compile(partial(_forward, model, preprocessing), precision=precision)
        self._exact_shapes: set[Shape] = set()

    def __call__(self, patches: Array) -> Any:
        if len(self._exact_shapes) < _EXACT_SHAPES:
            self._exact_shapes.add(patches.shape)
        if patches.shape in self._exact_shapes:
            return self._compiled(patches)
        return self._evaluator.outputs([self._preprocessing.scale(patches)])[0]


class SceneInference(Inference):
    """Its outputs are views. Any rank can compute any of them, so none are exchanged."""

    is_lazy = True

    def __call__(
        self, samples: Array, rows: Array | None = None, count: Callable[[int], None] | None = None
    ) -> Array:
        scenes = samples if rows is None else samples[rows]
        assert isinstance(self.preprocessing, data.Tiling)
        return data.objects(View(scene, self._run, self.model, self.preprocessing) for scene in scenes)

    def _runner(self, precision: str | None) -> PatchRunner:
        assert isinstance(self.preprocessing, data.Tiling)
        return PatchRunner(self.model, self.preprocessing, precision)

    @cached_property
    def _in_chosen_precision(self) -> PatchRunner:
        return self._runner(None)

    @property
    def _run(self) -> PatchRunner:
        return self._in_chosen_precision

    def shared(self, samples: Array, rows: Array, count: Callable[[int], None] | None = None) -> Array:
        return self(samples, rows)

    def blocks(self, rows: Array) -> list[Array]:
        return list(rows.reshape(-1, 1))


class Int16SceneInference(SceneInference):
    """It multiplies in int16 where that is quicker, unless `set_precision` has named a precision."""

    @cached_property
    def _in_int16(self) -> PatchRunner:
        return self._runner("int16")

    @property
    def _run(self) -> PatchRunner:
        return self._in_chosen_precision if devices.chosen_precision() else self._in_int16


class MeanOverTiles(SceneInference):
    """For each scene, the mean output of the fewest evenly spread tiles that cover it."""

    def __call__(
        self, samples: Array, rows: Array | None = None, count: Callable[[int], None] | None = None
    ) -> Array:
        means = [self._mean(scene) for scene in (samples if rows is None else samples[rows])]
        return np.reshape(means, (-1, *self.model.output_shape))

    def _mean(self, scene: data.Scene) -> Array:
        tile = self.model.input_shape[:-1]
        starts = [
            np.linspace(0, max(length - side, 0), math.ceil(length / side)).round().astype(int).tolist()
            for length, side in zip(scene.shape, tile, strict=True)
        ]
        outputs = [self._compiled(scene.window(start, tile)[None])[0] for start in product(*starts)]
        return np.asarray(np.mean(outputs, axis=0))


def are_finite(outputs: Array) -> Array:
    """For each sample. A view has no values yet, and is checked as they come."""
    if outputs.dtype == object:
        return np.ones(len(outputs), bool)
    return np.asarray(np.isfinite(outputs).all(tuple(range(1, outputs.ndim))))


def require_finite(outputs: Array, rows: Array | None = None) -> None:
    is_finite = are_finite(outputs)
    if not is_finite.all():
        place = int(is_finite.argmin())
        number = 1 + (place if rows is None else rows[place])
        raise StriateError(f"sample {number} has no finite answer: its values overflow the network")


def _forward(model: nn.Model, preprocessing: data.Preprocessing | None, samples: Node) -> Node:
    return model(preprocessing.scale(samples) if preprocessing else samples, training=False)


def _most_alone(model: nn.Model, batch_size: int) -> int:
    """Up to this many samples are done sooner one by one than in a batch that is filled up."""
    values = math.prod(model.input_shape)
    if values <= _TINY_SAMPLE:
        return 0
    return max(1, batch_size // (_LARGE_SAMPLE_ALONE if values > _LARGE_SAMPLE else _SMALL_SAMPLE_ALONE))


def _batch_size(model: nn.Model, expected: int) -> int:
    most = _BATCH_SIZES[0] if expected >= _MANY_SAMPLES else _BATCH_SIZES[1]
    if math.prod(model.input_shape) > _LARGE_SAMPLE:
        most = _LARGE_SAMPLES_A_BATCH
    largest_layer = max(math.prod(of_one_sample(tap.output)) for tap in model.layers.values())
    most = min(most, _VALUES_A_BATCH // largest_layer)
    return next((size for size in _BATCH_SIZES if size <= most), 1)
