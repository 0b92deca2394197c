"""Element-wise arithmetic on vectors, for any kernel to run between its loads and its stores."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from striate.codegen import Builder, Value, exact, functions, trigonometry
from striate.cpu.kernels.nest import Axis, Pointers, Spot
from striate.ops.hashing import GOLDEN, MIXING


class Instruction(NamedTuple):
    """An operation on the results of earlier instructions, or a "load" of an operand, or a "literal"."""

    name: str
    arguments: tuple[Any, ...]
    dtype: str


Code = tuple[Instruction, ...]


def beats(challenger: Value, best: Value) -> Value:
    """Whether it is larger, or is the first NaN."""
    return best.equals(best) & ~(challenger <= best)


def maximum(a: Value, b: Value) -> Value:
    """NaN if either is. The first choice is one instruction, and the test for NaN need not wait for `a`."""
    larger = (b > a).select(b, a)
    return b.equals(b).select(larger, b)


def _uniform(key: Value, index: Value) -> Value:
    word = index.astype("int32") * GOLDEN + key.astype("int32")
    for turn, (shift, factor) in enumerate(MIXING):
        word = (word ^ (word >> shift)) * factor
        if turn == 0:
            word ^= (key >> 32).astype("int32")
    return (word >> 8).astype("float32") * 2**-24


OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "multiply_add": Value.times_plus,
    "divide": operator.truediv,
    "floor_divide": exact.floor_divide,
    "fmod": exact.fmod,
    "power": exact.power,
    "maximum": maximum,
    "minimum": lambda a, b: (a.equals(a) & ~(b >= a)).select(b, a),
    "negative": operator.neg,
    "abs": abs,
    "floor": lambda x: x.intrinsic("floor"),
    "round": lambda x: x.intrinsic("roundeven"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "exp": functions.exp,
    "log": functions.log,
    "log1p": functions.log1p,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "tanh": functions.tanh,
    "sigmoid": functions.sigmoid,
    "erf": functions.erf,
    "relu": lambda x: (x < 0).select(0, x),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": exact.left_shift,
    "right_shift": exact.right_shift,
    "where": Value.select,
    "uniform": _uniform,
}
COSTLY = {
    "floor_divide",
    "fmod",
    "power",
    "exp",
    "log",
    "log1p",
    "sin",
    "cos",
    "tan",
    "tanh",
    "sigmoid",
    "erf",
}
POLYNOMIAL = 20  # the instructions that one of those takes


def cost_of(name: str) -> int:
    """Roughly the machine instructions for one vector."""
    return POLYNOMIAL if name in COSTLY else 1


def cost(code: Code) -> int:
    return sum(cost_of(instruction.name) for instruction in code)


def evaluate(
    k: Builder, code: Code, load: Callable[[int], Value], given: Value | None = None
) -> Sequence[Value]:
    """Every instruction's result. `given` is what the kernel itself has just computed."""
    results: list[Value] = []
    for name, arguments, dtype in code:
        if name == "given":
            assert given is not None
            results.append(given)
        elif name == "load":
            results.append(load(*arguments))
        elif name == "literal":
            (number,) = arguments
            results.append(k.constant(float.fromhex(number) if dtype == "float32" else number, dtype))
        elif name == "cast":
            results.append(results[arguments[0]].astype(dtype))
        else:
            results.append(OPERATIONS[name](*(results[number] for number in arguments)))
    return results


def finish(k: Builder, epilogue: Code, given: Value, operands: Pointers, spot: Spot, lane: Axis) -> Value:
    """Apply an epilogue to the vector that is about to be stored at `spot`, whose lanes run along `lane`."""

    def load(operand: int) -> Value:
        return (operands[operand] + spot.offsets[operand]).load(spot.lanes, lane.strides[operand])

    return evaluate(k, epilogue, load, given)[-1] if epilogue else given
