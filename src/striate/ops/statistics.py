"""What batch, group and layer norm share: the moments, and the gradient that flows through them."""

import math
from collections.abc import Callable

from striate.graph import Node, Shape, apply

CELLS_PER_PIVOT_CELL = 256  # so the pivot is within 16 deviations of the mean: see `sample_moments`


def sample_moments(x: Node) -> tuple[Node, Node]:
    """The mean and variance over space of each sample's channels, as (batch, 1, ..., channels), in one pass.

    Raw sums of squares cancel when the mean dwarfs the spread. So each sample is measured from a pivot: the
    mean of a few central cells. Whatever they hold, the mean of one cell in n lies within sqrt(n) deviations
    of the whole mean, which bounds what cancels.
    """
    space = range(1, x.ndim - 1)
    centre = x[:, *_central_box(x.shape[1:-1])]
    is_one_cell = math.prod(centre.shape[1:-1]) == 1
    pivot = centre if is_one_cell else centre.mean(space, keepdims=True)
    moved = x - pivot
    drift, square = moved.mean(space, keepdims=True), (moved * moved).mean(space, keepdims=True)
    return pivot + drift, apply("relu", square - drift * drift)


def _central_box(space: Shape) -> list[slice]:
    """The pixels that make the pivot. The box runs along the last axes, where they adjoin in memory."""
    wanted, box = math.ceil(math.prod(space) / CELLS_PER_PIVOT_CELL), []
    for length in reversed(space):
        taken = min(length, wanted)
        start = length // 2 - taken // 2
        box.append(slice(start, start + taken))
        wanted = math.ceil(wanted / taken)
    return box[::-1]


def normalized_gradient(
    upstream: Node,
    centred: Node,
    scale: Node,
    inverse: Node,
    sums: tuple[Node, Node],
    average: Callable[[Node], Node],
) -> Node:
    """The gradient for x of centred * scale * inverse, where x's own mean and deviation centre and divide it.

    Two `sums` carry all that those statistics add: that of upstream, and that of upstream * centred.
    `average` turns such sums into means over all the values that share the statistics.
    """
    total, moment = sums
    tilt = inverse * inverse * inverse * -average(scale * moment)
    offset = inverse * -average(scale * total)
    return upstream * (scale * inverse) + (centred * tilt + offset)
