"""Layers that change the size of space by resampling or rearranging it. They have no variables."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from striate import functional
from striate.functional.options import Padding, PerAxis
from striate.graph import Node
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class Resize(Layer):
    """Resizes the spatial axes to a `size`, or by a `scale`.

    `mode` is "nearest", "linear" or "cubic". The other options are those of `st.resize`.
    """

    size: PerAxis | None = None
    mode: str = "linear"
    _: KW_ONLY
    scale: float | Sequence[float] | None = None
    antialias: bool = False
    coordinates: str = "half_pixel"

    def forward(self, x: Node) -> Node:
        return functional.resize(
            x,
            size=self.size,
            mode=self.mode,
            scale=self.scale,
            antialias=self.antialias,
            coordinates=self.coordinates,
        )


@dataclass(frozen=True, eq=False)
class AdaptiveAvgPool(Layer):
    """Average pooling whose output has this spatial `size`, whatever the input's."""

    size: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.adaptive_avg_pool(x, self.size)


@dataclass(frozen=True, eq=False)
class AdaptiveMaxPool(Layer):
    """Max pooling whose output has this spatial `size`, whatever the input's."""

    size: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.adaptive_max_pool(x, self.size)


@dataclass(frozen=True, eq=False)
class PixelShuffle(Layer):
    """Enlarges each spatial axis by a whole factor, filling each block from channels (depth to space)."""

    factor: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.pixel_shuffle(x, self.factor)


@dataclass(frozen=True, eq=False)
class PixelUnshuffle(Layer):
    """Shrinks each spatial axis by a whole factor, and turns each block into channels (space to depth)."""

    factor: PerAxis

    def forward(self, x: Node) -> Node:
        return functional.pixel_unshuffle(x, self.factor)


@dataclass(frozen=True, eq=False)
class Spectrogram(Layer):
    """Turns `(batch, steps, channels)` into `(batch, frames, frequencies, channels)`, for image layers.

    A frame has `size` steps, and starts `hop` steps after the last. The options are those of
    `st.spectrogram`.
    """

    size: int
    hop: int | None = None
    _: KW_ONLY
    window: str = "hann"
    power: int = 2
    padding: Padding = "valid"
    padding_mode: str = "zeros"

    def forward(self, x: Node) -> Node:
        return functional.spectrogram(
            x,
            size=self.size,
            hop=self.hop,
            window=self.window,
            power=self.power,
            padding=self.padding,
            padding_mode=self.padding_mode,
        )
