"""The nodes that make no step of their own.

Element-wise nodes and changes of shape grow a formula, which runs inside whichever kernel needs its value, or
in the epilogue of the convolution that feeds it.
"""

from striate.cpu.ir.formulas import Formula, Operation, combine, is_interleaved, literal, moved, views
from striate.cpu.ir.views import constant
from striate.cpu.lower.site import Site
from striate.graph import Constant, Node, Read, Slice, Transpose

EPILOGUE_OPERANDS = 4  # for each of its nodes, since their addresses take registers from the tile


def read(site: Site, node: Node) -> Formula:
    assert isinstance(node.op, Read)
    return site.context.variables[node.op.variable]


def constant_value(site: Site, node: Node) -> Formula:
    assert isinstance(node.op, Constant)
    return literal(node.op.array.item(), node.dtype) if node.size == 1 else constant(node.op.array)


def arithmetic(site: Site, node: Node) -> Formula:
    operands = [_stretched(site, x, node) for x in node.inputs]
    return combine(getattr(node.op, "name", "cast"), operands, node.dtype)


def broadcast(site: Site, node: Node) -> Formula:
    return _stretched(site, node.inputs[0], node)


def _stretched(site: Site, x: Node, reader: Node) -> Formula:
    """An operand in the shape of the node that reads it."""
    value, in_epilogues = site.values[x], site.context.epilogues.members
    repeated = x.size < reader.size  # so it is better computed once, beforehand
    crowded = reader in in_epilogues and x not in in_epilogues and len(views(value)) > EPILOGUE_OPERANDS
    if isinstance(value, Operation) and value.operands and (repeated or crowded):
        value = Site.of(site.context, x).keep(x)
    if x.shape == reader.shape:
        return value
    return moved(value, lambda view: view.broadcast(reader.shape))


def reshape(site: Site, node: Node) -> Formula:
    (x,) = node.inputs
    value = site.values[x]
    if any(view.reshape(node.shape) is None for view in views(value)):
        copy = site.allocate(x.shape, x.dtype, interleaved=is_interleaved(value))
        site.write(copy, value)
        value = copy
    return moved(value, lambda view: view.reshape(node.shape) or view)


def transpose(site: Site, node: Node) -> Formula:
    op = node.op
    assert isinstance(op, Transpose)
    return moved(site.values[node.inputs[0]], lambda view: view.permute(op.axes))


def slice_view(site: Site, node: Node) -> Formula:
    op = node.op
    assert isinstance(op, Slice)
    return moved(site.values[node.inputs[0]], lambda view: view.lattice(op.starts, op.shape, op.steps))
