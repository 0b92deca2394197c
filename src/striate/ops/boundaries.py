"""Primitives that `program` carries out in Python, before or between native calls."""

from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import INT, Node, Shape
from striate.graph.node import Cellwise, Gradients
from striate.ops.window import require_floats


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
