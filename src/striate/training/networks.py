"""Where a run's network comes from: a name, a user's layers, or weights that were trained before."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from striate import data, interop, nn, zoo
from striate.errors import ShapeError, StriateError
from striate.functional.options import per_axis
from striate.graph import Array, Node, Reduce, Shape, describe
from striate.training.options import Options
from striate.training.predictor import Predictor, open_model
from striate.training.transfer import with_classes

PHOTO_NETWORK = "timm/resnet18.a1_in1k"
_SMALLEST_PHOTO = 96
_NETWORK_BY_RANK = {1: "fcn", 2: "convnet", 3: "conv3d"}
_LONGEST_SIDES = {"resnet18": 224, "resnet50": 224}  # of images; other networks take the default


def is_photo(shape: Shape) -> bool:
    return len(shape) == 3 and shape[-1] == 3 and min(shape[:2]) >= _SMALLEST_PHOTO


@dataclass(frozen=True, eq=False)
class Origin:
    name: str  # never a path, since the report shows it
    network: str | nn.Layer | Predictor
    is_pretrained: bool = False

    @classmethod
    def of(cls, options: Options) -> "Origin | None":
        """What the `model` option names, if anything."""
        given = options.model
        if given is None:
            return None
        if isinstance(given, nn.Layer):
            return cls("custom network", given)
        if not isinstance(given, str | os.PathLike):
            raise StriateError(f"model must be a name, a path, a layer or a Model, not {given!r}")
        if is_network_name(given):
            zoo.usual_input(str(given))  # refuses an unknown name before any data is read
            return cls(str(given), str(given))
        name = Path(given).resolve().name if Path(given).exists() else str(given)
        return cls(name, open_model(given, options.size), interop.is_pretrained(given))

    @classmethod
    def default(cls, survey: data.Survey, options: Options) -> "Origin":
        if not is_photo(survey.shape) or survey.units == "raw":
            return cls(_NETWORK_BY_RANK[survey.rank], _NETWORK_BY_RANK[survey.rank])
        try:
            return cls(PHOTO_NETWORK, open_model(PHOTO_NETWORK, options.size), is_pretrained=True)
        except StriateError as error:
            raise StriateError(f"{error}. To train from scratch instead, choose the model convnet") from None

    @property
    def trained(self) -> Predictor | None:
        return self.network if isinstance(self.network, Predictor) else None

    @property
    def expected_shape(self) -> Shape | None:
        if self.trained:
            return self.trained.preprocessing.expected_shape
        return self.network.input_shape if isinstance(self.network, nn.Model) else None

    def preprocessing(self, survey: data.Survey, options: Options) -> data.Preprocessing:
        """A trained network keeps its scaling. Any other's is still to be fitted."""
        resize: Any = options.resize
        space = None if options.size is None else per_axis("size", options.size, survey.rank)
        model = self.trained.model if self.trained else self.network
        if isinstance(model, nn.Model):
            fixed = model.input_shape
            if len(fixed) != len(survey.shape) or space not in (None, fixed[:-1]):
                wanted = survey.shape if space is None else (*space, fixed[-1])
                raise ShapeError(
                    f"{self.name} takes samples of shape {describe(fixed)}, not {describe(wanted)}"
                )
            if self.trained is None:
                return data.Preprocessing.choose(
                    survey, space=fixed[:-1], channels=fixed[-1], resize=resize or "stretch"
                )
            own = self.trained.preprocessing
            if resize is None and own.resize != "crop":
                return own
            # ImageNet's centre crop would hide whatever lies near the edges of a user's photos.
            return replace(own, resize=resize or "stretch", crop_fraction=1.0)
        if space is None and self.name.startswith("lenet5") and survey.shape[:-1] == (28, 28):
            space = (32, 32)  # as LeCun padded them
        longest = _LONGEST_SIDES.get(self.name) if survey.rank == 2 else None
        return data.Preprocessing.choose(survey, space=space, resize=resize or "stretch", longest=longest)

    def build(self, shape: Shape, classes: Array, seed: int) -> nn.Model:
        """A new model, which shares no variable with anything that the user holds."""
        if isinstance(self.network, Predictor):
            return with_classes(self.network, classes)
        if isinstance(self.network, str):
            return nn.Model(zoo.network(self.network, shape, len(classes)), shape, seed=seed)
        given = self.network
        model = given.copy() if isinstance(given, nn.Model) else nn.Model(given, shape, seed=seed)
        if model.output_shape != classes.shape or len(model.graph.outputs) > 1:
            raise ShapeError(
                f"the data has {len(classes)} classes, so the network must end in {len(classes)} logits, "
                f"but each sample's output has shape {describe(model.output_shape)}"
            )
        if _is_softmax(model.graph.outputs[0]):
            raise StriateError("the network ends in softmax, but must give logits; leave the softmax out")
        if not model.parameters:
            raise StriateError("the network has no trainable parameters")
        return model


def is_network_name(model: str | os.PathLike[str]) -> bool:
    """Whether this is meant as one of the zoo's names, and not as a path or a hub name."""
    is_word = isinstance(model, str) and model.replace("-", "_").isidentifier()
    return is_word and (model in zoo.NETWORKS or not Path(model).exists())


def _is_softmax(node: Node) -> bool:
    """Whether the node is some value divided by its own sum, however that was spelled."""
    if getattr(node.op, "name", None) != "divide":
        return False
    powers, total = node.inputs
    while len(total.inputs) == 1 and not isinstance(total.op, Reduce):
        (total,) = total.inputs
    return isinstance(total.op, Reduce) and total.inputs[0] is powers
