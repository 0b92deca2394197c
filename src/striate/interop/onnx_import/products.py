"""Matrix products and attention."""

import math

from striate import functional
from striate.errors import StriateError
from striate.graph import BOOL, Node, as_node, cast, where
from striate.graph.shapes import plain
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule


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
    return cast(floats(a) @ call.weight("weight", b, owner=id(b)), str(a.dtype))


@rule("Einsum")
def _einsum(call: Call, *operands: Tensor) -> Node:
    return cast(functional.einsum(call.option("equation"), *operands), str(operands[0].dtype))


@rule("Attention")
def _attention(
    call: Call,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    key_counts: Tensor | None = None,
) -> tuple[Node, Node, Node]:
    if call.option("softcap", 0) or any(call.operator.outputs[3:]):
        raise StriateError("softcap and the output of scores are not supported")
    q = _by_head(call, queries, "q_num_heads")
    k, v = (_by_head(call, x, "kv_num_heads") for x in (keys, values))
    limits.check_tensor([q.shape[2], k.shape[2]])
    past = 0
    if past_keys is not None and past_values is not None:
        past = past_keys.shape[2]
        k, v = functional.concatenate([past_keys, k], 2), functional.concatenate([past_values, v], 2)

    biases = [] if mask is None else [_as_bias(as_node(mask), k.shape[2])]
    if key_counts is not None:
        biases.append(_hiding(functional.arange(k.shape[2]) < as_node(key_counts).reshape(-1, 1, 1, 1)))
    causal = bool(call.option("is_causal", 0))
    if causal and past_keys is not None:  # every query sees all of the past
        biases.append(_hiding(functional.arange(k.shape[2]) <= functional.arange(q.shape[2])[:, None] + past))
        causal = False

    sharing = plain(q.shape[1]) // plain(k.shape[1])  # how many heads of queries use each head of keys
    mixed = functional.attention(
        q,
        functional.repeat(k, sharing, axis=1),
        functional.repeat(v, sharing, axis=1),
        sum(biases[1:], biases[0]) if biases else None,
        causal=causal,
        scale=call.option("scale", None),
    )
    if queries.ndim == 3:
        mixed = mixed.transpose(0, 2, 1, 3).reshape(*queries.shape[:2], -1)
    return mixed, k, v


def _by_head(call: Call, x: Tensor, count: str) -> Node:
    """(batch, heads, positions, width), also from (batch, positions, heads * width)."""
    if x.ndim == 4:
        return floats(x)
    batch, positions, _ = x.shape
    return floats(x).reshape(batch, positions, call.count(count), -1).transpose(0, 2, 1, 3)


def _hiding(is_seen: Node) -> Node:
    return where(is_seen, 0.0, -math.inf)


def _as_bias(mask: Node, keys: int) -> Node:
    """A mask that is too short hides the keys past its end."""
    bias = _hiding(mask) if mask.dtype == BOOL else floats(mask)
    if mask.plain_shape[-1] in (1, plain(keys)):
        return bias
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
    return functional.pad(bias, widths, constant_values=-math.inf)
