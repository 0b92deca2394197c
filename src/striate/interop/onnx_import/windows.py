"""Convolution and pooling. Each works channels last, between transposes."""

import math
from typing import Any

from striate import functional
from striate.errors import StriateError
from striate.functional.options import Padding, sliding_window
from striate.graph import Node, Shape
from striate.graph.shapes import plain
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule
from striate.nn.transposes import channels_first, channels_last
from striate.ops import Window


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
    return call.weight("weight", w, lambda w: w.transpose(*range(2, w.ndim), 1, 0), owner=(id(w), "filters"))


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
    lengths = call.option("output_shape", stretched if "SAME" in mode else [])
    for axis, wanted in enumerate(lengths[-window.rank :]):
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


@rule("MaxPool", "AveragePool", "LpPool")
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
    if call.operator.kind == "LpPool":
        if options["ceil_mode"]:
            raise StriateError("ceil_mode is not supported")
        order = call.option("p", 2)
        sums = functional.avg_pool(abs(channels_last(floats(x))) ** order, **options) * window.taps
        return channels_first(sums ** (1 / order))
    counted = bool(call.option("count_include_pad", 0))
    return channels_first(functional.avg_pool(channels_last(floats(x)), count_include_pad=counted, **options))


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: Call, x: Tensor) -> Node:
    cells, space = floats(x), range(2, x.ndim)
    if call.operator.kind == "GlobalLpPool":
        order = call.option("p", 2)
        return (abs(cells) ** order).sum(space, keepdims=True) ** (1 / order)
    return (cells.max if call.operator.kind == "GlobalMaxPool" else cells.mean)(space, keepdims=True)
