"""Operators that make, measure and rearrange tensors."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.graph import BATCH, FLOAT, Array, Node, as_array, as_node, describe, is_open
from striate.graph.shapes import broadcast_shapes, plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import OPEN_BATCH, Call, Tensor, are_known, rule
from striate.interop.onnx_import.file import dtype_of
from striate.interop.onnx_import.indexing import cut
from striate.nn.script.lengths import Length
from striate.nn.transposes import channels_first, channels_last


@rule("Constant")
def _constant(call: Call) -> Array:
    (value,) = call.operator.attributes.values()
    return as_array(value)


@rule("ConstantOfShape")
def _constant_of_shape(call: Call, given: Tensor) -> Tensor:
    return _broadcast(call.option("value", np.zeros(1, FLOAT)).reshape(()), call.option("shape", given=given))


@rule("Range")
def _range(call: Call, *given: Tensor) -> Tensor:
    bounds = [call.option("bounds", given=bound.reshape(())) for bound in given]
    if any(map(is_open, bounds)):
        raise StriateError(OPEN_BATCH)
    start, stop, step = map(plain, bounds)
    limits.check_tensor([count := max(math.ceil((stop - start) / step), 0)])
    if not _has_open_length(bounds):
        return np.arange(start, stop, step, dtype=given[0].dtype)
    call.store.spend(count)
    return functional.arange(*bounds)


def _has_open_length(numbers: Iterable[Any]) -> bool:
    return any(type(number) is Length or is_open(number) for number in numbers)


@rule("EyeLike")
def _identity_matrix(call: Call, x: Tensor) -> Array:
    target = call.option("dtype", None)
    if is_open(x.size):
        raise StriateError(OPEN_BATCH)
    rows, columns = x.shape
    return np.eye(rows, columns, k=call.count("k", 0), dtype=x.dtype if target is None else dtype_of(target))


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
        copies = [type(length) is int and length == 0 for length in shape]
        shape = [x.shape[axis] if copies[axis] else length for axis, length in enumerate(shape)]
    if call.fixed_batch and is_open(x.size) and not any(map(is_open, shape)) and shape[0] != -1:
        # The exporter wrote the batch size into the shape.
        samples, spare = divmod(shape[0], call.fixed_batch)
        shape[0] = shape[0] if spare else samples * BATCH
    if isinstance(x, Node):
        x = call.store.ungrouped.get(x, x)
    return x.reshape(shape)


@rule("Flatten")
def _flatten(call: Call, x: Tensor) -> Tensor:
    axis = call.option("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@rule("Squeeze")
def _squeeze(call: Call, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes = call.option("axes", None, given)
    if axes is None:
        if BATCH in map(plain, x.shape):
            if call.fixed_batch == 1:
                raise StriateError("it removes the batch axis")
            call.store.squeezes_batch = True
        axes = [axis for axis, length in enumerate(x.shape) if length == 1]
    dropped = resolve_axes(axes, x.ndim)
    if any(plain(x.shape[axis]) != 1 for axis in dropped):
        raise StriateError(f"axes {axes} of {describe(x.shape)} do not have a length of 1")
    return x.reshape([length for axis, length in enumerate(x.shape) if axis not in dropped])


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


def _broadcast(x: Tensor, wanted: Sequence[int]) -> Tensor:
    """Either side may have the length of 1."""
    limits.check_tensor(shape := broadcast_shapes(*(tuple(map(plain, each)) for each in (x.shape, wanted))))
    if isinstance(x, np.ndarray) and not _has_open_length(wanted):
        return np.broadcast_to(x, shape)
    pairs = zip_longest(reversed(x.shape), reversed(wanted), fillvalue=1)
    lengths = [own if plain(new) == 1 and plain(own) != 1 else new for own, new in pairs]
    return functional.broadcast_to(x, lengths[::-1])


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


@rule("Concat")
def _concatenate(call: Call, *parts: Tensor) -> Tensor:
    axis = call.axis(parts[0])
    limits.check_tensor([sum(plain(part.size) for part in parts)])
    return np.concatenate(parts, axis) if are_known(*parts) else functional.concatenate(parts, axis)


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
    number = value.reshape(()) if value is not None and value.size else None
    fill = float(call.option("value", 0.0, number))
    mode = call.choice("mode", "constant", "reflect", "edge", "wrap")
    return functional.pad(cut(x, axes, kept), widths, mode, constant_values=fill)


@rule("DepthToSpace")
def _depth_to_space(call: Call, x: Tensor) -> Tensor:
    block, (batch, channels, height, width) = call.count("blocksize"), x.shape
    cells = channels_last(as_node(x))
    if call.choice("mode", "DCR", "CRD") == "DCR":  # PyTorch's order, which is Striate's, is the other
        cells = cells.reshape(batch, height, width, block * block, -1).transpose(0, 1, 2, 4, 3)
        cells = cells.reshape(batch, height, width, channels)
    return channels_first(functional.pixel_shuffle(cells, block))


@rule("SpaceToDepth")
def _space_to_depth(call: Call, x: Tensor) -> Tensor:
    """A block's cells vary slowest among the new channels, where in PyTorch they vary fastest."""
    _, channels, _, _ = x.shape
    cells = functional.pixel_unshuffle(channels_last(as_node(x)), call.count("blocksize"))
    by_cell = cells.reshape(*cells.shape[:-1], channels, -1).transpose(0, 1, 2, 4, 3)
    return channels_first(by_cell.reshape(cells.shape))
