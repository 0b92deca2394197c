"""From the measures of the data to a preprocessing, a U-Net and a schedule. The manual states each rule."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from striate import data, nn, zoo
from striate.augment import Augmentation
from striate.errors import ShapeError, StriateError
from striate.graph import Shape, describe
from striate.tasks.design import DesignOptions, Feed, Schedule, TrainedDesign, TrainingSetup
from striate.tasks.segment.measuring import Measures, measure
from striate.tasks.segment.patches import Patches
from striate.zoo import unets

if TYPE_CHECKING:
    from striate.tasks.segment.task import Segment

_ENCODER = "resnet18"

# By rank
_PATCH_PIXELS = {1: 1024, 2: 128**2, 3: 48**3}
_PATCH_MULTIPLE = {1: 32, 2: 16, 3: 8}
_ENOUGH_THICKNESS = {1: math.inf, 2: 24, 3: 10}  # pixels; a signal is never shrunk, lest it lose its pitch
_FEWEST_SHRUNK_PIXELS = {1: 0, 2: 320**2, 3: 96**3}  # so that a texture stays visible

_WORTH_SHRINKING = 0.8  # a zoom nearer to 1 would blur more than it saves
_LARGE_OBJECTS = 40  # pixels thick; these get one more stage of a pretrained encoder
_ENCODER_PATCHES = {0: 96, 20: 128, _LARGE_OBJECTS: 192}  # the side, from each thickness on
_FILLS_THE_FRAME = 0.08  # of a photo's side; the size of such a subject follows that of its photo

_STEP_PIXELS = {1: 1 << 14, 2: 1 << 17, 3: 1 << 17}  # in a batch, by rank
_BATCH_SIZES = (2, 32)
_FEWEST_STEPS_A_PASS = 8  # over the training samples; a tiny set gets smaller batches
_STEPS_AT_ONE_A_PASS = 230  # a set that fills k steps is trained for this times the root of k
_STEP_LIMITS = (400, 6000)
_USUAL_CLASSES = 3  # more take longer to learn
_STEPS_BY_EFFORT = {"quick": 0.15, "normal": 1.0, "best": 3.0}
_EPOCHS = 8
_RATE, _CONTINUED_RATE, _WEIGHT_DECAY = 1e-2, 2e-3, 0.05

_SIGNAL_CHANGES = Augmentation(scale=(0.9, 1.1), contrast=0.1)
_PICTURE_CHANGES = Augmentation(rotation=15, scale=(0.8, 1.3), brightness=0.2, contrast=0.2, saturation=0.2)
_VOLUME_CHANGES = Augmentation(rotation=10, scale=(0.9, 1.1), contrast=0.15)
# Sets of volumes are small, and a long run would learn them by heart.
_STRONG_VOLUME_CHANGES = Augmentation(rotation=25, scale=(0.8, 1.25), aspect=1.2, contrast=0.3)
_PLAIN_ENDING = 0.03  # of its steps have no such changes, so that batch norm measures real samples


class UNetDesign(TrainedDesign):
    preprocessing: data.Tiling

    def __init__(self, samples: data.Samples, survey: data.Survey, options: DesignOptions) -> None:
        if survey.rate:
            raise StriateError(
                "sound files cannot be segmented; save the signals as .npy arrays, "
                "or train a classifier and predict with --windows"
            )
        self._options, self._measures = options, measure(samples, survey)
        self._earlier = self._encoder = None
        if options.trained and isinstance(options.trained.preprocessing, data.Tiling):
            if options.trained.task.label_kind != "masks":
                raise StriateError(
                    f"{options.name} is for the task {options.trained.task.name}, and has no masks"
                )
            self._earlier, self.name = options.trained, str(options.name)
            self.preprocessing = _continued(options.trained.preprocessing, survey, options)
            return
        self.name = options.name or "unet"
        if options.trained or (options.name is None and survey.is_photo):
            self._encoder = _encoder(options, survey)
            self.name = f"unet on {options.name or zoo.BACKBONES[_ENCODER].hub_name}"
            survey = replace(survey, shape=(*survey.shape[:-1], self._encoder.input_shape[-1]))
        self.preprocessing = _tiling(survey, self._measures)
        self.preprocessing = replace(self.preprocessing, shape=(*self._patch(), survey.shape[-1]))

    @property
    def _size(self) -> Shape:
        """Of a typical sample, as it is loaded."""
        return self.preprocessing.size_for(self._measures.shape)

    @property
    def _thickness(self) -> float:
        """Of the thinner objects, as they are loaded."""
        return self._measures.thickness * self._size[-1] / self._measures.shape[-1]

    @property
    def _encoder_strides(self) -> tuple[int, ...]:
        return (4, 8, 16, 32) if self._thickness >= _LARGE_OBJECTS else (4, 8, 16)

    def _patch(self) -> Shape:
        """The typical sample, with its longest sides in space cut until it is small enough."""
        rank, size = len(self._size), self._options.size
        multiple, most = _PATCH_MULTIPLE[rank], _PATCH_PIXELS[rank]
        if self._encoder:
            multiple = self._encoder_strides[-1]
            most = max(side for least, side in _ENCODER_PATCHES.items() if self._thickness >= least) ** 2
        if size:
            return tuple(_nearest_multiple(length, multiple) for length in size)
        patch = np.array([_nearest_multiple(length, multiple) for length in self._size])
        while patch.prod() > most:
            extents = np.where(patch > multiple, patch * np.array(self.preprocessing.spacing or 1.0), 0)
            patch[extents.argmax()] -= multiple
        return tuple(patch.tolist())

    def build(self, task: "Segment", seed: int) -> nn.Model:
        shape, (outputs,) = self.preprocessing.shape, task.output_shape
        if self._earlier:
            if task.has_outputs_of(self._earlier.task):
                return self._earlier.model.copy()
            return _with_new_head(self._earlier.model, outputs, seed)
        if self._encoder:
            strides = self._encoder_strides
            network = unets.EncoderUNet(zoo.FeatureMaps(self._encoder, strides), strides, outputs)
            return nn.Model(network, shape, seed=seed)
        if self._options.build and self._options.name != "unet":
            return self._options.build(shape, task, seed)
        return nn.Model(
            unets.UNet(unets.levels(shape[:-1], self.preprocessing.spacing), outputs), shape, seed=seed
        )

    def schedule(self, task: "Segment", samples: int) -> Schedule:
        *patch, _ = self.preprocessing.shape
        all_pixels = samples * math.prod(self._size)
        step_pixels = min(_STEP_PIXELS[len(patch)], all_pixels / _FEWEST_STEPS_A_PASS)
        batch_size = int(np.clip(step_pixels // math.prod(patch), *_BATCH_SIZES))
        steps_a_pass = all_pixels / (batch_size * math.prod(patch))
        classes = max(len(task.names) / _USUAL_CLASSES, 1)
        steps = np.clip(_STEPS_AT_ONE_A_PASS * math.sqrt(steps_a_pass * classes), *_STEP_LIMITS)
        steps_an_epoch = math.ceil(steps * _STEPS_BY_EFFORT[self._options.effort] / _EPOCHS)
        rate = _CONTINUED_RATE if self._earlier else _RATE
        return Schedule(_EPOCHS, steps_an_epoch, batch_size, rate, _WEIGHT_DECAY, self._augmentation(task))

    def _augmentation(self, task: "Segment") -> Augmentation:
        """Only the axes of one spacing are turned. Time is never mirrored, nor a colour photo upside down."""
        rank, tiling, axes = self.preprocessing.rank, self.preprocessing, self._measures.mirrorable
        if len(task.names[task.legend.foreground]) > 1:
            axes = ()  # one class may be another's mirror image
        if rank == 1:
            return _SIGNAL_CHANGES
        steps = np.array(tiling.spacing or [1.0] * rank)
        fine = tuple(np.flatnonzero(steps < 2 * steps.min()).tolist())
        if rank == 3:
            changes = _STRONG_VOLUME_CHANGES if self._is_long_on_volumes else _VOLUME_CHANGES
            return replace(changes, flip=axes, axes=fine, rotation=changes.rotation if len(fine) > 1 else 0)
        if tiling.shape[-1] == 3 and not task.legend.is_numbered:
            axes = tuple(axis for axis in axes if axis == 1)
        if tiling.units == "raw":  # measurements have no brightness, and their channels are no colours
            return replace(_PICTURE_CHANGES, flip=axes, brightness=0, saturation=0)
        return replace(_PICTURE_CHANGES, flip=axes)

    def feed(self, setup: TrainingSetup) -> Feed:
        return Patches(setup, _PLAIN_ENDING if self._is_long_on_volumes else 0.0)

    @property
    def _is_long_on_volumes(self) -> bool:
        return self.preprocessing.rank == 3 and self._options.effort == "best"


def _tiling(survey: data.Survey, measures: Measures) -> data.Tiling:
    """Samples shrink as far as their thinner objects allow, which gives a patch more to see."""
    is_raw_volume = survey.units == "raw" and (survey.rank == 3 or measures.spacing is not None)
    tiling = data.Tiling(
        (*[1] * survey.rank, survey.shape[-1]),
        units=survey.units,
        whole_floats_are_bytes=survey.whole_floats_are_bytes,
        spacing=measures.spacing,
        standardises=is_raw_volume and measures.limits is None,
        limits=measures.limits,
    )
    smallest = (_FEWEST_SHRUNK_PIXELS[survey.rank] / math.prod(measures.shape)) ** (1 / survey.rank)
    zoom = max(_ENOUGH_THICKNESS[survey.rank] / measures.thickness, smallest)
    is_subject = survey.is_photo and measures.thickness > _FILLS_THE_FRAME * max(measures.shape)
    if is_subject and not survey.uniform and zoom < 1:
        return replace(tiling, longest=round(zoom * max(measures.shape)))
    return replace(tiling, zoom=round(zoom, 3)) if zoom < _WORTH_SHRINKING else tiling


def _nearest_multiple(length: int, multiple: int) -> int:
    return max(round(length / multiple), 1) * multiple


def _encoder(options: DesignOptions, survey: data.Survey) -> nn.Model:
    if survey.rank != 2:
        raise StriateError(f"{options.name} is for pictures; leave out the model, and a U-Net is made to fit")
    if options.trained:
        return options.trained.model
    from striate.interop import load_pretrained

    try:
        return load_pretrained(zoo.BACKBONES[_ENCODER].hub_name, channels=survey.shape[-1]).model
    except StriateError as error:
        raise StriateError(f"{error}. To train from scratch instead, choose the model unet") from None


def _continued(tiling: data.Tiling, survey: data.Survey, options: DesignOptions) -> data.Tiling:
    if tiling.rank != survey.rank or options.size not in (None, tiling.shape[:-1]):
        wanted = survey.shape if options.size is None else (*options.size, survey.shape[-1])
        raise ShapeError(f"{options.name} takes patches of {describe(tiling.shape)}, not {describe(wanted)}")
    return tiling


def _with_new_head(model: nn.Model, outputs: int, seed: int) -> nn.Model:
    paths = [path for path, tap in model.layers.items() if tap.output is not model.graph.outputs[0]]
    network = nn.Sequential(body=model.until(paths[-1]), head=nn.Conv(outputs, 1))
    return nn.Model(network, model.input_shape, seed=seed)
