"""Padding and joining."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from striate.errors import ShapeError
from striate.graph import Node, Op, Shape, Slice, describe, is_open
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.node import Cellwise, Gradients

Widths = tuple[tuple[int, int], ...]
PadMode = Literal["constant", "reflect", "replicate", "circular"]


def _widest_padding(length: int, mode: PadMode) -> float:
    if mode == "constant":
        return math.inf
    if length == 0:  # there is nothing to copy
        return 0
    return {"reflect": length - 1, "circular": length, "replicate": math.inf}[mode]


def _padded(shape: Shape, widths: Widths, mode: PadMode) -> Shape:
    if len(widths) != len(shape) or any(min(pair) < 0 for pair in widths):
        raise ShapeError(
            f"padding {widths} must be a (before, after) pair for each axis of {describe(shape)}"
        )
    for length, pair in zip(shape, widths, strict=True):
        limit = _widest_padding(length, mode)
        if max(pair) > limit:
            raise ShapeError(f"{mode} padding of an axis of {length} can be at most {limit}, not {max(pair)}")
        if is_open(length) and any(pair):
            raise ShapeError("a layer cannot pad the batch axis")
    return tuple(length + sum(pair) for length, pair in zip(shape, widths, strict=True))


@dataclass(frozen=True)
class Pad(Op):
    widths: Widths
    mode: PadMode = "constant"
    value: float = 0.0

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        return _padded(x.shape, self.widths, self.mode), x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        if self.mode != "constant":
            return (PadGradient(self.widths, self.mode)(upstream),)
        starts = tuple(before for before, _ in self.widths)
        return (Slice(node.inputs[0].shape, starts, (1,) * node.ndim)(upstream),)

    def field(self, node: Node, fields: Fields) -> Field:
        taps = [(1, 1, 1, before) for before, _ in self.widths[1:-1]]
        return (fields[0] or EVERYTHING).moved(node.inputs[0].shape, node.shape, taps)


@dataclass(frozen=True)
class PadGradient(Op):
    """Cut the padding off, adding each of its cells to the one that it was copied from."""

    widths: Widths
    mode: PadMode

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        shape = tuple(length - sum(pair) for length, pair in zip(x.shape, self.widths, strict=False))
        if min(shape, default=0) < 0 or _padded(shape, self.widths, self.mode) != x.shape:
            raise ShapeError(f"{describe(x.shape)} cannot hold padding of {self.widths}")
        return shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (Pad(self.widths, self.mode)(upstream),)


@dataclass(frozen=True)
class Concatenate(Cellwise):
    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        others = {(x.shape[: self.axis], x.shape[self.axis + 1 :], x.dtype) for x in inputs}
        if len(others) != 1 or any(not 0 <= self.axis < x.ndim for x in inputs):
            shapes = " and ".join(describe(x.shape) for x in inputs) or "nothing"
            raise ShapeError(f"cannot join {shapes} along axis {self.axis}: all other axes must match")
        if any(is_open(x.shape[self.axis]) for x in inputs):
            raise ShapeError("a layer cannot join values along the batch axis")
        ((before, after, dtype),) = others
        return (*before, sum(x.shape[self.axis] for x in inputs), *after), dtype

    def starts(self, node: Node) -> list[Shape]:
        """Where each input begins in the result."""
        offsets = accumulate((x.shape[self.axis] for x in node.inputs[:-1]), initial=0)
        return [tuple(offset if axis == self.axis else 0 for axis in range(node.ndim)) for offset in offsets]

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        pieces = zip(node.inputs, self.starts(node), strict=True)
        return [Slice(x.shape, starts, (1,) * node.ndim)(upstream) for x, starts in pieces]
