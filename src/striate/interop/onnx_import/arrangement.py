"""Operators that make, measure and rearrange tensors."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.graph import BATCH, FLOAT, Array, Broadcast, Node, as_array, as_node, is_open
from striate.graph.shapes import broadcast_shapes, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import OPEN_BATCH, Call, Tensor, are_known, rule
from striate.ops import Concatenate


@rule("Constant")
def _constant(call: Call) -> Array:
    (value,) = call.operator.attributes.values()
    return as_array(value)


@rule("ConstantOfShape")
def _constant_of_shape(call: Call, given: Tensor) -> Tensor:
    return _broadcast(call.option("value", np.zeros(1, FLOAT)).reshape(()), call.option("shape", given=given))


@rule("Range")
def _range(call: Call, *bounds: Tensor) -> Array:
    start, stop, step = (call.option("bounds", given=bound) for bound in bounds)
    limits.check_tensor([max(math.ceil((stop - start) / step), 0)])
    return np.arange(start, stop, step, dtype=bounds[0].dtype)


@rule("Shape")
def _shape(call: Call, x: Tensor) -> Array:
    # Python's objects, since a length may be open, and a multiple of the open batch axis overflows int64.
    return np.fromiter(x.shape[call.option("start", 0) : call.option("end", None)], object)


@rule("Size")
def _size(call: Call, x: Tensor) -> Array:
    return np.array(x.size, object)


@rule("Reshape")
def _reshape(call: Call, x: Tensor, given: Tensor | None = None) -> Tensor:
    shape = call.option("shape", given=given)
    if not call.option("allowzero", 0):
        shape = [length or x.shape[axis] for axis, length in enumerate(shape)]
    if call.fixed_batch and is_open(x.size) and shape[0] != -1 and not is_open(shape[0]):
        samples, spare = divmod(
            shape[0], call.fixed_batch
        )  # the exporter wrote the batch size into the shape
        shape[0] = shape[0] if spare else samples * BATCH
    return x.reshape(shape)


@rule("Flatten")
def _flatten(call: Call, x: Tensor) -> Tensor:
    axis = call.option("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@rule("Squeeze")
def _squeeze(call: Call, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes = call.option("axes", None, given)
    if axes is None:
        if call.fixed_batch == 1 and is_open(x.size):
            raise StriateError("it removes the batch axis")
        return x.reshape([length for length in x.shape if length != 1])
    return x.reshape([length for at, length in enumerate(x.shape) if at not in resolve_axes(axes, x.ndim)])


@rule("Unsqueeze")
def _unsqueeze(call: Call, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes = np.ravel(call.option("axes", given=given))
    shape = list(x.shape)
    for axis in sorted(resolve_axes(axes, x.ndim + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@rule("Transpose")
def _transpose(call: Call, x: Tensor) -> Tensor:
    return x.transpose(call.option("perm", list(range(x.ndim))[::-1]))


def _broadcast(x: Tensor, shape: Sequence[int]) -> Tensor:
    limits.check_tensor(shape := broadcast_shapes(x.shape, tuple(shape)))
    if isinstance(x, Node) or is_open(math.prod(shape)):
        return Broadcast(shape)(as_node(x))
    return np.broadcast_to(x, shape)


@rule("Expand")
def _expand(call: Call, x: Tensor, given: Tensor) -> Tensor:
    return _broadcast(x, call.option("shape", given=given))


@rule("Tile")
def _tile(call: Call, x: Tensor, given: Tensor) -> Tensor:
    for axis, count in zip(range(x.ndim), call.option("repeats", given=given), strict=True):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if count != 1:
            copies = _broadcast(x.reshape(*before, 1, length, *after), (*before, count, length, *after))
            x = copies.reshape(*before, count * length, *after)
    return x


def _join(parts: Sequence[Tensor], axis: int) -> Tensor:
    (axis,) = resolve_axes(axis, parts[0].ndim)
    limits.check_tensor([sum(part.size for part in parts)])
    if are_known(*parts):
        return np.concatenate(parts, axis)
    return Concatenate(axis)(*map(as_node, parts)) if len(parts) > 1 else parts[0]


@rule("Concat")
def _concatenate(call: Call, *parts: Tensor) -> Tensor:
    return _join(parts, call.option("axis"))


def cut(x: Tensor, axes: Iterable[int], pieces: Iterable[slice]) -> Tensor:
    index: list[Any] = [slice(None)] * x.ndim
    for axis, piece in zip(resolve_axes(axes, x.ndim), pieces, strict=True):
        if is_open(piece.stop or 0) and piece.stop != x.shape[axis]:
            raise StriateError(OPEN_BATCH)
        if not is_open(x.shape[axis]) or piece.indices(x.shape[axis]) != (0, x.shape[axis], 1):
            index[axis] = piece
    return x[tuple(index)]


@rule("Slice")
def _slice(call: Call, x: Tensor, *given: Tensor | None) -> Tensor:
    inputs = dict(zip(("starts", "ends", "axes", "steps"), given, strict=False))
    starts, ends = (call.option(name, given=inputs.get(name)) for name in ("starts", "ends"))
    axes = call.option("axes", range(len(starts)), inputs.get("axes"))
    steps = call.option("steps", [1] * len(starts), inputs.get("steps"))
    return cut(x, axes, map(slice, starts, ends, steps))


@rule("Split")
def _split(call: Call, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = call.option("axis", 0), len(call.operator.outputs)
    edges = [0, *accumulate(call.option("split", [-(-x.shape[axis] // count)] * count, given))]
    return [cut(x, [axis], [piece]) for piece in map(slice, edges, edges[1:])]


@rule("Gather")
def _gather(call: Call, x: Tensor, indices: Any) -> Tensor:
    (axis,) = resolve_axes(call.option("axis", 0), x.ndim)
    picks = [range(x.shape[axis])[at] for at in call.option("indices", given=indices.reshape(-1))]
    limits.check_tensor(shape := (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if isinstance(x, np.ndarray):
        return x.take(picks, axis).reshape(shape)
    return _join([cut(x, [axis], [slice(at, at + 1)]) for at in picks], axis).reshape(shape)


@rule("Pad")
def _pad(
    call: Call, x: Tensor, given: Tensor | None = None, value: Any = None, chosen: Tensor | None = None
) -> Node:
    axes = resolve_axes(call.option("axes", None, chosen), x.ndim)
    pads = call.option("pads", given=given)
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    # Negative padding crops.
    kept = [slice(max(0, -before), min(0, after) or None) for before, after in pairs.values()]
    widths = [[max(width, 0) for width in pairs.get(axis, (0, 0))] for axis in range(x.ndim)]
    fill = float(call.option("value", 0.0, value.reshape(()) if value is not None and value.size else None))
    mode = call.choice("mode", "constant", "reflect", "edge", "wrap")
    return functional.pad(cut(x, axes, kept), widths, mode, constant_values=fill)


@rule("DepthToSpace")
def _depth_to_space(call: Call, x: Tensor) -> Tensor:
    block, (batch, channels, height, width) = call.option("blocksize"), x.shape
    depth = channels // block**2
    if call.choice("mode", "DCR", "CRD") == "DCR":
        x = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * block, width * block)


@rule("SpaceToDepth")
def _space_to_depth(call: Call, x: Tensor) -> Tensor:
    block, (batch, channels, height, width) = call.option("blocksize"), x.shape
    x = x.reshape(batch, channels, height // block, block, width // block, block).transpose(0, 3, 5, 1, 2, 4)
    return x.reshape(batch, channels * block**2, height // block, width // block)
