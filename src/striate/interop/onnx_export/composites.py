"""Rewrites each primitive that takes several of ONNX's operators: norms, attention, gathers and the like.

Lengths are only read from the operands' shapes and passed on, so that each form also serves open axes.
"""

import math

from striate import functional
from striate.errors import StriateError
from striate.graph import (
    FLOAT,
    Broadcast,
    Cast,
    Constant,
    Gather,
    Input,
    Node,
    Reshape,
    Size,
    as_node,
    cast,
    where,
)
from striate.graph.shapes import broadcast_shapes, plain
from striate.interop.onnx_export.operators import OnnxOperator, constant, like, with_channels_first
from striate.nn.transposes import channels_first, channels_last
from striate.ops import AllSum, ArgSort, Attention, BatchNorm, Draw, GroupNorm, LayerNorm, Sample


def for_export(node: Node) -> Node:
    match node.op, node.inputs:
        case BatchNorm() | Size(), _:  # runtimes fold the one, and the other keeps the batch open
            return node
        case AllSum(), (x,):
            return x
        case LayerNorm(eps), _:
            return like(node, "LayerNormalization", *node.inputs, epsilon=eps)
        case GroupNorm(eps, groups), (x, scale, shift):
            if groups == x.plain_shape[-1]:
                return with_channels_first(node, "InstanceNormalization", x, scale, shift, epsilon=eps)
            return _normalized_by_group(x, groups, eps) * scale + shift
        case Attention(causal), _:
            return _attention(causal, *node.inputs)
        case ArgSort(axis, count, descending), (x,):
            k = x.shape[axis] if count == x.plain_shape[axis] else count
            return like(node, "TopK", x, as_node(k).reshape(1), axis=axis, largest=int(descending))
        case Gather(axes), (table, *indices):
            return _gather(node, table, dict(zip(axes, indices, strict=True)))
        case Sample() as sample, (x, *coordinates):
            return cast(_grid_sample(sample, cast(x, FLOAT), coordinates), x.dtype)
        case Draw("uniform", shape), _:
            return noise("RandomUniformLike", shape)
        case Draw("permutation", (count,)), _:
            return like(node, "TopK", noise("RandomUniformLike", (count,)), constant([count]))
    return node.op.expand(node)


def noise(kind: str, shape: tuple[int, ...]) -> Node:
    zeros = Broadcast(shape)(as_node(0.0))
    return like(zeros, kind, zeros)


def _normalized_by_group(x: Node, groups: int, eps: float) -> Node:
    """Instance norm with a group for a channel, as PyTorch writes it. Runtimes know this pattern."""
    cells = channels_first(x)
    batch, channels, *space = cells.shape
    grouped = cells.reshape(batch, groups, channels // groups * math.prod(space))
    scale, shift = as_node([1.0] * groups), as_node([0.0] * groups)
    normalized = like(grouped, "InstanceNormalization", grouped, scale, shift, epsilon=eps)
    return channels_last(normalized.reshape(cells.shape))


def _attention(causal: bool, queries: Node, keys: Node, values: Node, bias: Node | None = None) -> Node:
    scores = queries @ keys.transpose(0, 1, 3, 2)
    if causal:
        is_past = functional.arange(keys.shape[2]) <= functional.arange(queries.shape[2])[:, None]
        scores = where(is_past, scores, -math.inf)
    if bias is None:
        return like(scores, "Softmax", scores) @ values
    scores = scores + bias
    sees_nothing = scores.max(-1, keepdims=True) == -math.inf  # where Softmax would give NaN
    weights = like(scores, "Softmax", where(sees_nothing, 0.0, scores))
    return where(sees_nothing, 0.0, weights @ values)


def _gather(result: Node, table: Node, indices: dict[int, Node]) -> Node:
    indices = {axis: _in_range(index, table.shape[axis]) for axis, index in indices.items()}
    if all(_varies_only_along(index, range(axis, axis + 1)) for axis, index in indices.items()):
        for axis, index in indices.items():
            table = _gather_along(table, axis, index)
        return table
    first, last = min(indices), max(indices)
    if len(indices) != last - first + 1:
        raise StriateError(f"{result.path or 'the model'} gathers in a way that has no form in ONNX")
    if first == last:
        return _gather_along(table, first, indices[first])
    # The indexed axes become one.
    offset = as_node(0)
    for axis, index in indices.items():
        offset = offset * table.shape[axis] + where(index < 0, index + table.shape[axis], index)
    merged = math.prod(table.shape[first : last + 1]), *(1,) * (last - first)
    return _gather_along(
        table.reshape(*table.shape[:first], *merged, *table.shape[last + 1 :]), first, offset
    )


def _in_range(index: Node, length: int) -> Node:
    """A computed index takes the nearest end. One that is given raises, here as in ONNX."""
    source = index
    while isinstance(source.op, Cast | Reshape):
        source = source.inputs[0]
    if isinstance(source.op, Constant | Input) or getattr(source.op, "kind", "") in ("ArgMax", "TopK"):
        return index
    return functional.minimum(functional.maximum(index, -length), length - 1)


def _varies_only_along(index: Node, axes: range) -> bool:
    return all(length == 1 or axis in axes for axis, length in enumerate(index.plain_shape))


def _gather_along(table: Node, axis: int, index: Node) -> Node:
    """Gather where every line of the table shares the indices, and GatherElements where each has its own."""
    end = axis + 1
    while end < table.ndim and table.plain_shape[end] == 1:  # the room made for the index's own axes
        end += 1
    before, after = table.shape[:axis], table.shape[axis + 1 :]
    shape = broadcast_shapes((*before, 1, *after), index.shape)
    if _varies_only_along(index, range(axis, end)):
        table = table.reshape(*table.shape[: axis + 1], *table.shape[end:])
        kind, index = "Gather", index.reshape(index.shape[axis:end])
    else:
        kind, index = "GatherElements", _stretched(index, shape)
        table = _stretched(table, (*shape[:axis], table.shape[axis], *shape[axis + 1 :]))
    return OnnxOperator(kind, {"axis": axis}, tuple(map(plain, shape)), table.dtype)(table, index)


def _stretched(x: Node, shape: tuple[int, ...]) -> Node:
    return x if x.plain_shape == tuple(map(plain, shape)) else Broadcast(shape)(x)


def _grid_sample(sample: Sample, x: Node, coordinates: list[Node]) -> Node:
    """A grid runs from -1 to 1 between the outer edges, and lists the last axis first."""
    if x.ndim == 3:  # runtimes sample only images and volumes
        return _grid_sample(sample, x[:, None], [as_node([[[[0.0]]]]), coordinates[0][:, None]])[:, 0]
    if sample.mode == "nearest":  # GridSample would round a half to the even cell
        coordinates = [functional.floor(coordinate + 0.5) for coordinate in coordinates]
    shape = broadcast_shapes((x.shape[0], *(1,) * (x.ndim - 1)), *(each.shape for each in coordinates))
    pairs = zip(coordinates, x.shape[1:-1], strict=True)
    parts = [_stretched((2 * coordinate + 1) / length - 1, shape) for coordinate, length in pairs]
    options = {"mode": sample.mode, "padding_mode": "border" if sample.outside == "edge" else "zeros"}
    batch, *space, _ = map(plain, shape)
    operator = OnnxOperator("GridSample", options, (batch, x.plain_shape[-1], *space))
    return channels_last(operator(channels_first(x), functional.concatenate(parts[::-1], -1)))
