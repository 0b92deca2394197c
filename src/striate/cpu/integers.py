"""Dividing counts into whole parts."""

import math


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(number: int, multiple: int) -> int:
    return ceil_div(number, multiple) * multiple


def largest_divisor(number: int, limit: float) -> int:
    """The largest divisor of `number` that is at most `limit`, or else 1."""
    largest = max(1, min(number, math.floor(limit)))
    return next(divisor for divisor in range(largest, 0, -1) if number % divisor == 0)
