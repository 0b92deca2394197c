"""A rough count of the cycles that a convolution, or one of its gradients, takes under a plan."""

import math
from dataclasses import dataclass

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.plan.plans import ConvShape, Methods, Plan, phases
from striate.cpu.tuning import FLOAT_BYTES, INT16_BYTES, LINE_BYTES, tuning_of
from striate.graph import Op, Shape
from striate.ops import ConvInputGradient, ConvWeightGradient


@dataclass(frozen=True)
class Problem:
    direction: type[Op]  # the convolution itself, its input gradient or its weight gradient
    conv: ConvShape
    steady: bool  # the weights do not change from call to call, so transforming them costs nothing
    methods: Methods
    target: Target


class Estimate:
    """A direct convolution counts as one whose patches have one output and one point."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan
        self.target, self.tuning = problem.target, tuning_of(problem.target)
        self.conv = conv = problem.conv
        self.gathers = problem.direction is ConvInputGradient and not plan.scatter
        if problem.direction is ConvInputGradient:
            self.results, self.terms = conv.channels, conv.filters
        else:
            self.results, self.terms = conv.filters, conv.channels

        space = conv.x_space if self.gathers else conv.y_space
        spare = plan.spare(space, conv.window)
        positions = math.prod(length + extra for length, extra in zip(space, spare, strict=True))
        self.patches = conv.batch * positions / math.prod(plan.outputs)
        self.points = math.prod(plan.points(conv.window))  # in a patch
        along = zip(plan.outputs, conv.window.size, strict=True)
        self.direct_taps = math.prod(taps for outputs, taps in along if outputs == 1)
        self.weights = self.points * self.direct_taps * conv.groups * conv.channels * conv.filters

    @property
    def cycles(self) -> float:
        tuning = self.tuning
        arithmetic = self._products() + self._transforms() + self._rounding()
        weights, activations = self._weight_traffic(), self._activation_traffic()
        if self.plan.interleaved:
            return arithmetic + weights + activations + self._interleaved_weights(arithmetic)
        if self.problem.steady:
            return max(arithmetic, weights) + min(arithmetic, weights) / tuning.steady_overlap + activations
        if self.problem.direction is ConvInputGradient:
            return arithmetic + weights * tuning.transposed_weight_trips + activations
        return arithmetic + weights * tuning.weight_trips + activations

    def _visits(self) -> float:
        """The times that one position's channels meet one tap's weights."""
        conv = self.conv
        if self.plan.winograd or not self.gathers:
            return self.patches * self.points * self.direct_taps
        visits: float = conv.batch
        for axis in range(conv.window.rank):  # each phase meets only its own taps
            visits *= sum(phase.inputs * phase.taps for phase in phases(conv, axis))
        return visits

    def _products(self) -> float:
        conv, plan, tuning = self.conv, self.plan, self.tuning
        visits, results, terms = self._visits(), self.results, self.terms
        # A scattered sum is loaded and stored for every tap, and any other is stored once.
        stores = tuning.scatter_products if plan.scatter else 1 / self.direct_taps
        if plan.int16:
            each = terms * tuning.int16_product + stores + tuning.rescaling_products / self.direct_taps
        else:
            each = terms + stores
        cycles = visits * each * self._vectors(results) * (tuning.multiply_add * tuning.product_overhead)
        if plan.interleaved or plan.scatter or plan.winograd or conv.groups > 1:
            return cycles
        # Too few results to fill a vector are dot products instead, with the terms in the lanes.
        loads = visits * self._vectors(terms) * results
        lane_sums = math.prod(conv.x if self.gathers else conv.y) * tuning.dot_cycles
        return min(cycles, loads * tuning.dot_load_cycles + lane_sums)

    def _rounding(self) -> float:
        """The sliding operand is rounded once for each direct tap, and the other once."""
        if not self.plan.int16:
            return 0
        conv, tuning, rows = self.conv, self.tuning, self.patches * self.points
        adjoining = 1  # taps whose channels lie end to end
        if conv.window.rank and self.plan.outputs[-1] == 1 and conv.groups == 1 and not self.gathers:
            adjoining = conv.window.size[-1]
        vectors = self._visits() / adjoining * self._vectors(adjoining * self.terms)
        if self.problem.direction is ConvWeightGradient:
            vectors += rows * self._vectors(conv.filters)
        else:
            vectors += rows * conv.groups * tuning.scale_vectors
            if not self.problem.steady:
                vectors += self.weights / self.target.lanes
        return vectors * tuning.rounding_cycles + tuning.rounding_calls

    def _transforms(self) -> float:
        if not self.plan.winograd:
            return 0
        conv, tuning = self.conv, self.tuning
        vectors = self.patches * self.points * (self._vectors(conv.channels) + self._vectors(conv.filters))
        per_vector = tuning.transform_cycles + sum(self.plan.points(conv.window)) / tuning.points_per_cycle
        if self.plan.scatter:
            per_vector *= tuning.scatter_transform
        return vectors * per_vector + tuning.transform_calls

    def _weight_traffic(self) -> float:
        per_line = self.tuning.memory_cycles
        size = self.weights * (INT16_BYTES if self.plan.int16 and self.problem.steady else FLOAT_BYTES)
        if size < self.target.l2:
            per_line /= self.tuning.l2_speedup
        return size / LINE_BYTES * per_line

    def _activation_traffic(self) -> float:
        conv = self.conv
        trips_of_x = 2 if self.plan.scatter else 1  # it is cleared first
        vectors = trips_of_x * self._vectors_of(conv.x) + self._vectors_of(conv.y)
        if self.plan.interleaved and FLOAT_BYTES * self.target.lanes * conv.activations > self.target.l2:
            vectors *= self.tuning.evicted_slice  # even the smallest slice leaves the cache before it is read
        return vectors * self.tuning.memory_cycles * self.tuning.activation_wait

    def _interleaved_weights(self, arithmetic: float) -> float:
        """With samples in the lanes, each slice reads all the weights, or else sums its lanes for each."""
        conv, tuning, lanes = self.conv, self.tuning, self.target.lanes
        visits = self.weights * conv.batch / lanes
        if self.problem.direction is not ConvWeightGradient:
            cached = FLOAT_BYTES * self.weights < self.target.l2 * tuning.block_share
            return visits * (tuning.cached_weight_cycles if cached else tuning.uncached_weight_cycles)
        by_lane_sums = visits * tuning.lane_sum_cycles
        if self.plan.winograd:
            return by_lane_sums
        # A direct gradient may instead transpose dy, to put the filters in the lanes.
        idle_lanes = -conv.filters % lanes / conv.filters
        by_transposing = tuning.memory_cycles * self._vectors_of(conv.y) + arithmetic * idle_lanes
        return min(by_lane_sums, by_transposing)

    def _vectors(self, width: int) -> float:
        """The vectors that hold one position of all groups, each this wide."""
        groups, lanes = self.conv.groups, self.target.lanes
        if self.plan.interleaved:
            return groups * width / lanes
        if width == 1:  # depthwise: the groups lie in the lanes
            return ceil_div(groups, lanes)
        return groups * ceil_div(width, lanes)

    def _vectors_of(self, shape: Shape) -> float:
        return math.prod(shape[:-1]) * self._vectors(shape[-1] // self.conv.groups)
