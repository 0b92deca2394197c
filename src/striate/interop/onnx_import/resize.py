"""Resizing, one axis at a time: by repeating cells where that is enough, and else by a matrix."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.graph import FLOAT, Array, Node, is_open
from striate.graph.shapes import resolve_axes
from striate.interop.layout import channels_first, channels_last
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule

# Where output i lies in an input of n cells that `scale` stretches to m.
_POSITIONS: dict[str, Callable[..., Any]] = {
    "half_pixel": lambda i, n, m, scale: (i + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda i, n, m, scale: (i + 0.5 - m / 2) / scale + n / 2 - 0.5,
    "pytorch_half_pixel": lambda i, n, m, scale: (i + 0.5) / scale - 0.5 if m > 1 else i * 0.0,
    "align_corners": lambda i, n, m, scale: i * (n - 1) / (n * scale - 1) if m > 1 else i * 0.0,
    "asymmetric": lambda i, n, m, scale: i / scale,
}
_ROUNDINGS: dict[str, Callable[..., Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@rule("Resize", "Upsample")
def _resize(call: Call, x: Tensor, *given: Tensor | None) -> Node:
    scales, sizes = (*given, None)[:2] if call.opset < 11 else (*given, None, None)[1:3]
    axes = resolve_axes(call.option("axes", None), x.ndim)
    lengths = [x.shape[axis] for axis in axes]
    if sizes is None or not sizes.size:
        factors = list(map(float, call.option("scales", given=scales)))
        targets = [
            n if scale == 1 else math.floor(n * scale) for n, scale in zip(lengths, factors, strict=True)
        ]
    else:
        call.choice("keep_aspect_ratio_policy", "stretch")
        wanted = zip(lengths, call.option("sizes", given=sizes), strict=True)
        targets = [n if is_open(n) and m == call.fixed_batch else m for n, m in wanted]
        factors = [m / n for n, m in zip(lengths, targets, strict=True)]
    y = channels_last(floats(x))
    repeats = [1] * (x.ndim - 2)
    for axis, length, target, scale in zip(axes, lengths, targets, factors, strict=True):
        if scale == 1:
            continue
        if axis < 2 or target < 1:
            raise StriateError("only axes of space can be resized, and only to one cell or more")
        limits.check_tensor((length, target))
        call.store.spend(16 * (length + 8) * target)
        matrix = _weights(call, length, target, scale)
        if not target % length and np.array_equal(matrix, np.eye(length).repeat(target // length, axis=1)):
            repeats[axis - 2] = target // length
        else:
            swap = list(range(x.ndim))
            swap[axis - 1], swap[-1] = swap[-1], axis - 1
            y = (y.transpose(swap) @ matrix.astype(FLOAT)).transpose(swap)
    return channels_first(functional.upsample(y, repeats) if math.prod(repeats) > 1 else y)


def _weights(call: Call, length: int, target: int, scale: float) -> Array:
    """The weight of each input cell, down, in each output cell, across."""
    is_old = call.opset < 11
    mapping = "asymmetric" if is_old else call.choice("coordinate_transformation_mode", *_POSITIONS)
    positions = _POSITIONS[mapping](np.arange(target), length, target, scale)
    mode = call.choice("mode", "nearest", "linear", "cubic")
    if mode != "nearest":
        return _interpolation(
            call, mode, positions, length, min(scale, 1) if call.option("antialias", 0) else 1
        )
    rounding = ("floor" if scale > 1 else "ceil") if is_old else call.choice("nearest_mode", *_ROUNDINGS)
    return np.arange(length)[:, None] == _ROUNDINGS[rounding](positions).clip(0, length - 1)


def _interpolation(call: Call, mode: str, positions: Array, length: int, shrink: float) -> Array:
    margin = 0 if call.option("exclude_outside", 0) else math.ceil(2 / shrink) + 1
    cells = np.arange(-margin, length + margin)
    distance = abs(cells[:, None] - positions) * shrink
    if mode == "linear":
        weights = np.maximum(1 - distance, 0)
    else:  # Keys' cubic
        a = call.number("cubic_coeff_a", -0.75)
        near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
        weights = np.select([distance <= 1, distance < 2], [near, far])
    matrix = np.zeros((length, len(positions)))
    np.add.at(matrix, cells.clip(0, length - 1), weights / weights.sum(0))  # outside cells repeat the edge
    return matrix
