"""Trading channels for space, and back. Channel c * cells + i becomes cell i of a block, as in PyTorch."""

import math
from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import Node, Op, Shape, describe, is_open
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.node import Gradients
from striate.graph.shapes import format_shape


def _require_fit(x: Node, factors: Shape) -> None:
    if x.ndim != len(factors) + 2 or min(factors, default=0) < 1 or any(map(is_open, x.shape[1:])):
        raise ShapeError(f"{describe(x.shape)} needs a positive factor for each axis of space, not {factors}")


def _blocks_beside_cells(rank: int) -> list[int]:
    """The order that takes (batch, *space, channels, *block) to (batch, cell, block, cell, ..., channels)."""
    pairs = [axis for cell in range(1, rank + 1) for axis in (cell, cell + rank + 1)]
    return [0, *pairs, rank + 1]


def _field(node: Node, fields: Fields, factors: Shape, *, scatter: bool) -> Field:
    taps = [(factor, factor, 1, 0) for factor in factors]
    return (fields[0] or EVERYTHING).moved(node.inputs[0].shape, node.shape, taps, scatter=scatter)


@dataclass(frozen=True)
class PixelShuffle(Op):
    factors: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        _require_fit(x, self.factors)
        batch, *space, channels = x.shape
        cells = math.prod(self.factors)
        if channels % cells:
            raise ShapeError(
                f"a {format_shape(self.factors)} shuffle needs a multiple of {cells} channels, not {channels}"
            )
        larger = (length * factor for length, factor in zip(space, self.factors, strict=True))
        return (batch, *larger, channels // cells), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (PixelUnshuffle(self.factors)(upstream),)

    def expand(self, node: Node) -> Node:
        (x,) = node.inputs
        blocks = x.reshape(*x.shape[:-1], node.shape[-1], *self.factors)
        return blocks.transpose(_blocks_beside_cells(len(self.factors))).reshape(node.shape)

    def field(self, node: Node, fields: Fields) -> Field:
        return _field(node, fields, self.factors, scatter=True)


@dataclass(frozen=True)
class PixelUnshuffle(Op):
    factors: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        _require_fit(x, self.factors)
        batch, *space, channels = x.shape
        if any(length % factor for length, factor in zip(space, self.factors, strict=True)):
            raise ShapeError(
                f"{format_shape(self.factors)} blocks do not tile the {format_shape(space)} input"
            )
        smaller = (length // factor for length, factor in zip(space, self.factors, strict=True))
        return (batch, *smaller, channels * math.prod(self.factors)), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (PixelShuffle(self.factors)(upstream),)

    def expand(self, node: Node) -> Node:
        (x,), order = node.inputs, _blocks_beside_cells(len(self.factors))
        lengths = (*node.shape[:-1], x.shape[-1], *self.factors)
        blocks = x.reshape(lengths[axis] for axis in order)
        return blocks.transpose(map(order.index, range(len(order)))).reshape(node.shape)

    def field(self, node: Node, fields: Fields) -> Field:
        return _field(node, fields, self.factors, scatter=False)
