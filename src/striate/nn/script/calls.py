"""The calls of a script that make no node: arithmetic on lengths, conditions, and the ends of layers."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from striate.errors import ShapeError, StriateError
from striate.graph import Node, bind, is_open
from striate.graph.recording import recorded
from striate.graph.shapes import plain

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, *ARITHMETIC, "neg", "abs")},
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
}
_LARGEST_EXPONENT = 64  # a power of integers takes time and memory that grow with it

OPEN_BATCH = (
    "it computes with the batch size in Python, where that is not known yet. Write x.shape[0], not len(x), "
    "and use it in a shape, or with a traced value: total / x.shape[0], st.log(x.shape[0]), "
    "st.minimum(x.shape[0], 64)"
)


class SizeRefusal(ShapeError):
    """A layer's Python may do something else at this size than the script recorded."""


@recorded
def axis_length(x: Node, axis: int) -> int:
    return x.shape[axis]


@recorded
def axis_count(x: Node) -> int:
    return x.ndim


@recorded
def calculate(name: str, *operands: Any) -> Any:
    """Python's own arithmetic on lengths, where it has one answer for every batch size."""
    numbers = [plain(operand) for operand in operands]
    if not all(isinstance(number, int | float) for number in numbers):
        raise StriateError(f"{name} takes numbers")
    if name == "pow" and abs(numbers[1]) > _LARGEST_EXPONENT:
        numbers[0] = float(numbers[0])
    if any(map(is_open, numbers)) and not _holds_for_any_batch(name, numbers):
        raise StriateError(OPEN_BATCH)
    return _OPERATIONS[name](*numbers)


def _holds_for_any_batch(name: str, numbers: list[Any]) -> bool:
    """Whether the operation on open lengths stands for the same operation on real ones."""
    if len(numbers) != 2:
        return False
    if name in COMPARISONS:
        # Each side is a multiple of a power of the batch size, so the two cross at most once.
        compare = _order if name in ("eq", "ne") else _OPERATIONS[name]
        return len({compare(*(bind(number, batch) for number in numbers)) for batch in (1, 2**64)}) == 1
    if name not in ("add", "sub", "mul", "floordiv", "mod") or not all(type(n) is int for n in numbers):
        return False
    # An open length is at most a low power of the batch size, so three batch sizes settle it.
    result = _OPERATIONS[name](*numbers)
    is_exact = name not in ("floordiv", "mod") or bind(numbers[0], 1) % bind(numbers[1], 1) == 0
    return is_exact and all(
        _OPERATIONS[name](*(bind(number, batch) for number in numbers)) == bind(result, batch)
        for batch in (1, 2, 3)
    )


def _order(a: float, b: float) -> int:
    """-1, 0 or 1, as a is below, equal to or above b."""
    return (a > b) - (a < b)


@recorded
def require(value: Any, built: Any) -> None:
    """Python used this value where the script cannot follow, so the rest holds only while it is `built`."""
    if plain(value) == built:
        return
    if isinstance(built, bool):
        raise SizeRefusal("it compares lengths in Python, and would take another branch")
    raise SizeRefusal(f"it was built for a length of {built}, which would be {value}")


@recorded
def one_result(results: Sequence[Any], position: int, count: int) -> Any:
    """One of the values that a call returned together."""
    if len(results) != count:
        raise SizeRefusal(f"it was built for {count} pieces, which would be {len(results)}")
    return results[position]


@recorded
def mark_layer(output: Node, kind: str) -> None:
    """The layer that is running has ended, with this output."""
