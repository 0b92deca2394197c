"""The matrices of F(m, r), in exact arithmetic."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from striate.cpu.kernels.transform import Matrix

# Finite points to interpolate at, by the number of cells. Those near 1 in size and in ratio round least.
POINTS = {
    4: "0 1 -1",
    5: "0 1 -1 1/2",
    6: "0 5/8 -5/8 3/2 -3/2",
    7: "3/8 -3/8 7/8 -7/8 7/4 -7/4",
    8: "0 1 -1 2 -2 1/2 -1/2",
    9: "1/4 -1/4 3/4 -3/4 5/4 -5/4 9/4 -9/4",
}
ZERO = Fraction(0)


class Matrices(NamedTuple):
    inputs: Matrix  # B'
    weights: Matrix  # G
    outputs: Matrix  # A


@cache
def matrices(outputs: int, taps: int) -> Matrices:
    """Toom-Cook: G and A evaluate polynomials at the points and at infinity, and B interpolates."""
    points = [Fraction(point) for point in POINTS[outputs + taps - 1].split()]

    def with_roots(roots: list[Fraction]) -> list[Fraction]:
        coefficients = [Fraction(1)]
        for root in roots:
            coefficients = [
                a - root * b for a, b in zip([ZERO, *coefficients], [*coefficients, ZERO], strict=True)
            ]
        return coefficients + [ZERO] * (len(points) - len(roots))

    def evaluation(terms: int, scales: list[Fraction]) -> Matrix:
        rows = [[p**power / scale for power in range(terms)] for p, scale in zip(points, scales, strict=True)]
        return as_floats([*rows, [Fraction(power == terms - 1) for power in range(terms)]])

    def as_floats(rows: list[list[Fraction]]) -> Matrix:
        return tuple(tuple(map(float, row)) for row in rows)

    others = [[q for q in points if q != p] for p in points]
    scales = [
        math.prod((p - q for q in rest), start=Fraction(1)) for p, rest in zip(points, others, strict=True)
    ]
    interpolation = as_floats([*map(with_roots, others), with_roots(points)])
    return Matrices(interpolation, evaluation(taps, scales), evaluation(outputs, [Fraction(1)] * len(points)))
