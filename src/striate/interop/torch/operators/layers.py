"""Layers with a window, a norm or attention. Each works channels last, between transposes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from striate import functional
from striate.functional.resizing import repeat_or_pick
from striate.graph import FLOAT, Node, Shape, StopGradient, where
from striate.interop.operators import normalization, sampling
from striate.interop.state_dict import weight_axes
from striate.interop.torch.operators.table import RULES, Modes, refuse_if, rule
from striate.nn.inlining import for_evaluation
from striate.nn.transposes import channels_first, channels_last
from striate.ops import BatchNorm


def _on_maps(rank: int, x: Node, function: Callable[..., Node], *arguments: Any, **options: Any) -> Node:
    """PyTorch's layers also take one sample, with no batch axis."""
    if x.ndim == rank + 1:
        return _on_maps(rank, x[None], function, *arguments, **options)[0]
    return channels_first(function(channels_last(x), *arguments, **options))


def _per_axis(option: Any) -> Any:
    """A list of one number holds for every axis."""
    return option[0] if isinstance(option, list) and len(option) == 1 else option


def _convolve(function: Callable[..., Node], x: Node, w: Node, bias: Node | None, **options: Any) -> Node:
    def layer(cells: Node) -> Node:
        settings = {name: _per_axis(option) for name, option in options.items()}
        y = function(cells, w.transpose(weight_axes(w.ndim)), **settings)
        return y if bias is None else y + bias

    return _on_maps(w.ndim - 2, x, layer)


@rule("conv1d", "conv2d", "conv3d")
def _conv(x: Node, w: Node, bias: Node | None, stride: Any, padding: Any, dilation: Any, groups: int) -> Node:
    return _convolve(
        functional.conv, x, w, bias, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@rule("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def _conv_transpose(x: Node, w: Node, bias: Node | None, *options: Any) -> Node:
    names = "stride", "padding", "output_padding", "groups", "dilation"
    return _convolve(functional.conv_transpose, x, w, bias, **dict(zip(names, options, strict=True)))


@rule("convolution")
def _convolution(x: Node, w: Node, bias: Node | None, *options: Any) -> Node:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    if is_transposed:
        return _conv_transpose(x, w, bias, stride, padding, output_padding, groups, dilation)
    return _conv(x, w, bias, stride, padding, dilation, groups)


@rule("linear")
def _linear(x: Node, w: Node, bias: Node | None) -> Node:
    return x @ w.T if bias is None else x @ w.T + bias


@rule("embedding")
def _embedding(table: Node, indices: Node, padding_index: int, by_frequency: bool, sparse: bool) -> Node:
    refuse_if(by_frequency or sparse, "sparse or rescaled gradients")
    vectors = table[indices]
    if padding_index < 0:
        return vectors
    return where(indices[..., None] == padding_index, StopGradient()(vectors), vectors)


def _pool(function: Callable[..., Node], rank: int, x: Node, size: Any, stride: Any, **options: Any) -> Node:
    settings = {name: _per_axis(option) for name, option in options.items()}
    return _on_maps(rank, x, function, _per_axis(size), stride=_per_axis(stride or size), **settings)


def _max_pool(rank: int, x: Node, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Node:
    return _pool(
        functional.max_pool, rank, x, size, stride, padding=padding, dilation=dilation, ceil_mode=ceil
    )


def _avg_pool(rank: int, x: Node, size: Any, stride: Any, padding: Any, ceil: bool, *options: Any) -> Node:
    counts_padding, *divisor = options
    refuse_if(any(divisor), "divisor_override")
    settings = {"padding": padding, "ceil_mode": ceil, "count_include_pad": counts_padding}
    return _pool(functional.avg_pool, rank, x, size, stride, **settings)


def _adaptive(function: Callable[..., Node], rank: int, x: Node, size: Any) -> Node:
    return _on_maps(rank, x, function, _per_axis(size))


def _without_indices(function: Callable[..., Node]) -> Callable[..., tuple[Node, None]]:
    return lambda *arguments: (function(*arguments), None)


for _rank in 1, 2, 3:
    RULES[f"max_pool{_rank}d"] = functools.partial(_max_pool, _rank)
    RULES[f"max_pool{_rank}d_with_indices"] = _without_indices(RULES[f"max_pool{_rank}d"])
    RULES[f"avg_pool{_rank}d"] = functools.partial(_avg_pool, _rank)
    RULES[f"adaptive_avg_pool{_rank}d"] = functools.partial(_adaptive, functional.adaptive_avg_pool, _rank)
    RULES[f"_adaptive_avg_pool{_rank}d"] = RULES[f"adaptive_avg_pool{_rank}d"]
    RULES[f"adaptive_max_pool{_rank}d"] = _without_indices(
        functools.partial(_adaptive, functional.adaptive_max_pool, _rank)
    )
RULES["pixel_shuffle"] = lambda x, factor: _on_maps(2, x, functional.pixel_shuffle, factor)
RULES["pixel_unshuffle"] = lambda x, factor: _on_maps(2, x, functional.pixel_unshuffle, factor)


def _nearest(offset: float, x: Node, size: Any, scales: Any) -> Node:
    """PyTorch finds each cell in float32, which settles where a boundary falls."""
    cells = []
    for axis, old in enumerate(x.shape[2:]):
        new = size[axis] if size else math.floor(old * scales[axis])
        refuse_if(
            scales and new in (old, 2 * old) and new != old * scales[axis],
            "a scale that only nearly keeps or doubles a length",
        )
        step = np.float32(1 / scales[axis]) if scales else np.float32(old) / np.float32(new)
        cells.append(np.minimum(np.floor((np.arange(new, dtype=FLOAT) + offset) * step), old - 1))
    return channels_first(repeat_or_pick(channels_last(x), cells))


def _interpolate(mode: str, x: Node, size: Any, corners: bool, scales: Any, antialias: bool = False) -> Node:
    refuse_if(antialias and corners, "antialiasing with align_corners")
    if scales and not size:
        size = [math.floor(old * scale) for old, scale in zip(x.shape[2:], scales, strict=True)]
    for old, new, scale in zip(x.shape[2:], size, scales or (), strict=False):
        refuse_if(old == new and old * scale % 1, "a scale that leaves a length as it is")
    coordinates = "align_corners" if corners else "half_pixel"
    options = {"scale": scales, "antialias": antialias, "coordinates": coordinates}
    return _on_maps(x.ndim - 2, x, functional.resize, size, mode, **options)


def _add_resizing(name: str, function: Callable[..., Node], rank: int) -> None:
    """One overload takes a list of scales, and the other takes one for each axis."""

    def by_axis(*arguments: Any) -> Node:
        scales = arguments[-rank:]
        refuse_if(any(scales) and not all(scales), "scales for some axes alone")
        return function(*arguments[:-rank], scales if all(scales) else None)

    RULES[f"{name}.vec"], RULES[f"{name}.default"] = function, by_axis


for _rank, _name in enumerate(["linear1d", "bilinear2d", "trilinear3d"], 1):
    _add_resizing(f"upsample_{_name}", functools.partial(_interpolate, "linear"), _rank)
    _add_resizing(f"upsample_nearest{_rank}d", functools.partial(_nearest, 0.0), _rank)
    _add_resizing(f"_upsample_nearest_exact{_rank}d", functools.partial(_nearest, 0.5), _rank)
_add_resizing("upsample_bicubic2d", functools.partial(_interpolate, "cubic"), 2)
_add_resizing("_upsample_bilinear2d_aa", functools.partial(_interpolate, "linear", antialias=True), 2)
_add_resizing("_upsample_bicubic2d_aa", functools.partial(_interpolate, "cubic", antialias=True), 2)


@rule("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(x: Node, grid: Node, mode: int, padding: int, corners: bool) -> Node:
    return sampling.grid_sample(
        x, grid, sampling.MODES[mode], sampling.PADDINGS[padding], align_corners=corners
    )


@rule("affine_grid_generator")
def _affine_grid(theta: Node, shape: Shape, corners: bool) -> Node:
    return sampling.affine_grid(theta, shape[2:], align_corners=corners)


@rule("_native_batch_norm_legit_functional", takes_modes=True)
def _batch_norm_and_statistics(modes: Modes, x: Node, *arguments: Any) -> tuple[Node | None, ...]:
    *vectors, is_training, momentum, eps = arguments
    defaults = 1.0, 0.0, 0.0, 1.0  # of the scale, the shift, the running mean and the running variance
    scale, shift, mean, variance = (
        functional.full(x.shape[1], default) if given is None else given
        for given, default in zip(vectors, defaults, strict=True)
    )
    op, cells = BatchNorm(float(momentum), float(eps)), channels_last(x)
    if is_training:
        y, mean, variance = modes.batch_norm(op, cells, scale, shift, mean, variance)
    else:
        y = for_evaluation(op(cells, scale, shift, mean, variance))
    return channels_first(y), None, None, mean, variance


@rule("_native_batch_norm_legit_no_training", takes_modes=True)
def _batch_norm_in_evaluation(modes: Modes, x: Node, *arguments: Any) -> tuple[Node | None, ...]:
    *vectors, momentum, eps = arguments
    return _batch_norm_and_statistics(modes, x, *vectors, False, momentum, eps)[:3]


@rule("batch_norm", takes_modes=True)
def _batch_norm(modes: Modes, x: Node, *arguments: Any) -> Node | None:
    scale, shift, mean, variance, is_training, momentum, eps, _ = arguments
    refuse_if(is_training and mean is not None, "statistics that change in place")
    return _batch_norm_and_statistics(modes, x, scale, shift, mean, variance, is_training, momentum, eps)[0]


@rule("instance_norm", takes_modes=True)
def _instance_norm(modes: Modes, x: Node, *arguments: Any) -> Node | None:
    scale, shift, mean, variance, by_sample, _, eps, _ = arguments
    if not by_sample:
        return _batch_norm(modes, x, *arguments)
    refuse_if(mean is not None or variance is not None, "an instance norm that keeps running statistics")
    return _group_norm(x, x.shape[1], scale, shift, eps)


@rule("group_norm")
def _group_norm(x: Node, groups: int, scale: Any, shift: Any, eps: float, cudnn: bool = False) -> Node:
    return normalization.group_norm(x, groups, scale, shift, eps)


@rule("native_group_norm")
def _native_group_norm(x: Node, scale: Any, shift: Any, *options: Any) -> tuple[Node, None, None]:
    *_, groups, eps = options
    return _group_norm(x, groups, scale, shift, eps), None, None


@rule("layer_norm")
def _layer_norm(x: Node, shape: Shape, scale: Any, shift: Any, eps: float, cudnn: bool = False) -> Node:
    rows = x.reshape(*x.shape[: -len(shape)], math.prod(shape))
    vectors = [None if given is None else given.reshape(-1) for given in (scale, shift)]
    return functional.layer_norm(rows, *vectors, eps=eps).reshape(x.shape)


@rule("native_layer_norm")
def _native_layer_norm(*arguments: Any) -> tuple[Node, None, None]:
    return _layer_norm(*arguments), None, None


@rule("rms_norm")
def _rms_norm(x: Node, shape: Shape, scale: Node | None, eps: float | None) -> Node:
    y = normalization.rms_norm(x, range(-len(shape), 0), float(np.finfo(FLOAT).eps) if eps is None else eps)
    return y if scale is None else y * scale


@rule("scaled_dot_product_attention", takes_modes=True)
def _attention(modes: Modes, q: Node, k: Node, v: Node, *options: Any, scale: float | None = None) -> Node:
    mask, rate, is_causal = options
    if rate == 0:
        return functional.attention(q, k, v, mask, causal=is_causal, scale=scale)
    # Dropout needs the weights themselves, which attention gives when its values are the identity.
    weights = functional.attention(q, k, np.eye(k.shape[-2]), mask, causal=is_causal, scale=scale)
    return modes.dropout(weights, rate) @ v


@rule("_scaled_dot_product_flash_attention_for_cpu", takes_modes=True)
def _flash_attention(modes: Modes, *arguments: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    q, k, v, rate, is_causal = arguments
    return _attention(modes, q, k, v, attn_mask, rate, is_causal, scale=scale), None
