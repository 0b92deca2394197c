"""The ways in which a convolution can run. `planner` chooses among them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from striate.cpu.integers import ceil_div
from striate.cpu.ir.sliding import Sliding
from striate.cpu.settings import When
from striate.graph import Node, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Window

CONVOLUTIONS = Conv | ConvInputGradient | ConvWeightGradient


class Methods(NamedTuple):
    """When each method may be used."""

    winograd: When = "auto"
    int16: When = "never"


class ConvShape(NamedTuple):
    """What a convolution and its two gradients have in common."""

    window: Window
    groups: int
    x: Shape
    y: Shape

    @staticmethod
    def of(node: Node) -> "ConvShape":
        assert isinstance(node.op, CONVOLUTIONS)
        first, second = node.inputs
        if isinstance(node.op, Conv):
            x, y = first, node
        elif isinstance(node.op, ConvInputGradient):
            x, y = node, first
        else:
            x, y = first, second
        return ConvShape(node.op.window, node.op.groups, x.shape, y.shape)

    @property
    def batch(self) -> int:
        return self.x[0]

    @property
    def x_space(self) -> Shape:
        return self.x[1:-1]

    @property
    def y_space(self) -> Shape:
        return self.y[1:-1]

    @property
    def channels(self) -> int:
        """In each group."""
        return self.x[-1] // self.groups

    @property
    def filters(self) -> int:
        """In each group."""
        return self.y[-1] // self.groups

    @property
    def weights(self) -> int:
        return self.window.taps * self.groups * self.channels * self.filters

    @property
    def activations(self) -> int:
        """The elements of one sample, going in and coming out."""
        return math.prod(self.x[1:]) + math.prod(self.y[1:])

    def sliding(self, leading: Shape) -> Sliding:
        window = self.window
        geometry = self.y_space, window.size, window.stride, window.dilation
        return Sliding(leading, *geometry, self.groups, self.channels, self.filters)


class Phase(NamedTuple):
    """Along one axis, every stride-th input from `start` gets its gradient by a convolution of stride one.

    Its taps are the weights from `last_tap` backwards, `tap_spacing` apart. For the first input they meet the
    outputs from `offset` onwards, `dilation` apart.
    """

    start: int
    inputs: int
    taps: int
    last_tap: int
    tap_spacing: int
    offset: int
    dilation: int

    @property
    def end(self) -> int:
        """One past the last output that it reads."""
        return self.offset + self.inputs + (self.taps - 1) * self.dilation


def phases(conv: ConvShape, axis: int) -> Iterator[Phase]:
    window, length = conv.window, conv.x_space[axis]
    stride, dilation, before = window.stride[axis], window.dilation[axis], window.padding[axis][0]
    common = math.gcd(stride, dilation)
    for start in range(min(stride, length)):
        taps = [tap for tap in range(window.size[axis]) if (start + before - tap * dilation) % stride == 0]
        last_tap = max(taps, default=0)
        yield Phase(
            start=start,
            inputs=ceil_div(length - start, stride),
            taps=len(taps),
            last_tap=last_tap,
            tap_spacing=stride // common,
            offset=(start + before - last_tap * dilation) // stride if taps else 0,
            dilation=dilation // common,
        )


@dataclass(frozen=True)
class Plan:
    interleaved: bool  # samples lie in the lanes
    samples: int  # in a slice; the whole batch where the weights are too large to pass once for each slice
    outputs: Shape  # of a Winograd patch, along each axis; an axis with one is direct
    scatter: bool = False  # an input gradient adds each output's share in, and so multiplies no padding
    int16: bool = False  # the operands are rounded to 16-bit integers

    @property
    def winograd(self) -> bool:
        return any(outputs > 1 for outputs in self.outputs)

    def points(self, window: Window) -> list[int]:
        """The points of a patch, along the axes that Winograd's method takes."""
        along = zip(self.outputs, window.size, strict=True)
        return [outputs + taps - 1 for outputs, taps in along if outputs > 1]

    def spare(self, space: Shape, window: Window) -> list[int]:
        """The positions that fill up the last patch along each axis."""
        along = zip(space, self.outputs, window.dilation, strict=True)
        return [-length % (outputs * dilation) if outputs > 1 else 0 for length, outputs, dilation in along]
