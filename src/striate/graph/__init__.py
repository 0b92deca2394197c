"""Nodes, variables, tracing and differentiation: a graph in, a graph out."""

from striate.graph.node import Node, Op, Operand, Value, scope

# isort: split
from striate.graph.elementwise import Cast, Elementwise, StopGradient, apply, cast, where
from striate.graph.gathering import Gather, Scatter
from striate.graph.gradient import CustomGradient, grad
from striate.graph.graph import Graph, expand, rebuild, topological
from striate.graph.leaves import Constant, Input, Size, as_array, as_node
from striate.graph.movement import Broadcast, Embed, Reshape, Slice, Transpose
from striate.graph.reduction import MatMul, Reduce, StackedMatMul
from striate.graph.shapes import BATCH, BOOL, FLOAT, INT, UINT8, Array, Shape, bind, describe, is_open
from striate.graph.variable import Read, Trace, Variable, current_trace, tracing

__all__ = [
    "BATCH", "BOOL", "FLOAT", "INT", "UINT8", "Array", "Broadcast", "Cast", "Constant", "CustomGradient",
    "Elementwise", "Embed", "Gather", "Graph", "Input", "MatMul", "Node", "Op", "Operand", "Read", "Reduce",
    "Reshape", "Scatter", "Shape", "Size", "Slice", "StackedMatMul", "StopGradient", "Trace", "Transpose",
    "Value", "Variable", "apply", "as_array", "as_node", "bind", "cast", "current_trace", "describe",
    "expand", "grad", "is_open", "rebuild", "scope", "topological", "tracing", "where",
]  # fmt: skip
