"""Arithmetic, comparisons, activations and random numbers."""

import math
import operator
from typing import Any

from striate import functional, random
from striate.graph import BOOL, FLOAT, Node, Shape, StopGradient, cast, where
from striate.interop.operators import arithmetic
from striate.interop.torch.operators.table import RULES, Modes, refuse_if, rule

_SAME_NAME = (
    "ceil", "cos", "erf", "exp", "floor", "isfinite", "isinf", "isnan", "log", "log1p", "log_sigmoid",
    "maximum", "minimum", "mish", "relu", "relu6", "sigmoid", "silu", "sin", "sqrt", "tan", "tanh", "trunc",
    "leaky_relu", "glu",
)  # fmt: skip
_OPERATORS = ("abs", "eq", "ge", "gt", "le", "lt", "mul", "ne", "neg", "pow")

RULES.update({name: getattr(functional, name) for name in _SAME_NAME})
RULES.update(
    {name: getattr(arithmetic, name) for name in ("acosh", "asinh", "atanh", "celu", "cosh", "selu", "sinh")}
)
RULES.update({name: getattr(operator, name) for name in _OPERATORS})
RULES.update(
    {
        "__and__": operator.and_,
        "__or__": operator.or_,
        "add": lambda a, b, factor=1, *, alpha=1: a + _scaled(b, factor * alpha),
        "addcdiv": lambda x, a, b, *, value=1: x + _scaled(a / b, value),
        "addcmul": lambda x, a, b, *, value=1: x + _scaled(a * b, value),
        "bitwise_and": operator.and_,
        "bitwise_not": operator.invert,
        "bitwise_or": operator.or_,
        "detach": StopGradient(),
        "floor_divide": operator.floordiv,
        "hardsigmoid": functional.hard_sigmoid,
        "hardswish": functional.hard_swish,
        "lerp": lambda start, end, weight: start + weight * (end - start),
        "log10": lambda x: functional.log(x) / math.log(10),
        "log2": lambda x: functional.log(x) / math.log(2),
        "log_sigmoid_forward": lambda x: (functional.log_sigmoid(x), None),
        "logical_and": lambda a, b: cast(a, BOOL) & cast(b, BOOL),
        "logical_not": lambda x: ~cast(x, BOOL),
        "logical_or": lambda a, b: cast(a, BOOL) | cast(b, BOOL),
        "masked_fill": lambda x, mask, value: where(mask, cast(value, x.dtype), x),
        "max.other": functional.maximum,
        "min.other": functional.minimum,
        "reciprocal": lambda x: 1 / x,
        "remainder": operator.mod,
        "round.default": functional.round,
        "rsqrt": lambda x: 1 / functional.sqrt(x),
        "rsub": lambda a, b, factor=1, *, alpha=1: b - _scaled(a, factor * alpha),
        "sign": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
        "square": lambda x: x * x,
        "sub": lambda a, b, factor=1, *, alpha=1: a - _scaled(b, factor * alpha),
        "threshold": lambda x, edge, value: where(x <= edge, value, x),
        "where": functional.where,
    }
)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


@rule("div", "true_divide")
def _divide(a: Node, b: Any, *, rounding_mode: str | None = None) -> Node:
    if rounding_mode is None:
        return a / b
    refuse_if(rounding_mode != "floor", "division that rounds towards zero")
    return a // b


@rule("elu")
def _elu(x: Node, alpha: float, scale: float, input_scale: float) -> Node:
    if input_scale == 1:
        return _scaled(functional.elu(x, alpha), scale)
    refuse_if(input_scale < 0, "an ELU with a negative scale")
    return _scaled(where(x > 0, x, functional.elu(x * input_scale, alpha)), scale)


@rule("gelu")
def _gelu(x: Node, *, approximate: str = "none") -> Node:
    return functional.gelu(x) if approximate == "none" else arithmetic.gelu_by_tanh(x)


@rule("softplus")
def _softplus(x: Node, beta: float, threshold: float) -> Node:
    z = _scaled(x, beta)
    return where(z > threshold, x, _scaled(functional.softplus(z), 1 / beta))


@rule("prelu")
def _prelu(x: Node, slopes: Node) -> Node:
    return _prelu_kernel(x, slopes.reshape(-1, *[1] * (x.ndim - 2)))


@rule("_prelu_kernel")
def _prelu_kernel(x: Node, slopes: Node) -> Node:
    return where(x > 0, x, x * slopes)


@rule("dropout", takes_modes=True)
def _dropout(modes: Modes, x: Node, rate: float, is_training: bool | None) -> Node:
    if is_training is False or rate == 0:
        return x
    return x * 0.0 if rate == 1 else modes.dropout(x, rate)


@rule("native_dropout", takes_modes=True)
def _native_dropout(modes: Modes, x: Node, rate: float, is_training: bool | None) -> tuple[Node, None]:
    return _dropout(modes, x, rate, is_training), None


@rule("feature_dropout", takes_modes=True)
def _channel_dropout(modes: Modes, x: Node, rate: float, is_training: bool) -> Node:
    if not is_training:
        return x
    return x * _dropout(modes, functional.ones((*x.shape[:2], *[1] * (x.ndim - 2))), rate, is_training)


@rule("bernoulli")
def _bernoulli(x: Node, chance: Any = None) -> Node:
    return cast(random.uniform(x.shape) < (x if chance is None else chance), x.dtype)


@rule("rand")
def _rand(shape: Shape, *, dtype: str = FLOAT) -> Node:
    return random.uniform(shape)


@rule("rand_like", "uniform")
def _rand_like(x: Node, low: float = 0, high: float = 1, *, dtype: str = FLOAT) -> Node:
    return low + _scaled(random.uniform(x.shape), high - low)


@rule("randn")
def _randn(shape: Shape, *, dtype: str = FLOAT) -> Node:
    return random.normal(shape)


@rule("randn_like", "normal_functional")
def _randn_like(x: Node, mean: float = 0, std: float = 1, *, dtype: str = FLOAT) -> Node:
    return random.normal(x.shape, mean=mean, std=std)
