"""Layers that change the size of space by resampling or rearranging it. They have no variables."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from striate import functional
from striate.functional.options import Padding, PerAxis
from striate.graph import Node
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class Resize(Layer):
    """Resizes to a size, or by a scale. `mode` is "nearest", "linear" or "cubic"."""

    size: PerAxis | None = None
    mode: str = "linear"
    _: KW_ONLY
    scale: float | Sequence[float] | None = None
    antialias: bool = False
    coordinates: str = "half_pixel"

    def forward(self, x: Node) -> Node:
        return functional.resize(x, **vars(self))


@dataclass(frozen=True, eq=False)
class AdaptiveAvgPool(Layer):
    """The means of a grid of windows that gives this size from any input."""

    size: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.adaptive_avg_pool(x, self.size)


@dataclass(frozen=True, eq=False)
class AdaptiveMaxPool(Layer):
    """The largest values of a grid of windows that gives this size from any input."""

    size: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.adaptive_max_pool(x, self.size)


@dataclass(frozen=True, eq=False)
class PixelShuffle(Layer):
    """Stretches each axis of space by a whole factor, and fills each block from the channels."""

    factor: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.pixel_shuffle(x, self.factor)


@dataclass(frozen=True, eq=False)
class PixelUnshuffle(Layer):
    """Turns each block of cells into channels."""

    factor: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.pixel_unshuffle(x, self.factor)


@dataclass(frozen=True, eq=False)
class Spectrogram(Layer):
    """(batch, steps, channels) -> (batch, frames, frequencies, channels), which image layers can take."""

    size: int
    hop: int | None = None
    _: KW_ONLY
    window: str = "hann"
    power: int = 2
    padding: Padding = "valid"
    padding_mode: str = "zeros"

    def forward(self, x: Node) -> Node:
        return functional.spectrogram(x, **vars(self))
