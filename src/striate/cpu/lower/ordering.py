"""The steps of running sums and of sorting."""

from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import View
from striate.cpu.lower.site import Site
from striate.cpu.schedule import ordering
from striate.graph import Node
from striate.ops import ArgSort, CumulativeSum


def cumulative_sum(site: Site, node: Node) -> View:
    op = node.op
    assert isinstance(op, CumulativeSum)
    whole, views = _operands(site, node, op.axis)
    if op.reverse:
        length = node.shape[op.axis]
        views = [view.take(op.axis, length - 1, length, -1) for view in views]
    out, source = views
    site.add(Step.of(ordering.scan(out, source, op.axis, site.target)))
    return site.seal(node, whole)


def argsort(site: Site, node: Node) -> View:
    assert isinstance(node.op, ArgSort)
    whole, (out, source) = _operands(site, node, node.op.axis)
    site.add(Step.of(ordering.sort(out, source, node.op.axis, node.op.descending)))
    return site.seal(node, whole)


def _operands(site: Site, node: Node, axis: int) -> tuple[View, list[View]]:
    """New memory for the node; and it and the source, cut into slices unless the axis is that of samples."""
    source, out = site.in_memory(node.inputs[0], interleaved=False), site.new(node, interleaved=False)
    if axis > 0 and (samples := site.slice_size(node.shape)):
        return out, [out.cut(samples), source.cut(samples)]
    return out, [out, source]
