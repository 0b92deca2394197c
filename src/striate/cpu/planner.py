"""Chooses each convolution's plan by a rough count of cycles, and never by timing, so that results repeat."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from operator import itemgetter

from striate.codegen import Target
from striate.cpu.plans import CONVOLUTIONS, Layer, Plan, phases
from striate.cpu.schedules import ceil_div
from striate.cpu.slicing import Slicing
from striate.cpu.winograd import POINTS
from striate.graph import Constant, Node, Op, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient

LARGEST_PATCH = 36  # more cells than this spill registers, and round too coarsely
FEWEST_PAIRS = 64  # of channel and filter, for Winograd; so filters that are designed by hand run direct
PRODUCT = 0.55  # cycles for a vector multiply-add
STREAM = 6  # cycles to pass a vector to or from memory


@dataclass(frozen=True)
class Pass:
    kind: type[Op]
    layer: Layer
    steady: bool  # the weights do not change from call to call, so transforming them costs nothing
    winograd: str
    target: Target

    def plans(self, blocked: bool) -> Iterator[Plan]:
        layer, window = self.layer, self.layer.window
        outputs = [
            [1, *(cells - size + 1 for cells in POINTS if cells > size > 1 and stride == 1)]
            for size, stride in zip(window.size, window.stride, strict=True)
        ]
        for tile in product(*outputs):
            patch = self._patch(tile)
            if len(patch) > 2 or math.prod(patch) > LARGEST_PATCH or (patch and self.winograd == "never"):
                continue
            if not (patch and self.kind is ConvInputGradient and max(window.stride) > 1):
                yield Plan(blocked, layer.x[0], tile)
            if self.kind is ConvInputGradient and layer.x[0] > 1:  # threads can share out only the samples
                yield Plan(blocked, layer.x[0], tile, scatter=True)

    def _patch(self, tile: Shape) -> list[int]:
        return [
            outputs + size - 1
            for outputs, size in zip(tile, self.layer.window.size, strict=True)
            if outputs > 1
        ]

    def cycles(self, plan: Plan) -> float:
        layer, window, lanes = self.layer, self.layer.window, self.target.lanes
        channels, filters = layer.x[-1] // layer.groups, layer.y[-1] // layer.groups
        gathers = self.kind is ConvInputGradient and not plan.scatter
        space = (layer.x if gathers else layer.y)[1:-1]
        positions = layer.x[0] * math.prod(
            n + extra for n, extra in zip(space, plan.spare(space, window), strict=True)
        )
        cells = math.prod(self._patch(plan.tile))
        taps = math.prod(size for outputs, size in zip(plan.tile, window.size, strict=True) if outputs == 1)
        weights = cells * taps * layer.groups * channels * filters
        products = positions / math.prod(plan.tile) * weights
        if gathers and not plan.winograd:
            along = (
                sum(phase.inputs * phase.taps for phase in phases(layer, axis)) for axis in range(window.rank)
            )
            products = math.prod(along) * layer.x[0] * weights / taps

        def vectors(width: int) -> float:
            """The vectors that hold one position of one group."""
            if plan.blocked:
                return width / lanes
            return ceil_div(width, lanes) if width > 1 else ceil_div(layer.groups, lanes) / layer.groups

        width, depth = (channels, filters) if self.kind is ConvInputGradient else (filters, channels)
        depth *= 1 if plan.scatter else taps
        arithmetic = products / width * vectors(width) * PRODUCT * (1 + (3 if plan.scatter else 1) / depth)
        moved = sum(
            math.prod(shape[:-1]) * layer.groups * vectors(shape[-1] // layer.groups)
            for shape in (layer.x, layer.y)
        )
        if plan.winograd:
            transformed = (
                positions
                / math.prod(plan.tile)
                * cells
                * layer.groups
                * (vectors(channels) + vectors(filters))
            )
            arithmetic += transformed * (1.5 + len(self._patch(plan.tile))) * (1 + 0.3 * plan.scatter) + 2_000
        if plan.scatter:
            arithmetic += 3 * math.prod(layer.x[:-1]) * layer.groups * vectors(channels)

        if plan.blocked:  # every slice reads the weights one by one, or sums across its lanes for them
            spills = 4 * lanes * (math.prod(layer.x[1:]) + math.prod(layer.y[1:])) > self.target.l2
            each = (
                1.0 if self.kind is ConvWeightGradient else 0.05 if 4 * weights < self.target.l2 / 2 else 0.4
            )
            return arithmetic + moved * STREAM * (0.5 + spills / 2) + each * weights * layer.x[0] / lanes
        stream = weights / 16 * (2 if 4 * weights < self.target.l2 else STREAM)
        if self.steady:  # the weights stream in while the arithmetic goes on
            return max(arithmetic, stream) + min(arithmetic, stream) / 3 + moved * STREAM / 2
        return arithmetic + 1.5 * stream + moved * STREAM / 2


@lru_cache(maxsize=1024)
def _best(problem: Pass, blocked: bool) -> tuple[float, Plan]:
    plans = list(problem.plans(blocked))
    forced = [plan for plan in plans if plan.winograd and problem.winograd == "always"]
    return min(((problem.cycles(plan), plan) for plan in forced or plans), key=itemgetter(0))


def make_plans(
    nodes: list[Node], slicing: Slicing, steady: set[Node], target: Target, winograd: str
) -> dict[Node, Plan]:
    passes: dict[Layer, dict[Node, Pass]] = defaultdict(dict)
    for node in nodes:
        if isinstance(node.op, CONVOLUTIONS):
            layer, w = Layer.of(node), node.inputs[1]
            narrow = (
                layer.x[-1] * layer.y[-1] < FEWEST_PAIRS * layer.groups**2 or layer.x[-1] < 4 * layer.groups
            )
            allowed = "never" if winograd == "auto" and (narrow or isinstance(w.op, Constant)) else winograd
            is_steady = w in steady and not isinstance(node.op, ConvWeightGradient)
            passes[layer][node] = Pass(type(node.op), layer, is_steady, allowed, target)

    blocked = _choose_layouts(passes, slicing, target)
    for layer in blocked:
        slicing.samples.update({slicing.level[node]: target.lanes for node in passes[layer]})
    plans = {
        node: _best(each, layer in blocked)[1] for layer, own in passes.items() for node, each in own.items()
    }
    return {
        node: replace(plan, samples=_samples(node, plan, slicing, target)) for node, plan in plans.items()
    }


def _choose_layouts(passes: dict[Layer, dict[Node, Pass]], slicing: Slicing, target: Target) -> list[Layer]:
    """The layers that put samples in the lanes, by Viterbi's algorithm: a change costs a transposition."""
    best: dict[bool, tuple[float, list[Layer]]] = {False: (0, [])}
    for layer, own in passes.items():
        change = STREAM * len(own) * math.prod(layer.x) / target.lanes
        possible = layer.x[0] == slicing.batch and slicing.batch % target.lanes == 0
        following = {}
        for blocked in (False, True) if possible else (False,):
            cost, chosen = min(
                ((c + change * (was != blocked), way) for was, (c, way) in best.items()), key=itemgetter(0)
            )
            following[blocked] = (
                cost + sum(_best(each, blocked)[0] for each in own.values()),
                chosen + [layer] * blocked,
            )
        best = following
    return min(best.values(), key=itemgetter(0))[1]


def _samples(node: Node, plan: Plan, slicing: Slicing, target: Target) -> int:
    """Slices keep activations in the cache, but the weights then pass once for each of them."""
    layer = Layer.of(node)
    samples = target.lanes if plan.blocked else slicing.samples_for(node) or layer.x[0]
    activations = samples * (math.prod(layer.x[1:]) + math.prod(layer.y[1:]))
    weights = layer.weights * math.prod(
        (m + r - 1) / r for m, r in zip(plan.tile, layer.window.size, strict=True)
    )
    if isinstance(node.op, Conv | ConvInputGradient):
        cached = 4 * weights < target.l2 / 4 and samples * math.prod(layer.y[1:-1]) >= 6
        pays = plan.blocked or cached or weights <= 4 * activations
    else:
        pays = (plan.blocked and plan.winograd) or 4 * weights < target.l1 or weights <= 2 * activations
    return samples if pays else layer.x[0]
