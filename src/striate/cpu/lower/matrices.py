"""The steps of a product of two stacks of matrices: one contraction, on whatever strides they have."""

from striate.cpu.ir.formulas import is_interleaved
from striate.cpu.ir.views import View
from striate.cpu.lower.products import multiply
from striate.cpu.lower.site import Site
from striate.graph import Node


def plain_view(site: Site, node: Node) -> View:
    """The node in memory, with any strides, but with no samples in the lanes."""
    if is_interleaved(site.values[node]):
        return site.in_memory(node, interleaved=False)
    return Site.of(site.context, node).keep(node)


def as_product(out: View, left: View, right: View) -> tuple[View, View, View]:
    """The views of out = left @ right on one nest: (..., row, summed, column)."""
    shape = (*out.shape[:-1], left.shape[-1], out.shape[-1])
    return (
        out.unsqueeze(-2).broadcast(shape),
        left.unsqueeze(-1).broadcast(shape),
        right.unsqueeze(-3).broadcast(shape),
    )


def stacked_product(site: Site, node: Node) -> View:
    left, right = (plain_view(site, x) for x in node.inputs)
    whole = site.new(node, interleaved=False)
    out, left, right = as_product(whole, left, right)
    if samples := site.slice_size(node.shape):
        out, left, right = (view.cut(samples) for view in (out, left, right))
    site.add(*multiply(out, left, right, site.target))
    return site.seal(node, whole)
