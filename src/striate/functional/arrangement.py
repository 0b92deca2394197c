"""Padding and joining, spelled as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.functional.options import one_of, whole_number
from striate.graph import Node, Value, as_node, cast, describe
from striate.graph.shapes import DTYPES, resolve_axes
from striate.ops import Concatenate, Pad
from striate.ops.arrangement import PadMode

# The layers' names for the modes, then NumPy's.
PAD_MODES: dict[str, PadMode] = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "replicate",
    "circular": "circular",
    "constant": "constant",
    "edge": "replicate",
    "wrap": "circular",
}


@on_arrays
def pad(x: Value, pad_width: Any, mode: str = "constant", *, constant_values: float = 0.0) -> Node:
    """Pad an array, as `np.pad` does. `nn.Pad` pads only the spatial axes.

    Args:
        pad_width: A number or a `(before, after)` pair for all the axes, the batch and the channels too; or a
            pair for each axis.
        mode: "constant" (or "zeros"), "reflect", "replicate" (or "edge"), or "circular" (or "wrap").
        constant_values: The number that the "constant" mode pads with.
    """
    values = as_node(x)
    one_of("mode", mode, PAD_MODES)
    try:
        pairs = np.broadcast_to(pad_width, (values.ndim, 2)).tolist()
    except ValueError:
        raise ShapeError(
            f"pad_width={pad_width!r} must be a number, a (before, after) pair, "
            f"or a pair for each axis of {describe(values.shape)}"
        ) from None
    widths = tuple((whole_number("pad_width", a, 0), whole_number("pad_width", b, 0)) for a, b in pairs)
    return Pad(widths, PAD_MODES[mode], float(constant_values))(values) if np.any(widths) else values


@on_arrays
def concatenate(values: Sequence[Value], axis: int = 0) -> Node:
    """Join arrays along an axis that they already have. For the channels, pass `axis=-1`."""
    parts = [as_node(value) for value in values]
    if not parts:
        raise ShapeError("concatenate needs at least one value")
    (axis,) = resolve_axes(axis, parts[0].ndim)
    dtype = max((part.dtype for part in parts), key=DTYPES.index)
    return Concatenate(axis)(*(cast(part, dtype) for part in parts)) if len(parts) > 1 else parts[0]
