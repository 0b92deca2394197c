"""Normalising each sample by its own statistics. A scale and a shift have one value for each channel."""

from __future__ import annotations

from striate.functional.eager import on_arrays
from striate.functional.options import spatial, whole_number
from striate.graph import FLOAT, Broadcast, Node, Op, Value, as_node, cast
from striate.ops import GroupNorm, LayerNorm


def _normalized(op: Op, x: Value, scale: Value | None, shift: Value | None) -> Node:
    x = cast(x, FLOAT)

    def vector(given: Value | None, default: float) -> Node:
        return Broadcast(x.shape[-1:])(as_node(default)) if given is None else cast(given, FLOAT)

    return op(x, vector(scale, 1.0), vector(shift, 0.0))


@on_arrays
def layer_norm(
    x: Value, scale: Value | None = None, shift: Value | None = None, *, eps: float = 1e-5
) -> Node:
    """Normalise the last axis, the channels of each position, to a mean of 0 and a variance of 1.

    The result is then multiplied by `scale`, and `shift` is added; both are `(channels,)`. `eps` is added to
    the variance.
    """
    return _normalized(LayerNorm(float(eps)), x, scale, shift)


@on_arrays
def group_norm(
    x: Value, groups: int, scale: Value | None = None, shift: Value | None = None, *, eps: float = 1e-5
) -> Node:
    """Normalise each sample of `(batch, *space, channels)` over its spatial axes and each group of channels.

    `groups` must divide the channels. `scale`, `shift` and `eps` are as in `layer_norm`.
    """
    return _normalized(GroupNorm(float(eps), whole_number("groups", groups)), x, scale, shift)


@on_arrays
def instance_norm(
    x: Value, scale: Value | None = None, shift: Value | None = None, *, eps: float = 1e-5
) -> Node:
    """Normalise each channel of each sample of `(batch, *space, channels)` over its spatial axes.

    `scale`, `shift` and `eps` are as in `layer_norm`.
    """
    return group_norm(x, spatial(x).shape[-1], scale, shift, eps=eps)
