"""Residual networks (He, Zhang, Ren and Sun, 2015). They take any size and rank as they are."""

from collections.abc import Callable

from striate import nn
from striate.graph import Shape
from striate.zoo.parts import conv_norm, head, unit


def resnet20(input_shape: Shape, classes: int) -> nn.Sequential:
    """ResNet-20 (He and others, 2015), for small images. It keeps their full size through the first stage."""
    return nn.Sequential(*unit(16), *_stages(_basic, 16, {16: 3, 32: 3, 64: 3}), *head(classes))


def resnet18(input_shape: Shape, classes: int) -> nn.Sequential:
    """ResNet-18 (He and others, 2015), for photos of about 224x224. `st.pretrained` has trained weights."""
    return nn.Sequential(*_stem(), *_stages(_basic, 64, {64: 2, 128: 2, 256: 2, 512: 2}), *head(classes))


def resnet50(input_shape: Shape, classes: int) -> nn.Sequential:
    """ResNet-50, of bottleneck blocks, for photos of about 224x224. `st.pretrained` has trained weights."""
    stages = _stages(_bottleneck, 64, {256: 3, 512: 4, 1024: 6, 2048: 3})
    return nn.Sequential(*_stem(), *stages, *head(classes))


def _stem() -> list[nn.Layer]:
    return [*unit(64, 7, stride=2), nn.MaxPool(3, stride=2, padding=1)]


def _basic(width: int, stride: int) -> nn.Layer:
    return nn.Sequential(*unit(width, 3, stride), *conv_norm(width, 3))


def _bottleneck(width: int, stride: int) -> nn.Layer:
    """The stride is on the 3x3 convolution, where published weights expect it."""
    return nn.Sequential(*unit(width // 4, 1), *unit(width // 4, 3, stride), *conv_norm(width, 1))


def _stages(body: Callable[[int, int], nn.Layer], channels: int, depths: dict[int, int]) -> list[nn.Layer]:
    """So many blocks of each width. Every stage but the first opens by halving the space."""
    layers: list[nn.Layer] = []
    for stage, (width, depth) in enumerate(depths.items()):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            shortcut = None if width == channels else nn.Sequential(*conv_norm(width, 1, stride))
            layers += [nn.Residual(body(width, stride), shortcut=shortcut), nn.ReLU()]
            channels = width
    return layers
