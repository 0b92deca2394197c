"""Small networks with batch norm. Those that pool add a stage each time that the input's size doubles."""

from striate import nn
from striate.graph import Shape
from striate.zoo.parts import halvings, head, require_rank, unit


def convnet(input_shape: Shape, classes: int) -> nn.Sequential:
    """A small VGG-like network: pairs of 3x3 convolutions with batch norm, between max pools.

    It takes signals, images or volumes. The dense layer sees the whole last map, and so where things are.
    """
    layers: list[nn.Layer] = []
    for width, pool in halvings(input_shape):
        layers += [*unit(width), *unit(width), pool]
    return nn.Sequential(*layers, *unit(2 * width), nn.Flatten(), nn.Dropout(0.2), nn.Dense(classes))


def inception(input_shape: Shape, classes: int) -> nn.Sequential:
    """A small network of GoogLeNet's modules (Szegedy and others, 2014)."""
    layers = unit(32)
    for width, pool in halvings(input_shape, widest=64):
        layers += [pool, _inception_module(width), _inception_module(width)]
    return nn.Sequential(*layers, *head(classes))


def _inception_module(width: int) -> nn.Layer:
    """Four window sizes side by side. 1x1 convolutions cut the channels before the costly ones."""
    return nn.Branches(
        nn.Sequential(*unit(width, 1)),
        nn.Sequential(*unit(width, 1), *unit(2 * width, 3)),
        nn.Sequential(*unit(width, 1), *unit(width, 5)),
        nn.Sequential(nn.MaxPool(3, stride=1, padding=1), *unit(width, 1)),
    )


def conv3d(input_shape: Shape, classes: int) -> nn.Sequential:
    """A small network for volumes and clips, `(depth, height, width, channels)`, of 3x3x3 convolutions."""
    require_rank("conv3d", input_shape, "depth or frames", "height", "width")
    layers: list[nn.Layer] = []
    for width, pool in halvings(input_shape):
        layers += [*unit(width), pool]
    return nn.Sequential(*layers, *unit(2 * width), *head(classes))
