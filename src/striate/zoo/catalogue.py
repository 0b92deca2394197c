"""The networks by name."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from striate import nn
from striate.errors import ShapeError, StriateError
from striate.graph import Shape, describe
from striate.zoo.classic import lenet5, lenet5_classic, mlp, neocognitron
from striate.zoo.modern import conv3d, convnet, fcn, inception
from striate.zoo.resnets import resnet18, resnet20, resnet50

Design: TypeAlias = Callable[[Shape, int], nn.Layer]

NETWORKS: dict[str, Design] = {
    "mlp": mlp,
    "neocognitron": neocognitron,
    "lenet5-classic": lenet5_classic,
    "lenet5": lenet5,
    "convnet": convnet,
    "inception": inception,
    "resnet20": resnet20,
    "resnet18": resnet18,
    "resnet50": resnet50,
    "fcn": fcn,
    "conv3d": conv3d,
}

_USUAL_INPUTS = {
    "resnet20": (32, 32, 3),
    "resnet18": (224, 224, 3),
    "resnet50": (224, 224, 3),
    "fcn": (256, 1),
    "conv3d": (28, 28, 28, 1),
}


def network(name: str, input_shape: Sequence[int], classes: int) -> nn.Layer:
    """The named network for samples of shape (*space, channels), with one logit for each class."""
    design, shape = _design(name), tuple(input_shape)
    if not 2 <= len(shape) <= 4 or min(shape) < 1:
        raise ShapeError(
            f"{name} takes samples of (*space, channels) with 1 to 3 axes of space, not {describe(shape)}"
        )
    if classes < 1:
        raise StriateError(f"{name} needs at least one class, not {classes}")
    return design(shape, classes)


def usual_input(name: str) -> Shape:
    """The shape of the samples that the named network is usually shown with."""
    _design(name)
    return _USUAL_INPUTS.get(name, (32, 32, 1))


def _design(name: str) -> Design:
    if name not in NETWORKS:
        raise StriateError(f"there is no network named {name!r}; choose from {', '.join(NETWORKS)}")
    return NETWORKS[name]
