"""Sound of any length as ONNX operators: cut into windows, whose outputs are then pooled by their energy.

It follows `striate.data.windows.recordings`, so that the file and the library give the same answer.
"""

from typing import NamedTuple

import numpy as np

from striate.data import Preprocessing
from striate.data.windows.recordings import LEAST_WEIGHT
from striate.graph import FLOAT, INT, Shape
from striate.interop.onnx_export.writer import Operand, Writer


class Cut(NamedTuple):
    windows: str  # (batch * windows, length, channels)
    shares: str  # (batch, 1, windows)


def write_windows(emit: Writer, preprocessing: Preprocessing, sounds: str) -> Cut:
    """They start a hop apart, and silence fills out the last."""
    length = preprocessing.shape[0]
    hop = preprocessing.hop or length
    given = emit("Shape", sounds, start=1, end=2)
    uncovered = emit("Max", emit("Sub", given, [length]), [0])
    hops = emit("Div", emit("Min", emit("Add", uncovered, [hop - 1]), emit("Sub", given, [1])), [hop])
    limit = emit("Mul", emit("Add", hops, [1]), [hop])
    starts = emit("Range", _whole(0), emit("Squeeze", limit), _whole(hop))
    steps = emit("Add", emit("Unsqueeze", starts, [1]), emit("Range", _whole(0), _whole(length), _whole(1)))
    windows = emit("Gather", emit("Pad", sounds, [0, 0, 0, 0, length, 0]), steps, axis=1)

    energies = emit("ReduceSumSquare", windows, [2, 3], keepdims=0)
    energies = emit("Add", energies, np.array(LEAST_WEIGHT, FLOAT))
    shares = emit("Div", energies, emit("ReduceSum", energies, [1]))
    return Cut(emit("Reshape", windows, [-1, *preprocessing.shape]), emit("Unsqueeze", shares, [1]))


def write_pooling(emit: Writer, cut: Cut, outputs: Operand, shape: Shape, *, by_peak: bool) -> str:
    """`shape` is that of one window's output. `by_peak`, the window with the highest has all the weight."""
    sounds, windows = emit("Shape", cut.shares, end=1), emit("Shape", cut.shares, start=2)
    outputs = emit("Reshape", outputs, emit("Concat", sounds, windows, [-1], axis=0))
    shares = cut.shares
    if by_peak:
        shares = emit("Hardmax", emit("Unsqueeze", emit("ReduceMax", outputs, [2], keepdims=0), [1]))
    return emit("Reshape", emit("MatMul", shares, outputs), [-1, *shape])


def _whole(number: int) -> Operand:
    return np.array(number, INT)
