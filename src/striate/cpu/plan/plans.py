"""The ways in which a convolution can run, and the margins that each needs. `planner` chooses among them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from striate.cpu.integers import ceil_div
from striate.cpu.ir.sliding import Sliding
from striate.cpu.ir.views import Margins
from striate.graph import Node, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Window

CONVOLUTIONS = Conv | ConvInputGradient | ConvWeightGradient


class Layer(NamedTuple):
    """What a convolution's three passes have in common."""

    window: Window
    groups: int
    x: Shape
    y: Shape

    @staticmethod
    def of(node: Node) -> "Layer":
        assert isinstance(node.op, CONVOLUTIONS)
        first, second = (x.shape for x in node.inputs)
        x, y = {Conv: (first, node.shape), ConvInputGradient: (node.shape, first)}.get(
            type(node.op), (first, second)
        )
        return Layer(node.op.window, node.op.groups, x, y)

    @property
    def weights(self) -> int:
        return self.window.taps * self.x[-1] * self.y[-1] // self.groups

    @property
    def activations(self) -> int:
        """The elements of one sample, going in and coming out."""
        return math.prod(self.x[1:]) + math.prod(self.y[1:])

    def sliding(self, leading: Shape) -> Sliding:
        window, widths = self.window, (self.x[-1] // self.groups, self.y[-1] // self.groups)
        return Sliding(
            leading, self.y[1:-1], window.size, window.stride, window.dilation, self.groups, *widths
        )


class Phase(NamedTuple):
    """Along one axis, every stride-th input from `start` gets its gradient by a convolution of stride one.

    Its taps are the weights from `last_tap` backwards, `tap_step` apart. For the first input they meet the
    outputs from `offset` onwards, `gap` apart.
    """

    start: int
    inputs: int
    taps: int
    last_tap: int
    tap_step: int
    offset: int
    gap: int


def phases(layer: Layer, axis: int) -> Iterator[Phase]:
    window, length = layer.window, layer.x[axis + 1]
    stride, dilation, before = window.stride[axis], window.dilation[axis], window.padding[axis][0]
    common = math.gcd(stride, dilation)
    for start in range(min(stride, length)):
        taps = [tap for tap in range(window.size[axis]) if (start + before - tap * dilation) % stride == 0]
        last = max(taps, default=0)
        offset = (start + before - last * dilation) // stride if taps else 0
        count = ceil_div(length - start, stride)
        yield Phase(start, count, len(taps), last, stride // common, offset, dilation // common)


@dataclass(frozen=True)
class Plan:
    interleaved: bool  # samples lie in the lanes
    samples: int  # in a slice; the whole batch where the weights are too large to pass once for each slice
    tile: Shape  # Winograd's outputs along each axis; all ones is direct
    scatter: bool = False  # an input gradient adds each output's share in, and so multiplies no padding

    @property
    def winograd(self) -> bool:
        return max(self.tile, default=1) > 1

    def patch(self, window: Window) -> list[int]:
        """The inputs of a tile, along the axes that Winograd takes."""
        return [
            outputs + size - 1 for outputs, size in zip(self.tile, window.size, strict=True) if outputs > 1
        ]

    def spare(self, space: Shape, window: Window) -> list[int]:
        """The cells that fill up the last tile along each axis."""
        along = zip(space, self.tile, window.dilation, strict=True)
        return [-length % (outputs * gap) if outputs > 1 else 0 for length, outputs, gap in along]


def _around(pairs: Iterable[tuple[int, int]]) -> Margins:
    return (0, 0), *((max(before, 0), max(after, 0)) for before, after in pairs), (0, 0)


def margins(node: Node, plan: Plan) -> tuple[Margins, Margins]:
    """How far a pass reaches beyond x and beyond y. It reads zeros there, or writes what is discarded."""
    layer = Layer.of(node)
    window, inputs, outputs = layer.window, layer.x[1:-1], layer.y[1:-1]
    if isinstance(node.op, ConvInputGradient) and not plan.scatter:
        spare = plan.spare(inputs, window)
        live = [[phase for phase in phases(layer, axis) if phase.taps] for axis in range(window.rank)]
        ends = [max((p.offset + p.inputs + (p.taps - 1) * p.gap for p in row), default=0) for row in live]
        return _around((0, extra) for extra in spare), _around(
            (-min((p.offset for p in row), default=0), end + extra - length)
            for row, end, extra, length in zip(live, ends, spare, outputs, strict=True)
        )
    spare = plan.spare(outputs, window)
    reach = []
    for axis, (before, _) in enumerate(window.padding):
        end = (outputs[axis] + spare[axis] - 1) * window.stride[axis] + window.span[axis]
        reach.append((before, end - before - inputs[axis]))
    return _around(reach), _around((0, extra) for extra in spare)


def halos(node: Node, plan: Plan) -> list[tuple[Node, Margins]]:
    """The activations that a convolution reads, each with the zeros that it reads around them."""
    around_x, around_y = margins(node, plan)
    first, second = node.inputs
    if isinstance(node.op, Conv):
        return [(first, around_x)]
    if isinstance(node.op, ConvInputGradient):
        return [(first, around_y)]
    return [(first, around_x), (second, around_y)]


def overshoot(node: Node, plan: Plan) -> Margins:
    """How far a convolution, or its input gradient, writes beyond its result."""
    around_x, around_y = margins(node, plan)
    return around_y if isinstance(node.op, Conv) else around_x
