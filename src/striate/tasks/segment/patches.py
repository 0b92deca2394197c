"""Training on patches: where they are cut, how they are changed, and their loss."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import striate.functional as st
from striate.augment import Mask
from striate.data import Scene
from striate.graph import FLOAT, Array, Node, Shape, cast
from striate.optim import Muon, Optimizer
from striate.tasks.design import Feed, Places, TrainingSetup
from striate.tasks.segment.depths import contacts, depths
from striate.tasks.segment.legend import IGNORED, Legend
from striate.tasks.segment.truth import Truth

_FOREGROUND_PATCHES = 1 / 3  # these are centred near an object, as in nnU-Net
_MIDDLE = (0.25, 0.75)  # of a patch, where that object falls
_OVERHANG = 0.125  # of a patch; it may reach so far past an edge, so that the edges are seen as often
_MOST_MARGIN = 1.3  # a window is up to so much larger than its patch, for turns and zooms to draw on
_MIDDLE_OF_EVERY_RANGE = 0.5  # in place of a random number, it turns, zooms and mirrors nothing
_SMOOTHING = 1.0  # pixels, added to both sides of Dice's fraction
_DEPTH_WEIGHT, _CONTACT_WEIGHT = 2.0, 10.0  # the second is added where objects meet, as Ronneberger did
_FEWEST_OBJECT_PIXELS = 100  # in a patch; a batch with next to no objects must not weigh without bound
_WATCHED_PIXELS = 1 << 22  # of the validation samples, after each epoch
_ENCODER_RATE = 0.3  # of the decoder's


class Patches(Feed):
    def __init__(self, setup: TrainingSetup, plain_ending: float = 0.0) -> None:
        """`plain_ending` is the fraction of the steps, at the end of the run, that are not augmented."""
        self._setup, self._plain_ending = setup, plain_ending
        self._legend: Legend = setup.task.legend
        self._patch = setup.model.input_shape[:-1]
        self.augmentation = replace(setup.augmentation, crop=self._patch, mixup=0)
        self._window = _window_for(self._patch, setup)
        self.draws_samples = self._legend.separates
        if self.draws_samples:  # crowded samples teach most about telling objects apart
            counts = [len(truth.classes_by_code) for truth in setup.targets[setup.rows]]
            self._odds = np.cumsum(np.sqrt(counts) * setup.weights[setup.rows])

    def batch(
        self, rows: Array, generators: Sequence[np.random.Generator], places: Places
    ) -> tuple[Array, ...]:
        """Pixels, classes, the augmentation's random numbers, and perhaps the objects' numbers."""
        patches = [self._cut(row, each) for row, each in zip(rows.tolist(), generators, strict=True)]
        pixels, classes, drawn, *numbers = (np.stack(arrays) for arrays in zip(*patches, strict=True))
        if places.step >= (1 - self._plain_ending) * places.steps:
            drawn[:] = _MIDDLE_OF_EVERY_RANGE
        return pixels, classes, drawn, *numbers

    def _cut(self, row: int, generator: np.random.Generator) -> list[Array]:
        if self.draws_samples:
            row = self._setup.rows[np.searchsorted(self._odds, generator.uniform(0, self._odds[-1]))]
        scene, truth = self._setup.samples[row], self._setup.targets[row]
        corner = self._corner(scene, truth, generator)
        window = truth.window(corner, self._window, scene.scale)
        (drawn,) = self.augmentation.draw(generator, 1, len(corner))
        arrays = [scene.window(corner, self._window), window.filled(truth.classes, IGNORED), drawn]
        if self._legend.separates:
            arrays.append(window.filled(truth.numbers, -1).astype(np.float32)[..., None])
        return arrays

    def _corner(self, scene: Scene, truth: Truth, generator: np.random.Generator) -> list[int]:
        """Where a window starts. A scene that is smaller than the patch lies about its middle."""
        patch, window, size = np.array(self._patch), np.array(self._window), np.array(scene.shape)
        spare, overhang = size - patch, np.minimum(_OVERHANG * patch, size // 2)
        lowest = np.minimum(spare / 2, 0) - overhang
        highest = np.maximum(spare / 2, spare) + overhang
        start = generator.uniform(lowest, highest)
        present = [some for some in truth.places[self._legend.foreground] if len(some)]
        if present and generator.random() < _FOREGROUND_PATCHES:
            of_one_class = present[generator.integers(len(present))]
            place = of_one_class[generator.integers(len(of_one_class))] * scene.scale
            start = np.clip(place - patch * generator.uniform(*_MIDDLE, len(patch)), lowest, highest)
        corner = np.round(start - (window - patch) / 2).astype(int)
        return list(corner.clip(1 - window, size - 1).tolist())

    def losses(self, *batch: Node) -> tuple[Node, Node]:
        pixels, classes, drawn = batch[:3]
        masks = [Mask(classes, ignore=IGNORED)]
        if self._legend.separates:
            masks += [Mask(depths(batch[3])), Mask(contacts(batch[3]))]
        pixels, classes, *of_objects = self.augmentation(pixels, *masks, numbers=drawn)
        logits, count = self._setup.forward(pixels), len(self._legend.codes)
        is_known = cast(classes != IGNORED, FLOAT)[..., None]
        truth = cast(classes[..., None] == np.arange(count), FLOAT)
        log_probabilities = st.log_softmax(logits[..., :count])
        cross_entropy = -_summed(truth * log_probabilities).sum(-1) / math.prod(self._patch)
        dice = _dice(st.exp(log_probabilities) * is_known, truth)[self._legend.foreground]
        losses = cross_entropy + 1 - dice.mean()
        if self._legend.separates:
            depth, contact = of_objects
            weights = is_known * (_DEPTH_WEIGHT + _CONTACT_WEIGHT * contact)
            losses += _depth_loss(logits[..., count:], depth, weights)
        return losses, st.broadcast_to(dice.mean(), losses.shape)

    def watched(self, samples: Array, rows: Array) -> Array:
        """As many as take a small part of the time that training does."""
        pixels = np.cumsum([math.prod(scene.shape) for scene in samples[rows]])
        return rows[:: math.ceil(pixels[-1] / _WATCHED_PIXELS)]

    def optimizer(self, weight_decay: float) -> Optimizer:
        """Muon learns new filters in a fraction of Adam's steps. Pretrained ones need only a nudge."""
        model = self._setup.model
        pretrained = [
            x for name, x in model.variables.items() if name.startswith("net.encoder") and x.trainable
        ]
        vectors = [x for x in model.parameters if x.ndim < 2]
        head = model.parameters[-2:]
        return Muon(
            model.parameters,
            0.0,
            weight_decay=weight_decay,
            undecayed=vectors,
            plain=[*pretrained, *head],
            multipliers=dict.fromkeys(pretrained, _ENCODER_RATE),
        )


def _window_for(patch: Shape, setup: TrainingSetup) -> Shape:
    augmentation = setup.augmentation
    growth = 1 / min(augmentation.scale[0], 1) + math.sin(math.radians(min(augmentation.rotation, 45))) / 2
    moved = augmentation.axes_in(len(patch))
    margins = [math.ceil(length * (min(growth, _MOST_MARGIN) - 1) / 2) for length in patch]
    return tuple(length + 2 * margins[axis] if axis in moved else length for axis, length in enumerate(patch))


def _summed(x: Node) -> Node:
    """Over space."""
    return x.sum(tuple(range(1, x.ndim - 1)))


def _dice(probabilities: Node, truth: Node) -> Node:
    """For each class, over the whole batch, since a class is missing from many a patch."""
    shared, both = _summed(probabilities * truth).sum(0), _summed(probabilities + truth).sum(0)
    return (2 * shared + _SMOOTHING) / (both + _SMOOTHING)


def _depth_loss(logits: Node, depth: Node, weights: Node) -> Node:
    """The cross-entropy, for each pixel of an object."""
    costs = st.binary_cross_entropy(logits, depth, reduction="none") * weights
    return _summed(costs)[:, 0] / (_summed(cast(depth > 0, FLOAT)).mean() + _FEWEST_OBJECT_PIXELS)
