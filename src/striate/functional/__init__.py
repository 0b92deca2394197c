"""The public functions and losses. Each takes traced values, or arrays on which it computes at once."""

from striate.functional.activations import (
    gelu,
    hard_sigmoid,
    hard_swish,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from striate.functional.arithmetic import (
    all_sum,
    argmax,
    clip,
    cos,
    erf,
    exp,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    one_hot,
    sqrt,
    where,
)
from striate.functional.arrangement import concatenate, pad
from striate.functional.attention import attention, multi_head_attention
from striate.functional.convolution import conv, conv_transpose, upsample
from striate.functional.gradients import custom_gradient, stop_gradient
from striate.functional.indexing import dynamic_slice, take, take_along_axis
from striate.functional.losses import binary_cross_entropy, cross_entropy, mean_squared_error
from striate.functional.ordering import argsort, cumsum, sort, top_k
from striate.functional.pooling import avg_pool, global_avg_pool, global_max_pool, max_pool
from striate.functional.warping import sample_at, warp

__all__ = [
    "all_sum", "argmax", "argsort", "attention", "avg_pool", "binary_cross_entropy", "clip", "concatenate",
    "conv", "conv_transpose", "cos", "cross_entropy", "cumsum", "custom_gradient", "dynamic_slice", "erf",
    "exp", "floor", "gelu", "global_avg_pool", "global_max_pool", "hard_sigmoid", "hard_swish", "leaky_relu",
    "log", "log1p", "log_softmax", "max_pool", "maximum", "mean_squared_error", "minimum",
    "multi_head_attention", "one_hot", "pad", "relu", "sample_at", "sigmoid", "silu", "softmax", "softplus",
    "sort", "sqrt", "stop_gradient", "take", "take_along_axis", "tanh", "top_k", "upsample", "warp", "where",
]  # fmt: skip
