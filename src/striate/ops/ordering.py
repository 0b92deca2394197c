"""Primitives that go along one axis in order: running sums and sorting."""

from dataclasses import dataclass

from striate.errors import ShapeError
from striate.graph import FLOAT, INT, Node, Op, Shape, describe, is_open
from striate.graph.node import Gradients


def _length_along(x: Node, axis: int) -> int:
    if x.dtype not in (FLOAT, INT) or not 0 <= axis < x.ndim:
        raise ShapeError(f"cannot go along axis {axis} of {x!r}")
    if is_open(x.shape[axis]):
        raise ShapeError("a layer cannot sort or accumulate along the batch axis, whose length is not known")
    return x.shape[axis]


@dataclass(frozen=True)
class CumulativeSum(Op):
    """Each value plus all before it, or with `reverse` all after it."""

    axis: int
    reverse: bool = False

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        _length_along(x, self.axis)
        return x.shape, x.dtype

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        return (CumulativeSum(self.axis, not self.reverse)(upstream),)


@dataclass(frozen=True)
class ArgSort(Op):
    """The positions of the first `count` values when sorted. NaN is largest, and ties keep their order."""

    axis: int
    count: int
    descending: bool

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        (x,) = inputs
        if not 0 <= self.count <= _length_along(x, self.axis):
            raise ShapeError(f"axis {self.axis} of {describe(x.shape)} does not have {self.count} values")
        return (*x.shape[: self.axis], self.count, *x.shape[self.axis + 1 :]), INT
