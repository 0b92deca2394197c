"""The pieces that several networks share. None knows its rank or its input's channels."""

from collections.abc import Iterator

from striate import nn
from striate.errors import ShapeError
from striate.graph import Shape, describe


def conv_norm(filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Layer]:
    """A padded convolution and batch norm, whose shift takes the place of a bias."""
    return [
        nn.Conv(filters, size, stride=stride, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm(),
    ]


def unit(filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Layer]:
    return [*conv_norm(filters, size, stride, groups), nn.ReLU()]


def head(classes: int) -> list[nn.Layer]:
    """Logits from each channel's mean, so that the weights do not depend on the input's size."""
    return [nn.GlobalAvgPool(), nn.Dense(classes)]


def halvings(input_shape: Shape, widest: int = 128) -> Iterator[tuple[int, nn.Layer]]:
    """A width and a max pool for each stage of a network: two stages, and more while an axis passes 8.

    Widths double from 16. An axis that is already short, such as a clip's time, is left alone.
    """
    space, stage = input_shape[:-1], 0
    while stage < 2 or max(space) > 8:
        window = tuple(2 if length >= 4 else 1 for length in space)
        yield min(16 << stage, widest), nn.MaxPool(window)
        space, stage = tuple(length // size for length, size in zip(space, window, strict=True)), stage + 1


def require_rank(name: str, input_shape: Shape, *axes: str) -> None:
    if len(input_shape) != len(axes) + 1:
        raise ShapeError(
            f"{name} takes samples of shape ({', '.join(axes)}, channels), not {describe(input_shape)}; "
            "convnet takes signals, images and volumes alike"
        )
