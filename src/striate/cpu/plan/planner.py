"""Chooses each convolution's plan by a rough count of cycles, and never by timing, so that results repeat."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.plan.accuracy import MOST_INT16_ERROR, int16_error
from striate.cpu.plan.costs import Estimate, Problem
from striate.cpu.plan.plans import CONVOLUTIONS, ConvShape, Methods, Plan
from striate.cpu.plan.slicing import Slicing
from striate.cpu.plan.steady import steady_nodes
from striate.cpu.plan.winograd import POINTS
from striate.cpu.tuning import FLOAT_BYTES, tuning_of
from striate.graph import Constant, Graph, Node, Reshape
from striate.ops import ConvInputGradient, ConvWeightGradient

MOST_POINTS = 36  # in a patch: more spill registers, and round too coarsely
MOST_WINOGRAD_AXES = 2
# Hand-designed filters, whose users expect exact zeros, are narrower than one of these, or else constant.
FEWEST_WINOGRAD_CHANNELS = 4
FEWEST_WINOGRAD_PAIRS = 64  # of a channel and a filter


def make_plans(graph: Graph, slicing: Slicing, target: Target, methods: Methods) -> dict[Node, Plan]:
    """Also settles the size of the slices, in `slicing`, for each level that has a convolution."""
    steady = steady_nodes(graph)
    convolutions = [node for node in graph.nodes if isinstance(node.op, CONVOLUTIONS)]
    problems = {node: problem_of(node, steady, target, methods) for node in convolutions}
    interleaved = _choose_layouts(problems.values(), slicing.batch, target)
    plans = {node: cheapest(problem, problem.conv in interleaved).plan for node, problem in problems.items()}

    by_level: dict[int, dict[Node, Plan]] = defaultdict(dict)
    for node, plan in plans.items():
        if slicing.samples_for(node):
            by_level[slicing.level[node]][node] = plan
    for level, its_plans in by_level.items():
        slicing.samples[level] = _slice_size(its_plans, slicing.sizes(level), target)

    for node, plan in plans.items():
        samples = target.lanes if plan.interleaved else slicing.samples_for(node)
        if samples and _slices_pay(node, plan, samples, target):
            plans[node] = replace(plan, samples=samples)
    return plans


def problem_of(node: Node, steady: set[Node], target: Target, methods: Methods) -> Problem:
    conv, w = ConvShape.of(node), node.inputs[1]
    narrow = conv.channels < FEWEST_WINOGRAD_CHANNELS or conv.channels * conv.filters < FEWEST_WINOGRAD_PAIRS
    source = w.inputs[0] if isinstance(w.op, Reshape) else w
    constant = isinstance(source.op, Constant)
    if methods.winograd == "auto" and (narrow or constant):
        methods = methods._replace(winograd="never")
    if methods.int16 == "auto" and constant:
        methods = methods._replace(int16="never")
    steady_weights = w in steady and not isinstance(node.op, ConvWeightGradient)
    return Problem(type(node.op), conv, steady_weights, methods, target)


# The method of each convolution


class Choice(NamedTuple):
    cycles: float
    plan: Plan


@lru_cache(maxsize=1024)
def cheapest(problem: Problem, interleaved: bool) -> Choice:
    """The plan with the fewest estimated cycles, in this layout."""
    plans = list(_candidates(problem, interleaved))
    plans += [replace(plan, int16=True) for plan in plans if _can_round(problem, plan)]
    if problem.methods.int16 == "always":
        plans = [plan for plan in plans if plan.int16] or plans
    if problem.methods.winograd == "always":
        plans = [plan for plan in plans if plan.winograd] or plans
    choices = [Choice(Estimate(problem, plan).cycles, plan) for plan in plans]
    return min(choices, key=lambda choice: choice.cycles)


def _candidates(problem: Problem, interleaved: bool) -> Iterator[Plan]:
    conv, window = problem.conv, problem.conv.window
    for outputs in product(*(_patch_outputs(problem, axis) for axis in range(window.rank))):
        plan = Plan(interleaved, conv.batch, outputs)
        points = plan.points(window)
        if len(points) > MOST_WINOGRAD_AXES or math.prod(points) > MOST_POINTS:
            continue
        if problem.direction is not ConvInputGradient:
            yield plan
            continue
        if not plan.winograd or max(window.stride) == 1:  # the phases of a stride are gathered directly
            yield plan
        if conv.batch > 1:  # threads can share out only the samples of a scatter
            yield replace(plan, scatter=True)


def _can_round(problem: Problem, plan: Plan) -> bool:
    int16, gains = problem.methods.int16, tuning_of(problem.target).int16_product < 1
    if int16 == "never" or (int16 == "auto" and not gains):
        return False
    if not plan.winograd:
        return not plan.scatter  # whose bands would add to the same elements
    if plan.interleaved and problem.direction is ConvWeightGradient:  # whose sums also run along the lanes
        return False
    return int16_error(problem, plan) <= MOST_INT16_ERROR


def _patch_outputs(problem: Problem, axis: int) -> list[int]:
    """Each m for which F(m, taps) could run along this axis. One is the direct method."""
    window = problem.conv.window
    taps, stride = window.size[axis], window.stride[axis]
    # A patch's later inputs reach its earlier outputs, as rounding errors or as NaN.
    if problem.methods.winograd == "never" or taps == 1 or stride > 1 or window.is_causal(axis):
        return [1]
    return [1, *(points - taps + 1 for points in POINTS if points > taps)]


# What lies in the lanes


class _Route(NamedTuple):
    """A choice of layout for each convolution so far."""

    cycles: float
    interleaved: frozenset[ConvShape]


def _choose_layouts(problems: Iterable[Problem], batch: int, target: Target) -> frozenset[ConvShape]:
    """The convolutions that put samples in the lanes, by Viterbi's algorithm. A change costs a copy."""
    routes = {False: _Route(0, frozenset())}  # the cheapest, by whether it ends interleaved
    for conv, directions in _main_path(problems).items():
        is_transposed = directions[0].direction is ConvInputGradient
        arriving = math.prod(conv.y if is_transposed else conv.x)
        copying = tuning_of(target).memory_cycles * len(directions) * arriving / target.lanes
        fills_lanes = conv.batch == batch and batch % target.lanes == 0
        layouts = (False, True) if fills_lanes else (False,)
        routes = {layout: _extended(routes, directions, layout, copying) for layout in layouts}
    return min(routes.values(), key=lambda route: route.cycles).interleaved


def _extended(
    routes: dict[bool, _Route], directions: list[Problem], interleaved: bool, copying: float
) -> _Route:
    """The cheapest route that goes on through one more convolution, in this layout."""
    arrivals = [
        route if ends_interleaved == interleaved else route._replace(cycles=route.cycles + copying)
        for ends_interleaved, route in routes.items()
    ]
    best = min(arrivals, key=lambda route: route.cycles)
    cycles = best.cycles + sum(cheapest(problem, interleaved).cycles for problem in directions)
    if interleaved:
        return _Route(cycles, best.interleaved | {directions[0].conv})
    return _Route(cycles, best.interleaved)


def _main_path(problems: Iterable[Problem]) -> dict[ConvShape, list[Problem]]:
    """The convolutions that the large values pass through, in order, each with its directions.

    One with a single position, before the last that has more, is a side branch such as squeeze-and-excite.
    """
    by_shape: dict[ConvShape, list[Problem]] = defaultdict(list)
    for problem in problems:
        by_shape[problem.conv].append(problem)
    spatial = [number for number, conv in enumerate(by_shape) if math.prod(conv.x_space) > 1]
    head = max(spatial, default=0)
    return {
        conv: by_shape[conv] for number, conv in enumerate(by_shape) if number in spatial or number >= head
    }


# The size of the slices


def _slice_size(plans: dict[Node, Plan], sizes: list[int], target: Target) -> int:
    """The smallest size at which as many as possible of a level's convolutions can work slice by slice."""
    largest = max(plans, key=lambda node: ConvShape.of(node).activations)
    if plans[largest].interleaved:
        return target.lanes

    def sliced_convolutions(samples: int) -> int:
        return sum(_slices_pay(node, plan, samples, target) for node, plan in plans.items())

    return max(sizes, key=sliced_convolutions)


def _slices_pay(node: Node, plan: Plan, samples: int, target: Target) -> bool:
    """Slices keep activations in the cache, but the weights then pass once for each of them."""
    conv, tuning = ConvShape.of(node), tuning_of(target)
    along = zip(plan.outputs, conv.window.size, strict=True)
    points_per_tap = math.prod((outputs + taps - 1) / taps for outputs, taps in along)
    weights, activations = conv.weights * points_per_tap, samples * conv.activations
    if isinstance(node.op, ConvWeightGradient):
        tiny = FLOAT_BYTES * weights < target.l1
        light = weights <= tuning.gradients_per_activation * activations
        return (plan.interleaved and plan.winograd) or tiny or light
    cached = FLOAT_BYTES * weights < target.l2 * tuning.cached_weights
    fills_tiles = samples * math.prod(conv.y_space) >= tuning.fewest_rows
    prefetched = fills_tiles and not plan.winograd
    bearable = tuning.prefetched_weights_per_activation if prefetched else tuning.weights_per_activation
    light = weights <= bearable * activations
    return plan.interleaved or (cached and fills_tiles) or light
