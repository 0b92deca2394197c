"""Rewrites that turn matrix products into convolutions.

A dense layer on (samples, *space, channels) is traced as a product of *rows*: its input with all positions
along one axis. As a 1x1 convolution it keeps its samples apart instead, so it can run slice by slice, and
take its bias and activation as an epilogue.
"""

import math

from striate.graph import Elementwise, MatMul, Node, Reduce, Reshape, Shape
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Window

MOST_SPATIAL_AXES = 3  # of a window


class _NoWindow(Window):
    """No axes of space: the back end's own case, which users' windows may not be."""

    def __post_init__(self) -> None:
        pass


def product_as_convolution(node: Node) -> Node:
    if not isinstance(node.op, MatMul):
        return node
    a, b = node.inputs
    positions = _positions(a) or a.shape[:1]
    space = positions[1:]
    ones = (1,) * len(space)
    window = Window(ones, ones, ones, ((0, 0),) * len(space)) if space else _NoWindow((), (), (), ())
    if node.op.transposed == "left":
        result = ConvWeightGradient(window, 1)(_at(positions, a), _at(positions, b))
    elif node.op.transposed == "right":
        result = ConvInputGradient(window, 1, space)(_at(positions, a), reshaped(b, (*ones, *b.shape)))
    else:
        result = Conv(window)(_at(positions, a), reshaped(b, (*ones, *b.shape)))
    return reshaped(result, node.shape)


def before_flattening(node: Node) -> Node:
    """Work on rows, such as adding a bias or summing its gradient, is done before they are made rows."""
    if not isinstance(node.op, Elementwise | Reduce) or node.ndim != 2:
        return node
    rows = [x for x in node.inputs if x.ndim == 2 and x.shape[0] > 1]
    positions = _positions(rows[0]) if rows else None
    if not positions or any(_positions(x) != positions for x in rows):
        return node
    if isinstance(node.op, Elementwise):
        in_space = {x: _at(positions, x) for x in rows}
        return reshaped(node.op(*(in_space.get(x, x) for x in node.inputs)), node.shape)
    if node.op.axes == (0,):
        over_positions = Reduce(node.op.kind, tuple(range(len(positions))))
        return reshaped(over_positions(_at(positions, rows[0])), node.shape)
    return node


def reshaped(x: Node, shape: Shape) -> Node:
    """By one reshape at most, from the value that `x` may itself be a reshape of."""
    if x.shape != shape and isinstance(x.op, Reshape):
        (x,) = x.inputs
    return x if x.shape == shape else Reshape(shape)(x)


def _positions(rows: Node) -> Shape | None:
    """The samples and the space that these rows were made from, if they were."""
    if not isinstance(rows.op, Reshape):
        return None
    *positions, channels = rows.inputs[0].shape or (1,)
    space = positions[1:]
    has_space = math.prod(space) > 1 and len(space) <= MOST_SPATIAL_AXES
    return tuple(positions) if has_space and channels == rows.shape[1] else None


def _at(positions: Shape, rows: Node) -> Node:
    return reshaped(rows, (*positions, rows.shape[1]))
