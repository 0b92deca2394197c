"""Operators that make, convert, cut and rearrange tensors."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from striate import functional
from striate.functional.axes import slice_along
from striate.graph import FLOAT, INT, Node, Shape, as_node, cast, is_open, where
from striate.graph.movement import Embed
from striate.graph.shapes import resolve_axes
from striate.interop.operators import indexing
from striate.interop.torch.operators.table import RULES, refuse_if, rule

_TO_THE_END = 2**63 - 1  # how PyTorch writes a slice that has no end


def _full(shape: Shape, value: Any, *, dtype: str | None = None) -> Node:
    return functional.full(tuple(shape), value, dtype)


def _add_fillers(name: str, value: int) -> None:
    RULES[name] = lambda shape, *, dtype=FLOAT: _full(shape, value, dtype=dtype)
    RULES[f"{name}_like"] = lambda x, *, dtype=None: _full(x.shape, value, dtype=dtype or x.dtype)
    RULES[f"new_{name}"] = lambda x, shape, *, dtype=None: _full(shape, value, dtype=dtype or x.dtype)


_add_fillers("empty", 0)
_add_fillers("zeros", 0)
_add_fillers("ones", 1)
RULES.update(dict.fromkeys(["alias", "clone", "contiguous", "lift_fresh", "lift_fresh_copy"], lambda x: x))
RULES.update(dict.fromkeys(["view", "reshape", "_unsafe_view"], functional.reshape))
RULES.update(
    {
        "_assert_tensor_metadata": lambda *arguments, **options: None,  # it held when the graph was made
        "_to_copy": lambda x, *, dtype=None: cast(x, dtype or x.dtype),
        "copy": lambda x, source, non_blocking=False: _full(x.shape, source, dtype=x.dtype),
        "expand_as": lambda x, other: functional.broadcast_to(x, other.shape),
        "fill": lambda x, value: _full(x.shape, value, dtype=x.dtype),
        "flip": lambda x, dims: functional.flip(x, dims),
        "full": _full,
        "full_like": lambda x, value, *, dtype=None: _full(x.shape, value, dtype=dtype or x.dtype),
        "index_select": lambda x, dim, indices: functional.take(x, indices.reshape(-1), dim),
        "mT": lambda x: functional.swapaxes(x, -1, -2),
        "matrix_H": functional.transpose,
        "movedim": functional.moveaxis,
        "new_full": lambda x, shape, value, *, dtype=None: _full(shape, value, dtype=dtype or x.dtype),
        "numpy_T": functional.transpose,
        "permute": functional.transpose,
        "repeat": functional.tile,
        "reshape_as": lambda x, other: x.reshape(other.shape),
        "roll": lambda x, shifts, dims: functional.roll(x, shifts if dims else shifts[0], dims or None),
        "scalar_tensor": lambda value, *, dtype=FLOAT: cast(value, dtype),
        "stack": functional.stack,
        "sym_size": lambda x, dim: x.shape[dim],
        "t": functional.transpose,
        "tile": functional.tile,
        "to.device": lambda x, device, dtype, non_blocking, copy: cast(x, dtype),
        "to.dtype": lambda x, dtype, non_blocking, copy: cast(x, dtype),
        "to.dtype_layout": lambda x, *, dtype=None, copy=False: cast(x, dtype or x.dtype),
        "transpose": functional.swapaxes,
        "tril": functional.tril,
        "triu": functional.triu,
        "type_as": lambda x, other: cast(x, other.dtype),
        "unsqueeze": functional.expand_dims,
        "view.dtype": lambda x, dtype: refuse_if(True, "views as another dtype"),
        "view_as": lambda x, other: x.reshape(other.shape),
        "zero": functional.zeros_like,
    }
)


@rule("arange")
def _arange(*bounds: Any, dtype: str | None = None) -> Node:
    refuse_if(any(is_open(bound) for bound in bounds), "a range over the batch")
    values = as_node(np.arange(*bounds))
    return cast(values, dtype or values.dtype)


@rule("flatten")
def _flatten(x: Node, start: int, end: int) -> Node:
    (first,), (last,) = resolve_axes(start, x.ndim), resolve_axes(end, x.ndim)
    return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])


@rule("unflatten")
def _unflatten(x: Node, dim: int, lengths: Shape) -> Node:
    (axis,) = resolve_axes(dim, x.ndim)
    return x.reshape(*x.shape[:axis], *lengths, *x.shape[axis + 1 :])


@rule("squeeze")
def _squeeze(x: Node, dims: Sequence[int] | int | None = None) -> Node:
    return functional.squeeze(x, [axis for axis in resolve_axes(dims, x.ndim) if x.shape[axis] == 1])


@rule("expand", "broadcast_to")
def _expand(x: Node, lengths: Shape, *, implicit: bool = False) -> Node:
    own = (1,) * (len(lengths) - x.ndim) + x.shape
    shape = tuple(old if new == -1 else new for old, new in zip(own, lengths, strict=True))
    return x if shape == x.shape else functional.broadcast_to(x, shape)


@rule("cat", "concat", "concatenate")
def _concatenate(parts: Sequence[Node], dim: int) -> Node:
    refuse_if(len(parts) > 1 and is_open(parts[0].shape[dim]), "a join along the batch")
    return functional.concatenate([part for part in parts if part.shape != (0,)], dim)


def _along(x: Node, dim: int, index: slice | int) -> Node:
    (axis,) = resolve_axes(dim, x.ndim)
    return slice_along(x, axis, index)


@rule("slice")
def _slice(x: Node, dim: int, start: int | None, end: int | None, step: int) -> Node:
    if not start and step == 1 and end in (None, _TO_THE_END, x.shape[dim]):
        return x
    refuse_if(is_open(start or 0) or is_open(end or 0), "a slice whose limits depend on the batch size")
    return _along(x, dim, slice(start, end, step))


@rule("select")
def _select(x: Node, dim: int, index: int) -> Node:
    return _along(x, dim, index)


@rule("narrow.default")
def _narrow(x: Node, dim: int, start: int, length: int) -> Node:
    reaches_end = start < 0 and start + length == 0  # where an end of 0 would leave nothing
    return _slice(x, dim, start, None if reaches_end else start + length, 1)


@rule("slice_scatter")
def _replace_slice(x: Node, part: Node, dim: int, start: int | None, end: int | None, step: int) -> Node:
    if part.shape == x.shape:
        return part
    (axis,) = resolve_axes(dim, x.ndim)
    refuse_if(is_open(x.shape[axis]), "writing to a part of the batch")
    starts, steps = [0] * x.ndim, [1] * x.ndim
    starts[axis], _, steps[axis] = slice(start, end, step).indices(x.shape[axis])
    is_replaced = np.zeros(x.shape[axis], bool)
    is_replaced[start:end:step] = True
    placed = Embed(x.shape, tuple(starts), tuple(steps))(part)
    return where(is_replaced.reshape(-1, *[1] * (x.ndim - axis - 1)), placed, x)


@rule("select_scatter")
def _replace_index(x: Node, part: Node, dim: int, index: int) -> Node:
    end = None if index == -1 else index + 1
    return _replace_slice(x, functional.expand_dims(part, dim), dim, index, end, 1)


@rule("split", "split_with_sizes")
def _split(x: Node, lengths: Sequence[int] | int, dim: int) -> list[Node]:
    if isinstance(lengths, int):
        refuse_if(is_open(x.shape[dim]), "a split along the batch")
        return functional.split(x, range(lengths, x.shape[dim], lengths), dim)
    return functional.split(x, list(accumulate(lengths[:-1])), dim)


@rule("chunk")
def _chunk(x: Node, count: int, dim: int) -> list[Node]:
    return _split(x, math.ceil(x.shape[dim] / count), dim)


@rule("unbind")
def _unbind(x: Node, dim: int) -> list[Node]:
    return [functional.squeeze(part, dim) for part in _split(x, 1, dim)]


@rule("repeat_interleave.self_int")
def _repeat_each(x: Node, count: int, dim: int | None, *, output_size: int | None = None) -> Node:
    return functional.repeat(x, count, dim)


@rule("channel_shuffle")
def _channel_shuffle(x: Node, groups: int) -> Node:
    return functional.swapaxes(_unflatten(x, 1, (groups, -1)), 1, 2).reshape(x.shape)


@rule("index.Tensor", "_unsafe_index.Tensor")
def _index(x: Node, indices: Sequence[Node | None]) -> Node:
    refuse_if(any(index is not None and index.dtype != INT for index in indices), "indexing by a mask")
    return x[tuple(slice(None) if index is None else index for index in indices)]


@rule("gather")
def _gather(x: Node, dim: int, indices: Node) -> Node:
    (axis,) = resolve_axes(dim, x.ndim)
    return indexing.gather_elements(x, indices, axis)


@rule("pad")
def _pad(x: Node, amounts: Sequence[int], mode: str, value: float | None = None) -> Node:
    """The amounts are pairs that start from the last axis. A negative one crops."""
    refuse_if(mode != "constant" and min(amounts) < 0, f"negative {mode} padding")
    widths = [(0, 0)] * x.ndim
    for number, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        x = _slice(x, -number, max(-before, 0), min(after, 0) or None, 1)
        widths[-number] = max(before, 0), max(after, 0)
    return functional.pad(x, widths, mode, constant_values=value or 0)


RULES["constant_pad_nd"] = lambda x, amounts, value: _pad(x, amounts, "constant", value)
for _rank in 1, 2, 3:
    RULES[f"reflection_pad{_rank}d"] = lambda x, amounts: _pad(x, amounts, "reflect")
    RULES[f"replication_pad{_rank}d"] = lambda x, amounts: _pad(x, amounts, "replicate")
