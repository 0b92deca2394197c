"""Rewrites that keep work away from the zeros of max pooling's gradient.

That gradient, unpool(g), is zero in all but one cell of each window. The gradients of a ReLU and of a batch
norm before the pool then need only the pooled cells, until the last step writes the whole map once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from striate.cpu.ir.views import has_margins
from striate.graph import FLOAT, Constant, Elementwise, Node, Op, Reduce, Shape, apply
from striate.ops import MaxPool, MaxPoolGradient, Window

NORMALIZING_DEPTH = 3  # nodes between a centred value and the pool: its scale, its shift and an activation


@dataclass(frozen=True)
class AtWinners(Op):
    """(x, winners) -> the cell of x that lies at each winner. The window has no padding.

    The pooled value is computed from x, cell by cell. So the kernel that finds the winners has x at hand.
    """

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return inputs[1].shape, FLOAT


@dataclass(frozen=True)
class UnpoolOnto(Op):
    """(upstream, winners, base) -> base, with each upstream value added at its winner."""

    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return inputs[2].shape, FLOAT


def mask_before_unpooling(node: Node) -> Node:
    """where(x > c, unpool(g), 0) = unpool(where(pool(x) > c, g, 0)): a ReLU's gradient, on fewer cells."""
    if node.op != Elementwise("where") or not isinstance((unpooled := node.inputs[1]).op, MaxPoolGradient):
        return node
    (mask, _, zero), (upstream, winners) = node.inputs, unpooled.inputs
    if mask.op != Elementwise("less") or mask.inputs[0].shape or mask.inputs[1] is not winners.inputs[0]:
        return node
    if not isinstance(zero.op, Constant) or zero.shape or zero.op.array != 0:
        return node
    pooled = MaxPool(unpooled.op.window)(winners.inputs[0])
    return unpooled.op(apply("where", mask.inputs[0] < pooled, upstream, zero), winners)


def sum_before_unpooling(node: Node) -> Node:
    """Over space, sum(unpool(g)) = sum(g) and sum(unpool(g) * x) = sum(g * x[winners]).

    Those are the gradients of a shift and of a scale.
    """
    if not isinstance(node.op, Reduce) or node.op.kind != "sum":
        return node
    if not set(node.op.axes) >= set(range(1, node.ndim - 1)):
        return node
    (summed,) = node.inputs
    if isinstance(summed.op, MaxPoolGradient):
        return node.op(summed.inputs[0])
    if not _is_unpooled_product(summed):
        return node
    unpooled, x = summed.inputs
    upstream, winners = unpooled.inputs
    if not any(x is source for source in _cellwise_sources(winners.inputs[0], NORMALIZING_DEPTH)):
        return node
    return node.op(upstream * AtWinners()(x, winners))


def scale_before_unpooling(node: Node) -> Node:
    """unpool(g) * k + base = unpool(g * k) onto base, if k is the same all over space: a norm's gradient."""
    if node.op != Elementwise("add") or not _is_unpooled_product(node.inputs[0]):
        return node
    (unpooled, factor), base = node.inputs[0].inputs, node.inputs[1]
    factor_space = factor.shape[1 - node.ndim : -1]
    if base.shape != unpooled.shape or any(length > 1 for length in factor_space):
        return node
    assert isinstance(unpooled.op, MaxPoolGradient)
    upstream, winners = unpooled.inputs
    return UnpoolOnto(unpooled.op.window)(upstream * factor, winners, base)


def _is_unpooled_product(node: Node) -> bool:
    """Whether it is unpool(g) * x, for a window without padding.

    Padding needs a copy of each value that is pooled, which would cost what these rewrites save.
    """
    if node.op != Elementwise("multiply"):
        return False
    first = node.inputs[0]
    if not isinstance(first.op, MaxPoolGradient):
        return False
    return first.shape == node.shape and not has_margins(first.op.window.padding)


def _cellwise_sources(node: Node, depth: int) -> Iterator[Node]:
    """The node, and those of its shape from which up to this many element-wise steps lead to it."""
    yield node
    if depth and isinstance(node.op, Elementwise):
        for x in node.inputs:
            if x.shape == node.shape:
                yield from _cellwise_sources(x, depth - 1)
