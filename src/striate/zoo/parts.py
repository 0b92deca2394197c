"""The pieces that several networks share. None knows its rank or its input's channels."""

from collections.abc import Iterator

from striate import nn
from striate.errors import ShapeError
from striate.graph import Shape, describe

_FIRST_WIDTH = 16
_FEWEST_STAGES = 2
_LONGEST_LAST_MAP = 8  # stages are added until no axis is longer
_SHORTEST_POOLED = 4


def conv_norm(filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Layer]:
    """A padded convolution and batch norm, whose shift takes the place of a bias."""
    return [
        nn.Conv(filters, size, stride=stride, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm(),
    ]


def unit(filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Layer]:
    """Convolution, batch norm and ReLU."""
    return [*conv_norm(filters, size, stride, groups), nn.ReLU()]


def head(classes: int) -> list[nn.Layer]:
    """Logits from each channel's mean, so that the weights do not depend on the input's size."""
    return [nn.GlobalAvgPool(), nn.Dense(classes)]


def halvings(input_shape: Shape, widest: int = 128) -> Iterator[tuple[int, nn.Layer]]:
    """The width and the max pool of each stage of a network, with more stages for a larger input.

    Each stage is twice as wide as the last. An axis that is already short, such as a clip's time, is not
    pooled.
    """
    space, stage = input_shape[:-1], 0
    while stage < _FEWEST_STAGES or max(space) > _LONGEST_LAST_MAP:
        window = tuple(2 if length >= _SHORTEST_POOLED else 1 for length in space)
        yield min(_FIRST_WIDTH * 2**stage, widest), nn.MaxPool(window)
        space = tuple(length // size for length, size in zip(space, window, strict=True))
        stage += 1


def require_rank(name: str, input_shape: Shape, *axes: str) -> None:
    if len(input_shape) != len(axes) + 1:
        raise ShapeError(
            f"{name} takes samples of shape ({', '.join(axes)}, channels), not {describe(input_shape)}; "
            "convnet takes signals, images and volumes alike"
        )
