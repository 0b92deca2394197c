"""The steps of padding and joining: the element-wise kernel, on boxes of a view."""

from striate.cpu.ir.formulas import is_interleaved, literal
from striate.cpu.ir.views import View, borders
from striate.cpu.lower.site import Site
from striate.graph import Embed, Node
from striate.ops import Concatenate, Pad, PadGradient


def _mirror_images(view: View, axis: int, widths: tuple[int, int], mode: str) -> list[tuple[View, View]]:
    """Each margin along an axis, with the elements of the view that it repeats."""
    before, length = widths[0], view.shape[axis]
    sources = {  # for each side: the first element that it copies, and the direction in which it goes on
        "reflect": ((before, -1), (length - 2, -1)),
        "replicate": ((0, 0), (length - 1, 0)),
        "circular": ((length - before, 1), (0, 1)),
    }[mode]
    sides = zip((-before, length), widths, sources, strict=True)
    return [
        (view.take(axis, start, count), view.take(axis, first, count, direction))
        for start, count, (first, direction) in sides
        if count
    ]


def pad(site: Site, node: Node) -> View:
    assert isinstance(node.op, Pad)
    (x,), widths = node.inputs, node.op.widths
    out = site.new(node, is_interleaved(site.values[x]))
    filled = out.box([before for before, _ in widths], x.shape)
    site.write(filled, site.values[x])
    if node.op.mode == "constant":
        for side in borders(filled, widths):
            site.write(side, literal(node.op.value, node.dtype))
    else:
        for axis in reversed(range(node.ndim)):
            for side, source in _mirror_images(filled, axis, widths[axis], node.op.mode):
                site.write(side, source)
            filled = filled.take(axis, -widths[axis][0], node.shape[axis])
    return site.seal(node, out)


def pad_gradient(site: Site, node: Node) -> View:
    """The copies of `pad`, backwards, as additions."""
    assert isinstance(node.op, PadGradient)
    (x,), widths = node.inputs, node.op.widths
    view = site.allocate(x.shape, interleaved=is_interleaved(site.values[x]))
    site.write(view, site.values[x])
    for axis in range(node.ndim):
        view = view.take(axis, widths[axis][0], node.shape[axis])
        for side, source in _mirror_images(view, axis, widths[axis], node.op.mode):
            if node.op.mode == "replicate":  # all rows of the margin add to one row, so they take turns
                for row in range(side.shape[axis]):
                    site.write(source.take(axis, 0, 1), side.take(axis, row, 1), "add")
            else:
                site.write(source, side, "add")
    return view


def embed(site: Site, node: Node) -> View:
    assert isinstance(node.op, Embed)
    (x,) = node.inputs
    out = site.new(node, is_interleaved(site.values[x]))
    site.write(out, literal(0, node.dtype))
    site.write(out.lattice(node.op.starts, x.shape, node.op.steps), site.values[x])
    return site.seal(node, out)


def concatenate(site: Site, node: Node) -> View:
    assert isinstance(node.op, Concatenate)
    out = site.new(node, any(is_interleaved(site.values[x]) for x in node.inputs))
    for x, starts in zip(node.inputs, node.op.starts(node), strict=True):
        site.write(out.box(starts, x.shape), site.values[x])
    return site.seal(node, out)
