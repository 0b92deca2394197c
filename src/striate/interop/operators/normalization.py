"""Normalising over any axes."""

from collections.abc import Iterable

from striate import functional
from striate.graph import Node
from striate.nn.transposes import channels_first, channels_last
from striate.ops import SumPool, Window


def standardized(x: Node, axes: Iterable[int], eps: float) -> tuple[Node, Node, Node]:
    """x with a mean of 0 and a variance of 1 over these axes, and the mean and variance that it had."""
    axes = tuple(axes)
    mean = x.mean(axes, keepdims=True)
    variance = ((x - mean) ** 2).mean(axes, keepdims=True)
    return (x - mean) / functional.sqrt(variance + eps), mean, variance


def group_norm(x: Node, groups: int, scale: Node | None, shift: Node | None, eps: float) -> Node:
    return channels_first(functional.group_norm(channels_last(x), groups, scale, shift, eps=eps))


def rms_norm(x: Node, axes: Iterable[int], eps: float) -> Node:
    return x / functional.sqrt((x * x).mean(tuple(axes), keepdims=True) + eps)


def local_response_norm(x: Node, size: int, alpha: float, beta: float, bias: float) -> Node:
    cells, before = channels_last(x), (size - 1) // 2
    across_channels = SumPool(Window((size,), (1,), (1,), ((before, size - 1 - before),)))
    sums = across_channels((cells * cells).reshape(-1, x.shape[1], 1)).reshape(cells.shape)
    return channels_first(cells / (bias + sums * (alpha / size)) ** beta)
