"""Primitives that `program` carries out in Python, before or between native calls."""

from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import INT, Node, Op, Shape
from striate.graph.field import EVERYTHING, Field, Fields
from striate.graph.node import Cellwise, Gradients
from striate.ops.window import require_floats

PLACEHOLDER = "\N{OBJECT REPLACEMENT CHARACTER}"  # stands for a value in a text to print


@dataclass(frozen=True)
class InRange(Cellwise):
    """The labels unchanged. A call fails before it changes anything unless all lie in 0 .. classes - 1."""

    classes: int

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (labels,) = inputs
        if labels.dtype != INT:
            raise ShapeError(f"labels must be integers, not {labels.dtype}")
        return labels.shape, INT

    def expand(self, node: Node) -> Node:
        return node.inputs[0]


@dataclass(frozen=True)
class AllSum(Cellwise):
    """The sum of a value over all the processes of an MPI job. In a single process, the value itself."""

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        require_floats(x)
        return x.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (self(upstream),)


@dataclass(frozen=True)
class Print(Op):
    """(x, *values) -> x. It ties a layer's `st.print` to its model's output, so that the model keeps it."""

    text: str

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        x, *values = inputs
        if self.text.count(PLACEHOLDER) != len(values):
            raise ShapeError(f"the text {self.text!r} does not have places for {len(values)} values")
        return x.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return upstream, *(None for _ in node.inputs[1:])

    def expand(self, node: Node) -> Node:
        return node.inputs[0]

    def field(self, node: Node, fields: Fields) -> Field:
        return fields[0] or EVERYTHING
