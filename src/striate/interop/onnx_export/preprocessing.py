"""Preprocessing as ONNX operators, for samples whose size is known only when the file runs.

It follows `striate.data.resizing` to the rounding, so that the file and the library see the same pixels.
"""

import math
from typing import Any

import numpy as np

from striate.data import Preprocessing
from striate.graph import FLOAT, INT, Array
from striate.interop.onnx_export.writer import DOUBLE, Operand, Writer

# Pillow's filters, in the terms of ONNX's Resize.
FILTERS: dict[str, dict[str, Any]] = {
    "bilinear": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1},
    "nearest": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
}


def input_dtype(preprocessing: Preprocessing) -> str:
    return DOUBLE if preprocessing.origin else preprocessing.dtype.name


def write_value_range(emit: Writer, preprocessing: Preprocessing, samples: str) -> str:
    """`Preprocessing.in_value_range`."""
    if preprocessing.origin:
        samples = emit("Sub", samples, np.array(preprocessing.origin, DOUBLE))
    if preprocessing.clips_on_loading:
        samples = _clipped(emit, preprocessing, emit.cast(samples, FLOAT))
    return samples


def write_preprocessing(emit: Writer, preprocessing: Preprocessing, samples: str) -> str:
    samples = write_value_range(emit, preprocessing, samples)
    if preprocessing.resize == "repeat":
        x = _repeated(emit, samples, preprocessing.shape[0])
    elif preprocessing.is_sound:
        x = samples  # which are windows already
    else:
        x = _resized(emit, preprocessing, samples)
    if preprocessing.low and not preprocessing.clips_on_loading:
        x = _clipped(emit, preprocessing, x)
    return emit("Mul", emit("Sub", x, preprocessing.offset), preprocessing.factor)


def _clipped(emit: Writer, preprocessing: Preprocessing, x: str) -> str:
    low, high = np.array([preprocessing.low, preprocessing.high], FLOAT)
    return emit("Min", emit("Max", x, low), high)


def _repeated(emit: Writer, signals: str, wanted: int) -> str:
    length = emit("Shape", signals, start=1, end=2)
    steps = emit("Mod", emit("Range", np.array(0, INT), np.array(wanted, INT), np.array(1, INT)), length)
    # A signal that is too long pushes every step out of bounds, so that it fails, and is not cut short.
    excess = emit("Mul", emit("Div", length, [wanted + 1]), length)
    return emit.cast(emit("Gather", signals, emit("Add", steps, excess), axis=1), FLOAT)


def _resized(emit: Writer, preprocessing: Preprocessing, samples: str) -> str:
    *space, channels = preprocessing.content_shape
    lengths = _resized_lengths(emit, preprocessing, emit("Shape", samples, start=1, end=-1))
    is_bytes = preprocessing.units == "bytes"
    is_picture = is_bytes and len(space) == 2 and channels in (1, 3)  # Pillow rounds these after each axis
    x = emit.cast(samples, FLOAT)
    # One axis at a time, as the height of an image: runtimes have every filter for that, whatever our rank.
    for axis in reversed(range(len(space))):
        inner = math.prod(space[axis + 1 :]) * channels
        old, new = emit("Shape", samples, start=axis + 1, end=axis + 2), emit("Gather", lengths, [axis])
        x = emit("Reshape", x, emit("Concat", [-1, 1], old, [inner], axis=0))
        sizes = emit("Concat", emit("Shape", x, end=2), new, [inner], axis=0)
        x = emit("Resize", x, "", "", sizes, **FILTERS[preprocessing.filter])
        x = _centred(emit, preprocessing, x, new, space[axis])
        if is_picture or (is_bytes and axis == 0):
            x = emit("Clip", emit("Floor", emit("Add", x, _float(0.5))), _float(0), _float(255))
    x = emit("Reshape", x, [-1, *space, channels])
    if preprocessing.margin:
        x = emit("Pad", x, [0, *[preprocessing.margin] * len(space), 0] * 2)
    return x


def fixed_space(preprocessing: Preprocessing) -> list[int] | None:
    """Signals must have the length that all those in training had, in the file as in the library."""
    return list(preprocessing.original[:-1]) if preprocessing.original and preprocessing.rank == 1 else None


def covered_space(preprocessing: Preprocessing) -> list[int]:
    """The size of a sample that needs no resampling."""
    fraction = preprocessing.crop_fraction if preprocessing.resize == "crop" else 1
    return [math.floor(length / fraction) for length in preprocessing.content_shape[:-1]]


def _resized_lengths(emit: Writer, preprocessing: Preprocessing, given: str) -> Operand:
    """The length of each axis of space after resampling, and before any cropping or padding."""
    covered = covered_space(preprocessing)
    if preprocessing.resize == "stretch":
        return covered
    reals = emit.cast(given, DOUBLE)
    scales = emit("Div", np.array(covered, DOUBLE), reals)
    if preprocessing.resize == "pad":
        return emit("Max", emit.cast(emit("Round", emit("Mul", reals, emit("ReduceMin", scales))), INT), [1])
    tightest = emit("ArgMax", scales)
    lengths = emit(
        "Div", emit("Mul", given, emit("Gather", covered, tightest)), emit("Gather", given, tightest)
    )
    return emit("Max", lengths, list(preprocessing.content_shape[:-1]))


def _centred(emit: Writer, preprocessing: Preprocessing, x: str, length: str, wanted: int) -> str:
    """Crop or pad the height of x, from `length` to `wanted`."""
    if preprocessing.resize == "crop":
        half = emit("Mul", emit.cast(emit("Sub", length, [wanted]), DOUBLE), np.array(0.5))
        first = emit.cast(emit("Round", half), INT)
        return emit("Slice", x, first, emit("Add", first, [wanted]), [2])
    if preprocessing.resize == "pad":
        spare = emit("Sub", [wanted], length)
        before = emit("Div", spare, [2])
        return emit(
            "Pad", x, emit("Concat", [0, 0], before, [0, 0, 0], emit("Sub", spare, before), [0], axis=0)
        )
    return x


def _float(value: float) -> Array:
    return np.array(value, FLOAT)
