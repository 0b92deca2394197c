"""A strided convolution as one of stride one, which Winograd's method can take.

Along an axis with stride s, write each position of the padded input, and each tap, as s * cell + phase. Tap
(j, p) of output i then reads cell i + j of phase p. So with the phases moved into the channels, of the input
and of the weights alike, the stride is gone. Zeros fill up the last cell of each.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.plan.costs import Problem
from striate.cpu.plan.planner import cheapest, problem_of
from striate.cpu.plan.plans import CONVOLUTIONS, ConvShape, Methods
from striate.cpu.plan.rewrites import without_repeats
from striate.cpu.plan.steady import steady_nodes
from striate.cpu.tuning import tuning_of
from striate.graph import FLOAT, Graph, Node, Op, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Pad, Window


@dataclass(frozen=True)
class Phases(Op):
    """x -> (batch, *cells, phases * channels), where x[s * cell + phase - before] lies at (cell, phase)."""

    conv: ConvShape

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _unstrided(self.conv).x, FLOAT


def without_strides(graph: Graph, target: Target, methods: Methods) -> Graph:
    """Rewrites the convolutions that gain by it, each with its gradients, since they share the copies."""
    steady = steady_nodes(graph)
    by_shape: dict[ConvShape, list[Problem]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.op, CONVOLUTIONS):
            by_shape[ConvShape.of(node)].append(problem_of(node, steady, target, methods))
    chosen = {conv for conv, problems in by_shape.items() if _gains(conv, problems, target)}
    if not chosen:
        return graph

    def rewrite(node: Node) -> Node:
        is_chosen = isinstance(node.op, CONVOLUTIONS) and ConvShape.of(node) in chosen
        return _by_phases(node) if is_chosen else node

    return without_repeats(graph.rewritten(rewrite))


def _gains(conv: ConvShape, problems: list[Problem], target: Target) -> bool:
    window, tuning = conv.window, tuning_of(target)
    if not window.rank or max(window.stride) == 1 or max(window.dilation) > 1 or conv.groups > 1:
        return False
    if any(problem.methods.winograd == "never" for problem in problems):
        return False
    if any(map(window.is_causal, range(window.rank))):  # the planner would no longer see that it is
        return False
    unstrided = _unstrided(conv)
    choices = [cheapest(replace(problem, conv=unstrided), False) for problem in problems]
    if not any(choice.plan.winograd for choice in choices):
        return False
    if problems[0].methods.winograd == "always":
        return True
    copied = len(problems) * math.prod(unstrided.x)
    copied += sum(unstrided.weights for problem in problems if not problem.steady)
    after = sum(choice.cycles for choice in choices) + tuning.memory_cycles * copied / target.lanes
    before = sum(cheapest(problem, False).cycles for problem in problems)
    return after < tuning.unstrided_share * before


def _unstrided(conv: ConvShape) -> ConvShape:
    window = conv.window
    taps, ones = tuple(map(ceil_div, window.size, window.stride)), (1,) * window.rank
    cells = (outputs + size - 1 for outputs, size in zip(conv.y_space, taps, strict=True))
    x = conv.batch, *cells, math.prod(window.stride) * conv.channels
    return ConvShape(Window(taps, ones, ones, ((0, 0),) * window.rank), 1, x, conv.y)


def _by_phases(node: Node) -> Node:
    conv, (first, second) = ConvShape.of(node), node.inputs
    unstrided, stride = _unstrided(conv), conv.window.stride
    window, no_margins = unstrided.window, (0,) * len(stride)
    if isinstance(node.op, ConvWeightGradient):
        dw = ConvWeightGradient(window, 1)(Phases(conv)(first), second)
        in_cells = dw.reshape(1, *window.size, -1)
        return _from_cells(in_cells, stride, no_margins, conv.window.size).reshape(node.shape)
    w = _weights_in_cells(second, window.size, stride)
    if isinstance(node.op, Conv):
        return Conv(window)(Phases(conv)(first), w)
    dx = ConvInputGradient(window, 1, unstrided.x_space)(first, w)
    return _from_cells(dx, stride, tuple(before for before, _ in conv.window.padding), conv.x_space)


def _weights_in_cells(w: Node, cells: Shape, stride: Shape) -> Node:
    rank, (channels, filters) = len(cells), w.shape[-2:]
    pairs = list(zip(cells, stride, strict=True))
    padded = _grown(w, (*map(math.prod, pairs), channels, filters))
    split = padded.reshape(*(length for pair in pairs for length in pair), channels * filters)
    phases_last = split.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2), 2 * rank)
    return phases_last.reshape(*cells, -1, filters)


def _from_cells(x: Node, stride: Shape, starts: Shape, space: Shape) -> Node:
    """The transpose of `Phases`."""
    (batch, *cells, _), rank = x.shape, len(stride)
    each_beside_its_phase = (axis for cell in range(1, rank + 1) for axis in (cell, cell + rank))
    joined = x.reshape(batch, *cells, *stride, -1).transpose(0, *each_beside_its_phase, 2 * rank + 1)
    padded = joined.reshape(batch, *map(math.prod, zip(cells, stride, strict=True)), -1)
    wanted = [slice(start, start + length) for start, length in zip(starts, space, strict=True)]
    ends = batch, *(part.stop for part in wanted), padded.shape[-1]
    return _grown(padded, ends)[slice(None), *wanted]


def _grown(x: Node, shape: Shape) -> Node:
    """With zeros after it, wherever it is shorter than this."""
    widths = tuple((0, max(wanted - length, 0)) for wanted, length in zip(shape, x.shape, strict=True))
    return Pad(widths)(x) if any(after for _, after in widths) else x
