"""Random numbers: a hash of a key and a position, so that no thread or back end can change them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from striate.errors import ShapeError
from striate.graph import FLOAT, INT, Node, Op, Shape, apply, as_node, current_trace, describe
from striate.graph.shapes import check_shape


def keyed_uniform(key: Node, shape: Shape) -> Node:
    """Floats from 0 up to 1, in steps of 2**-24. Each depends on the key and on its position alone."""
    index = as_node(0)
    for axis, positions in enumerate(np.indices(shape, sparse=True)):
        index = index + positions * math.prod(shape[axis + 1 :])
    return apply("uniform", key, index)


@dataclass(frozen=True)
class Draw(Op):
    """Numbers that are new on every call. Each node is a draw of its own.

    It holds no state, so a model that draws can be saved, copied and shared by threads like any other.
    `program.draws` gives it a key when a function is compiled, and back ends never see it.
    """

    kind: Literal["uniform", "permutation"]
    shape: Shape

    def __call__(self, *inputs: Node) -> Node:
        node = super().__call__(*inputs)
        if (trace := current_trace()) is not None and trace.generator is not None:
            trace.generators[node] = trace.generator
        return node

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        if self.kind == "uniform":
            return check_shape(self.shape), FLOAT
        if len(self.shape) != 1:
            raise ShapeError(f"a permutation has one axis, and not the shape {describe(self.shape)}")
        return check_shape(self.shape), INT
