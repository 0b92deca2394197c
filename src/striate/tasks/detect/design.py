"""From the sizes of the pictures and their objects to a zoom, a patch and a schedule."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from striate import data, nn, zoo
from striate.augment import Augmentation
from striate.data.scene_decoding import header_of
from striate.errors import StriateError
from striate.graph import Array
from striate.tasks.classify import Classify
from striate.tasks.design import DesignOptions, Feed, Schedule, TrainedDesign, TrainingSetup
from striate.tasks.detect import network
from striate.tasks.detect.feeds import USES, MosaicFeed, ReplayFeed
from striate.tasks.detect.objects import areas, sides

if TYPE_CHECKING:
    from striate.tasks.detect.task import Detect

_BACKBONE = zoo.BACKBONES["convnext_tiny"]
_MEASURED_PICTURES = 500

# In pixels, as the network sees them. An object's size is the root of its box's area.
_SMALL, _LARGE = 0.1, 0.98  # the quantiles that stand for small and for large objects
_ENOUGH_FOR_SMALL, _LEAST_FOR_SMALL = 20, 12
_ENOUGH_FOR_MEDIAN = 40
_LEAST_PICTURE = 320  # its longer side; with fewer pixels, even large objects lose their detail
_CHEAP_PICTURE = 512  # up to this, a small picture is worth enlarging
_MOST_ZOOM = 4.0
_SAME_SPREAD = 0.01  # of the logarithms of sizes; a smaller difference shows nothing
_PATCH_SIDES, _PATCH_MULTIPLE = (256, 512), 32

_BATCH_SIZE, _EPOCHS = 4, 10
_RATE, _CONTINUED_RATE, _WEIGHT_DECAY = 1.2e-2, 4e-3, 0.25
# The pixels of new mosaics are the geometric mean of this and the pixels of the training pictures.
_PIXELS_FOR_ONE_PASS = 4e8
_FEWEST_STEPS = 400


class _Effort(NamedTuple):
    work: float
    sharpness: float  # a factor on the sizes in pixels that count as enough


_EFFORTS = {"quick": _Effort(0.2, 0.8), "normal": _Effort(1, 1), "best": _Effort(4, 1.35)}


class _Measures(NamedTuple):
    """Of some pictures that are spread over the set."""

    shapes: Array  # (pictures, 2)
    boxes: Array
    longest: Array  # for each box, the longer side of its picture
    weights: Array  # for each box; those of every class sum to 1

    def quantile(self, values: Array, fraction: float) -> float:
        return float(np.quantile(values, fraction, weights=self.weights, method="inverted_cdf"))


class PyramidDesign(TrainedDesign):
    preprocessing: data.Tiling

    def __init__(self, samples: data.Samples, survey: data.Survey, options: DesignOptions) -> None:
        if survey.rank != 2:
            raise StriateError("boxes are found in pictures, and these samples are not pictures")
        self._options, self._effort, measures = options, _EFFORTS[options.effort], _measure(samples)
        self._start = None
        scaling = data.Preprocessing.choose(survey, space=(_PATCH_MULTIPLE,) * 2)
        if options.build is None:
            self._start, scaling = _trained(options, survey)
        self._is_continued = bool(self._start and network.feature_paths(self._start))
        backbone = options.name or _BACKBONE.hub_name
        self.name = backbone if self._is_continued else f"pyramid on {backbone}"

        zoom, longest, patch = _geometry(measures, self._effort, max(options.size) if options.size else None)
        self.preprocessing = data.Tiling(
            (patch, patch, scaling.shape[-1]),
            units=scaling.units,
            mean=scaling.mean,
            std=scaling.std,
            whole_floats_are_bytes=scaling.whole_floats_are_bytes,
            zoom=zoom,
            longest=longest,
        )
        sizes = [self.preprocessing.size_for(tuple(shape)) for shape in measures.shapes.tolist()]
        self._picture_pixels = float(np.mean(np.prod(sizes, axis=1)))

    def build(self, task: "Detect", seed: int) -> nn.Model:
        shape, options = self.preprocessing.shape, self._options
        if self._start is None:
            assert options.build is not None
            classifier = options.build(shape, Classify.named(np.array(task.classes)), seed)
            return network.on_backbone(classifier, shape, len(task.names), seed)
        if self._is_continued:
            assert options.trained is not None
            return network.continued(self._start, shape, task.positions_in(options.trained.task), seed)
        return network.on_backbone(self._start.freeze(), shape, len(task.names), seed)

    def schedule(self, task: "Detect", samples: int) -> Schedule:
        """Nothing is mirrored unasked, since an arrow or a letter would change its class."""
        new_pixels = math.sqrt(_PIXELS_FOR_ONE_PASS * samples * self._picture_pixels)
        mosaics = new_pixels / math.prod(self.preprocessing.shape[:-1])
        steps = max(USES * mosaics / _BATCH_SIZE, _FEWEST_STEPS) * self._effort.work
        augmentation = Augmentation(brightness=0.25, contrast=0.2, saturation=0.3)
        if self.preprocessing.units == "raw":  # such values may have an offset, and their level a meaning
            augmentation = replace(augmentation, brightness=0.0, saturation=0.0)
        rate = _CONTINUED_RATE if self._is_continued else _RATE
        return Schedule(_EPOCHS, math.ceil(steps / _EPOCHS), _BATCH_SIZE, rate, _WEIGHT_DECAY, augmentation)

    def feed(self, setup: TrainingSetup) -> Feed:
        if setup.augmentation.mixup:
            raise StriateError("a detector's mosaics already mix its pictures; leave mixup out")
        return ReplayFeed(setup) if network.has_frozen_backbone(setup.model) else MosaicFeed(setup)


def _trained(options: DesignOptions, survey: data.Survey) -> tuple[nn.Model, data.Preprocessing]:
    """The network to start from, and how it takes these pictures' values."""
    if options.trained:
        return options.trained.model, options.trained.preprocessing.adapted(survey)
    from striate.interop import load_pretrained

    channels = survey.shape[-1]
    try:
        loaded = load_pretrained(_BACKBONE.hub_name, channels=None if channels in (1, 3) else channels)
    except StriateError as error:
        raise StriateError(f"{error}. To train from scratch instead, choose the model convnet") from None
    return loaded.model, loaded.preprocessing.adapted(survey)


def _measure(samples: data.Samples) -> _Measures:
    """Whatever cannot be read is passed over here, and named when it is loaded."""
    assert samples.labels is not None
    marked = [row for row, label in enumerate(samples.labels) if label.boxes]
    shapes, boxes, longest, names = [], [], [], []
    for row in marked[:: max(1, len(marked) // _MEASURED_PICTURES)]:
        with suppress(StriateError):
            item, label = samples.items[row], samples.labels[row]
            shape = header_of(item).shape[-3:-1]
            for box, corners in zip(label.boxes, label.decode(shape, item), strict=True):
                if box.kind != "crowd" and areas(corners) > 0:
                    boxes.append(corners)
                    longest.append(max(shape))
                    names.append(box.name)
            shapes.append(shape)
    if not boxes:
        raise StriateError(
            "there is nothing to learn from: no readable training picture has a box with any area"
        )
    _, classes, counts = np.unique(names, return_inverse=True, return_counts=True)
    return _Measures(np.array(shapes), np.array(boxes), np.array(longest), 1 / counts[classes])


def _geometry(measures: _Measures, effort: _Effort, asked: int | None) -> tuple[float, int | None, int]:
    """The zoom, the longest side, and the side of a patch."""
    sizes, lengths = np.sqrt(areas(measures.boxes)), sides(measures.boxes).max(1)
    typical = float(np.median(measures.shapes.max(1)))
    # In photos from several cameras, objects grow with the picture. In scans of one scale, they do not.
    is_relative = bool(asked) or np.log(sizes / measures.longest).std() < np.log(sizes).std() - _SAME_SPREAD
    if is_relative:
        sizes, lengths = (values * typical / measures.longest for values in (sizes, lengths))
    small, median = (measures.quantile(sizes, fraction) for fraction in (_SMALL, 0.5))
    large = measures.quantile(lengths, _LARGE)

    needs = _ENOUGH_FOR_SMALL / small, _ENOUGH_FOR_MEDIAN / median, _LEAST_PICTURE / typical
    enough = effort.sharpness * max(needs)
    affordable = min(max(1, _CHEAP_PICTURE / typical), _PATCH_SIDES[-1] / large)
    zoom = min(enough, max(affordable, _LEAST_FOR_SMALL / small), _MOST_ZOOM)
    if asked:
        zoom = asked / typical
    patch = int(np.clip(_PATCH_MULTIPLE * math.ceil(large * zoom / _PATCH_MULTIPLE), *_PATCH_SIDES))
    if asked:
        patch = min(patch, _PATCH_MULTIPLE * math.ceil(asked / _PATCH_MULTIPLE))
    if is_relative:
        return max(zoom, _MOST_ZOOM), round(zoom * typical), patch
    return float(f"{zoom:.2g}"), None, patch
