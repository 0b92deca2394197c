"""A rough count of the cycles that a pass of a convolution takes under a plan."""

import math
from dataclasses import dataclass

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.plan.plans import Layer, Plan, phases
from striate.graph import Op, Shape
from striate.ops import ConvInputGradient, ConvWeightGradient

PRODUCT = 0.55  # cycles for a vector multiply-add
STREAM = 6  # cycles to pass a vector to or from memory
LANE_SUM = 2  # cycles to add up a vector's lanes


@dataclass(frozen=True)
class Pass:
    kind: type[Op]
    layer: Layer
    steady: bool  # the weights do not change from call to call, so transforming them costs nothing
    winograd: str
    target: Target


class Estimate:
    def __init__(self, problem: Pass, plan: Plan) -> None:
        self.problem, self.plan, self.target = problem, plan, problem.target
        self.layer = layer = problem.layer
        self.channels, self.filters = layer.x[-1] // layer.groups, layer.y[-1] // layer.groups
        self.gathers = problem.kind is ConvInputGradient and not plan.scatter
        space = (layer.x if self.gathers else layer.y)[1:-1]
        filled = map(sum, zip(space, plan.spare(space, layer.window), strict=True))
        self.tiles = layer.x[0] * math.prod(filled) / math.prod(plan.tile)
        self.cells = math.prod(plan.patch(layer.window))
        self.taps = math.prod(size for m, size in zip(plan.tile, layer.window.size, strict=True) if m == 1)
        self.weights = self.cells * self.taps * layer.groups * self.channels * self.filters

    @property
    def cycles(self) -> float:
        arithmetic, layer, l2 = self._products() + self._transforms(), self.layer, self.target.l2
        passes_over_x = 2 if self.plan.scatter else 1  # it is cleared first
        activations = (passes_over_x * self._vectors_of(layer.x) + self._vectors_of(layer.y)) * STREAM / 2
        weights = self.weights / 16 * (STREAM / 3 if 4 * self.weights < l2 else STREAM)
        if self.plan.interleaved:
            overflows = 4 * self.target.lanes * layer.activations > l2
            return (
                arithmetic + weights + activations * (1 + overflows) + self._interleaved_weights(arithmetic)
            )
        if self.problem.steady:  # they stream in while the arithmetic goes on
            return max(arithmetic, weights) + min(arithmetic, weights) / 3 + activations
        return arithmetic + weights * (2.5 if self.problem.kind is ConvInputGradient else 1.5) + activations

    def _vectors(self, width: int) -> float:
        """The vectors that hold one position of all groups, each this wide."""
        groups, lanes = self.layer.groups, self.target.lanes
        if self.plan.interleaved:
            return groups * width / lanes
        return groups * ceil_div(width, lanes) if width > 1 else ceil_div(groups, lanes)

    def _vectors_of(self, shape: Shape) -> float:
        return math.prod(shape[:-1]) * self._vectors(shape[-1] // self.layer.groups)

    def _products(self) -> float:
        layer, backward = self.layer, self.problem.kind is ConvInputGradient
        width, depth = (self.channels, self.filters) if backward else (self.filters, self.channels)
        visits = self.tiles * self.cells * self.taps
        if self.gathers and not self.plan.winograd:
            along = (sum(p.inputs * p.taps for p in phases(layer, axis)) for axis in range(layer.window.rank))
            visits = layer.x[0] * math.prod(along)
        stores = 3 if self.plan.scatter else 1 / self.taps  # scattering loads and stores for every tap
        return visits * (depth + stores) * self._vectors(width) * PRODUCT

    def _transforms(self) -> float:
        if not self.plan.winograd:
            return 0
        each = (1 + sum(self.plan.patch(self.layer.window)) / 5) * (1.3 if self.plan.scatter else 1)
        vectors = self.tiles * self.cells * (self._vectors(self.channels) + self._vectors(self.filters))
        return vectors * each + 2_000  # and the further calls

    def _interleaved_weights(self, arithmetic: float) -> float:
        """With samples in the lanes, each slice reads all the weights, or else sums its lanes for each."""
        lanes = self.target.lanes
        visits = self.weights * self.layer.x[0] / lanes
        if self.problem.kind is not ConvWeightGradient:
            return visits * (0.02 if 4 * self.weights < self.target.l2 / 2 else 0.6)
        if self.plan.winograd:
            return visits * LANE_SUM
        idle_lanes = -self.filters % lanes / self.filters  # if dy is transposed, for filters in the lanes
        return min(visits * LANE_SUM, STREAM * self._vectors_of(self.layer.y) + arithmetic * idle_lanes)
