"""Convolution, pooling, normalisation and matrix products. Each works channels last, between transposes."""

import math
from typing import Any

from striate import functional
from striate.errors import StriateError
from striate.functional.options import Padding, sliding_window
from striate.graph import Node, Shape, apply
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule
from striate.nn.transposes import channels_first, channels_last
from striate.ops import BatchNorm, Dropout, SumPool, Window


def _window(call: Call, size: Shape) -> Window:
    """The window as its attributes give it, before any automatic padding."""
    rank = len(size)
    if not 1 <= rank <= 3:
        raise StriateError(f"a window has one to three axes, not {rank}")
    stride, dilation = (tuple(call.option(name, [1] * rank)) for name in ("strides", "dilations"))
    pads = call.option("pads", [0] * 2 * rank)
    if not all(type(length) is int for length in (*size, *stride, *dilation, *pads)):
        raise StriateError("its window must be given in whole numbers")
    window = Window(tuple(size), stride, dilation, tuple(zip(pads[:rank], pads[rank:], strict=True)))
    largest = max(window.taps, *window.span, *stride, *dilation, *pads)
    limits.check_count(largest, limits.WINDOW, "cells in a window, stride or padding")
    return window


def _auto_pad(call: Call) -> str:
    return call.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _halves(total: int, *, odd_cell_last: bool) -> tuple[int, int]:
    return (total // 2, total - total // 2) if odd_cell_last else (total - total // 2, total // 2)


def _padding(call: Call, window: Window, space: Shape) -> Padding:
    mode = _auto_pad(call)
    if mode == "SAME_LOWER":  # the odd cell goes first
        same = sliding_window(tuple(map(int, space)), window.size, window.stride, window.dilation, "same")
        return [pair[::-1] for pair in same.padding]
    return "same" if mode == "SAME_UPPER" else window.padding


def _filters(call: Call, w: Tensor) -> Node:
    """ONNX's (outputs, inputs, *window), where a transposed convolution swaps the first two."""
    return call.weight("weight", w, lambda w: w.transpose(*range(2, w.ndim), 1, 0), owner=id(w))


def _biased(call: Call, y: Node, w: Tensor, bias: Tensor | None) -> Node:
    return y if bias is None else y + call.weight("bias", bias, owner=id(w))


@rule("Conv")
def _conv(call: Call, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Node:
    window = _window(call, w.shape[2:])
    y = functional.conv(
        channels_last(floats(x)),
        _filters(call, w),
        stride=window.stride,
        padding=_padding(call, window, x.shape[2:]),
        dilation=window.dilation,
        groups=call.count("group", 1),
    )
    return channels_first(_biased(call, y, w, bias))


@rule("ConvTranspose")
def _conv_transpose(call: Call, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Node:
    window, mode = _window(call, w.shape[2:]), _auto_pad(call)
    crops, extras = list(window.padding), list(call.option("output_padding", [0] * window.rank))
    stretched = [length * stride for length, stride in zip(x.shape[2:], window.stride, strict=True)]
    for axis, wanted in enumerate(
        call.option("output_shape", stretched if "SAME" in mode else [])[-window.rank :]
    ):
        spare = stretched[axis] - window.stride[axis] + window.span[axis] + extras[axis] - wanted
        crops[axis] = _halves(max(spare, 0), odd_cell_last=mode == "SAME_UPPER")
        extras[axis] += max(-spare, 0)
    y = functional.conv_transpose(
        channels_last(floats(x)),
        _filters(call, w),
        stride=window.stride,
        padding=crops,
        output_padding=extras,
        dilation=window.dilation,
        groups=call.count("group", 1),
    )
    return channels_first(_biased(call, y, w, bias))


@rule("MaxPool", "AveragePool")
def _pool(call: Call, x: Tensor) -> Node:
    window = _window(call, call.option("kernel_shape"))
    padded = [plain(length) + sum(pair) for length, pair in zip(x.shape[2:], window.padding, strict=True)]
    limits.check_tensor(padded)
    call.store.spend(16 * sum(padded))  # pooling counts the taps of every window
    options: dict[str, Any] = {
        "size": window.size,
        "stride": window.stride,
        "dilation": window.dilation,
        "padding": _padding(call, window, x.shape[2:]),
        "ceil_mode": bool(call.option("ceil_mode", 0)) and _auto_pad(call) == "NOTSET",
    }
    if call.operator.kind == "MaxPool":
        return channels_first(functional.max_pool(channels_last(floats(x)), **options))
    call.store.spend(math.prod(padded))
    counted = bool(call.option("count_include_pad", 0))
    return channels_first(functional.avg_pool(channels_last(floats(x)), count_include_pad=counted, **options))


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: Call, x: Tensor) -> Node:
    cells, space = floats(x), range(2, x.ndim)
    if call.operator.kind == "GlobalLpPool":
        order = call.option("p", 2)
        return (abs(cells) ** order).sum(space, keepdims=True) ** (1 / order)
    return (cells.max if call.operator.kind == "GlobalMaxPool" else cells.mean)(space, keepdims=True)


def _standardized(x: Node, axes: Any, eps: float) -> tuple[Node, Node, Node]:
    """x with a mean of 0 and a variance of 1 over these axes, and the mean and variance that it had."""
    mean = x.mean(axes, keepdims=True)
    variance = ((x - mean) ** 2).mean(axes, keepdims=True)
    return (x - mean) / apply("sqrt", variance + eps), mean, variance


@rule("BatchNormalization")
def _batch_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Any:
    cells, eps, kept = channels_last(floats(x)), call.number("epsilon", 1e-5), call.number("momentum", 0.9)
    gain, offset = call.weight("scale", scale), call.weight("shift", shift)
    if call.option("training_mode", 0):
        y, *seen = _standardized(cells, range(x.ndim - 1), eps)
        running = [
            old * kept + new.reshape(-1) * (1 - kept) for old, new in zip((mean, variance), seen, strict=True)
        ]
        return channels_first(y * gain + offset), *running
    statistics = (
        call.weight("mean", mean, trainable=False),
        call.weight("variance", variance, trainable=False),
    )
    return channels_first(BatchNorm(1 - kept, eps)(cells, gain, offset, *statistics))


@rule("InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor) -> Node:
    cells = channels_last(floats(x))
    groups = call.count("num_groups", x.shape[1])
    grouped = cells.reshape(x.shape[0], -1, groups, x.shape[1] // groups)
    y, _, _ = _standardized(grouped, (1, 3), call.number("epsilon", 1e-5))
    # Before opset 21 there was one scale and shift for each group, and not for each channel.
    y = y * call.weight("scale", scale).reshape(groups, -1) + call.weight("shift", shift).reshape(groups, -1)
    return channels_first(y.reshape(cells.shape))


@rule("LayerNormalization")
def _layer_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor | None = None) -> tuple[Node, ...]:
    (first,), eps = resolve_axes(call.option("axis", -1), x.ndim), call.number("epsilon", 1e-5)
    y, mean, variance = _standardized(floats(x), range(first, x.ndim), eps)
    y = y * call.weight("scale", scale)
    return y if shift is None else y + call.weight("shift", shift), mean, 1 / apply("sqrt", variance + eps)


@rule("LRN")
def _local_response_norm(call: Call, x: Tensor) -> Node:
    size, cells = call.count("size"), channels_last(floats(x))
    limits.check_count(size, limits.WINDOW, "cells in a window")
    across_channels = SumPool(Window((size,), (1,), (1,), (_halves(size - 1, odd_cell_last=True),)))
    sums = across_channels((cells * cells).reshape(-1, x.shape[1], 1)).reshape(cells.shape)
    level = call.number("bias", 1.0) + sums * (call.number("alpha", 1e-4) / size)
    return channels_first(cells / level ** call.number("beta", 0.75))


@rule("Dropout")
def _dropout(call: Call, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> Node:
    """The Model's own mode decides whether cells drop, as for any dropout layer."""
    name = f"{call.operator.name}.counter"
    counter = call.store.variable(name, len(call.store.variables) << 32)  # far from every other layer's
    call.store.variables[name] = counter
    return Dropout(float(call.option("ratio", 0.5, ratio)))(floats(x), counter.traced())


@rule("Gemm")
def _gemm(call: Call, a: Tensor, b: Tensor, c: Tensor | None = None) -> Node:
    rows = floats(a).T if call.option("transA", 0) else floats(a)
    if call.option("transB", 0):
        y = rows @ call.weight("weight", b, lambda b: b.T, owner=(id(b), "transposed"))
    else:
        y = rows @ call.weight("weight", b, owner=id(b))
    alpha, beta = call.number("alpha", 1.0), call.number("beta", 1.0)
    y = y if alpha == 1 else y * alpha
    if c is None:
        return y
    bias = call.weight("bias", c, owner=id(b))
    return y + (bias if beta == 1 else bias * beta)


@rule("MatMul")
def _matmul(call: Call, a: Tensor, b: Tensor) -> Node:
    if b.ndim > 2:
        raise StriateError("a product of two stacks of matrices, as in attention, is not supported")
    return floats(a) @ call.weight("weight", b, owner=id(b))
