"""How each convolution will run, by a rough count of cycles: its layout, its method and its margins."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from operator import itemgetter
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.products import Sliding
from striate.cpu.schedules import ceil_div
from striate.cpu.slicing import Slicing
from striate.cpu.views import Margins
from striate.cpu.winograd import POINTS
from striate.graph import Constant, Node, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Window

CONVOLUTIONS = Conv | ConvInputGradient | ConvWeightGradient
LARGEST_PATCH = 36  # more cells than this spill registers, and round too coarsely
FEWEST_CHANNELS = 8  # for Winograd; so filters that are designed by hand always run direct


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
        x, y = {Conv: (first, node.shape), ConvInputGradient: (node.shape, first)}.get(type(node.op), (first, second))
        return Layer(node.op.window, node.op.groups, x, y)

    @property
    def weights(self) -> int:
        return self.window.taps * self.x[-1] * self.y[-1] // self.groups

    @property
    def products(self) -> int:
        return self.weights * math.prod(self.y[:-1])

    def sliding(self, samples: int) -> Sliding:
        size, stride, dilation = self.window.size, self.window.stride, self.window.dilation
        return Sliding((samples,), self.y[1:-1], size, stride, dilation, self.groups, self.x[-1], self.y[-1])


class Phase(NamedTuple):
    """Along one axis, the inputs start, start + stride, ... get their gradient from a convolution of stride one.

    Its taps are the weights last_tap, last_tap - tap_step, ..., and they meet the outputs offset, offset + gap, ...
    """

    start: int
    count: int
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
    blocked: bool  # samples lie in the lanes
    samples: int  # in a slice; the whole batch where the weights are too large to pass once for each slice
    tile: Shape  # Winograd's outputs along each axis; all ones is direct
    scatter: bool = False  # an input gradient adds each output's share in, and so multiplies no padding

    @property
    def winograd(self) -> bool:
        return max(self.tile, default=1) > 1


def _around(pairs: Iterator[tuple[int, int]]) -> Margins:
    return (0, 0), *((max(before, 0), max(after, 0)) for before, after in pairs), (0, 0)


def margins(node: Node, plan: Plan) -> tuple[Margins, Margins]:
    """How far a pass reaches beyond x and beyond y. It reads zeros there, or writes what is then discarded."""
    layer = Layer.of(node)
    window, inputs, outputs = layer.window, layer.x[1:-1], layer.y[1:-1]
    if isinstance(node.op, ConvInputGradient) and not plan.scatter:
        spare = [-length % tile for length, tile in zip(inputs, plan.tile, strict=True)]
        live = [[phase for phase in phases(layer, axis) if phase.taps] for axis in range(window.rank)]
        ends = [max((p.offset + p.count + (p.taps - 1) * p.gap for p in row), default=0) for row in live]
        return _around((0, extra) for extra in spare), _around(
            (-min((p.offset for p in row), default=0), end + extra - length)
            for row, end, extra, length in zip(live, ends, spare, outputs, strict=True)
        )
    spare = [-length % tile for length, tile in zip(outputs, plan.tile, strict=True)]
    ends = [(n + extra - 1) * s + span for n, extra, s, span in zip(outputs, spare, window.stride, window.span, strict=True)]
    reach = ((before, end - before - n) for (before, _), end, n in zip(window.padding, ends, inputs, strict=True))
    return _around(reach), _around((0, extra) for extra in spare)


def make_plans(nodes: list[Node], slicing: Slicing, steady: set[Node], target: Target, winograd: str) -> dict[Node, Plan]:
    """`steady` nodes do not change from call to call, so their transforms cost nothing."""
    passes: dict[Layer, list[Node]] = defaultdict(list)
    for node in nodes:
        if isinstance(node.op, CONVOLUTIONS):
            passes[Layer.of(node)].append(node)
    plans, costs = {}, {}
    for layer, its_nodes in passes.items():
        for node in its_nodes:
            samples = slicing.samples_for(node) or layer.x[0]
            plans[node], costs[node] = _channel_plan(node, samples, node.inputs[1] in steady, target, winograd)

    def channel_cost(layer: Layer) -> float:
        streaming = 6 * math.prod(layer.y[:-1]) * ceil_div(layer.y[-1], target.lanes)
        return sum(costs[node] + streaming for node in passes[layer])

    def sample_cost(layer: Layer) -> float:
        if layer.x[0] != slicing.batch or slicing.batch % target.lanes:
            return math.inf
        if winograd == "always" and any(plans[node].winograd for node in passes[layer]):
            return math.inf
        slice_bytes = 4 * target.lanes * (math.prod(layer.x[1:]) + math.prod(layer.y[1:]))
        streaming = (6 if slice_bytes < target.l2 else 12) * math.prod(layer.y)
        weights = layer.weights * layer.x[0] * (0.05 if 4 * layer.weights < target.l2 / 2 else 0.4)
        return len(passes[layer]) * (0.56 * layer.products + streaming + weights) / target.lanes

    # Viterbi's algorithm along the layers, in which a change of layout costs a transposition.
    best: dict[bool, tuple[float, list[Layer]]] = {False: (0, []), True: (math.inf, [])}
    for layer in passes:
        change = 6 * len(passes[layer]) * math.prod(layer.x) / target.lanes
        ways = {
            now: min(((cost + change * (was != now), chosen) for was, (cost, chosen) in best.items()), key=itemgetter(0))
            for now in best
        }
        best = {
            False: (ways[False][0] + channel_cost(layer), ways[False][1]),
            True: (ways[True][0] + sample_cost(layer), [*ways[True][1], layer]),
        }
    for layer in min(best.values(), key=itemgetter(0))[1]:
        for node in passes[layer]:
            slicing.samples[slicing.level[node]] = target.lanes
            plans[node] = Plan(True, target.lanes, (1,) * layer.window.rank, _scatters(node, target.lanes, target))
    return {
        node: plan if plan.blocked else replace(plan, samples=_samples(node, plan, slicing, target))
        for node, plan in plans.items()
    }


def _samples(node: Node, plan: Plan, slicing: Slicing, target: Target) -> int:
    """Working slice by slice keeps activations in the cache, but the weights then pass once for each slice."""
    layer, samples = Layer.of(node), slicing.samples_for(node)
    if samples is None:
        return layer.x[0]
    activations = samples * (math.prod(layer.x[1:]) + math.prod(layer.y[1:]))
    weights = layer.weights * math.prod((m + r - 1) / r for m, r in zip(plan.tile, layer.window.size, strict=True))
    if isinstance(node.op, ConvWeightGradient):
        pays = weights <= 2 * activations or 4 * weights < target.l1
    else:
        pays = weights <= 4 * activations or (4 * weights < target.l2 / 4 and samples * math.prod(layer.y[1:-1]) >= 6)
    return samples if pays else layer.x[0]


def _gathered_products(layer: Layer) -> int:
    """The products of an input gradient that is gathered phase by phase, those with padding included."""
    along = (sum(p.count * p.taps for p in phases(layer, axis)) for axis in range(layer.window.rank))
    return math.prod(along) * layer.x[0] * layer.weights // layer.window.taps


def _scatters(node: Node, samples: int, target: Target) -> bool:
    """Scattering loads and stores each sum once for every tap, which costs as much as three products."""
    layer = Layer.of(node)
    scattered = layer.products * (1.05 + 3 * layer.groups / layer.y[-1])
    return isinstance(node.op, ConvInputGradient) and layer.x[0] > 1 and scattered < _gathered_products(layer)


def _channel_plan(node: Node, samples: int, steady: bool, target: Target, winograd: str) -> tuple[Plan, float]:
    layer, backward = Layer.of(node), isinstance(node.op, ConvInputGradient)
    window, (source, result) = layer.window, (layer.y, layer.x) if backward else (layer.x, layer.y)
    width = max(result[-1] // layer.groups, layer.groups if layer.groups == result[-1] else 1)
    waste = ceil_div(width, target.lanes) / width
    steady = steady and not isinstance(node.op, ConvWeightGradient)

    def with_weights(arithmetic: float, weights: float) -> float:
        """Large weights stream from memory. Steady ones do so while the arithmetic goes on."""
        stream = weights / 16 * (2 if 4 * weights < target.l2 else 6)
        return max(arithmetic, stream) + min(arithmetic, stream) / 3 if steady else arithmetic + 1.5 * stream

    def cycles(tile: Shape) -> float:
        cells = math.prod(m + r - 1 for m, r in zip(tile, window.size, strict=True) if m > 1)
        taps = math.prod(r for m, r in zip(tile, window.size, strict=True) if m == 1)
        tiles = result[0] * math.prod(map(ceil_div, result[1:-1], tile))
        vectors = ceil_div(source[-1], target.lanes) + ceil_div(result[-1], target.lanes)
        transforms = vectors * (2 + 0.5 * sum(m > 1 for m in tile)) * (1.3 if target.registers < 32 else 1)
        arithmetic = cells * tiles * (0.56 * taps * source[-1] * result[-1] * waste + transforms)
        return with_weights(arithmetic, cells * taps * source[-1] * result[-1]) + 2_000

    scatter = _scatters(node, samples, target)
    products = _gathered_products(layer) if backward and not scatter else layer.products
    ones = (1,) * window.rank
    options = [(Plan(False, samples, ones, scatter), with_weights(0.54 * products * waste, layer.weights))]
    wide = min(source[-1], result[-1]) >= FEWEST_CHANNELS and not isinstance(node.inputs[1].op, Constant)
    if layer.groups == 1 and winograd != "never" and (wide or winograd == "always"):
        fast = [(Plan(False, samples, tile), cycles(tile)) for tile in _winograd_tiles(window, backward) if tile != ones]
        options = fast if fast and winograd == "always" else options + fast
    return min(options, key=itemgetter(1))


def _winograd_tiles(window: Window, backward: bool) -> Iterator[Shape]:
    if backward and max(window.stride, default=1) > 1:
        return
    choices = [
        [1, *(cells - size + 1 for cells in POINTS if cells > size > 1 and stride == dilation == 1)]
        for size, stride, dilation in zip(window.size, window.stride, window.dilation, strict=True)
    ]
    for tile in product(*choices):
        patch = [m + size - 1 for m, size in zip(tile, window.size, strict=True) if m > 1]
        if math.prod(patch) <= LARGEST_PATCH and len(patch) <= 2:
            yield tile
