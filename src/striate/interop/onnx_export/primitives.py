"""Writes each primitive of a graph as ONNX operators."""

import numpy as np

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    FLOAT,
    INT,
    Broadcast,
    Cast,
    Constant,
    Elementwise,
    Graph,
    MatMul,
    Node,
    Op,
    Read,
    Reduce,
    Reshape,
    Shape,
    Size,
    Slice,
    StackedMatMul,
    Transpose,
    is_open,
    tracing,
)
from striate.interop.onnx_export.composites import for_export
from striate.interop.onnx_export.layers import in_onnx_layout
from striate.interop.onnx_export.operators import OnnxOperator
from striate.interop.onnx_export.writer import Operand, Writer, flat_pads
from striate.interop.onnx_files import CONSTANT, PARAMETER
from striate.ops import Concatenate, CumulativeSum, Pad

_NAMESAKES = "Abs Add Cos Equal Erf Exp Floor Less Log Relu Round Sigmoid Sin Sqrt Tan Tanh Where"
_ELEMENTWISE = {kind.lower(): kind for kind in _NAMESAKES.split()} | {
    "divide": "Div", "less_equal": "LessOrEqual", "logical_and": "And", "logical_not": "Not",
    "logical_or": "Or", "maximum": "Max", "minimum": "Min", "multiply": "Mul", "negative": "Neg",
    "power": "Pow", "subtract": "Sub", "bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
}  # fmt: skip
PAD_MODE_NAMES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def write_graph(emit: Writer, graph: Graph, inputs: list[str]) -> list[Operand]:
    """Write the graph in evaluation mode on these inputs, and return its outputs."""
    with tracing():
        graph = in_onnx_layout(Graph(graph.inputs, graph.outputs).rewritten(for_export))
    rules = _Rules(emit, inputs[0])
    values: dict[Node, Operand] = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        if node not in values:
            values[node] = rules.write(node, *(values[x] for x in node.inputs))
            if isinstance(value := values[node], np.ndarray):
                emit.describe(value, _role(node))
    return [values[y] for y in graph.outputs]


def _role(node: Node) -> str:
    """What an array is. A frozen variable is left unstated, since it may train again."""
    while node.inputs:
        node = node.inputs[0]
    if not isinstance(node.op, Read):
        return CONSTANT
    return PARAMETER if node.op.variable.trainable else ""


class _Rules:
    def __init__(self, emit: Writer, samples: str) -> None:
        self.emit, self.samples = emit, samples

    def write(self, node: Node, *operands: Operand) -> Operand:
        emit = self.emit
        match node.op, operands:
            case Read(variable), _:
                return variable.storage
            case Constant(array), _:
                return array
            case Transpose(axes), (np.ndarray() as weights,):
                return weights.transpose(axes)
            case Reshape(shape), (np.ndarray() as weights,):
                return weights.reshape(shape)
            case OnnxOperator(kind, attributes), _:
                return emit(kind, *operands, **attributes)
            case Elementwise(name), _ if name in _ELEMENTWISE:
                return emit(_ELEMENTWISE[name], *operands)
            case Elementwise("log1p"), (x,):
                return emit("Log", emit("Add", x, np.ones((), FLOAT)))
            case Elementwise("floor_divide"), (a, b):
                if node.dtype == FLOAT:
                    return emit("Floor", emit("Div", a, b))
                return emit("Div", emit("Sub", a, emit("Mod", a, b)), b)  # Div alone rounds towards zero
            case Elementwise("fmod"), (a, b):
                return emit("Mod", a, b, fmod=1)
            case Elementwise("left_shift"), (x, count):
                return self._shifted(x, count, "LEFT")
            case Elementwise("right_shift"), (x, count):  # flipping a negative's bits brings its sign in
                sign = emit("Neg", emit.cast(emit("Less", x, np.zeros((), INT)), INT))
                return emit("BitwiseXor", self._shifted(emit("BitwiseXor", x, sign), count, "RIGHT"), sign)
            case Cast(dtype), (x,):
                return emit.cast(x, dtype)
            case Size(shape), _:
                return emit("Squeeze", self._lengths(shape))
            case Transpose(axes), (x,):
                return emit("Transpose", x, perm=axes)
            case Reshape(shape), (x,):
                if sum(map(is_open, shape)) == 1:
                    return emit("Reshape", x, [-1 if is_open(length) else length for length in shape])
                return emit("Reshape", x, self._lengths(shape), allowzero=1)
            case Broadcast(shape), (x,):
                return emit("Expand", x, self._lengths(shape))
            case Slice() as piece, (x,):
                return emit("Slice", x, *_bounds(piece, node.inputs[0].shape))
            case Reduce(kind, axes), (x,):
                return emit(f"Reduce{kind.title()}", x, list(axes), noop_with_empty_axes=1)
            case MatMul(transposed), _:
                return emit(
                    "Gemm", *operands, transA=int(transposed == "left"), transB=int(transposed == "right")
                )
            case StackedMatMul(), _:
                return emit("MatMul", *operands)
            case CumulativeSum(axis, reverse), (x,):
                return emit("CumSum", x, np.array(axis, INT), reverse=int(reverse))
            case Concatenate(axis), _:
                return emit("Concat", *operands, axis=axis)
            case Pad(widths, mode, value), (x,):
                pads = flat_pads(widths)
                return emit("Pad", x, pads, np.array(value, node.dtype), mode=PAD_MODE_NAMES[mode])
        raise StriateError(f"{node.path or 'the model'} uses {_name(node.op)}, which has no form in ONNX")

    def _shifted(self, x: Operand, count: Operand, direction: str) -> Operand:
        """ONNX shifts only unsigned integers, and does not say what a count past their width gives."""
        emit = self.emit
        count = emit.cast(count, "uint64")
        shifted = emit.cast(emit("BitShift", emit.cast(x, "uint64"), count, direction=direction), INT)
        return emit("Where", emit("Less", count, np.array(64, np.uint64)), shifted, np.zeros((), INT))

    def _lengths(self, shape: Shape) -> Operand:
        if not any(map(is_open, shape)):
            return list(shape)
        return self.emit("Concat", *map(self._length, shape), axis=0)

    def _length(self, length: int) -> Operand:
        if not is_open(length):
            return [length]
        return self.emit("Mul", self.emit("Shape", self.samples, end=1), self._length(length // BATCH))


def _bounds(piece: Slice, whole: Shape) -> list[Operand]:
    """Starts, ends, axes and steps. An end of -1 would mean the last cell, so it goes far below that."""
    stops = [
        start + count * step
        for start, count, step in zip(piece.starts, piece.shape, piece.steps, strict=True)
    ]
    limits = np.iinfo(INT)
    ends = [limits.min if stop < 0 else stop for stop in stops]
    ends = [limits.max if is_open(length) else end for end, length in zip(ends, whole, strict=True)]
    return [list(piece.starts), ends, list(range(len(whole))), list(piece.steps)]


def _name(op: Op) -> str:
    return getattr(op, "name", type(op).__name__)
