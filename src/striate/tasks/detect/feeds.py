"""Training steps: of a whole network on mosaics, or of a pyramid alone on a frozen backbone's maps."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

import striate.functional as st
from striate import data, nn, random
from striate.graph import Array, Node, Shape
from striate.inference import View
from striate.optim import Muon, Optimizer
from striate.program import compile
from striate.tasks.design import Feed, Places, TrainingSetup
from striate.tasks.detect import network, objective
from striate.tasks.detect.mosaics import Mosaics
from striate.tasks.detect.search import tile_pixels

USES = 5  # of each mosaic's maps, which cost the backbone about ten times what a use costs the pyramid

_MOMENTUM = 0.9
_MEASURED_MOSAICS = 24  # for the maps' statistics, and for the usual weight of a mosaic's objects
_WATCHED_PIXELS = 12e6  # of validation pictures after each epoch; their maps take about 60 MB
_KEPT_BYTES = 1 << 28  # of the maps of recent mosaics
_STREAM = 5  # any number: it parts the mosaics' random numbers from those of the steps
_LEVELS_A_DEVIATION = 255 / (2 * network.MOST_DEVIATIONS)  # the maps are kept as bytes
_DROPPED_CHANNELS = 0.3  # of the maps, at random, so that a use does not repeat the last

Patch = tuple[Array, ...]  # a target map, and then what the step's network takes


class MosaicFeed(Feed):
    """Each step sees new mosaics."""

    draws_samples = True

    def __init__(self, setup: TrainingSetup) -> None:
        self._setup = setup
        scenes, truth, weights = (x[setup.rows] for x in (setup.samples, setup.targets, setup.weights))
        self._mosaics = Mosaics(scenes, truth, weights, setup.preprocessing, setup.augmentation)
        # One divisor for the whole run, so that a step's loss does not depend on how ranks share it.
        measured = [objective.object_weight(targets) for targets, _ in self._measured_mosaics()]
        self._object_weight = max(float(np.mean(measured)), 1.0)

    def _mosaic(self, generator: np.random.Generator) -> Patch:
        pixels, boxes, labels = self._mosaics.draw(generator)
        return objective.target_map(boxes, labels, pixels.shape[:-1]), pixels

    def _measured_mosaics(self) -> list[Patch]:
        generator = np.random.default_rng(self._setup.seed)
        return [self._mosaic(generator) for _ in range(_MEASURED_MOSAICS)]

    def batch(self, rows: Array, generators: Sequence[np.random.Generator], places: Places) -> Patch:
        return _stacked(list(map(self._mosaic, generators)))

    def _outputs(self, *inputs: Node) -> Node:
        return self._setup.forward(*inputs)

    def losses(self, *batch: Node) -> tuple[Node, Node]:
        """A patch has no mAP of its own."""
        targets, *inputs = batch
        losses = objective.losses(self._outputs(*inputs), targets) / self._object_weight
        return losses, st.full_like(losses, math.nan)

    def optimizer(self, weight_decay: float) -> Optimizer:
        """In runs as short as these, Muon ends well ahead of AdamW."""
        parameters = self._setup.model.parameters
        vectors, answers = [x for x in parameters if x.ndim < 2], network.answer_weights(self._setup.model)
        return Muon(
            parameters, 0.0, momentum=_MOMENTUM, weight_decay=weight_decay, undecayed=vectors, plain=answers
        )

    def watched(self, samples: Array, rows: Array) -> Array:
        """Evenly spread ones. The finished model is scored on them all."""
        pixels = sum(tile_pixels(scene.shape) for scene in samples[rows])
        return rows[:: math.ceil(pixels / _WATCHED_PIXELS)]


class ReplayFeed(MosaicFeed):
    """Every `USES` steps, a batch of new mosaics goes through the backbone, and its maps are kept.

    In the steps between, each slot of the batch replays one of its own recent mosaics. So steps cost the same
    throughout, memory is bounded, and no rank needs another's maps.
    """

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        model = setup.model
        if not network.has_statistics(model):
            self._measure_features()
        self._head = network.head(model)
        self._maps_of = compile(partial(_byte_maps, setup), precision=setup.precision)
        self._head_at = cache(partial(_compiled_head, model, setup.precision))
        self._recent: dict[int, Patch] = {}  # batches, by their number
        self._watched_maps: dict[tuple[data.Scene, int], list[Array]] = {}
        self._most_kept = _KEPT_BYTES // sum(map(math.prod, self._head.input_shapes))

    def _measure_features(self) -> None:
        setup = self._setup

        def moments(pixels: Node) -> list[Node]:
            maps = network.raw_features(setup.model, setup.preprocessing.scale(pixels))
            return [st.stack([x.mean((0, 1, 2)), (x * x).mean((0, 1, 2))]) for x in maps]

        measure = compile(moments, precision=setup.precision)
        each = [measure(pixels[None]) for _, pixels in self._measured_mosaics()]
        levels = [np.stack(level).mean(0, np.float64) for level in zip(*each, strict=True)]
        means = [mean for mean, _ in levels]
        deviations = [np.sqrt(np.maximum(square - mean**2, 0)) for mean, square in levels]
        network.assign_statistics(setup.model, means, deviations)

    def batch(self, rows: Array, generators: Sequence[np.random.Generator], places: Places) -> Patch:
        newest, use = divmod(places.step, USES)
        oldest = max(newest - self._most_kept // places.batch_size, 0)
        self._recent = {number: kept for number, kept in self._recent.items() if number >= oldest}
        patches = []
        for position, generator in enumerate(generators):
            number = newest if use == 0 else int(generator.integers(oldest, newest + 1))
            if number not in self._recent:  # it is new, or the run has resumed
                self._recent[number] = self._new_batch(number, places.slots)
            patches.append(tuple(array[position] for array in self._recent[number]))
        return _stacked(patches)

    def _new_batch(self, number: int, slots: list[int]) -> Patch:
        generators = [np.random.default_rng([self._setup.seed, slot, number, _STREAM]) for slot in slots]
        targets, pixels = _stacked(list(map(self._mosaic, generators)))
        return targets, *self._maps(pixels)

    def _maps(self, pixels: Array) -> list[Array]:
        return [maps.astype(np.uint8) for maps in self._maps_of(pixels)]

    def _outputs(self, *inputs: Node) -> Node:
        return self._head(*map(_with_channels_dropped, _from_bytes(inputs)), training=True)

    def view(self, view: View) -> View:
        """A scene is cut into the same tiles each time, so a tile is known by its turn."""
        turns = count()

        def run(pixels: Array) -> Any:
            key = view.scene, next(turns)
            maps = self._watched_maps[key] if key in self._watched_maps else self._maps(pixels)
            if tile_pixels(view.scene.shape) <= _WATCHED_PIXELS:  # a huge picture's would fill the memory
                self._watched_maps[key] = maps
            return self._head_at(pixels.shape[1:])(*maps)

        return view._replace(run=run)


def _stacked(patches: list[Patch]) -> Patch:
    return tuple(map(np.stack, zip(*patches, strict=True)))


def _byte_maps(setup: TrainingSetup, pixels: Node) -> list[Node]:
    maps = network.features(setup.model, setup.preprocessing.scale(pixels))
    return [st.round((x + network.MOST_DEVIATIONS) * _LEVELS_A_DEVIATION) for x in maps]


def _from_bytes(maps: Sequence[Node]) -> list[Node]:
    return [x / _LEVELS_A_DEVIATION - network.MOST_DEVIATIONS for x in maps]


def _with_channels_dropped(x: Node) -> Node:
    is_kept = random.uniform((x.shape[0], 1, 1, x.shape[-1])) >= _DROPPED_CHANNELS
    return x * st.where(is_kept, 1 / (1 - _DROPPED_CHANNELS), 0.0)


def _compiled_head(model: nn.Model, precision: str, shape: Shape) -> Callable[..., Any]:
    head = network.head(model.resized(shape))
    return compile(lambda *maps: head(*_from_bytes(maps), training=False), precision=precision)
