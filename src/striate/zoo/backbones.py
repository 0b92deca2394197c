"""The pretrained networks that Striate chooses among, and the feature maps of any network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from striate import nn
from striate.errors import StriateError
from striate.graph import Node
from striate.text import listed
from striate.zoo.catalogue import stages

_USUAL_PIXELS = 224 * 224


class Stage(NamedTuple):
    """The last layer of a network at one resolution."""

    path: str
    channels: int


@dataclass(frozen=True, eq=False)
class Backbone:
    """What Striate knows about one pretrained network. `BACKBONES` holds these by name.

    Args:
        hub_name: Its name on the Hugging Face hub.
        stages: By stride, the path and the channels of the last layer at that resolution.
        gflops: The work of a forward pass on one 224x224 picture. A multiply-add counts as two.
        unfrozen_lr: AdamW's peak learning rate for fine-tuning all of it, in small batches.
        licence: That of the weights, as their page on the hub states it.
    """

    hub_name: str
    stages: Mapping[int, Stage]
    gflops: float
    unfrozen_lr: float
    licence: str = "Apache-2.0"

    def cost(self, pixels: int) -> float:
        """The GFLOP of one picture of so many pixels."""
        return self.gflops * pixels / _USUAL_PIXELS


def _by_stride(positions: Sequence[int], widths: Sequence[int]) -> dict[int, Stage]:
    found = zip((4, 8, 16, 32), positions, widths, strict=True)
    return {stride: Stage(f"net.backbone[{position}]", width) for stride, position, width in found}


BACKBONES = {
    "efficientnet_b0": Backbone(
        "timm/efficientnet_b0.ra_in1k", _by_stride((5, 7, 13, 18), (24, 40, 112, 320)), 0.77, 2e-4
    ),
    "resnet18": Backbone(
        "timm/resnet18.a1_in1k", _by_stride((7, 11, 15, 19), (64, 128, 256, 512)), 3.6, 2e-4
    ),
    "resnet50": Backbone(
        "timm/resnet50.a1_in1k", _by_stride((9, 17, 29, 35), (256, 512, 1024, 2048)), 8.2, 2e-4
    ),
    "convnext_tiny": Backbone(
        "timm/convnext_tiny.in12k_ft_in1k", _by_stride((1, 2, 3, 4), (96, 192, 384, 768)), 8.9, 1e-4
    ),
}


def backbone_of(model: nn.Model) -> Backbone | None:
    """The entry of `BACKBONES` with the model's architecture, whatever its weights and head; or None."""
    widths = {path: tap.output.plain_shape[-1] for path, tap in model.layers.items() if tap.output.ndim == 4}
    for backbone in BACKBONES.values():
        if all(widths.get(path) == channels for path, channels in backbone.stages.values()):
            return backbone
    return None


def stages_by_stride(model: nn.Model) -> dict[int, Stage]:
    """The path and the channels of an image model's last layer at each resolution, by its stride.

    For a network that is not in `BACKBONES`, each stride is rounded to the nearest power of two.
    """
    if backbone := backbone_of(model):
        return dict(backbone.stages)
    found, layers = {}, model.layers
    for path in stages(model):
        *_, width, channels = layers[path].output.plain_shape
        strides = [2**power for power in range(model.input_shape[-2].bit_length() + 1)]
        nearest = min(strides, key=lambda stride: abs(width * stride / model.input_shape[-2] - 1))
        found[nearest] = Stage(path, channels)
    return found


class FeatureMaps(nn.Layer):
    """A layer that gives a model's feature maps at these strides, as a tuple: the encoder of a U-Net, say.

    It takes any image size, and leaves out the deeper layers. `channels` holds each map's channels. Like any
    model that is used as a layer, it starts from a copy of the weights. Called with `training=False`, it
    keeps batch norm's statistics while the model around it trains.
    """

    def __init__(self, model: nn.Model, strides: Sequence[int] = (4, 8, 16, 32)) -> None:
        found = stages_by_stride(model)
        if missing := [str(stride) for stride in strides if stride not in found]:
            present = listed([str(stride) for stride in found])
            raise StriateError(f"the network has no maps at stride {listed(missing)}, only at {present}")
        self.paths = tuple(found[stride].path for stride in strides)
        self.channels = tuple(found[stride].channels for stride in strides)
        self.body = model.until(found[max(strides)].path)

    def forward(self, x: Node) -> tuple[Node, ...]:
        return tuple(self.body.activations(x, layers=self.paths).values())
