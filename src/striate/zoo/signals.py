"""Networks for signals."""

import math

from striate import nn
from striate.functional import concatenate
from striate.graph import Node, Shape
from striate.zoo.parts import head, require_rank, unit

_FILTER_LENGTH, _FILTER_STEP = 129, 32  # 8 ms and 2 ms at 16 kHz
_LONGEST_MAP = 32  # steps; pooling goes on until a map is no longer
_DERIVATIVE_STAGES = (32, 7), (32, 5), (64, 3)  # filters and window; each stage halves the length
_WEIGHT_OF_PLACES = 2  # the whole map's size against its mean's; with more, a small set is learned by heart


def fcn(input_shape: Shape, classes: int) -> nn.Sequential:
    """The fully convolutional network for signals (Wang, Yan and Oates, 2016), with odd windows."""
    return nn.Sequential(*unit(128, 7), *unit(256, 5), *unit(128, 3), *head(classes))


def waveform(input_shape: Shape, classes: int) -> nn.Sequential:
    """For long signals: a bank of long filters finds the frequencies, and pooling then shortens them fast.

    It follows M5 (Dai, Dai, Qu, Li and Das, 2016). A step costs about a thousandth of fcn's.
    """
    require_rank("waveform", input_shape, "length")
    layers = unit(32, _FILTER_LENGTH, stride=_FILTER_STEP)
    length, width = input_shape[0] // _FILTER_STEP, 32
    while length > _LONGEST_MAP:
        layers += [nn.AvgPool(4), *unit(width)]
        length, width = length // 4, min(2 * width, 128)
    return nn.Sequential(*layers, *head(classes))


def derivatives(input_shape: Shape, classes: int) -> nn.Sequential:
    """A network for regression on signals, which sees each channel's slope and curvature beside its value.

    Only those inputs get batch norm, whose noise would blur the predicted number. The last layer reads each
    map's mean, for features that may be anywhere, and the whole map, for features that have their place, as a
    peak in a spectrum does.
    """
    require_rank("derivatives", input_shape, "length")
    layers: list[nn.Layer] = [nn.Lambda(_with_derivatives), nn.BatchNorm()]
    for width, size in _DERIVATIVE_STAGES:
        layers += [nn.Conv(width, size, padding=size // 2), nn.GELU(), nn.AvgPool(2, ceil_mode=True)]
    positions = math.ceil(input_shape[0] / 2 ** len(_DERIVATIVE_STAGES))
    weight = _WEIGHT_OF_PLACES / math.sqrt(positions)
    read_out = nn.Branches(nn.GlobalAvgPool(), nn.Sequential(nn.Flatten(), lambda maps: maps * weight))
    return nn.Sequential(*layers, read_out, nn.Dense(classes, init=nn.zeros))


def _with_derivatives(x: Node) -> Node:
    slope = _central_difference(x)
    return concatenate([x, slope, _central_difference(slope)], axis=-1)


def _central_difference(x: Node) -> Node:
    extended = concatenate([x[:, :1], x, x[:, -1:]], axis=1)
    return extended[:, 2:] - extended[:, :-2]
