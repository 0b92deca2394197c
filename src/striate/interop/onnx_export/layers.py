"""Rewrites the primitives that have a layout as ONNX's operators, channels first, between transposes."""

from dataclasses import replace
from typing import Any

import numpy as np

from striate.graph import FLOAT, Graph, Node, Shape, as_node
from striate.interop.onnx_export.operators import with_channels_first
from striate.interop.onnx_export.writer import flat_pads
from striate.nn.transposes import cancel_transposes
from striate.ops import BatchNorm, Conv, ConvInputGradient, MaxPool, Pad, SumPool, SumPoolGradient, Window


def in_onnx_layout(graph: Graph) -> Graph:
    return cancel_transposes(graph.rewritten(_rewrite))


def _rewrite(node: Node) -> Node:
    def operator(kind: str, x: Node, *others: Node, **attributes: Any) -> Node:
        return with_channels_first(node, kind, x, *others, **attributes)

    match node.op, node.inputs:
        case Conv(window, groups), (x, w):
            return operator("Conv", x, filters_first(w), group=groups, **_geometry(window))
        case ConvInputGradient(window, groups, space), (x, w):
            return operator(
                "ConvTranspose", x, filters_first(w), group=groups, **_spreading(window, x, space)
            )
        case SumPoolGradient(window, space), (x,):
            ones = as_node(np.ones((x.shape[-1], 1, *window.size), FLOAT))
            return operator("ConvTranspose", x, ones, group=x.shape[-1], **_spreading(window, x, space))
        case MaxPool(window), (x,):
            x, window = _padded_to_fit(x, window, -np.inf)
            return operator("MaxPool", x, **_geometry(window))
        case SumPool(window), (x,):
            x, window = _padded_to_fit(x, window, 0.0)
            return operator("AveragePool", x, count_include_pad=1, **_geometry(window)) * window.taps
        case BatchNorm(_, eps), (x, *vectors):
            return operator("BatchNormalization", x, *vectors, epsilon=eps)
    return node


def filters_first(w: Node) -> Node:
    return w.transpose(w.ndim - 1, w.ndim - 2, *range(w.ndim - 2))


def _geometry(window: Window) -> dict[str, Any]:
    return {
        "kernel_shape": window.size,
        "strides": window.stride,
        "dilations": window.dilation,
        "pads": flat_pads(window.padding),
    }


def _spreading(window: Window, x: Node, space: Shape) -> dict[str, Any]:
    """ONNX finds a transposed convolution's size from what is cropped from its end, or added to it."""
    axes = zip(x.shape[1:-1], window.stride, window.span, window.padding, space, strict=True)
    spares = [(n - 1) * stride + span - before - length for n, stride, span, (before, _), length in axes]
    padding = tuple(
        (before, max(spare, 0)) for (before, _), spare in zip(window.padding, spares, strict=True)
    )
    added = [max(-spare, 0) for spare in spares]
    return _geometry(replace(window, padding=padding)) | {"output_padding": added}


def _padded_to_fit(x: Node, window: Window, value: float) -> tuple[Node, Window]:
    """ONNX Runtime pools only with less padding than the window has taps."""
    if all(max(pair) < size for pair, size in zip(window.padding, window.size, strict=True)):
        return x, window
    padded = Pad(((0, 0), *window.padding, (0, 0)), "constant", value)(x)
    return padded, replace(window, padding=((0, 0),) * window.rank)
