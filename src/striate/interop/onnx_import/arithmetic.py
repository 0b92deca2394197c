"""Element-wise operators and activations."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from striate import functional
from striate.errors import StriateError
from striate.graph import BOOL, FLOAT, INT, Node, apply, as_node, cast, is_open, where
from striate.graph.shapes import broadcast_shapes, plain
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import (
    OPEN_BATCH,
    RULES,
    Call,
    Tensor,
    are_known,
    floats,
    rule,
    traced_lengths,
)
from striate.interop.onnx_import.file import dtype_of
from striate.interop.operators import arithmetic


def _for_both(name: str, for_arrays: Callable[..., Any]) -> Callable[..., Any]:
    """A function that uses NumPy's on known arrays, and otherwise the primitive of this name."""
    return lambda *tensors: for_arrays(*tensors) if are_known(*tensors) else apply(name, *tensors)


_floor = _for_both("floor", np.floor)
_where = _for_both("where", np.where)


def _power(base: Any, exponent: Any) -> Any:
    if are_known(base, exponent):
        return np.power(base.astype(FLOAT), exponent).astype(base.dtype)
    if are_known(exponent) and exponent.size == 1 and exponent.ndim <= base.ndim:
        exponent = exponent.item()  # as a number, a small power becomes a product
    return cast(base**exponent, base.dtype)


# These take arrays as well as nodes, since exporters compute shapes and sizes with them.
_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "BitwiseNot": operator.invert,
    "Ceil": lambda x: -_floor(-x),
    "Floor": _floor,
    "Identity": lambda x: x,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": lambda x: 1 / x,
    "Round": _for_both("round", np.round),
    "Sign": lambda x: np.sign(x) if are_known(x) else functional.sign(x),
    "Sqrt": _for_both("sqrt", np.sqrt),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": arithmetic.divide,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Max": _for_both("maximum", np.maximum),
    "Min": _for_both("minimum", np.minimum),
    "Mul": operator.mul,
    "Or": operator.or_,
    "Pow": _power,
    "Sub": operator.sub,
    "Sum": operator.add,
    "Xor": operator.xor,
}
_NARROW_INTEGERS = {
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "uint8",
    TensorProto.INT16: "int16",
    TensorProto.UINT16: "uint16",
}


@rule(*_UNARY)
def _unary(call: Call, x: Tensor) -> Tensor:
    return _UNARY[call.operator.kind](x)


@rule(*_BINARY)
def _binary(call: Call, *operands: Tensor) -> Tensor:
    if call.option("broadcast", 0) and (axis := call.option("axis", None)) is not None:  # before opset 7
        a, b = operands
        operands = a, b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))
    _check_result(call, *operands)
    return functools.reduce(_BINARY[call.operator.kind], operands)


@rule("Mean")
def _mean(call: Call, *operands: Tensor) -> Tensor:
    _check_result(call, *operands)
    return functools.reduce(operator.add, operands) / len(operands)


@rule("BitShift")
def _shift(call: Call, x: Any, count: Any) -> Tensor:
    """The integers are unsigned, so zeros come in from the left."""
    _check_result(call, x, count)
    if call.choice("direction", "LEFT", "RIGHT") == "LEFT":
        return x << count
    halved = (x >> 1) & np.iinfo(INT).max
    return _where(count == 0, x, halved >> _where(count == 0, count, count - 1))


@rule("IsInf")
def _is_infinite(call: Call, x: Tensor) -> Node:
    above = (floats(x) == math.inf) & bool(call.option("detect_positive", 1))
    return above | ((floats(x) == -math.inf) & bool(call.option("detect_negative", 1)))


def _check_result(call: Call, *operands: Tensor) -> None:
    """Refuse a result that is too large, or that is computed from the open batch size in an unsafe way."""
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
    if call.option("fmod", 0):  # the remainder has the sign of a, as in C
        return _where(a < 0, -(-a % abs(b)), a % abs(b))
    return a % b


@rule("Where")
def _select(call: Call, mask: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    _check_result(call, mask, yes, no)
    return _where(mask, yes, no)


@rule("Cast")
def _cast(call: Call, x: Tensor) -> Tensor:
    target = call.option("to")
    dtype = dtype_of(target)
    if x.dtype == object and dtype == INT:  # lengths that are open
        return x
    if x.dtype == object:
        return cast(traced_lengths(x), dtype)
    result = x.astype(dtype)
    if target not in _NARROW_INTEGERS or x.dtype == BOOL:
        return result
    bounds = np.iinfo(_NARROW_INTEGERS[target])  # past which it wraps round
    return (result - bounds.min) % (bounds.max - bounds.min + 1) + bounds.min


@rule("CastLike")
def _cast_like(call: Call, x: Tensor, like: Tensor) -> Tensor:
    return x.astype(INT if like.dtype == object else like.dtype)


@rule("Clip")
def _clip_between(call: Call, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Node:
    return functional.clip(as_node(x), call.option("min", low), call.option("max", high))


@rule("PRelu")
def _prelu(call: Call, x: Tensor, slope: Tensor) -> Node:
    slopes = call.weight("slope", slope)
    if call.opset < 7 and slope.ndim == 1:  # one slope for each channel, from before broadcasting
        slopes = slopes.reshape(-1, *[1] * (x.ndim - 2))
    return where(x < 0, x * slopes, x)


def _gelu(x: Node, approximate: str) -> Node:
    return arithmetic.gelu_by_tanh(x) if approximate == "tanh" else functional.gelu(x)


def _activation(function: Callable[..., Node], **defaults: Any) -> Callable[[Call, Tensor], Node]:
    """A rule for a function of x and of these attributes, in this order."""
    return lambda call, x: function(floats(x), *(call.option(*pair) for pair in defaults.items()))


RULES.update(
    {
        kind: _activation(functools.partial(apply, kind.lower()))
        for kind in ("Cos", "Erf", "Exp", "Log", "Relu", "Sigmoid", "Sin", "Tan", "Tanh")
    },
    Acosh=_activation(arithmetic.acosh),
    Asinh=_activation(arithmetic.asinh),
    Atanh=_activation(arithmetic.atanh),
    Celu=_activation(arithmetic.celu, alpha=1.0),
    Cosh=_activation(arithmetic.cosh),
    Elu=_activation(functional.elu, alpha=1.0),
    Gelu=_activation(_gelu, approximate="none"),
    HardSigmoid=_activation(
        lambda x, alpha, beta: apply("minimum", apply("relu", x * alpha + beta), 1.0), alpha=0.2, beta=0.5
    ),
    HardSwish=_activation(functional.hard_swish),
    IsNaN=_activation(functional.isnan),
    LeakyRelu=_activation(functional.leaky_relu, alpha=0.01),
    Mish=_activation(functional.mish),
    Selu=_activation(arithmetic.selu, alpha=arithmetic.SELU_ALPHA, gamma=arithmetic.SELU_SCALE),
    Shrink=_activation(
        lambda x, bias, edge: where(x < -edge, x + bias, where(x > edge, x - bias, 0.0)), bias=0.0, lambd=0.5
    ),
    Sinh=_activation(arithmetic.sinh),
    Softplus=_activation(functional.softplus),
    Softsign=_activation(lambda x: x / (1 + abs(x))),
    Swish=_activation(lambda x, alpha: x * apply("sigmoid", x if alpha == 1 else x * alpha), alpha=1.0),
    ThresholdedRelu=_activation(lambda x, alpha: where(x > alpha, x, 0.0), alpha=1.0),
)
