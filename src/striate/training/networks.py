"""Where a run's network comes from: a name, a user's layers, or weights that were trained before."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, nn, tasks, zoo
from striate.data.preprocessing import require_feasible
from striate.data.statistics import SMALLEST_PHOTO
from striate.errors import ShapeError, StriateError
from striate.functional.options import per_axis
from striate.graph import FLOAT, Node, Reduce, Shape, describe
from striate.nn.habits import is_torch_module
from striate.predictor import Predictor, open_model
from striate.text import counted, listed
from striate.training import photos
from striate.training.options import Options
from striate.training.transfer import with_head

_DIGIT = (28, 28)  # MNIST's size, which LeNet-5 takes with a margin


@dataclass(frozen=True, eq=False)
class TorchModule:
    """It takes the samples with their channels first, as PyTorch's layers do."""

    module: Any

    def build(self, shape: Shape, seed: int) -> nn.Model:
        from striate.interop.torch.conversion import convert

        return convert(self.module, np.empty((0, *shape), FLOAT), channels_last=True, seed=seed)


@dataclass(frozen=True, eq=False)
class Network:
    name: str  # never a path, since the report shows it
    source: zoo.Architecture | nn.Layer | TorchModule | Predictor
    is_pretrained: bool = False
    remark: str = ""  # why it was chosen, where that may surprise
    rival: "Network | None" = None  # to be tried as well, if there are samples to validate on

    @classmethod
    def of(cls, options: Options) -> "Network | None":
        """What the `model` option names, if anything."""
        given = options.model
        if given is None:
            return None
        if isinstance(given, nn.Layer):
            return cls("custom network", given)
        if is_torch_module(given):
            return cls(type(given).__name__, TorchModule(given))
        if not isinstance(given, str | os.PathLike):
            raise StriateError(
                f"model must be a name, a path, a layer, a Model or a PyTorch module, not {given!r}"
            )
        if is_network_name(given):
            return cls.named(str(given))
        from striate import interop  # slow to import, and most runs need none of it

        name = Path(given).resolve().name if Path(given).exists() else str(given)
        return cls(name, open_model(given, options.size), interop.is_pretrained(given))

    @classmethod
    def named(cls, name: str) -> "Network":
        return cls(name, zoo.architecture(name))

    @classmethod
    def default(cls, survey: data.Survey, task: type[tasks.Task], options: Options, count: int) -> "Network":
        """For so many images or volumes. `banks.network` chooses for signals."""
        size = None if options.size is None else per_axis("size", options.size, survey.rank)
        if survey.rank == 3:
            return cls.named("conv3d")
        if min(survey.shape[:-1]) < SMALLEST_PHOTO:
            return cls._for_small_images(task, options)
        if size is not None:
            require_feasible(size)
        chosen, size = photos.choose(count, survey.shape[-1], options.effort, size)
        try:
            return cls(chosen.hub_name, open_model(chosen.hub_name, size), is_pretrained=True)
        except StriateError as error:
            advice = "To train from scratch instead, choose the model airbench or convnet"
            raise StriateError(f"{error}. {advice}") from None

    @classmethod
    def _for_small_images(cls, task: type[tasks.Task], options: Options) -> "Network":
        if task.image_network != "airbench":
            return cls.named(task.image_network)
        if options.lr is not None or options.weight_decay is not None:
            remark = "lr and weight_decay are taken as AdamW's, so convnet trains in place of airbench"
            return replace(cls.named("convnet"), remark=remark)
        return cls.named("airbench-wide" if options.effort == "best" else "airbench")

    def for_samples(self, survey: data.Survey) -> "Network":
        """A pretrained network takes every band that the pictures have."""
        if self.trained is None or not self.is_pretrained or survey.rank != 2:
            return self
        return replace(self, source=photos.for_bands(self.trained, survey))

    @property
    def trained(self) -> Predictor | None:
        return self.source if isinstance(self.source, Predictor) else None

    @property
    def is_bank(self) -> bool:
        """Whether its filters are fixed, so that only its read-out is fitted."""
        if self.trained:
            return zoo.has_bank(self.trained.model)
        return isinstance(self.source, zoo.Architecture) and self.source.is_bank

    @property
    def takes_photos(self) -> bool:
        """Whether it is a trained network whose input is a photo, in colour or in groups of bands."""
        if self.trained is None:
            return False
        shape = self.trained.model.input_shape
        if any(tap.kind == photos.BandGroups.__name__ for tap in self.trained.model.layers.values()):
            return True
        return shape[-1] == 3 and data.Survey(shape, uniform=True, units="bytes", files=True).is_photo

    @property
    def seen(self) -> data.Seen:
        return self.trained.seen if self.trained else data.Seen.empty()

    @property
    def expected_shape(self) -> Shape | None:
        if self.trained:
            return self.trained.preprocessing.expected_shape
        return self.source.input_shape if isinstance(self.source, nn.Model) else None

    def preprocessing(self, survey: data.Survey, options: Options) -> data.Preprocessing:
        """Its geometry. The scaling is still to be fitted, unless a trained network brings its own."""
        resize: Any = options.resize
        space = None if options.size is None else per_axis("size", options.size, survey.rank)
        model = self.trained.model if self.trained else self.source
        if isinstance(model, nn.Model):
            fixed = model.input_shape
            if len(fixed) != len(survey.shape) or space not in (None, fixed[:-1]):
                wanted = survey.shape if space is None else (*space, fixed[-1])
                raise ShapeError(
                    f"{self.name} takes samples of shape {describe(fixed)}, not {describe(wanted)}"
                )
            if self.trained is None:
                return data.Preprocessing.choose(survey, space=fixed[:-1], channels=fixed[-1], resize=resize)
            return self.trained.preprocessing.adapted(survey, resize)
        longest = None
        if isinstance(model, zoo.Architecture) and survey.rank == 2:
            longest = model.longest_side
            if space is None and model.pads_digits and survey.shape[:-1] == _DIGIT:
                space = model.usual_input[:-1]
        return data.Preprocessing.choose(survey, space=space, resize=resize, longest=longest)

    def caveats(self, task: tasks.Task) -> list[str]:
        """What a user should know of going on from a model of their own."""
        if self.trained is None or self.is_pretrained:
            return []
        earlier, caveats = self.trained.task, []
        kept = set(task.positions_in(earlier).tolist())
        if lost := [str(name) for position, name in enumerate(earlier.names) if position not in kept]:
            caveats.append(
                f"the new model leaves behind these {earlier.plural} of {self.name}, "
                f"which the data lacks: {listed(lost)}"
            )
        if not len(self.seen):
            caveats.append(
                f"{self.name} has no record of its training samples; "
                "if any of them are held out now, the score is too high"
            )
        return caveats

    def build(self, shape: Shape, task: tasks.Task, seed: int) -> nn.Model:
        """A new model, which shares no variable with anything that the user holds."""
        if isinstance(self.source, Predictor):
            return with_head(self.source, task)
        given, outputs = self.source, task.output_shape[-1]
        if isinstance(given, zoo.Architecture):
            model = nn.Model(given.build(shape, outputs), shape, seed=seed)
        elif isinstance(given, TorchModule):
            model = given.build(shape, seed)
        else:
            model = given.copy() if isinstance(given, nn.Model) else nn.Model(given, shape, seed=seed)
        if not task.fits(model) or len(model.graph.outputs) > 1:
            raise ShapeError(
                f"the data has {counted(len(task.names), task.noun, task.plural)}, "
                f"so for {task.summary} the network must end in {counted(outputs, 'output')}, "
                f"but each sample's output has shape {describe(model.output_shape)}"
            )
        if activation := _final_activation(model.graph.outputs[0]):
            raise StriateError(f"the network ends in {activation}, but the task adds its own; leave it out")
        if not model.parameters:
            raise StriateError("the network has no trainable parameters")
        return model


def is_network_name(model: str | os.PathLike[str]) -> bool:
    """Whether this is meant as one of the zoo's names, and not as a path or a hub name."""
    is_word = isinstance(model, str) and model.replace("-", "_").isidentifier()
    return is_word and (model in zoo.NETWORKS or not Path(model).exists())


def _final_activation(output: Node) -> str | None:
    if getattr(output.op, "name", None) == "sigmoid":
        return "sigmoid"
    return "softmax" if _is_softmax(output) else None


def _is_softmax(node: Node) -> bool:
    """Whether the node is some value divided by its own sum, however that was spelled."""
    if getattr(node.op, "name", None) != "divide":
        return False
    powers, total = node.inputs
    while len(total.inputs) == 1 and not isinstance(total.op, Reduce):
        (total,) = total.inputs
    return isinstance(total.op, Reduce) and total.inputs[0] is powers
