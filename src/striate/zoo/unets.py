"""U-Nets (Ronneberger and others, 2015) for signals, images and volumes, shaped by nnU-Net's rules."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from striate import nn
from striate.graph import Node, Shape

_FIRST_WIDTH = 16  # one vector of AVX-512, or two of AVX2
_WIDEST = 128
_MOST_HALVINGS = {1: 6, 2: 5, 3: 3}  # by rank; a volume's tiles could not afford to see further
_SHORTEST_HALVED = 8  # so that the coarsest map has at least four cells a side
_SIGNAL_WINDOW = 5
_DECODER_WIDTHS = {1: 16, 2: 32, 4: 64, 8: 64, 16: 96, 32: 128}  # by stride, over a pretrained encoder


class Level(NamedTuple):
    pool: Shape  # from the level above
    window: Shape
    width: int


def levels(
    patch: Shape, spacing: Sequence[float] | None = None, first_width: int = _FIRST_WIDTH
) -> list[Level]:
    """An axis whose pixels are twice as coarse as the finest is neither halved nor looked along, until the
    others have caught up. Each level is twice as wide as the one above.
    """
    lengths, steps = list(patch), list(spacing or [1.0] * len(patch))
    side = _SIGNAL_WINDOW if len(patch) == 1 else 3
    result: list[Level] = []
    pool, halvings = (1,) * len(patch), [0] * len(patch)
    while True:
        is_fine = [step < 2 * min(steps) for step in steps]
        window = tuple(side if fine else 1 for fine in is_fine)
        result.append(Level(pool, window, min(first_width << len(result), max(_WIDEST, first_width))))
        pool = tuple(
            2 if fine and length >= _SHORTEST_HALVED and length % 2 == 0 else 1
            for fine, length in zip(is_fine, lengths, strict=True)
        )
        halvings = [count + size - 1 for count, size in zip(halvings, pool, strict=True)]
        if max(pool) == 1 or min(halvings) > _MOST_HALVINGS[len(patch)] or len(result) > _MOST_HALVINGS[1]:
            return result
        lengths = [length // size for length, size in zip(lengths, pool, strict=True)]
        steps = [step * size for step, size in zip(steps, pool, strict=True)]


def strides(levels: Sequence[Level]) -> Shape:
    """Those of the coarsest map."""
    return tuple(map(math.prod, zip(*(level.pool for level in levels), strict=True)))


def _unit(width: int, window: Shape | int) -> list[nn.Layer]:
    return [nn.Conv(width, window, padding="same", bias=False), nn.BatchNorm(), nn.ReLU()]


class Rise(nn.Layer):
    """Enlarges a coarse map, adds the encoder's map of that size, and mixes the two."""

    def __init__(
        self, width: int, pool: Shape | int, window: Shape | int, *, is_as_wide: bool = True
    ) -> None:
        self.enlarge = nn.ConvTranspose(width, pool, stride=pool, bias=False)
        self.narrow = nn.Sequential() if is_as_wide else nn.Sequential(*_unit(width, 1))
        self.mix = nn.Sequential(*_unit(width, window))

    def forward(self, coarse: Node, skipped: Node) -> Node:
        return self.mix(self.enlarge(coarse) + self.narrow(skipped))


class UNet(nn.Layer):
    """Gives logits for each pixel. Each side must be a multiple of the coarsest stride.

    The decoder adds where the original concatenates, and has one convolution a level, which halves the work.
    """

    def __init__(self, levels: Sequence[Level], outputs: int) -> None:
        self.down = []
        for pool, window, width in levels:
            halving = [nn.MaxPool(pool)] if max(pool) > 1 else []
            self.down.append(nn.Sequential(*halving, *_unit(width, window), *_unit(width, window)))
        pairs = zip(levels[-2::-1], levels[:0:-1], strict=True)
        self.up = [Rise(level.width, below.pool, level.window) for level, below in pairs]
        self.head = nn.Conv(outputs, 1)

    def forward(self, x: Node) -> Node:
        skipped = []
        for stage in self.down:
            x = stage(x)
            skipped.append(x)
        for rise, features in zip(self.up, skipped[-2::-1], strict=True):
            x = rise(x, features)
        return self.head(x)


class EncoderUNet(nn.Layer):
    """A U-Net around a classifier's maps, from a stride of 4 on. A thin branch of its own sees the detail."""

    def __init__(self, encoder: Callable[[Node], Any], strides: Sequence[int], outputs: int) -> None:
        self.encoder = encoder
        self.fine = nn.Sequential(*_unit(_DECODER_WIDTHS[1], 3))
        self.half = nn.Sequential(nn.MaxPool(2), *_unit(_DECODER_WIDTHS[2], 3))
        self.bottom = nn.Sequential(*_unit(_DECODER_WIDTHS[strides[-1]], 1))
        rising = [*strides[-2::-1], 2, 1]
        self.up = [Rise(_DECODER_WIDTHS[stride], 2, 3, is_as_wide=stride not in strides) for stride in rising]
        self.head = nn.Conv(outputs, 1)

    def forward(self, x: Node) -> Node:
        fine = self.fine(x)
        *coarser, deepest = self.encoder(x)
        skipped = [fine, self.half(fine), *coarser]
        x = self.bottom(deepest)
        for rise, features in zip(self.up, skipped[::-1], strict=True):
            x = rise(x, features)
        return self.head(x)


def unet(input_shape: Shape, classes: int) -> nn.Layer:
    """A U-Net for segmentation, which turns `(batch, *space, channels)` into `(batch, *space, classes)`.

    Its depth and widths follow from `input_shape`, by nnU-Net's rules.
    """
    return UNet(levels(input_shape[:-1]), classes)
