"""Operators that go along axes: reductions, softmax, running sums and sorting."""

import math
from collections.abc import Callable

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.functional.axes import slice_along
from striate.graph import FLOAT, Node, as_node, bind, cast, is_open
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import.calls import OPEN_BATCH, Call, Tensor, floats, rule
from striate.interop.operators.arithmetic import product

_REDUCTIONS: dict[str, Callable[..., Node]] = {
    "ReduceL1": lambda x, axes, keepdims: abs(x).sum(axes, keepdims=keepdims),
    "ReduceL2": lambda x, axes, keepdims: functional.norm(x, axis=axes, keepdims=keepdims),
    "ReduceLogSum": lambda x, axes, keepdims: functional.log(x.sum(axes, keepdims=keepdims)),
    "ReduceLogSumExp": functional.logsumexp,
    "ReduceMax": Node.max,
    "ReduceMean": Node.mean,
    "ReduceMin": Node.min,
    "ReduceSum": Node.sum,
    "ReduceSumSquare": lambda x, axes, keepdims: (x * x).sum(axes, keepdims=keepdims),
}


def _axes(call: Call, x: Tensor, given: Tensor | None) -> tuple[int, ...]:
    axes = call.option("axes", [], given)
    if not axes and not call.option("noop_with_empty_axes", 0):
        axes = None  # all of them
    return resolve_axes(axes, x.ndim)


@rule(*_REDUCTIONS)
def _reduce(call: Call, x: Tensor, given: Tensor | None = None) -> Node:
    node, keepdims = as_node(x), bool(call.option("keepdims", 1))
    return cast(_REDUCTIONS[call.operator.kind](node, _axes(call, x, given), keepdims=keepdims), node.dtype)


@rule("ReduceProd")
def _product(call: Call, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes, keepdims = _axes(call, x, given), bool(call.option("keepdims", 1))
    if isinstance(x, np.ndarray):  # exporters count a shape's cells with it
        return x.prod(axes, keepdims=keepdims)
    if any(is_open(x.shape[axis]) for axis in axes):
        raise StriateError(OPEN_BATCH)
    return product(x, axes) if keepdims else functional.squeeze(product(x, axes), axes)


@rule("Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call, x: Tensor) -> Node:
    if call.opset >= 13:
        return _along_axis(call, floats(x), call.axis(x, -1))
    axis = call.axis(x, 1)  # all the axes from this one on count as one
    rows = floats(x).reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
    return _along_axis(call, rows, axis).reshape(x.shape)


def _along_axis(call: Call, x: Node, axis: int) -> Node:
    if call.operator.kind == "Softmax":
        return functional.softmax(x, axis)
    if call.operator.kind == "LogSoftmax":
        return functional.log_softmax(x, axis)
    _spend_on_positions(call, x, axis)
    positions = functional.arange(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return cast(positions == functional.argmax(x, axis, keepdims=True), FLOAT)


def _spend_on_positions(call: Call, x: Tensor, axis: int) -> None:
    call.store.spend(4 * bind(plain(x.shape[axis]), 1))  # tracing makes a few arrays of them


@rule("ArgMax", "ArgMin")
def _position(call: Call, x: Tensor) -> Node:
    axis, keepdims = call.axis(x, 0), bool(call.option("keepdims", 1))
    _spend_on_positions(call, x, axis)
    find = functional.argmax if call.operator.kind == "ArgMax" else functional.argmin
    if call.option("select_last_index", 0):
        return x.shape[axis] - 1 - find(functional.flip(x, axis), axis, keepdims=keepdims)
    return find(x, axis, keepdims=keepdims)


@rule("CumSum")
def _running_sum(call: Call, x: Tensor, given: Tensor) -> Node:
    (axis,) = resolve_axes(call.option("axis", given=given), x.ndim)
    is_reversed = call.option("reverse", 0)
    values = functional.flip(x, axis) if is_reversed else as_node(x)
    if call.option("exclusive", 0):
        widths = [(1, 0) if other == axis else (0, 0) for other in range(x.ndim)]
        values = slice_along(functional.pad(values, widths), axis, slice(-1))
    sums = functional.cumsum(values, axis)
    return functional.flip(sums, axis) if is_reversed else sums


@rule("TopK")
def _top_k(call: Call, x: Tensor, given: Tensor | None = None) -> tuple[Node, Node]:
    k = call.option("k", given=None if given is None else given.reshape(()))
    return functional.top_k(x, k, call.axis(x, -1), largest=bool(call.option("largest", 1)))
