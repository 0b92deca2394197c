"""Each length that a script computes, as ONNX operators on a vector of one number."""

from collections.abc import Iterable
from typing import Any

from striate.graph import BATCH, INT, Node, is_open
from striate.graph.shapes import plain
from striate.interop.onnx_export.operators import OnnxOperator, constant
from striate.interop.onnx_export.writer import DOUBLE, element_type
from striate.nn.script.lengths import Length

_OPERATORS = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "pow": "Pow", "neg": "Neg", "abs": "Abs",
    "floor": "Floor", "ceil": "Ceil", "round": "Round",
}  # fmt: skip


def on_numbers(kind: str, dtype: str, *operands: Node, **attributes: Any) -> Node:
    return OnnxOperator(kind, attributes, (1,), dtype)(*operands)


def converted(x: Node, dtype: str) -> Node:
    return x if x.dtype == dtype else on_numbers("Cast", dtype, x, to=element_type(dtype))


def _floor_quotient(a: Node, b: Node) -> Node:
    if a.dtype == DOUBLE:
        return on_numbers("Floor", DOUBLE, on_numbers("Div", DOUBLE, a, b))
    # ONNX's Div of integers rounds towards zero, and its Mod is Python's.
    return on_numbers("Div", INT, on_numbers("Sub", INT, a, on_numbers("Mod", INT, a, b)), b)


class Lengths:
    def __init__(self, samples: Node) -> None:
        self._batch = on_numbers("Shape", INT, samples, start=0, end=1)
        self._nodes: dict[int, tuple[Length, Node]] = {}  # by the id of the length, which it keeps alive

    def measured(self, x: Node, axis: int) -> Any:
        """The batch stays a plain placeholder, which the library's functions know how to handle."""
        if (length := x.plain_shape[axis]) == BATCH:
            return length
        return self._known(length, on_numbers("Shape", INT, x, start=axis, end=axis + 1))

    def calculated(self, name: str, operands: Iterable[Any], result: Any) -> Any:
        if isinstance(result, bool):
            return result
        nodes = [self.node(operand) for operand in operands]
        dtype = INT if isinstance(result, int) else DOUBLE
        if dtype == DOUBLE or name == "pow" or any(x.dtype == DOUBLE for x in nodes):
            nodes = [converted(x, DOUBLE) for x in nodes]
        if name in ("floordiv", "mod"):
            quotient = _floor_quotient(*nodes)
            whole = on_numbers("Mul", quotient.dtype, quotient, nodes[1])
            value = quotient if name == "floordiv" else on_numbers("Sub", whole.dtype, nodes[0], whole)
        elif name in ("floor", "ceil", "round") and nodes[0].dtype == INT:
            value = nodes[0]
        else:
            value = on_numbers(_OPERATORS[name], nodes[0].dtype, *nodes)
        return self._known(result, converted(value, dtype))

    def _known(self, value: Any, node: Node) -> Length:
        length = Length(value)
        self._nodes[id(length)] = length, node
        return length

    def node(self, number: Any) -> Node:
        if id(number) in self._nodes:
            return self._nodes[id(number)][1]
        if is_open(number):
            return on_numbers("Mul", INT, self._batch, self.node(plain(number) // BATCH))
        return constant([number], DOUBLE if isinstance(number, float) else INT)

    def vector(self, numbers: Iterable[Any]) -> Node:
        given = list(numbers)
        if not any(type(number) is Length or is_open(number) for number in given):
            return constant(given)
        return OnnxOperator("Concat", {"axis": 0}, (len(given),), INT)(*map(self.node, given))
