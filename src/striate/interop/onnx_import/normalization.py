"""The normalisations."""

import numpy as np

from striate import functional
from striate.graph import Node, Reshape, as_node, where
from striate.graph.shapes import plain
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, are_known, floats, rule
from striate.interop.operators.normalization import group_norm, local_response_norm, rms_norm, standardized
from striate.nn.transposes import channels_first, channels_last
from striate.ops import BatchNorm


def _eps(call: Call) -> float:
    return call.number("epsilon", 1e-5)


@rule("BatchNormalization")
def _batch_norm(
    call: Call, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor
) -> Node | list[Node]:
    cells, kept = channels_last(floats(x)), call.number("momentum", 0.9)
    gain, offset = call.weight("scale", scale), call.weight("shift", shift)
    if not call.option("training_mode", 0):
        statistics = call.statistic("mean", mean), call.statistic("variance", variance)
        return channels_first(BatchNorm(1 - kept, _eps(call))(cells, gain, offset, *statistics))
    y, *seen = standardized(cells, range(x.ndim - 1), _eps(call))
    pairs = zip((mean, variance), seen, strict=True)
    running = [new.reshape(-1) * (1 - kept) + old * kept for old, new in pairs]
    return [channels_first(y * gain + offset), *running]


@rule("InstanceNormalization")
def _instance_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor) -> Node:
    cells, groups = floats(x), plain(x.shape[1])
    is_bare = are_known(scale, shift) and np.all(scale == 1) and np.all(shift == 0)
    if is_bare and (whole := _before_grouping(cells)) is not None:
        # Exporters write group norm so. Taken whole, it needs no change of layout.
        normalized = group_norm(whole, groups, None, None, _eps(call))
        grouped = normalized.reshape(x.shape)
        call.store.ungrouped[grouped] = normalized
        return grouped
    return group_norm(cells, groups, call.weight("scale", scale), call.weight("shift", shift), _eps(call))


def _before_grouping(x: Node) -> Node | None:
    """The value that was reshaped to (batch, groups, cells), if each group is whole channels of it."""
    if x.ndim != 3 or not isinstance(x.op, Reshape) or (whole := x.inputs[0]).ndim < 3:
        return None
    (batch, channels, *_), (rows, groups, _) = whole.plain_shape, x.plain_shape
    return whole if batch == rows and channels % groups == 0 else None


@rule("GroupNormalization")
def _group_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor) -> Node:
    groups, vectors = call.count("num_groups"), [call.weight("scale", scale), call.weight("shift", shift)]
    if call.opset < 21:  # there was one scale and shift for each group, and not for each channel
        vectors = [functional.repeat(each, plain(x.shape[1]) // plain(each.size)) for each in vectors]
    return group_norm(floats(x), groups, vectors[0], vectors[1], _eps(call))


def _trailing_axes(call: Call, x: Tensor) -> range:
    return range(call.axis(x, -1), x.ndim)


@rule("LayerNormalization")
def _layer_norm(call: Call, x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Node | list[Node]:
    axes, gain = _trailing_axes(call, x), call.weight("scale", scale)
    offset = None if shift is None else call.weight("shift", shift)
    channels = floats(x).plain_shape[-1:]
    is_by_channel = len(axes) == 1 and all(v is None or v.plain_shape == channels for v in (gain, offset))
    if is_by_channel and not any(call.operator.outputs[1:]):
        return functional.layer_norm(x, gain, offset, eps=_eps(call))
    y, mean, variance = standardized(floats(x), axes, _eps(call))
    y = y * gain if offset is None else y * gain + offset
    return [y, mean, 1 / functional.sqrt(variance + _eps(call))]


@rule("RMSNormalization")
def _rms_norm(call: Call, x: Tensor, scale: Tensor) -> Node:
    return rms_norm(floats(x), _trailing_axes(call, x), _eps(call)) * call.weight("scale", scale)


@rule("LpNormalization")
def _unit_length(call: Call, x: Tensor) -> Node:
    lengths = functional.norm(x, call.count("p", 2), call.count("axis", -1), keepdims=True)
    return as_node(x) / where(lengths == 0, 1.0, lengths)


@rule("MeanVarianceNormalization")
def _standardize(call: Call, x: Tensor) -> Node:
    axes, cells = call.option("axes", [0, 2, 3]), floats(x)
    deviation = functional.std(cells, axes, keepdims=True) + 1e-9  # the specification's own epsilon
    return (cells - cells.mean(axes, keepdims=True)) / deviation


@rule("LRN")
def _local_response_norm(call: Call, x: Tensor) -> Node:
    limits.check_count(size := call.count("size"), limits.WINDOW, "cells in a window")
    alpha, beta, bias = call.number("alpha", 1e-4), call.number("beta", 0.75), call.number("bias", 1.0)
    return local_response_norm(floats(x), size, alpha, beta, bias)
