"""The matrices of Winograd's F(m, r), in exact arithmetic."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from striate.cpu.kernels.transform import Matrix

# Where to interpolate, besides infinity, by the number of points. Those near 1 in size and ratio round least.
POINTS = {
    4: "0 1 -1",
    5: "0 1 -1 1/2",
    6: "0 5/8 -5/8 3/2 -3/2",
    7: "3/8 -3/8 7/8 -7/8 7/4 -7/4",
    8: "0 1 -1 2 -2 1/2 -1/2",
    9: "1/4 -1/4 3/4 -3/4 5/4 -5/4 9/4 -9/4",
}
ZERO, ONE = Fraction(0), Fraction(1)
Row = list[Fraction]


class Matrices(NamedTuple):
    inputs: Matrix  # B'
    weights: Matrix  # G
    outputs: Matrix  # A


@cache
def matrices(outputs: int, taps: int) -> Matrices:
    """Toom-Cook: G and A evaluate polynomials at the points and at infinity, and B interpolates."""
    points = [Fraction(point) for point in POINTS[outputs + taps - 1].split()]
    interpolation, weights = [], _evaluation(points, taps)
    for number, point in enumerate(points):
        # Lagrange's polynomial for this point. Its denominator goes to the weights, which change least often.
        others = [other for other in points if other != point]
        interpolation.append([*_with_roots(others), ZERO])
        denominator = math.prod((point - other for other in others), start=ONE)
        weights[number] = [entry / denominator for entry in weights[number]]
    interpolation.append(_with_roots(points))
    return Matrices(_as_floats(interpolation), _as_floats(weights), _as_floats(_evaluation(points, outputs)))


def _evaluation(points: Row, terms: int) -> list[Row]:
    """Takes a polynomial's coefficients to its values. The value at infinity is the leading coefficient."""
    at_infinity = [*[ZERO] * (terms - 1), ONE]
    return [*([point**power for power in range(terms)] for point in points), at_infinity]


def _with_roots(roots: Row) -> Row:
    """The coefficients of the product of (x - root), from the constant term up."""
    coefficients = [ONE]
    for root in roots:
        times_x, times_one = [ZERO, *coefficients], [*coefficients, ZERO]
        coefficients = [a - root * b for a, b in zip(times_x, times_one, strict=True)]
    return coefficients


def _as_floats(rows: list[Row]) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)
