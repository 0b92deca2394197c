"""Which patches describe a sample, at what size, and how many of them are remembered."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from striate import data, nn, zoo
from striate.data.preprocessing import require_feasible
from striate.errors import StriateError
from striate.graph import Shape
from striate.tasks.anomaly.filling import SAMPLES_FOR_AXES, Filling
from striate.tasks.anomaly.network import Capacity, PatchSearch, Stored
from striate.tasks.anomaly.patches import NetworkPatches, RawPatches
from striate.tasks.design import DesignOptions, Schedule, Solved, SolvedDesign, SolverSetup, Trained


class Effort(NamedTuple):
    side: int  # of a square with as many pixels as a picture is brought to
    patches: int  # in a memory
    width: int  # of a stored patch
    samples: int  # the most that are read


_BACKBONE = zoo.BACKBONES["resnet18"]  # ResNet-50, ConvNeXt-Tiny and EfficientNet-B0 found faults less well
_EFFORTS = {
    "quick": Effort(160, 2048, 64, 500),
    "normal": Effort(224, 4096, 128, 5000),
    "best": Effort(224, 16_384, 256, 20_000),
}
_SMALLEST_SIDE = 128  # a smaller picture is enlarged, or the network's maps would have too few cells
_COARSEST_STRIDE, _FEWEST_CELLS = 16, 2
_SMALLEST_GREY, _SMALLEST_COLOUR = 64, 24  # pixels; in fewer, the values say more than a network does
_RAW_SHARE = 4  # a raw patch is short, and needs so many times fewer in its memory


@dataclass(eq=False)
class PatchDesign(SolvedDesign):
    name: str
    preprocessing: data.Preprocessing
    model: nn.Model  # whose memories are still to be filled
    effort: Effort

    @classmethod
    def of(cls, survey: data.Survey, samples: int, options: DesignOptions) -> Self:
        effort, trained = _EFFORTS[options.effort], options.trained
        if options.build is not None:
            raise StriateError(
                f"nothing is trained in finding faults, so {options.name} would stay random; "
                "give pretrained weights or a model file, or leave the model out"
            )
        if trained is None and not _suits_a_network(survey):
            preprocessing = data.Preprocessing.choose(survey, space=options.size)
            features: nn.Layer = RawPatches(has_windows=not preprocessing.is_sound)
            name, patches = "windows of the values", effort.patches // _RAW_SHARE
        else:
            name, model, preprocessing = _network(survey, options, effort)
            if Stored.all_of(model):
                return cls(name, preprocessing, model, effort)
            features, patches = NetworkPatches(model), effort.patches
            name = f"the middle maps of {name}"
        # Axes that were fitted to all the samples would make each look more familiar than a new one.
        width = effort.width if samples > 2 * SAMPLES_FOR_AXES else None
        kinds = len(nn.Model(features, preprocessing.shape).output_shapes)
        search = PatchSearch(features, kinds, Capacity(patches, width, samples))
        return cls(name, preprocessing, nn.Model(search, preprocessing.shape).freeze(), effort)

    @property
    def _has_network(self) -> bool:
        return any(path.startswith("net.features") for path in self.model.variables)

    def build(self, task: Any, seed: int) -> nn.Model:
        return self.model.copy()

    def schedule(self, task: Any, samples: int) -> Schedule:
        slots = sum(memory.entries.shape[1] for memory in Stored.all_of(self.model))
        return Schedule(
            steps_an_epoch=min(samples, self.effort.samples),
            is_solved=True,
            summary=f"a memory of {slots:,} good patches, and a threshold from samples held out in turn",
        )

    @property
    def precision(self) -> str:
        return "int16" if self._has_network else "float32"

    def solve(self, setup: SolverSetup) -> Solved:
        # A network knows one thing under another lamp. Raw values that lie close may be of any two.
        return Filling(setup, self.effort.samples, seeks_look_alikes=self._has_network).run()


def _suits_a_network(survey: data.Survey) -> bool:
    smallest = _SMALLEST_COLOUR if survey.shape[-1] == 3 else _SMALLEST_GREY
    return survey.rank == 2 and min(survey.shape[:-1]) >= smallest


def _network(
    survey: data.Survey, options: DesignOptions, effort: Effort
) -> tuple[str, nn.Model, data.Preprocessing]:
    if options.trained is not None:
        return str(options.name), *_given(options.trained, survey, options)
    from striate import interop  # slow to import

    size, hub_name = options.size or _size(survey, effort.side), _BACKBONE.hub_name
    require_feasible(size)
    loaded = interop.load_pretrained(hub_name, input_size=size, channels=survey.shape[-1])
    # Bilinear resizing is quicker than the bicubic that it was trained on, and finds faults as well.
    return hub_name, loaded.model, replace(loaded.preprocessing.adapted(survey), filter="bilinear")


def _given(
    trained: Trained, survey: data.Survey, options: DesignOptions
) -> tuple[nn.Model, data.Preprocessing]:
    if isinstance(trained.preprocessing, data.Tiling) or trained.preprocessing.rank != survey.rank:
        raise StriateError(f"{options.name} does not take whole samples like these")
    preprocessing = trained.preprocessing.adapted(survey)
    if options.size is None or options.size == preprocessing.shape[:-1]:
        return trained.model, preprocessing
    shape = (*options.size, preprocessing.shape[-1])
    return trained.model.resized(shape), replace(preprocessing, shape=shape, margin=0)


def _size(survey: data.Survey, side: int) -> Shape:
    """In the usual picture's proportions, and in whole cells of the coarsest map."""
    height, width = survey.shape[:-1]
    own_side = math.sqrt(height * width)
    scale = min(max(own_side, _SMALLEST_SIDE), side) / own_side
    cells = (round(length * scale / _COARSEST_STRIDE) for length in (height, width))
    return tuple(max(count, _FEWEST_CELLS) * _COARSEST_STRIDE for count in cells)
