"""The steps of padding and joining: the element-wise kernel, on boxes of a view."""

from striate.cpu.formulas import literal
from striate.cpu.tensors import Tensors, borders, is_blocked
from striate.cpu.views import View, allocate
from striate.graph import Embed, Node
from striate.ops import Concatenate, Pad, PadGradient


def _mirror_images(view: View, axis: int, widths: tuple[int, int], mode: str) -> list[tuple[View, View]]:
    """Each margin along an axis, with the cells of the view that it repeats."""
    before, length = widths[0], view.shape[axis]
    sources = {
        "reflect": ((before, -1), (length - 2, -1)),
        "replicate": ((0, 0), (length - 1, 0)),
        "circular": ((length - before, 1), (0, 1)),
    }[mode]
    sides = zip((-before, length), widths, sources, strict=True)
    return [
        (view.take(axis, start, count), view.take(axis, first, count, step))
        for start, count, (first, step) in sides
        if count
    ]


def pad(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Pad)
    (x,), widths = node.inputs, node.op.widths
    out = tensors.new(node, is_blocked(tensors.values[x]))
    filled = out.box([before for before, _ in widths], x.shape)
    tensors.write(filled, tensors.values[x])
    if node.op.mode == "constant":
        for side in borders(filled, widths):
            tensors.write(side, literal(node.op.value, node.dtype))
    else:
        for axis in reversed(range(node.ndim)):
            for side, source in _mirror_images(filled, axis, widths[axis], node.op.mode):
                tensors.write(side, source)
            filled = filled.take(axis, -widths[axis][0], node.shape[axis])
    return tensors.seal(node, out)


def fold(tensors: Tensors, node: Node) -> View:
    """The gradient of `pad`: its copies, backwards, as additions."""
    assert isinstance(node.op, PadGradient)
    (x,), widths = node.inputs, node.op.widths
    view = allocate(x.shape, block_of=tensors.target.lanes * is_blocked(tensors.values[x]))
    tensors.write(view, tensors.values[x])
    for axis in range(node.ndim):
        view = view.take(axis, widths[axis][0], node.shape[axis])
        for side, source in _mirror_images(view, axis, widths[axis], node.op.mode):
            if node.op.mode == "replicate":  # all rows of the margin add to one row, so they take turns
                for row in range(side.shape[axis]):
                    tensors.write(source.take(axis, 0, 1), side.take(axis, row, 1), "add")
            else:
                tensors.write(source, side, "add")
    return view


def embed(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Embed)
    (x,) = node.inputs
    out = tensors.new(node, is_blocked(tensors.values[x]))
    tensors.write(out, literal(0, node.dtype))
    tensors.write(out.lattice(node.op.starts, x.shape, node.op.steps), tensors.values[x])
    return tensors.seal(node, out)


def concatenate(tensors: Tensors, node: Node) -> View:
    assert isinstance(node.op, Concatenate)
    out = tensors.new(node, any(is_blocked(tensors.values[x]) for x in node.inputs))
    for x, starts in zip(node.inputs, node.op.starts(node), strict=True):
        tensors.write(out.box(starts, x.shape), tensors.values[x])
    return tensors.seal(node, out)
