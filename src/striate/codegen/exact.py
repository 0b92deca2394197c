"""Powers, remainders, quotients and shifts: the operations whose results users expect to be exact."""

import math

from striate.codegen.builder import Cell
from striate.codegen.functions import polynomial, split_exponent
from striate.codegen.values import Value

QUOTIENT_BITS = 28  # with a float32's 24 bits, a product that a float64 holds exactly
WIDEST_QUOTIENT = 254  # bits: the largest float32 over the smallest
BEYOND_FLOAT32 = 200  # a power of two that rounds to infinity, or its inverse to zero


def power(base: Value, exponent: Value) -> Value:
    return _float_power(base, exponent) if base.dtype == "float32" else _integer_power(base, exponent)


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring, for each bit of the exponent. It wraps around as products do."""
    result, square, bits = Cell(base.like(1)), Cell(base), Cell(exponent)
    with base.k.forever() as leave_if:
        leave_if(~bits.value.astype("bool").any())
        result.value = (bits.value & 1).equals(1).select(result.value * square.value, result.value)
        square.value *= square.value
        bits.value >>= 1
    return result.value


def _float_power(base: Value, exponent: Value) -> Value:
    """C's pow. It works in float64, so a result that float32 can hold comes out exactly."""
    size = _exp2(exponent.astype("float64") * _log2(abs(base))).astype("float32")
    size = (exponent.equals(0) | abs(base).equals(1)).select(1, size)

    def is_whole(x: Value) -> Value:
        return x.intrinsic("floor").equals(x)

    is_odd = is_whole(exponent) & ~is_whole(exponent * 0.5)
    has_no_root = (base < 0) & (base > -math.inf) & ~is_whole(exponent)
    return has_no_root.select(math.nan, is_odd.select(size.intrinsic("copysign", base), size))


def _log2(x: Value) -> Value:
    """Of a float32 that is not negative, as a float64. `functions.log` explains the series."""
    n, m = split_exponent(x)
    s = (m.astype("float64") - 1) / (m.astype("float64") + 1)
    series = s * polynomial(s * s, [2 / math.log(2) / odd for odd in range(1, 16, 2)])
    ordinary = (x > 0) & (x < math.inf)
    return ordinary.select(n.astype("float64") + series, x.equals(0).select(-math.inf, x).astype("float64"))


def _exp2(x: Value) -> Value:
    """Of a float64, to 11 digits: 2**n * e**(r ln 2), with n whole and |r| <= 1 / 2."""
    x = (x < -BEYOND_FLOAT32).select(-BEYOND_FLOAT32, (x > BEYOND_FLOAT32).select(BEYOND_FLOAT32, x))
    rounder = 1.5 * 2**52  # adding it leaves the nearest integer in the low bits
    rounded = x + rounder
    series = polynomial(x - (rounded - rounder), [math.log(2) ** n / math.factorial(n) for n in range(10)])
    bias, fraction_bits = 1023, 52
    return series * ((rounded.bits_as("int64") + bias) << fraction_bits).bits_as("float64")


def fmod(a: Value, b: Value) -> Value:
    """C's fmod: what is left of a, with its sign, once all whole multiples of b are taken away."""
    divisor, left = abs(b).astype("float64"), Cell(abs(a).astype("float64"))

    def take_multiples_of(unit: Value) -> None:
        smaller = left.value - (left.value / unit).intrinsic("floor") * unit
        left.value = (left.value < unit).select(left.value, smaller)

    # A longer quotient comes by long division, in digits of QUOTIENT_BITS.
    digits = WIDEST_QUOTIENT // QUOTIENT_BITS
    with a.k.rarely((left.value > divisor * 2.0**QUOTIENT_BITS).any()):
        unit = Cell(divisor * 2.0 ** (QUOTIENT_BITS * digits))
        with a.k.loop(0, digits):
            take_multiples_of(unit.value)
            unit.value *= 2.0**-QUOTIENT_BITS
    take_multiples_of(divisor)
    return left.value.astype("float32").intrinsic("copysign", a)


def floor_divide(a: Value, b: Value) -> Value:
    if a.dtype == "float32":
        return (a / b).intrinsic("floor")
    safe = (b.equals(0) | b.equals(-1)).select(1, b)  # the processor traps on 1 / 0, and on -2**63 / -1
    towards_zero = a / safe
    was_rounded_up = ~(towards_zero * safe).equals(a) & ((a ^ b) < 0)
    quotient = towards_zero - was_rounded_up.astype("int64")
    return b.equals(0).select(0, b.equals(-1).select(-a, quotient))


def left_shift(x: Value, count: Value) -> Value:
    """A count outside 0 to 63 shifts every bit out, as in NumPy. In LLVM it is undefined."""
    return (count >> 6).equals(0).select(x << (count & 63), 0)


def right_shift(x: Value, count: Value) -> Value:
    """Copies of the sign come in from the left."""
    sign = (x < 0).select(x.like(-1), 0)
    return (count >> 6).equals(0).select((x ^ sign) >> (count & 63), 0) ^ sign
