"""The networks by name, each with all that Striate knows about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from striate import nn
from striate.errors import ShapeError, StriateError
from striate.graph import Shape, describe
from striate.nn.network import Tap
from striate.zoo.airbench import airbench, airbench_wide
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.counting import FilterBank, filter_bank
from striate.zoo.modern import conv3d, convnet, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50
from striate.zoo.signals import derivatives, fcn, waveform
from striate.zoo.sound import SoundFeatures, log_mel
from striate.zoo.unets import unet


class Defaults(NamedTuple):
    """The training settings that suit a network.

    A small data set gets more than `epochs` epochs, up to `most_epochs`, so as to make `steps` optimiser
    steps. `lr` is the peak learning rate. The optimiser "muon" brings all of airbench's recipe with it.
    """

    epochs: int = 12
    batch_size: int = 64
    lr: float = 3e-3
    weight_decay: float = 0.05
    steps: int = 1000
    most_epochs: int = 100
    optimizer: Literal["adamw", "muon"] = "adamw"


@dataclass(frozen=True)
class Architecture:
    """What Striate knows about one named network. `NETWORKS` holds these by name.

    Args:
        build: Makes the layers from a sample's shape and the number of outputs.
        defaults: Its training settings.
        usual_input: The sample shape that it is usually shown with, and likewise `usual_classes`.
        longest_side: That of the largest images that it takes unshrunk, if it is not the usual limit.
        pads_digits: Whether 28x28 images are padded to `usual_input`.
        is_bank: Whether its filters are fixed, so that only a linear read-out is fitted.
    """

    build: Callable[[Shape, int], nn.Layer]
    defaults: Defaults = field(default_factory=Defaults)
    usual_input: Shape = (32, 32, 1)
    usual_classes: int = 10
    longest_side: int | None = None
    pads_digits: bool = False
    is_bank: bool = False


def _imagenet(build: Callable[[Shape, int], nn.Layer]) -> Architecture:
    return Architecture(build, usual_input=(224, 224, 3), usual_classes=1000, longest_side=224)


NETWORKS = {
    "mlp": Architecture(mlp),
    "neocognitron": Architecture(neocognitron, Defaults(epochs=6, batch_size=128, lr=1e-2)),
    "lenet5-classic": Architecture(lenet5_classic, Defaults(epochs=20, lr=5e-3), pads_digits=True),
    "lenet5": Architecture(lenet5, Defaults(epochs=20, lr=5e-3), pads_digits=True),
    "convnet": Architecture(convnet, Defaults(epochs=8, batch_size=128, lr=5e-3)),
    "airbench": Architecture(airbench, Defaults(batch_size=256, optimizer="muon"), (32, 32, 3)),
    "airbench-wide": Architecture(airbench_wide, Defaults(batch_size=512, optimizer="muon"), (32, 32, 3)),
    "inception": Architecture(inception, Defaults(epochs=8, batch_size=128, lr=1e-2)),
    "resnet20": Architecture(resnet20, Defaults(epochs=8, batch_size=128, lr=1e-2), (32, 32, 3)),
    "resnet18": _imagenet(resnet18),
    "resnet50": _imagenet(resnet50),
    "filterbank": Architecture(filter_bank, usual_input=(256, 1), is_bank=True),
    "logmel": Architecture(log_mel, usual_input=(16000, 1), is_bank=True),
    "fcn": Architecture(fcn, Defaults(epochs=20, batch_size=32, steps=1500, most_epochs=200), (256, 1)),
    "derivatives": Architecture(
        derivatives, Defaults(epochs=20, batch_size=32, steps=1500, most_epochs=200), (256, 1), 1
    ),
    "waveform": Architecture(
        waveform, Defaults(epochs=20, batch_size=32, lr=1e-2, steps=300, most_epochs=40), (16000, 1)
    ),
    "conv3d": Architecture(conv3d, Defaults(batch_size=32, steps=400, most_epochs=60), (28, 28, 28, 1)),
}
DENSE_NETWORKS = {"unet": Architecture(unet, usual_input=(128, 128, 3), usual_classes=2)}  # logits a pixel


def architecture(name: str) -> Architecture:
    """The record of the network with this name, such as "resnet20"."""
    if name in DENSE_NETWORKS:
        return DENSE_NETWORKS[name]
    if name not in NETWORKS:
        raise StriateError(
            f"there is no network named {name!r}; choose from {', '.join(NETWORKS | DENSE_NETWORKS)}"
        )
    return NETWORKS[name]


def network(name: str, input_shape: Sequence[int], classes: int) -> nn.Layer:
    """The named network for samples of shape `(*space, channels)`, with one logit for each class."""
    build, shape = architecture(name).build, tuple(input_shape)
    if not 2 <= len(shape) <= 4 or min(shape) < 1:
        raise ShapeError(
            f"{name} takes samples of (*space, channels) with 1 to 3 axes of space, not {describe(shape)}"
        )
    if classes < 1:
        raise StriateError(f"{name} needs at least one class, not {classes}")
    return build(shape, classes)


def usual_input(name: str) -> Shape:
    """The shape of the samples that the named network is usually shown with."""
    return architecture(name).usual_input


def has_bank(model: nn.Model) -> bool:
    """Whether the model has a fixed feature extractor: a `FilterBank` or `SoundFeatures`."""
    return any(tap.kind in (FilterBank.__name__, SoundFeatures.__name__) for tap in model.layers.values())


def stages(model: nn.Model) -> list[str]:
    """The path of the last layer at each resolution, finest first: where `Model.until` can cut a backbone."""
    layers = model.layers
    # A cut inside a block, such as a residual one, would leave out a branch.
    blocks = [path for path, tap in layers.items() if tap.kind not in ("Sequential", "Model")]
    layers = _outside(layers, blocks)
    layers = _outside(layers, [path for path in layers if _shrinks_at_most_once(path, layers)])
    maps = {path: tap.output for path, tap in layers.items() if tap.output.ndim == len(model.input_shape) + 1}
    last_at = {output.shape[1:-1]: path for path, output in maps.items()}
    return list(last_at.values())


def _outside(layers: dict[str, Tap], blocks: list[str]) -> dict[str, Tap]:
    """The layers that are not inside any of these blocks."""
    openings = tuple(block + mark for block in blocks for mark in ".[")
    return {path: tap for path, tap in layers.items() if not path.startswith(openings)}


def _shrinks_at_most_once(series: str, layers: dict[str, Tap]) -> bool:
    """Whether this container changes the resolution at most once.

    It then belongs to the stage that it ends in, though its first layers may still be finer.
    """
    places = [place for place, path in enumerate(layers) if path.startswith((f"{series}.", f"{series}["))]
    if not places or places[0] == 0:
        return False
    with_input = list(layers.values())[places[0] - 1 : places[-1] + 1]
    return len({tap.output.shape[1:-1] for tap in with_input}) <= 2
