"""What batch, group and layer norm share: the moments, and the gradient that flows through them."""

from collections.abc import Callable

from striate.graph import Node, apply


def sample_moments(x: Node) -> tuple[Node, Node]:
    """The mean and variance over space of each sample's channels, as (batch, 1, ..., channels), in one pass.

    Raw sums of squares cancel when the mean dwarfs the spread. So each sample is measured from its own
    central cell.
    """
    space = range(1, x.ndim - 1)
    pivot = x[(slice(None), *(slice(n // 2, n // 2 + 1) for n in x.shape[1:-1]))]
    moved = x - pivot
    drift, square = moved.mean(space, keepdims=True), (moved * moved).mean(space, keepdims=True)
    return pivot + drift, apply("relu", square - drift * drift)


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
