"""Scaled dot-product attention."""

from __future__ import annotations

import math

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import whole_number
from striate.graph import BOOL, FLOAT, Broadcast, Node, Shape, Value, as_node, cast, describe, where
from striate.graph.shapes import broadcast_shapes
from striate.ops import Attention


@on_arrays
def attention(
    queries: Value,
    keys: Value,
    values: Value,
    mask: Value | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Node:
    """Scaled dot-product attention: `softmax(scale * queries @ keys.T) @ values`.

    Args:
        queries: Of shape `(..., m, width)`. The leading axes, such as the batch and the heads, broadcast.
        keys: Of shape `(..., n, width)`.
        values: Of shape `(..., n, value_width)`. The result is `(..., m, value_width)`.
        mask: Broadcasts to `(..., m, n)`. Booleans are true where a query may see a key, and floats are added
            to the scores. A query that may see no key gives zeros.
        causal: Whether query i sees only the keys up to i.
        scale: By default `1 / sqrt(width)`.
    """
    q, k, v = (cast(x, FLOAT) for x in (queries, keys, values))
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ShapeError(
            "attention takes queries (..., m, width), keys (..., n, width) and values (..., n, any), "
            f"not {describe(q.shape)}, {describe(k.shape)} and {describe(v.shape)}"
        )
    if 0 in k.shape[-2:]:
        raise ShapeError(f"attention needs at least one key, and one number in it, not {describe(k.shape)}")
    bias = [] if mask is None else [_as_bias(as_node(mask))]
    leading = broadcast_shapes(*(x.shape[:-2] for x in (q, k, v, *bias)))
    scaled = q * (q.shape[-1] ** -0.5 if scale is None else scale)
    operands = [_in_heads(Broadcast((*leading, *x.shape[-2:]))(x), leading) for x in (scaled, k, v)]
    result = Attention(bool(causal))(*operands, *(_in_heads(x, leading) for x in bias))
    return result.reshape(*leading, *result.shape[-2:])


def _as_bias(mask: Node) -> Node:
    if mask.dtype not in (BOOL, FLOAT):
        raise ShapeError("a mask holds booleans, or floats to add to the scores; for 0 and 1, pass mask != 0")
    bias = where(mask, 0.0, -math.inf) if mask.dtype == BOOL else mask
    return bias.reshape(*(1,) * (2 - bias.ndim), *bias.shape)


def _in_heads(x: Node, leading: Shape) -> Node:
    """(..., rows, columns) as (batch, heads, rows, columns). What all heads share is not repeated."""
    leading = leading or (1,)
    x = x.reshape(*(1,) * (len(leading) + 2 - x.ndim), *x.shape)
    if math.prod(x.shape[1:-2]) != 1:
        x = Broadcast((x.shape[0], *leading[1:], *x.shape[-2:]))(x)
    return x.reshape(x.shape[0], math.prod(x.shape[1:-2]), *x.shape[-2:])


@on_arrays
def multi_head_attention(
    queries: Value, keys: Value, values: Value, heads: int, mask: Value | None = None, *, causal: bool = False
) -> Node:
    """Attention over all the positions of `(batch, *space, channels)`, with the channels split among heads.

    It has no weights; `nn.Attention` adds the projections. Positions are counted in row-major order. `heads`
    must divide the channels. `mask` and `causal` are as in `attention`, and the mask broadcasts to
    `(batch, heads, queries, keys)`.
    """
    q, k, v = (cast(x, FLOAT) for x in (queries, keys, values))

    def split(x: Node) -> Node:
        if x.ndim < 3 or x.shape[-1] % whole_number("heads", heads):
            raise ShapeError(
                f"expected (batch, *space, channels), with channels that {heads} heads divide, "
                f"not {describe(x.shape)}"
            )
        by_head = x.reshape(x.shape[0], math.prod(x.shape[1:-1]), heads, x.shape[-1] // heads)
        return by_head.transpose(0, 2, 1, 3)

    result = attention(split(q), split(k), split(v), mask, causal=causal)
    return result.transpose(0, 2, 1, 3).reshape(result.shape[0], *q.shape[1:-1], v.shape[-1])
