"""Element-wise operators, activations and reductions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from striate import functional
from striate.errors import StriateError
from striate.graph import BOOL, FLOAT, INT, Node, apply, as_node, bind, cast, is_open, where
from striate.graph.shapes import broadcast_shapes, plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.arrangement import cut
from striate.interop.onnx_import.calls import OPEN_BATCH, RULES, Call, Tensor, are_known, floats, rule
from striate.interop.onnx_import.file import dtype_of


def _native(name: str, for_arrays: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *tensors: for_arrays(*tensors) if are_known(*tensors) else apply(name, *tensors)


_floor = _native("floor", np.floor)
_where = _native("where", np.where)


def _divide(a: Any, b: Any) -> Any:
    """Whole numbers divide towards zero."""
    if FLOAT in (a.dtype, b.dtype):
        return a / b
    return abs(a) // abs(b) * (1 - 2 * ((a < 0) != (b < 0)))


def _power(base: Any, exponent: Any) -> Any:
    if are_known(base, exponent):
        return np.power(base.astype(FLOAT), exponent).astype(base.dtype)
    single = are_known(exponent) and exponent.size == 1 and exponent.ndim <= base.ndim
    return cast(base ** (exponent.item() if single else exponent), base.dtype)


# These take arrays as well as nodes, since exporters compute shapes and sizes with them.
_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Ceil": lambda x: -_floor(-x),
    "Floor": _floor,
    "Identity": lambda x: x,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": lambda x: 1 / x,
    "Round": _native("round", np.round),
    "Sqrt": _native("sqrt", np.sqrt),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": _divide,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Max": _native("maximum", np.maximum),
    "Min": _native("minimum", np.minimum),
    "Mul": operator.mul,
    "Or": operator.or_,
    "Pow": _power,
    "Sub": operator.sub,
    "Sum": operator.add,
    "Xor": operator.xor,
}
_LEARNED_OPERAND = {"Add": "bias", "Mul": "scale"}


@rule(*_UNARY)
def _unary(call: Call, x: Tensor) -> Tensor:
    return _UNARY[call.operator.kind](x)


@rule(*_BINARY)
def _binary(call: Call, *operands: Tensor) -> Tensor:
    if call.option("broadcast", 0) and (axis := call.option("axis", None)) is not None:  # before opset 7
        a, b = operands
        operands = a, b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))
    _check_result(call, *operands)
    if not are_known(*operands):
        operands = tuple(_operand(call, x) for x in operands)
    return functools.reduce(_BINARY[call.operator.kind], operands)


def _operand(call: Call, x: Tensor) -> Tensor:
    """A vector that adds or multiplies is a weight, unless it only scales the input for the first layer."""
    role = _LEARNED_OPERAND.get(call.operator.kind)
    is_vector = are_known(x) and x.size > 1 and x.dtype == FLOAT
    return call.weight(role, x) if role and is_vector and call.store.variables else x


def _check_result(call: Call, *operands: Tensor) -> None:
    limits.check_tensor(shape := broadcast_shapes(*(tuple(map(plain, x.shape)) for x in operands)))
    if not are_known(*operands):
        return
    call.store.spend(math.prod(shape) * max(len(operands) - 2, 0))
    if any(x.dtype == object and any(map(is_open, x.flat)) for x in operands):
        limits.check_count(math.prod(shape), limits.WINDOW, "numbers computed from the batch size")
        # Exporters look for -1 in a shape. No other comparison has one answer for every batch size.
        seeks_wildcard = call.operator.kind == "Equal" and any(np.all(x < 0) for x in operands)
        if not seeks_wildcard and call.operator.kind not in ("Add", "Div", "Mul", "Sub", "Where"):
            raise StriateError(OPEN_BATCH)


@rule("Mod")
def _modulo(call: Call, a: Any, b: Any) -> Tensor:
    _check_result(call, a, b)
    return _where(a < 0, -(-a % abs(b)), a % abs(b)) if call.option("fmod", 0) else a % b


@rule("Where")
def _select(call: Call, mask: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    _check_result(call, mask, yes, no)
    return _where(mask, yes, no)


@rule("Cast")
def _cast(call: Call, x: Tensor) -> Tensor:
    target = call.option("to")
    if x.dtype == object:  # a shape that holds the open batch axis
        if dtype_of(target) != INT:
            raise StriateError(OPEN_BATCH)
        return x
    result = x.astype(dtype_of(target))
    narrow = {TensorProto.UINT8: (0, 2**8), TensorProto.INT8: (2**7, 2**8)}.get(target)
    return (result + narrow[0]) % narrow[1] - narrow[0] if narrow and x.dtype != BOOL else result


@rule("CastLike")
def _cast_like(call: Call, x: Tensor, like: Tensor) -> Tensor:
    return x.astype(INT if like.dtype == object else like.dtype)


@rule("Clip")
def _clip_between(call: Call, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Node:
    return functional.clip(as_node(x), call.option("min", low), call.option("max", high))


@rule("PRelu")
def _prelu(call: Call, x: Tensor, slope: Tensor) -> Node:
    if call.opset < 7 and slope.ndim == 1:  # one slope for each channel, from before broadcasting
        return where(x < 0, x * call.weight("slope", slope).reshape(-1, *[1] * (x.ndim - 2)), x)
    return where(x < 0, x * call.weight("slope", slope), x)


def _elu(x: Node, alpha: float, width: float = 1.0) -> Node:
    # Clipping first keeps the branch that is not taken finite, and so its gradient too.
    return where(x < 0, alpha * (apply("exp", functional.clip(x, None, 0.0) / width) - 1), x)


def _gelu(x: Node, approximate: str) -> Node:
    if approximate == "tanh":
        return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return functional.gelu(x)


def _activation(function: Callable[..., Node], **defaults: Any) -> Callable[[Call, Tensor], Node]:
    """A rule for a function of x and of these attributes, in this order."""
    return lambda call, x: function(floats(x), *(call.option(*pair) for pair in defaults.items()))


RULES.update(
    {
        kind: _activation(functools.partial(apply, kind.lower()))
        for kind in ("Cos", "Erf", "Exp", "Log", "Relu", "Sigmoid", "Sin", "Tan", "Tanh")
    },
    Celu=_activation(lambda x, alpha: _elu(x, alpha, alpha), alpha=1.0),
    Elu=_activation(_elu, alpha=1.0),
    Gelu=_activation(_gelu, approximate="none"),
    HardSigmoid=_activation(
        lambda x, alpha, beta: apply("minimum", apply("relu", x * alpha + beta), 1.0), alpha=0.2, beta=0.5
    ),
    HardSwish=_activation(functional.hard_swish),
    LeakyRelu=_activation(functional.leaky_relu, alpha=0.01),
    Mish=_activation(lambda x: x * apply("tanh", functional.softplus(x))),
    Selu=_activation(lambda x, alpha, gamma: gamma * _elu(x, alpha), alpha=1.67326319, gamma=1.05070102),
    Shrink=_activation(
        lambda x, bias, edge: where(x < -edge, x + bias, where(x > edge, x - bias, 0.0)), bias=0.0, lambd=0.5
    ),
    Softplus=_activation(functional.softplus),
    Softsign=_activation(lambda x: x / (1 + abs(x))),
    Swish=_activation(lambda x, alpha: x * apply("sigmoid", x if alpha == 1 else x * alpha), alpha=1.0),
    ThresholdedRelu=_activation(lambda x, alpha: where(x > alpha, x, 0.0), alpha=1.0),
)


@rule("Softmax", "LogSoftmax")
def _softmax(call: Call, x: Tensor) -> Node:
    (axis,) = resolve_axes(call.option("axis", -1 if call.opset >= 13 else 1), x.ndim)
    rows = floats(x)
    if call.opset < 13:  # all the axes from `axis` on count as one
        rows = rows.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
    function = functional.softmax if call.operator.kind == "Softmax" else functional.log_softmax
    return function(rows, axis=axis).reshape(x.shape)


@rule("ArgMax")
def _argmax(call: Call, x: Tensor) -> Node:
    (axis,) = resolve_axes(call.option("axis", 0), x.ndim)
    call.store.spend(4 * bind(x.shape[axis], 1))
    keepdims = bool(call.option("keepdims", 1))
    if not call.option("select_last_index", 0):
        return functional.argmax(x, axis, keepdims=keepdims)
    backwards = cut(x, [axis], [slice(None, None, -1)])
    return x.shape[axis] - 1 - functional.argmax(backwards, axis, keepdims=keepdims)


_REDUCTIONS: dict[str, Callable[..., Node]] = {
    "ReduceL1": lambda x, axes, keepdims: abs(x).sum(axes, keepdims=keepdims),
    "ReduceL2": lambda x, axes, keepdims: (x * x).sum(axes, keepdims=keepdims) ** 0.5,
    "ReduceMax": Node.max,
    "ReduceMean": Node.mean,
    "ReduceMin": Node.min,
    "ReduceSum": Node.sum,
    "ReduceSumSquare": lambda x, axes, keepdims: (x * x).sum(axes, keepdims=keepdims),
}


@rule(*_REDUCTIONS)
def _reduce(call: Call, x: Tensor, given: Tensor | None = None) -> Node:
    axes = call.option("axes", [], given) or ([] if call.option("noop_with_empty_axes", 0) else None)
    node = as_node(x)
    result = _REDUCTIONS[call.operator.kind](node, axes, keepdims=bool(call.option("keepdims", 1)))
    return cast(result, node.dtype)
