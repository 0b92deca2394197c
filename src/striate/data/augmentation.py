"""Random shifts and flips of whole blocks of samples, in any rank."""

import math
from dataclasses import dataclass

import numpy as np

from striate.data.samples import Array, Shape
from striate.errors import StriateError


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """`shift` is the largest shift along each axis, as a fraction of its length; edges fill the gap.

    `flip` lists the axes of space that may be mirrored: `(-1,)` swaps left and right. There are none by
    default, because a mirrored arrow or digit is another class.
    """

    shift: float = 0.0
    flip: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.shift <= 0.5:
            raise StriateError(f"shift is a fraction of a side, from 0 to 0.5, but got {self.shift}")

    def draw(self, random: np.random.Generator, shape: Shape) -> tuple[Array, Array]:
        """An offset and a choice to flip for each sample and axis of space of `(n, *space, channels)`."""
        count, space = shape[0], shape[1:-1]
        if not space or any(not -len(space) <= axis < len(space) for axis in self.flip):
            raise StriateError(f"{self} does not fit an array {shape}, read as (n, *space, channels)")
        reach = np.array([round(self.shift * length) for length in space])
        offsets = (random.random((count, len(space))) * (2 * reach + 1)).astype(np.int64) - reach
        flips = np.zeros(offsets.shape, bool)
        flips[:, list(self.flip)] = random.random((count, len(self.flip))) < 0.5
        return offsets, flips


def augment_in_place(block: Array, offsets: Array, flips: Array) -> None:
    """Samples that move alike move together, so the work is a few long copies."""
    for axis in range(1, block.ndim - 1):
        for offset in set(offsets[:, axis - 1].tolist()) - {0}:
            (rows,) = (offsets[:, axis - 1] == offset).nonzero()
            block[rows] = _shifted(block.take(rows, 0), axis, offset)
        (rows,) = flips[:, axis - 1].nonzero()
        if len(rows):
            block[rows] = np.flip(block.take(rows, 0), axis)


def _shifted(block: Array, axis: int, offset: int) -> Array:
    # Slide the whole buffer with one copy, then mend the cells that slid in from the neighbouring line.
    lines = block.reshape(-1, block.shape[axis], math.prod(block.shape[axis + 1 :]))
    result = np.empty_like(lines)
    step = offset * lines.shape[2]
    if offset > 0:
        result.reshape(-1)[step:] = lines.reshape(-1)[:-step]
        gap, edge = result[:, :offset], lines[:, 0]
    else:
        result.reshape(-1)[:step] = lines.reshape(-1)[-step:]
        gap, edge = result[:, offset:], lines[:, -1]
    if abs(offset) > 8:
        gap[:] = edge[:, None]
    else:  # NumPy is slow when its innermost loop is this short
        for cell in range(abs(offset)):
            gap[:, cell] = edge
    return result.reshape(block.shape)
