"""New values, spelled as in NumPy. Unlike NumPy's, their shapes may hold a layer's open batch axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import whole_number
from striate.graph import FLOAT, Broadcast, Node, Value, as_node, is_open
from striate.graph.memory import require_room_for


@on_arrays
def broadcast_to(x: Value, shape: int | Sequence[int]) -> Node:
    """Stretch an array to a shape, by NumPy's rules of broadcasting."""
    lengths = shape if isinstance(shape, Iterable) else [shape]
    return Broadcast(tuple(whole_number("each length of a shape", n, 0) for n in lengths))(as_node(x))


@on_arrays
def full(shape: int | Sequence[int], fill_value: Value, dtype: Any = None) -> Node:
    """An array of this shape filled with `fill_value`, whose dtype it has by default."""
    value = as_node(fill_value)
    return broadcast_to(value if dtype is None else value.astype(dtype), shape)


@on_arrays
def zeros(shape: int | Sequence[int], dtype: Any = FLOAT) -> Node:
    """An array of zeros. In a layer, the shape may include the batch size, `x.shape[0]`."""
    return full(shape, 0, dtype)


@on_arrays
def ones(shape: int | Sequence[int], dtype: Any = FLOAT) -> Node:
    """An array of ones. In a layer, the shape may include the batch size, `x.shape[0]`."""
    return full(shape, 1, dtype)


@on_arrays
def full_like(x: Value, fill_value: Value, dtype: Any = None) -> Node:
    """An array filled with `fill_value`, with the shape of `x` and by default its dtype."""
    model = as_node(x)
    return full(model.shape, fill_value, model.dtype if dtype is None else dtype)


@on_arrays
def zeros_like(x: Value, dtype: Any = None) -> Node:
    """Zeros with the shape of `x`, and by default its dtype."""
    return full_like(x, 0, dtype)


@on_arrays
def ones_like(x: Value, dtype: Any = None) -> Node:
    """Ones with the shape of `x`, and by default its dtype."""
    return full_like(x, 1, dtype)


@on_arrays
def arange(start: float, stop: float | None = None, step: float = 1) -> Node:
    """Evenly spaced numbers from `start` up to but not including `stop`; with one bound, from 0 up to that.

    In a layer, use it in place of `np.arange` on a length of the input, so that the model can run at other
    sizes.
    """
    first, end = (0, start) if stop is None else (start, stop)
    if any(isinstance(number, int) and is_open(number) for number in (first, end)):
        raise ShapeError("a layer cannot count along the batch axis, whose length is not known")
    if step == 0:
        raise ShapeError("the step of a range must not be zero")
    require_room_for((end - first) / step, "this range")
    return as_node(np.arange(first, end, step))
