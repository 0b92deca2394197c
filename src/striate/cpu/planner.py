"""Chooses each convolution's plan by a rough count of cycles, and never by timing, so that results repeat."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from operator import itemgetter

from striate.codegen import Target
from striate.cpu.costs import STREAM, Estimate, Pass
from striate.cpu.plans import CONVOLUTIONS, Layer, Plan
from striate.cpu.slicing import Slicing
from striate.cpu.winograd import POINTS
from striate.graph import Constant, Node
from striate.ops import ConvInputGradient, ConvWeightGradient

LARGEST_PATCH = 36  # more cells than this spill registers, and round too coarsely
FEWEST_PAIRS = 64  # of channel and filter, for Winograd; so filters that are designed by hand run direct


def _candidates(problem: Pass, blocked: bool) -> Iterator[Plan]:
    layer, window = problem.layer, problem.layer.window
    outputs = [
        [1, *(cells - size + 1 for cells in POINTS if cells > size > 1 and stride == 1)]
        for size, stride in zip(window.size, window.stride, strict=True)
    ]
    for tile in product(*outputs):
        plan = Plan(blocked, layer.x[0], tile)
        patch, backward = plan.patch(window), problem.kind is ConvInputGradient
        if len(patch) > 2 or math.prod(patch) > LARGEST_PATCH or (patch and problem.winograd == "never"):
            continue
        if not (patch and backward and max(window.stride) > 1):
            yield plan
        if backward and layer.x[0] > 1:  # threads can share out only the samples
            yield replace(plan, scatter=True)


@lru_cache(maxsize=1024)
def _best(problem: Pass, blocked: bool) -> tuple[float, Plan]:
    plans = list(_candidates(problem, blocked))
    forced = [plan for plan in plans if plan.winograd and problem.winograd == "always"]
    return min(((Estimate(problem, plan).cycles, plan) for plan in forced or plans), key=itemgetter(0))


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
    plans = {
        node: _best(one, layer in blocked)[1] for layer, own in passes.items() for node, one in own.items()
    }
    levels: dict[int, list[Node]] = defaultdict(list)
    for node in plans:
        levels[slicing.level[node]] += [node] if slicing.samples_for(node) else []
    for level, own in levels.items():
        if any(plans[node].blocked for node in own):
            slicing.samples[level] = target.lanes
        elif own:  # larger slices, if that lets more of the level work slice by slice
            slicing.samples[level] = max(
                slicing.sizes(level),
                key=lambda n: sum(_slices_pay(node, plans[node], n, target) for node in own),
            )
    for node, plan in plans.items():
        samples = target.lanes if plan.blocked else slicing.samples_for(node)
        if samples and _slices_pay(node, plan, samples, target):
            plans[node] = replace(plan, samples=samples)
    return plans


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


def _slices_pay(node: Node, plan: Plan, samples: int, target: Target) -> bool:
    """Slices keep activations in the cache, but the weights then pass once for each of them."""
    layer = Layer.of(node)
    activations = samples * (math.prod(layer.x[1:]) + math.prod(layer.y[1:]))
    growth = math.prod((m + r - 1) / r for m, r in zip(plan.tile, layer.window.size, strict=True))
    weights = layer.weights * growth
    if isinstance(node.op, ConvWeightGradient):
        return (plan.blocked and plan.winograd) or 4 * weights < target.l1 or weights <= 2 * activations
    cached = 4 * weights < target.l2 / 4 and samples * math.prod(layer.y[1:-1]) >= 6
    return plan.blocked or cached or weights <= 4 * activations
