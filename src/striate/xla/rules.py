"""One short rule a primitive: (the primitive, its node, its inputs' values) -> its value, in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from striate import graph, ops
from striate.graph import Node
from striate.ops.hashing import GOLDEN, MIXING
from striate.xla.gathering import gather, sample

EXACT = lax.Precision.HIGHEST  # a GPU's default is TF32, which keeps 10 bits
PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def lower(node: Node, *values: Any) -> Any:
    if node.size == 0:
        return jnp.zeros(node.shape, node.dtype)
    return RULES[type(node.op)](node.op, node, *values)


def _transposed(linear: Callable[[Any], Any], node: Node, upstream: Any) -> Any:
    """The gradient of a linear function of a value that has the shape of `node`."""
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(node.shape, node.dtype))(upstream)[0]


def _uniform(key: Any, index: Any) -> Any:
    h = index.astype(np.uint32) * np.uint32(GOLDEN) + key.astype(np.uint32)
    for round_, (shift, factor) in enumerate(MIXING):
        h = (h ^ h >> shift) * np.uint32(factor)
        if round_ == 0:
            h ^= (key >> 32).astype(np.uint32)
    return (h >> 8).astype(np.float32) / 2**24


def _divide(a: Any, b: Any) -> Any:
    """XLA multiplies by a repeated divisor's reciprocal. In float32, 41 / 41 would then fall short of 1."""
    if b.size > 1 and b.shape == a.shape:
        return a / b
    return (a.astype(np.float64) / b.astype(np.float64)).astype(np.float32)


def _floor_divide(a: Any, b: Any) -> Any:
    return jnp.floor(a / b) if a.dtype == np.float32 else jnp.where(b == 0, 0, a // b)


def _power(base: Any, exponent: Any) -> Any:
    """JAX's power of integers reads only six bits of the exponent."""
    if base.dtype == np.float32:
        return base**exponent
    result = jnp.ones_like(base)
    for bit in range(64):
        result = jnp.where((exponent >> bit) & 1, result * base, result)
        base = base * base
    return result


NOT_AS_IN_JAX: dict[str, Callable[..., Any]] = {
    "divide": _divide,
    "floor_divide": _floor_divide,
    "power": _power,
    "sigmoid": lax.logistic,
    "erf": lax.erf,
    "relu": lambda x: jnp.maximum(x, 0),
    "uniform": _uniform,
}


def _elementwise(op: graph.Elementwise, node: Node, *values: Any) -> Any:
    return (NOT_AS_IN_JAX.get(op.name) or getattr(jnp, op.name))(*values)


def _slice(op: graph.Slice | graph.Embed, counts: graph.Shape, x: Any) -> Any:
    ends = [(a, a + (count - 1) * step) for a, count, step in zip(op.starts, counts, op.steps, strict=True)]
    part = lax.slice(x, list(map(min, ends)), [max(pair) + 1 for pair in ends], list(map(abs, op.steps)))
    return lax.rev(part, [axis for axis, step in enumerate(op.steps) if step < 0])


def _embed(op: graph.Embed, node: Node, x: Any) -> Any:
    return _transposed(partial(_slice, op, x.shape), node, x) if x.size else jnp.zeros(node.shape, node.dtype)


def _matmul(op: graph.MatMul, node: Node, a: Any, b: Any) -> Any:
    left = a.T if op.transposed == "left" else a
    right = b.T if op.transposed == "right" else b
    return jnp.matmul(left, right, precision=EXACT)


def _pad(op: Any, x: Any) -> Any:
    if op.mode == "constant":
        return jnp.pad(x, op.widths, constant_values=op.value)
    return jnp.pad(x, op.widths, PAD_MODES[op.mode])


def _conv(op: Any, x: Any, w: Any) -> Any:
    window, space = op.window, range(1, x.ndim - 1)
    channels_last = (0, x.ndim - 1, *space)
    axes = lax.ConvDimensionNumbers(
        channels_last, (w.ndim - 1, w.ndim - 2, *range(window.rank)), channels_last
    )
    return lax.conv_general_dilated(
        x, w, window.stride, window.padding, None, window.dilation, axes, op.groups, precision=EXACT
    )


def _pool(window: ops.Window, start: float, combine: Any, x: Any) -> Any:
    size, stride, dilation = ((1, *option, 1) for option in (window.size, window.stride, window.dilation))
    padding = ((0, 0), *window.padding, (0, 0))
    return lax.reduce_window(x, np.float32(start), combine, size, stride, padding, None, dilation)


def _taps(window: ops.Window, x: Any, fill: float = 0) -> Any:
    """(tap, batch, *output space, channels): what each tap of the window sees, in row-major order."""
    space = window.output_space(x.shape[1:-1])
    x = jnp.pad(x, ((0, 0), *window.padding, (0, 0)), constant_values=fill)[None]
    for axis in reversed(range(window.rank)):
        geometry = window.size[axis], window.dilation[axis], space[axis], window.stride[axis]
        x = _taps_along(x, axis + 2, *geometry)
        x = x.reshape(-1, *x.shape[2:])
    return x


def _taps_along(x: Any, axis: int, taps: int, dilation: int, outputs: int, stride: int) -> Any:
    """A new first axis for the taps. It takes a slice for each tap, or for each window if those are fewer."""

    def part(start: int, count: int, spacing: int) -> Any:
        return lax.slice_in_dim(x, start, start + (count - 1) * spacing + 1, spacing, axis)

    if taps <= outputs:
        return jnp.stack([part(tap * dilation, outputs, stride) for tap in range(taps)])
    windows = jnp.stack([part(output * stride, taps, dilation) for output in range(outputs)])
    return windows.swapaxes(0, axis + 1)


def _winners(op: ops.Winners, node: Node, x: Any) -> Any:
    taps = _taps(op.window, x, -np.inf)
    real = _taps(op.window, jnp.ones((1, *x.shape[1:-1], 1), bool))  # padding ties with a window of -inf
    return (real & ((taps == taps.max(0)) | jnp.isnan(taps))).argmax(0).astype(node.dtype)


def _unpool(op: ops.MaxPoolGradient, node: Node, upstream: Any, winners: Any) -> Any:
    numbers = jnp.arange(op.window.taps, dtype=winners.dtype).reshape(-1, *[1] * node.ndim)
    return _transposed(partial(_taps, op.window), node, jnp.where(winners == numbers, upstream, 0))


def _largest(reduce: Callable[[Any], Any], x: Any) -> Any:
    """XLA's vectorised maxima may drop a NaN, so a second reduction looks for them."""
    if x.dtype != np.float32:
        return reduce(x)
    return jnp.where(reduce(jnp.isnan(x).astype(np.float32)) > 0, np.float32(np.nan), reduce(x))


def _reduce(op: graph.Reduce, node: Node, x: Any) -> Any:
    if op.kind == "sum":
        return x.sum(op.axes, keepdims=True)
    return _largest(partial(jnp.max, axis=op.axes, keepdims=True), x)


def _argsort(op: ops.ArgSort, node: Node, x: Any) -> Any:
    order = jnp.argsort(x, op.axis, stable=True, descending=op.descending)
    return lax.slice_in_dim(order, 0, op.count, axis=op.axis).astype(node.dtype)


RULES: dict[type[graph.Op], Callable[..., Any]] = {
    graph.Constant: lambda op, node: jnp.asarray(op.array),
    graph.Elementwise: _elementwise,
    graph.Cast: lambda op, node, x: x.astype(op.dtype),
    graph.Reshape: lambda op, node, x: x.reshape(op.shape),
    graph.Transpose: lambda op, node, x: x.transpose(op.axes),
    graph.Broadcast: lambda op, node, x: jnp.broadcast_to(x, op.shape),
    graph.Slice: lambda op, node, x: _slice(op, op.shape, x),
    graph.Embed: _embed,
    graph.Reduce: _reduce,
    graph.MatMul: _matmul,
    graph.StackedMatMul: lambda op, node, a, b: jnp.matmul(a, b, precision=EXACT),
    ops.CumulativeSum: lambda op, node, x: lax.cumsum(x, op.axis, op.reverse),
    ops.ArgSort: _argsort,
    graph.Gather: lambda op, node, table, *at: gather(op.axes, table, at),
    graph.Scatter: lambda op, node, y, *at: _transposed(lambda table: gather(op.axes, table, at), node, y),
    ops.Sample: lambda op, node, x, *at: sample(op, x, at),
    ops.SampleGradient: lambda op, node, y, *at: _transposed(lambda x: sample(op, x, at), node, y),
    ops.Concatenate: lambda op, node, *parts: jnp.concatenate(parts, op.axis),
    ops.Pad: lambda op, node, x: _pad(op, x),
    ops.PadGradient: lambda op, node, y: _transposed(partial(_pad, op), node, y),
    ops.Conv: lambda op, node, x, w: _conv(op, x, w),
    ops.ConvInputGradient: lambda op, node, y, w: _transposed(lambda x: _conv(op, x, w), node, y),
    ops.ConvWeightGradient: lambda op, node, x, y: _transposed(partial(_conv, op, x), node, y),
    ops.MaxPool: lambda op, node, x: _largest(partial(_pool, op.window, -np.inf, lax.max), x),
    ops.Winners: _winners,
    ops.MaxPoolGradient: _unpool,
    ops.SumPool: lambda op, node, x: _pool(op.window, 0, lax.add, x),
    ops.SumPoolGradient: lambda op, node, y: _transposed(partial(_pool, op.window, 0, lax.add), node, y),
}
