"""The layers that have variables."""

import math
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

from striate import ops
from striate.errors import ShapeError, StriateError
from striate.functional import conv, conv_transpose
from striate.functional.options import Padding, PerAxis, per_axis, spatial, whole_number
from striate.graph import FLOAT, INT, Node, Shape, cast, describe
from striate.nn.building import in_layers_mode
from striate.nn.initializers import Initializer, he_uniform, lecun_uniform, ones, uniform, zeros
from striate.nn.layer import Layer


def _with_bias(layer: Layer, y: Node) -> Node:
    return y + layer.parameter("bias", y.shape[-1:], init=zeros)


def _grouped(channels: int, filters: int, groups: int) -> tuple[int, int]:
    """The channels and the filters of one group."""
    if channels % whole_number("groups", groups) or whole_number("filters", filters) % groups:
        raise ShapeError(
            f"groups={groups} must divide both the {channels} channels and the {filters} filters"
        )
    return channels // groups, filters // groups


@dataclass(frozen=True, eq=False)
class Conv(Layer):
    """Convolution over one, two or three spatial axes.

    `(batch, *space, channels)` becomes `(batch, *new_space, filters)`. The weight is
    `(*size, channels // groups, filters)`. The size, stride and dilation are each one number, or one for each
    spatial axis.

    Args:
        filters: The number of output channels.
        size: The kernel size.
        stride: The step between neighbouring windows.
        padding: "valid" for none; "same" for an output of `ceil(length / stride)`; "causal", which pads the
            first spatial axis only at its start; a number for every side; or for each spatial axis a number
            or a `(before, after)` pair.
        padding_mode: What the padding holds: "zeros", "reflect", "replicate" or "circular".
        dilation: The spacing of the inputs within a window.
        groups: Splits the channels and the filters into this many groups, each convolved by itself. As many
            groups as channels make a depthwise convolution.
        bias: Whether to add a learned bias, which starts at zero.
        init: The weight's first value: a number, an array, or an initialiser such as `he_uniform`.
    """

    filters: int
    size: PerAxis
    _: KW_ONLY
    stride: PerAxis = 1
    padding: Padding = "valid"
    padding_mode: str = "zeros"
    dilation: PerAxis = 1
    groups: int = 1
    bias: bool = True
    init: Initializer = field(default=he_uniform, repr=False)

    def forward(self, x: Node) -> Node:
        size = per_axis("size", self.size, spatial(x).ndim - 2)
        channels, _ = _grouped(_channels(x), self.filters, self.groups)
        y = conv(
            x,
            self.parameter("weight", (*size, channels, self.filters), init=self.init),
            stride=self.stride,
            padding=self.padding,
            padding_mode=self.padding_mode,
            dilation=self.dilation,
            groups=self.groups,
        )
        return _with_bias(self, y) if self.bias else y


@dataclass(frozen=True, eq=False)
class ConvTranspose(Layer):
    """Transposed convolution, which enlarges the spatial axes by about the stride.

    With `padding="same"`, each length is multiplied by exactly its stride; `st.conv_transpose` gives the rule
    for other paddings. `output_padding` adds to the end of each axis of the result. The other arguments are
    those of `Conv`. The weight is `(*size, filters // groups, channels)`, and starts by He's rule unless
    `init` is given.
    """

    filters: int
    size: PerAxis
    _: KW_ONLY
    stride: PerAxis = 1
    padding: Padding = "valid"
    output_padding: PerAxis = 0
    dilation: PerAxis = 1
    groups: int = 1
    bias: bool = True
    init: "Initializer | None" = field(default=None, repr=False)

    def forward(self, x: Node) -> Node:
        rank = spatial(x).ndim - 2
        size, stride = per_axis("size", self.size, rank), per_axis("stride", self.stride, rank)
        channels, filters = _grouped(_channels(x), self.filters, self.groups)
        inputs = channels * max(1, math.prod(size) / math.prod(stride))  # that reach one output, on average
        init = partial(uniform, variance=2 / inputs) if self.init is None else self.init
        y = conv_transpose(
            x,
            self.parameter("weight", (*size, filters, x.shape[-1]), init=init),
            stride=stride,
            padding=self.padding,
            output_padding=self.output_padding,
            dilation=self.dilation,
            groups=self.groups,
        )
        return _with_bias(self, y) if self.bias else y


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """A fully connected (linear) layer on the last axis: `x @ weight + bias`.

    `(batch, ..., channels)` becomes `(batch, ..., units)`, and the weight is `(channels, units)`. `bias` and
    `init` are as in `Conv`.
    """

    units: int
    _: KW_ONLY
    bias: bool = True
    init: Initializer = field(default=lecun_uniform, repr=False)

    def forward(self, x: Node) -> Node:
        shape = _channels(x), whole_number("units", self.units)
        y = cast(x, FLOAT) @ self.parameter("weight", shape, init=self.init)
        return _with_bias(self, y) if self.bias else y


def _channels(x: Node) -> int:
    if x.ndim < 2:
        raise ShapeError(f"expected (batch, ..., channels), not {describe(x.shape)}")
    return int(x.shape[-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchNorm(Layer):
    """Batch normalisation of each channel of `(batch, ..., channels)`, with a learned scale and shift.

    Training uses the batch's mean and variance, and evaluation uses their running averages. While the scale
    and the shift are both frozen, the running averages serve in training too, and stay as they are.

    Args:
        momentum: The fraction of the running averages that each batch replaces, as in PyTorch.
        eps: Added to the variance.
        scale_init: The scale's first value. Zero makes a residual block start as the identity.
    """

    momentum: float = 0.1
    eps: float = 1e-5
    scale_init: Initializer = field(default=ones, repr=False)

    def __post_init__(self) -> None:
        if not (0 <= self.momentum <= 1 and self.eps >= 0):
            raise StriateError(f"{self} needs a momentum from 0 to 1, and an eps that is not negative")

    def forward(self, x: Node) -> Node:
        shape = (_channels(x),)
        vectors = (
            self.parameter("scale", shape, init=self.scale_init),
            self.parameter("shift", shape, init=zeros),
            self.parameter("mean", shape, init=zeros, trainable=False),
            self.parameter("variance", shape, init=ones, trainable=False),
        )
        op = ops.BatchNorm(float(self.momentum), float(self.eps))
        return in_layers_mode(op(cast(x, FLOAT), *(vector.traced() for vector in vectors)))


@dataclass(frozen=True, eq=False)
class Dropout(Layer):
    """In training, zeroes each value with the probability `rate`, and scales the rest to keep the mean.

    In evaluation it does nothing. Its random numbers follow the model's seed.
    """

    rate: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.rate < 1:
            raise StriateError(f"a dropout rate must be at least 0 and below 1, not {self.rate}")

    def forward(self, x: Node) -> Node:
        if self.rate == 0:
            return x
        counter = self.parameter("counter", (), init=_random_count, trainable=False, dtype=INT)
        return in_layers_mode(ops.Dropout(float(self.rate))(cast(x, FLOAT), counter.traced()))


def _random_count(shape: Shape, random: Any) -> Any:
    return random.integers(2**62, size=shape)
