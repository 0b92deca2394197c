"""How far a convolution reaches beyond its activations. It reads zeros there, or writes what is discarded."""

from collections.abc import Iterable

from striate.cpu.ir.views import Margins
from striate.cpu.plan.plans import ConvShape, Plan, phases
from striate.graph import Node
from striate.ops import Conv, ConvInputGradient


def halos(node: Node, plan: Plan) -> list[tuple[Node, Margins]]:
    """The activations that a convolution reads, each with the zeros that it reads around them."""
    around_x, around_y = _margins(node, plan)
    first, second = node.inputs
    if isinstance(node.op, Conv):
        return [(first, around_x)]
    if isinstance(node.op, ConvInputGradient):
        return [(first, around_y)]
    return [(first, around_x), (second, around_y)]


def overshoot(node: Node, plan: Plan) -> Margins:
    """How far a convolution, or its input gradient, writes beyond its result."""
    around_x, around_y = _margins(node, plan)
    return around_y if isinstance(node.op, Conv) else around_x


def _margins(node: Node, plan: Plan) -> tuple[Margins, Margins]:
    """Around x and around y."""
    if isinstance(node.op, ConvInputGradient) and not plan.scatter:
        return _when_sliding_over_y(ConvShape.of(node), plan)
    return _when_sliding_over_x(ConvShape.of(node), plan)


def _when_sliding_over_x(conv: ConvShape, plan: Plan) -> tuple[Margins, Margins]:
    window, spare = conv.window, plan.spare(conv.y_space, conv.window)
    around_x = []
    for axis, (before, _) in enumerate(window.padding):
        last_window = conv.y_space[axis] + spare[axis] - 1
        end = last_window * window.stride[axis] + window.span[axis] - before
        around_x.append((before, end - conv.x_space[axis]))
    return _around_space(around_x), _around_space((0, extra) for extra in spare)


def _when_sliding_over_y(conv: ConvShape, plan: Plan) -> tuple[Margins, Margins]:
    spare = plan.spare(conv.x_space, conv.window)
    around_y = []
    for axis, length in enumerate(conv.y_space):
        with_taps = [phase for phase in phases(conv, axis) if phase.taps]
        start = min((phase.offset for phase in with_taps), default=0)
        end = max((phase.end for phase in with_taps), default=0) + spare[axis]
        around_y.append((-start, end - length))
    return _around_space((0, extra) for extra in spare), _around_space(around_y)


def _around_space(pairs: Iterable[tuple[int, int]]) -> Margins:
    """Samples and channels have no margins."""
    return (0, 0), *((max(before, 0), max(after, 0)) for before, after in pairs), (0, 0)
