"""exp, log and their kin on float32 vectors, as polynomials: generated code links to no library."""

import math
from collections.abc import Sequence

from striate.codegen.values import Value

_LN2_HIGH = 0.693359375  # so few bits that its product with any exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4B400000
_FRACTION_BITS, _BIAS = 23, 127  # of a float32

# Minimax fits, for relative error. 2**r is within 1e-7 for |r| <= 1 / 2.
_EXP2 = 1, 0.693146978, 0.240222421, 0.0555073375, 0.00967151314, 0.00132647271
# erf(x) / x, as a ratio of polynomials in x**2, is within 3e-8 until erf rounds to 1.
_ERF_NUMERATOR = 1.12837914, 0.191549914, 0.0528753946, 0.00380814458, 0.000284687358, 2.02591138e-6
_ERF_DENOMINATOR = 1, 0.503089367, 0.11455946, 0.015055056, 0.00117072165, 3.7831816e-5
_ERF_REACH = 4.2  # here the fit has safely passed 1


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Coefficients run from the constant term up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _clamped(x: Value, lowest: float, highest: float) -> Value:
    """NaN stays. Each choice is one instruction on x86."""
    x = (x > highest).select(highest, x)
    return (x < lowest).select(lowest, x)


def exp(x: Value) -> Value:
    """2**n * e**r with |r| <= ln(2) / 2. The power comes in two halves, so it can overflow to infinity."""
    x = _clamped(x, -104, 89)  # these already give zero and infinity
    rounded = x.times_plus(1 / math.log(2), ROUNDER)
    n = rounded - ROUNDER
    r = n.times_plus(-_LN2_LOW, n.times_plus(-_LN2_HIGH, x))
    biased = rounded.bits_as("int32") - (_ROUNDER_BITS - 2 * _BIAS)  # n plus both halves' exponent bias
    half = biased >> 1
    series = polynomial(r, [1 / math.factorial(power) for power in range(8)])
    return series * _power_of_two(half) * _power_of_two(biased - half)


def _power_of_two(biased_exponent: Value) -> Value:
    return (biased_exponent << _FRACTION_BITS).bits_as("float32")


def split_exponent(x: Value) -> tuple[Value, Value]:
    """n and m, for a positive x = 2**n * m with m within a factor sqrt(2) of one."""
    one, root_half = 0x3F800000, 0x3F3504F3  # the bits of 1 and of sqrt(1 / 2)
    bits = x.bits_as("int32") + (one - root_half)
    n = ((bits >> _FRACTION_BITS) - _BIAS).astype("float32")
    return n, ((bits & (2**_FRACTION_BITS - 1)) + root_half).bits_as("float32")


def log(x: Value) -> Value:
    """n ln(2) + 2 atanh((m - 1) / (m + 1)), for x = 2**n * m."""
    n, m = split_exponent(x)
    s = (m - 1) / (m + 1)
    series = s * polynomial(s * s, [2 / odd for odd in (1, 3, 5, 7, 9)])
    finite = n.times_plus(_LN2_HIGH, n.times_plus(_LN2_LOW, series))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(finite, special)


def log1p(x: Value) -> Value:
    """The ratio x / (u - 1) undoes the rounding of u = 1 + x."""
    u = 1 + x
    return (u.equals(1) | u.equals(math.inf)).select(x, log(u) * (x / (u - 1)))


def sigmoid(x: Value) -> Value:
    """1 / (1 + 2**n * 2**r) with |r| <= 1 / 2. Beside the 1, this needs only half the work of `exp`."""
    x, to_base_two = _clamped(x, -88.8, 88), -1 / math.log(2)  # at these ends, 2**n is infinity and zero
    rounded = x.times_plus(to_base_two, ROUNDER + _BIAS)
    r = x.times_plus(to_base_two, (ROUNDER + _BIAS) - rounded)
    return 1 / polynomial(r, _EXP2).times_plus(_power_of_two(rounded.bits_as("int32")), 1)


def tanh(x: Value) -> Value:
    near_zero = x * polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return (abs(x) < 0.25).select(near_zero, sigmoid(x + x).times_plus(2, -1))


def erf(x: Value) -> Value:
    x = _clamped(x, -_ERF_REACH, _ERF_REACH)
    square = x * x
    return _clamped(x * polynomial(square, _ERF_NUMERATOR) / polynomial(square, _ERF_DENOMINATOR), -1, 1)
