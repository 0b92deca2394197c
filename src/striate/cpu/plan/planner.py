"""Chooses each convolution's plan by a rough count of cycles, and never by timing, so that results repeat."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.plan.costs import STREAM, Estimate, Pass
from striate.cpu.plan.plans import CONVOLUTIONS, Layer, Plan
from striate.cpu.plan.slicing import Slicing
from striate.cpu.plan.winograd import POINTS
from striate.graph import Constant, Graph, Input, Node, Read
from striate.ops import ConvInputGradient, ConvWeightGradient

LARGEST_PATCH = 36  # more cells than this spill registers, and round too coarsely


def _candidates(problem: Pass, interleaved: bool) -> Iterator[Plan]:
    layer, window = problem.layer, problem.layer.window
    outputs = [
        [1, *(cells - size + 1 for cells in POINTS if cells > size > 1 and stride == 1)]
        for size, stride in zip(window.size, window.stride, strict=True)
    ]
    for tile in product(*outputs):
        plan = Plan(interleaved, layer.x[0], tile)
        patch, backward = plan.patch(window), problem.kind is ConvInputGradient
        if len(patch) > 2 or math.prod(patch) > LARGEST_PATCH or (patch and problem.winograd == "never"):
            continue
        if not (patch and backward and max(window.stride) > 1):
            yield plan
        if backward and layer.x[0] > 1:  # threads can share out only the samples
            yield replace(plan, scatter=True)


@lru_cache(maxsize=1024)
def _best(problem: Pass, interleaved: bool) -> tuple[float, Plan]:
    plans = list(_candidates(problem, interleaved))
    forced = [plan for plan in plans if plan.winograd and problem.winograd == "always"]
    return min(((Estimate(problem, plan).cycles, plan) for plan in forced or plans), key=itemgetter(0))


def _steady_nodes(graph: Graph) -> set[Node]:
    """The nodes that are the same on every call, until a variable is assigned from outside."""
    steady: set[Node] = set()
    for node in graph.nodes:
        updated = isinstance(node.op, Read) and node.op.variable in graph.updates
        if not updated and not isinstance(node.op, Input) and steady.issuperset(node.inputs):
            steady.add(node)
    return steady


def make_plans(graph: Graph, slicing: Slicing, target: Target, winograd: str) -> dict[Node, Plan]:
    """Also settles the size of the slices, in `slicing`, for each level that has a convolution."""
    steady = _steady_nodes(graph)
    passes = {x: _pass(x, steady, target, winograd) for x in graph.nodes if isinstance(x.op, CONVOLUTIONS)}
    interleaved = _choose_layouts(passes.values(), slicing.batch, target)
    plans = {node: _best(problem, problem.layer in interleaved)[1] for node, problem in passes.items()}

    levels: dict[int, dict[Node, Plan]] = defaultdict(dict)
    for node in filter(slicing.samples_for, plans):
        levels[slicing.level[node]][node] = plans[node]
    for level, own in levels.items():
        slicing.samples[level] = _slice_size(own, slicing.sizes(level), target)
    for node, plan in plans.items():
        samples = target.lanes if plan.interleaved else slicing.samples_for(node)
        if samples and _slices_pay(node, plan, samples, target):
            plans[node] = replace(plan, samples=samples)
    return plans


def _pass(node: Node, steady: set[Node], target: Target, winograd: str) -> Pass:
    layer, w = Layer.of(node), node.inputs[1]
    channels, filters = layer.x[-1] // layer.groups, layer.y[-1] // layer.groups
    # Hand-designed filters, whose users expect exact zeros, are always of these kinds.
    if winograd == "auto" and (channels < 4 or channels * filters < 64 or isinstance(w.op, Constant)):
        winograd = "never"
    is_steady = w in steady and not isinstance(node.op, ConvWeightGradient)
    return Pass(type(node.op), layer, is_steady, winograd, target)


class _Route(NamedTuple):
    cycles: float
    interleaved: frozenset[Layer]


def _choose_layouts(passes: Iterable[Pass], batch: int, target: Target) -> frozenset[Layer]:
    """The layers that put samples in the lanes, by Viterbi's algorithm: a change costs a transposition."""
    layers: dict[Layer, list[Pass]] = defaultdict(list)
    for problem in passes:
        layers[problem.layer].append(problem)
    routes = {False: _Route(0, frozenset())}  # the cheapest so far that end in each layout
    last_spatial = max((at for at, layer in enumerate(layers) if math.prod(layer.x[1:-1]) > 1), default=0)
    for position, (layer, own) in enumerate(layers.items()):
        if position < last_spatial and math.prod(layer.x[1:-1]) == 1:
            continue  # a side branch, such as squeeze-and-excite: the large values do not pass through it
        change = STREAM * len(own) * math.prod(layer.x) / target.lanes
        earlier, routes = routes, {}
        for interleaved in (False, True) if layer.x[0] == batch and batch % target.lanes == 0 else (False,):
            was = min(earlier, key=lambda was: earlier[was].cycles + change * (was != interleaved))
            cycles = (
                earlier[was].cycles
                + change * (was != interleaved)
                + sum(_best(p, interleaved)[0] for p in own)
            )
            routes[interleaved] = _Route(
                cycles, earlier[was].interleaved | ({layer} if interleaved else set())
            )
    return min(routes.values(), key=itemgetter(0)).interleaved


def _slice_size(plans: dict[Node, Plan], sizes: list[int], target: Target) -> int:
    """The smallest size at which as many as possible of a level's convolutions can work slice by slice."""
    if plans[max(plans, key=lambda node: Layer.of(node).activations)].interleaved:
        return target.lanes
    return max(sizes, key=lambda size: sum(_slices_pay(*entry, size, target) for entry in plans.items()))


def _slices_pay(node: Node, plan: Plan, samples: int, target: Target) -> bool:
    """Slices keep activations in the cache, but the weights then pass once for each of them."""
    layer = Layer.of(node)
    activations = samples * layer.activations
    growth = math.prod((m + r - 1) / r for m, r in zip(plan.tile, layer.window.size, strict=True))
    weights = layer.weights * growth
    if isinstance(node.op, ConvWeightGradient):
        return (plan.interleaved and plan.winograd) or 4 * weights < target.l1 or weights <= 2 * activations
    cached = 4 * weights < target.l2 / 4 and samples * math.prod(layer.y[1:-1]) >= 6
    return plan.interleaved or cached or weights <= 4 * activations
