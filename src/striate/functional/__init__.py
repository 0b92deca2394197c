"""The functions and losses that networks are written with.

Inside a compiled function or a layer, each takes and returns traced values, which can be differentiated.
Outside one, it takes NumPy arrays and computes at once. Values are float32, int64 or bool.

Channels come last. `(batch, *space, channels)` stands for signals `(batch, steps, channels)`, images
`(batch, height, width, channels)` and volumes or clips `(batch, depth, height, width, channels)`. An option
of the spatial axes, such as `stride`, is one number for all of them, or a sequence with one for each.

Functions with NumPy's names follow NumPy. In the reductions, `axis` is an axis, a tuple of axes, or None for
all, and `keepdims=True` leaves each reduced axis in place with a length of 1.

Losses take logits and not probabilities, and never broadcast their targets. Their `reduction` is "mean",
"sum", or "none" for the unreduced losses.
"""

from striate.functional.activations import (
    elu,
    gelu,
    glu,
    hard_sigmoid,
    hard_swish,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    mish,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from striate.functional.arithmetic import (
    all_sum,
    argmax,
    ceil,
    clip,
    cos,
    erf,
    exp,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    one_hot,
    round,
    sign,
    sin,
    sqrt,
    tan,
    trunc,
    where,
)
from striate.functional.arrangement import concatenate, pad
from striate.functional.attention import attention, multi_head_attention
from striate.functional.axes import (
    diff,
    expand_dims,
    flip,
    moveaxis,
    repeat,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    tile,
    transpose,
)
from striate.functional.convolution import conv, conv_transpose, upsample
from striate.functional.creation import (
    arange,
    broadcast_to,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from striate.functional.gradients import custom_gradient, stop_gradient
from striate.functional.indexing import dynamic_slice, take, take_along_axis
from striate.functional.losses import (
    binary_cross_entropy,
    binary_dice_loss,
    binary_focal_loss,
    cross_entropy,
    dice_loss,
    focal_loss,
    huber_loss,
    mean_absolute_error,
    mean_squared_error,
)
from striate.functional.matrices import einsum, matmul, tril, triu
from striate.functional.normalization import group_norm, instance_norm, layer_norm
from striate.functional.ordering import argsort, cumsum, sort, top_k
from striate.functional.pooling import avg_pool, global_avg_pool, global_max_pool, max_pool
from striate.functional.regridding import adaptive_avg_pool, adaptive_max_pool, pixel_shuffle, pixel_unshuffle
from striate.functional.resizing import resize
from striate.functional.spectra import spectrogram
from striate.functional.statistics import (
    all,
    any,
    argmin,
    logsumexp,
    max,
    mean,
    min,
    norm,
    normalize,
    std,
    sum,
    var,
)
from striate.functional.warping import sample_at, warp

__all__ = [
    "adaptive_avg_pool", "adaptive_max_pool", "all", "all_sum", "any", "arange", "argmax", "argmin",
    "argsort", "attention", "avg_pool", "binary_cross_entropy", "binary_dice_loss", "binary_focal_loss",
    "broadcast_to", "ceil", "clip", "concatenate", "conv", "conv_transpose", "cos", "cross_entropy", "cumsum",
    "custom_gradient", "dice_loss", "diff", "dynamic_slice", "einsum", "elu", "erf", "exp", "expand_dims",
    "flip", "floor", "focal_loss", "full", "full_like", "gelu", "global_avg_pool", "global_max_pool", "glu",
    "group_norm", "hard_sigmoid", "hard_swish", "huber_loss", "instance_norm", "isfinite", "isinf", "isnan",
    "layer_norm", "leaky_relu", "log", "log1p", "log_sigmoid", "log_softmax", "logsumexp", "matmul", "max",
    "max_pool", "maximum", "mean", "mean_absolute_error", "mean_squared_error", "min", "minimum", "mish",
    "moveaxis", "multi_head_attention", "norm", "normalize", "one_hot", "ones", "ones_like", "pad",
    "pixel_shuffle", "pixel_unshuffle", "relu", "relu6", "repeat", "reshape", "resize", "roll", "round",
    "sample_at", "sigmoid", "sign", "silu", "sin", "softmax", "softplus", "sort", "spectrogram", "split",
    "sqrt", "squeeze", "stack", "std", "stop_gradient", "sum", "swapaxes", "take", "take_along_axis", "tan",
    "tanh", "tile", "top_k", "transpose", "tril", "triu", "trunc", "upsample", "var", "warp", "where",
    "zeros", "zeros_like",
]  # fmt: skip
