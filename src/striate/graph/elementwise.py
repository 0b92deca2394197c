"""Primitives that work on each element alone. Each stands beside its derivative."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from striate.errors import ShapeError
from striate.graph.leaves import Constant, as_node
from striate.graph.node import Cellwise, Gradients, Node, Value
from striate.graph.recording import recorded
from striate.graph.shapes import BOOL, DTYPES, FLOAT, INT, Shape, broadcast_shapes


class Rule(NamedTuple):
    arity: int
    least: str  # operands are promoted to at least this dtype
    derivative: Callable[..., Gradients] | None = None  # (upstream, result, *operands) -> gradients
    result: str | None = None  # the operands' dtype unless given
    keeps_bools: bool = False  # as in NumPy, booleans alone give a boolean


_ONLY_INTEGERS = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "uniform")


def _operand_dtypes(name: str, operands: tuple[Node, ...]) -> list[str]:
    if name == "where":
        return [BOOL, *_operand_dtypes("add", operands[1:])]
    if name in _ONLY_INTEGERS or RULES[name].least == BOOL:
        return [RULES[name].least] * len(operands)
    return [max(RULES[name].least, *(x.dtype for x in operands), key=DTYPES.index)] * len(operands)


@dataclass(frozen=True)
class Elementwise(Cellwise):
    """One of RULES. Operands broadcast as in NumPy, and a NaN among them gives NaN."""

    name: str

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        if self.name not in RULES or len(inputs) != RULES[self.name].arity:
            raise ShapeError(f"there is no element-wise {self.name!r} of {len(inputs)} operands")
        if [x.dtype for x in inputs] != _operand_dtypes(self.name, inputs):
            raise ShapeError(f"{self.name} cannot take {' and '.join(x.dtype for x in inputs)}")
        return broadcast_shapes(*(x.shape for x in inputs)), RULES[self.name].result or inputs[-1].dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        derivative = RULES[self.name].derivative
        return derivative(upstream, node, *node.inputs) if derivative else [None] * len(node.inputs)


@dataclass(frozen=True)
class Cast(Cellwise):
    dtype: str

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        if self.dtype not in DTYPES:
            raise ShapeError(f"cannot convert to {self.dtype!r}")
        return x.shape, self.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (upstream,)


@dataclass(frozen=True)
class StopGradient(Cellwise):
    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        return x.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (None,)

    def expand(self, node: Node) -> Node:
        return node.inputs[0]


@recorded
def cast(value: Value, dtype: str) -> Node:
    x = as_node(value)
    if x.dtype == dtype:
        return x
    if isinstance(x.op, Constant):
        return Constant(x.op.array.astype(dtype))()
    if isinstance(x.op, Cast) and x.dtype == INT and x.inputs[0].dtype != FLOAT:
        return cast(x.inputs[0], dtype)  # widening lost nothing, so pixels need not pass through int64
    return Cast(dtype)(x)


@recorded
def apply(name: str, *values: Value) -> Node:
    """Apply one of RULES, promoting its operands to a common dtype."""
    operands = tuple(map(as_node, values))
    result = Elementwise(name)(*map(cast, operands, _operand_dtypes(name, operands)))
    if RULES[name].keeps_bools and all(x.dtype == BOOL for x in operands):
        return cast(result, BOOL)
    return result


def where(mask: Value, yes: Value, no: Value) -> Node:
    return apply("where", mask, yes, no)


def _gradient_of_larger(g: Node, mine: Node, other: Node) -> Node:
    """The gradient that reaches the larger of two values. A tie splits it."""
    return where(mine > other, g, where(mine == other, g * 0.5, 0.0))


def _where_gradients(g: Node, y: Node, mask: Node, yes: Node, no: Node) -> Gradients:
    return None, where(mask, g, 0.0), where(mask, 0.0, g)


def _power_gradients(g: Node, y: Node, base: Node, exponent: Node) -> Gradients:
    """At a base of zero the plain formulas would multiply zero by infinity, where the slope is zero."""
    is_zero = base == 0
    lowered = where(is_zero & (exponent == 0), 0.0, exponent - 1)
    logarithm = apply("log", where(is_zero, 1.0, base))
    return g * exponent * base**lowered, g * where(is_zero, 0.0, y) * logarithm


# In a derivative, g is the upstream gradient and y is the result.
RULES = {
    "add": Rule(2, INT, lambda g, y, a, b: (g, g), keeps_bools=True),
    "subtract": Rule(2, INT, lambda g, y, a, b: (g, -g)),
    "multiply": Rule(2, INT, lambda g, y, a, b: (g * b, g * a), keeps_bools=True),
    "divide": Rule(2, FLOAT, lambda g, y, a, b: (g / b, -g * y / b)),
    "floor_divide": Rule(2, INT),  # of floats, the floor of the rounded quotient
    "fmod": Rule(2, FLOAT, lambda g, y, a, b: (g, -g * apply("round", (a - y) / b))),
    "power": Rule(2, INT, _power_gradients),  # of integers, the exponent counts as unsigned
    "maximum": Rule(
        2,
        INT,
        lambda g, y, a, b: (_gradient_of_larger(g, a, b), _gradient_of_larger(g, b, a)),
        keeps_bools=True,
    ),
    "minimum": Rule(
        2,
        INT,
        lambda g, y, a, b: (_gradient_of_larger(g, b, a), _gradient_of_larger(g, a, b)),
        keeps_bools=True,
    ),
    "negative": Rule(1, INT, lambda g, y, x: (-g,)),
    "abs": Rule(1, INT, lambda g, y, x: (where(x < 0, -g, where(x > 0, g, 0.0)),), keeps_bools=True),
    "floor": Rule(1, FLOAT),
    "round": Rule(1, FLOAT),  # halves go to the even neighbour
    "sqrt": Rule(1, FLOAT, lambda g, y, x: (g * 0.5 / y,)),
    "exp": Rule(1, FLOAT, lambda g, y, x: (g * y,)),
    "log": Rule(1, FLOAT, lambda g, y, x: (g / x,)),
    "log1p": Rule(1, FLOAT, lambda g, y, x: (g / (1 + x),)),
    "sin": Rule(1, FLOAT, lambda g, y, x: (g * apply("cos", x),)),
    "cos": Rule(1, FLOAT, lambda g, y, x: (-g * apply("sin", x),)),
    "tan": Rule(1, FLOAT, lambda g, y, x: (g * (1 + y * y),)),
    "tanh": Rule(1, FLOAT, lambda g, y, x: (g * (1 - y * y),)),
    "sigmoid": Rule(1, FLOAT, lambda g, y, x: (g * y * (1 - y),)),
    "erf": Rule(1, FLOAT, lambda g, y, x: (g * apply("exp", -x * x) * (2 / math.sqrt(math.pi)),)),
    "relu": Rule(1, FLOAT, lambda g, y, x: (where(y > 0, g, 0.0),)),
    "less": Rule(2, INT, result=BOOL),
    "less_equal": Rule(2, INT, result=BOOL),
    "equal": Rule(2, INT, result=BOOL),
    "logical_and": Rule(2, BOOL),
    "logical_or": Rule(2, BOOL),
    "logical_not": Rule(1, BOOL),
    "bitwise_and": Rule(2, INT),
    "bitwise_or": Rule(2, INT),
    "bitwise_xor": Rule(2, INT, keeps_bools=True),
    "left_shift": Rule(2, INT),
    "right_shift": Rule(2, INT),
    "where": Rule(3, INT, _where_gradients, keeps_bools=True),
    # uniform(key, index) lies in [0, 1) and depends on nothing else; ops.hashing defines its hash.
    "uniform": Rule(2, INT, result=FLOAT),
}
