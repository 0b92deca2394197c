"""The error that rounding to int16 is expected to leave in a Winograd convolution, on white noise."""

import math
from functools import cache

import numpy as np

from striate.cpu.kernels.rounding import NORM
from striate.cpu.plan.costs import Estimate, Problem
from striate.cpu.plan.plans import Plan
from striate.cpu.plan.winograd import matrices
from striate.cpu.tuning import LONGEST_INT16_BAND
from striate.ops import ConvWeightGradient

# Over the result's norm. Rounding both operands of a direct sum to bfloat16 leaves 2.3e-3.
MOST_INT16_ERROR = 1.7e-3
VARIANCE, DITHERED_VARIANCE = 1 / 12, 1 / 6  # of the error in rounding to a whole number


def int16_error(problem: Problem, plan: Plan) -> float:
    estimate = Estimate(problem, plan)
    if problem.direction is ConvWeightGradient:
        terms, variance = min(estimate.patches, LONGEST_INT16_BAND), DITHERED_VARIANCE
    else:
        terms, variance = estimate.terms * estimate.direct_taps, VARIANCE
    at_each_point = math.sqrt(2 * terms * variance) / NORM  # two operands, of about NORM / sqrt(terms) each
    along = zip(plan.outputs, problem.conv.window.size, strict=True)
    return at_each_point * math.prod(_growth(outputs, taps) for outputs, taps in along if outputs > 1)


@cache
def _growth(outputs: int, taps: int) -> float:
    """Of a relative error at the points of F(outputs, taps), in any direction: its sums cancel in part."""
    squared_norms = [np.square(matrix).sum(axis=1) for matrix in matrices(outputs, taps)]
    return math.sqrt(np.prod(squared_norms, axis=0).sum() / (outputs * taps))
