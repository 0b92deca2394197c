"""Layers that change a value's shape and have no variables."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from striate import functional
from striate.functional.options import Padding, PerAxis, sliding_window, spatial
from striate.graph import Node
from striate.graph.recording import recorded
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class _Pool(Layer):
    size: PerAxis
    _: KW_ONLY
    stride: PerAxis | None = None
    padding: Padding = 0
    ceil_mode: bool = False
    dilation: PerAxis = 1

    def _options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(_Pool)}


class MaxPool(_Pool):
    """Takes the largest value in each window of this `size`. By default the stride is the size.

    The options are those of `st.max_pool`.
    """

    def forward(self, x: Node) -> Node:
        return functional.max_pool(x, **self._options())


@dataclass(frozen=True, eq=False, kw_only=True)
class AvgPool(_Pool):
    """Takes the mean of each window of this `size`. By default the stride is the size.

    The options are those of `st.avg_pool`.
    """

    count_include_pad: bool = True

    def forward(self, x: Node) -> Node:
        return functional.avg_pool(x, **self._options(), count_include_pad=self.count_include_pad)


@dataclass(frozen=True, eq=False, kw_only=True)
class GlobalAvgPool(Layer):
    """Takes each channel's mean: `(batch, *space, channels)` becomes `(batch, channels)`.

    With `keepdims`, the spatial axes stay, with a length of 1.
    """

    keepdims: bool = False

    def forward(self, x: Node) -> Node:
        return functional.global_avg_pool(x, keepdims=self.keepdims)


@dataclass(frozen=True, eq=False, kw_only=True)
class GlobalMaxPool(Layer):
    """Takes each channel's largest value: `(batch, *space, channels)` becomes `(batch, channels)`.

    With `keepdims`, the spatial axes stay, with a length of 1.
    """

    keepdims: bool = False

    def forward(self, x: Node) -> Node:
        return functional.global_max_pool(x, keepdims=self.keepdims)


@dataclass(frozen=True, eq=False)
class Upsample(Layer):
    """Enlarges each spatial axis by the whole factor `scale`. `mode` is "nearest" or "linear"."""

    scale: PerAxis = 2
    _: KW_ONLY
    mode: str = "nearest"

    def forward(self, x: Node) -> Node:
        return functional.upsample(x, self.scale, mode=self.mode)


@dataclass(frozen=True, eq=False)
class Pad(Layer):
    """Pads the spatial axes of `(batch, *space, channels)`.

    Args:
        padding: A number for every side, or for each spatial axis a number or a `(before, after)` pair.
        mode: "zeros", "reflect", "replicate" or "circular".
    """

    padding: int | Sequence[int | Sequence[int]]
    _: KW_ONLY
    mode: str = "zeros"

    def forward(self, x: Node) -> Node:
        return pad_space(x, self.padding, self.mode)


@recorded
def pad_space(x: Node, padding: Padding, mode: str) -> Node:
    widths = sliding_window(spatial(x).shape[1:-1], 1, 1, 1, padding).padding
    return functional.pad(x, ((0, 0), *widths, (0, 0)), mode)


@dataclass(frozen=True, eq=False, kw_only=True)
class Flatten(Layer):
    """Makes one vector of each sample: `(batch, *space, channels)` becomes `(batch, features)`.

    The channels vary fastest. `channels_first=True` gives PyTorch's order, in which they vary slowest.
    """

    channels_first: bool = False

    def forward(self, x: Node) -> Node:
        if self.channels_first and x.ndim > 2:
            x = x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))
        return x.reshape(x.shape[0], math.prod(x.shape[1:]))


@dataclass(frozen=True, eq=False)
class Reshape(Layer):
    """Gives each sample this shape, in which one length may be -1."""

    shape: Sequence[int]

    def forward(self, x: Node) -> Node:
        return x.reshape(x.shape[0], *self.shape)
