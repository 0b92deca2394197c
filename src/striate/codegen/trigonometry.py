"""sin, cos and tan on float32 vectors, for arguments of any size.

Each writes x as a whole number of quarter turns plus a remainder r within pi / 4 of zero, and takes Taylor's
series of r.
"""

import math
from fractions import Fraction

from striate.codegen.builder import Cell
from striate.codegen.functions import ROUNDER, polynomial
from striate.codegen.values import Value

TWO_OVER_PI = Fraction(0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163AB, 2**224)
ORDINARY = 2**13  # up to here, a count of quarter turns has 13 bits


def _pieces(number: Fraction, widths: list[int]) -> list[float]:
    """Floats of so many significant bits each, which together give the number's leading bits."""
    pieces = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - width)
        piece = number // unit * unit
        pieces.append(float(piece))
        number -= piece
    return pieces


# A product with a piece is exact: 13 + 11 bits fit a float32, and 24 + 29 a float64.
QUARTER_TURN = _pieces(1 / TWO_OVER_PI, [11, 11, 11, 24])
TURNS_PER_RADIAN = _pieces(TWO_OVER_PI, [29] * 7)  # past the largest float32's 128 bits, with 75 to spare


def sin(x: Value) -> Value:
    return _sine(*_reduced(x))


def cos(x: Value) -> Value:
    quarters, r = _reduced(x)
    return _sine(quarters + 1, r)


def tan(x: Value) -> Value:
    quarters, r = _reduced(x)
    sine, cosine = _series(r)
    is_even = (quarters & 1).equals(0)
    return is_even.select(sine, -cosine) / is_even.select(cosine, sine)


def _sine(quarters: Value, r: Value) -> Value:
    """By the quarter turn, it is sin r, cos r, -sin r or -cos r."""
    sine, cosine = _series(r)
    unsigned = (quarters & 1).equals(0).select(sine, cosine)
    sign_bit = (quarters >> 1) << 31
    return (unsigned.bits_as("int32") ^ sign_bit).bits_as("float32")


def _series(r: Value) -> tuple[Value, Value]:
    square = r * r
    sine = r * polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)])
    return sine, polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(5)])


def _reduced(x: Value) -> tuple[Value, Value]:
    """The quarter turns, of which only the last two bits are right, and the remainder."""
    rounded = x.times_plus(float(TWO_OVER_PI), ROUNDER)
    count, r = rounded - ROUNDER, x
    for piece in QUARTER_TURN:  # Cody and Waite's method
        r = count.times_plus(-piece, r)
    quarters, remainder = Cell(rounded), Cell(r)

    is_huge = abs(x) > ORDINARY
    with x.k.rarely(is_huge.any()):
        huge_count, huge_r = _reduced_exactly(x)
        quarters.value = is_huge.select(huge_count + ROUNDER, rounded)
        remainder.value = is_huge.select(huge_r, r)
    return quarters.value.bits_as("int32"), remainder.value


def _reduced_exactly(x: Value) -> tuple[Value, Value]:
    """Payne and Hanek's method: multiply by 2 / pi piece by piece, and drop the whole turns at once."""
    wide = x.astype("float64")
    quarters = wide.like(0)
    for piece in TURNS_PER_RADIAN:
        quarters = _within_a_turn(quarters + _within_a_turn(wide * piece))
    count = quarters.intrinsic("roundeven")
    return count.astype("float32"), ((quarters - count) * (math.pi / 2)).astype("float32")


def _within_a_turn(quarters: Value) -> Value:
    return quarters - (quarters * 0.25).intrinsic("roundeven") * 4
