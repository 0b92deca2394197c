"""Attention, and its gradients, on (batch, heads, positions, width):

    weights = softmax(queries @ keys.T + bias)        result = weights @ values

They are primitives so that a back end never has to hold all the weights at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from striate.errors import ShapeError
from striate.graph import FLOAT, Input, Node, Op, Shape, StopGradient, apply, describe, grad, rebuild, where
from striate.graph.node import Gradients
from striate.graph.shapes import is_open
from striate.ops.window import require_floats, require_shape

Role = Literal["queries", "keys", "values"]
ROLES: tuple[Role, ...] = ("queries", "keys", "values")
LOWEST = float(np.finfo(np.float32).min)  # stands for the largest score of a query that may see no key


def _result_shape(operands: Sequence[Node]) -> Shape:
    queries, keys, values, *bias = operands
    require_floats(*operands)
    if (
        any(x.ndim != 4 for x in operands)
        or keys.shape != (*queries.shape[:2], values.shape[2], queries.shape[3])
        or values.shape[:2] != queries.shape[:2]
        or 0 in keys.shape[2:]
        or any(map(is_open, (*queries.shape[1:], *values.shape[1:])))
        or len(bias) > 1
    ):
        shapes = ", ".join(describe(x.shape) for x in (queries, keys, values))
        raise ShapeError(f"queries, keys and values of shapes {shapes} do not fit together")
    scores = (*queries.shape[:3], keys.shape[2])
    if bias and any(length not in (1, whole) for length, whole in zip(bias[0].shape, scores, strict=True)):
        raise ShapeError(f"a mask of shape {describe(bias[0].shape)} does not fit scores {describe(scores)}")
    return *queries.shape[:3], values.shape[3]


def _transposed(stack: Node) -> Node:
    return stack.transpose(0, 1, 3, 2)


def _weights(causal: bool, queries: Node, keys: Node, *bias: Node) -> Node:
    scores = sum(bias, queries @ _transposed(keys))
    if causal:
        query, key = np.indices(scores.shape[2:], sparse=True)
        scores = where(apply("less_equal", key, query), scores, -np.inf)
    largest = apply("maximum", StopGradient()(scores.max(-1, keepdims=True)), LOWEST)
    powers = apply("exp", scores - largest)
    total = powers.sum(-1, keepdims=True)
    return powers / where(total == 0, 1.0, total)


def _plain_gradients(causal: bool, upstream: Node, mean: Node, *operands: Node) -> list[Node]:
    """The gradients of the queries, keys, values and bias, from whole matrices."""
    queries, keys, values, *bias = operands
    weights = _weights(causal, queries, keys, *bias)
    for_scores = weights * (upstream @ _transposed(values) - mean)
    return [for_scores @ keys, _transposed(for_scores) @ queries, _transposed(weights) @ upstream, for_scores]


@dataclass(frozen=True)
class Attention(Op):
    """(queries, keys, values, a bias if any) -> result. A query that may see no key gives zeros.

    With `causal`, query i sees the keys up to i.
    """

    causal: bool

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return _result_shape(inputs), FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        operands = upstream, (upstream * node).sum(-1, keepdims=True), *node.inputs
        gradients = [AttentionGradient(self.causal, role)(*operands) for role in ROLES]
        if len(node.inputs) > len(ROLES):
            gradients.append(_plain_gradients(self.causal, *operands)[-1])
        return gradients


@dataclass(frozen=True)
class AttentionGradient(Op):
    """(upstream, mean, *Attention's inputs) -> the gradient of one of those inputs.

    `mean` is each query's weighted mean of its weights' gradients, which equals upstream . result.
    """

    causal: bool
    role: Role

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        upstream, mean, *operands = inputs
        require_floats(upstream, mean)
        require_shape(upstream, _result_shape(operands))
        require_shape(mean, (*upstream.shape[:-1], 1))
        return operands[ROLES.index(self.role)].shape, FLOAT

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        """Differentiate the plain form, on stand-ins, since the real inputs depend on one another."""
        stand_ins = {Input(x.shape)(): x for x in (upstream, *node.inputs)}
        weight, *operands = stand_ins
        plain = from_whole_matrices(self(*operands))
        gradients = grad((plain * weight).sum(), operands)
        copies = rebuild(gradients, stand_ins)
        return [copies[gradient] for gradient in gradients]


def from_whole_matrices(node: Node) -> Node:
    """Attention or a gradient of it in simpler primitives, for a back end that has no rule of its own."""
    if isinstance(node.op, Attention):
        queries, keys, values, *bias = node.inputs
        return _weights(node.op.causal, queries, keys, *bias) @ values
    if isinstance(node.op, AttentionGradient):
        return _plain_gradients(node.op.causal, *node.inputs)[ROLES.index(node.op.role)]
    return node
