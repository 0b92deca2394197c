"""The parts of a file for a model that keeps a sample's own size, and meets it a tile at a time.

The task joins them, with its own ending. Samples are `(1, *space, channels)` throughout.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from striate.data import Tiling
from striate.errors import StriateError
from striate.graph import FLOAT, INT, Array, Graph
from striate.interop.onnx_export.agreement import answers_of, require_agreement
from striate.interop.onnx_export.preprocessing import FILTERS, input_dtype, write_value_range
from striate.interop.onnx_export.primitives import write_graph
from striate.interop.onnx_export.sizes import open_graph
from striate.interop.onnx_export.sizes.probes import TRACING_FACTORS
from striate.interop.onnx_export.writer import AXES, DOUBLE, Operand, Writer, declaration, save
from striate.nn import Model

SAMPLES, SPACING = "samples", "spacing"
_TRIED_GROWTH = 64  # pixels, a multiple of any network's stride

Axes = Sequence[str | int]
Output = tuple[Operand, str, Axes]  # its value, dtype and axes


def space_of(emit: Writer, x: str) -> str:
    return emit("Shape", x, start=1, end=-1)


def whole_lengths(emit: Writer, lengths: str) -> str:
    return emit("Max", emit.cast(emit("Round", lengths), INT), [1])


def write_loading(emit: Writer, tiling: Tiling) -> str:
    """The file's input as floats, at the size of `Tiling.size_for`. It is not yet scaled."""
    lengths = emit("Mul", emit.cast(space_of(emit, SAMPLES), DOUBLE), np.array(tiling.zoom, DOUBLE))
    if tiling.spacing:
        lengths = emit("Mul", lengths, emit("Div", SPACING, np.array(tiling.spacing, DOUBLE)))
    if tiling.longest:
        shrinking = emit("Div", np.array(tiling.longest, DOUBLE), emit("ReduceMax", lengths))
        lengths = emit("Mul", lengths, emit("Min", shrinking, np.array(1, DOUBLE)))
    x = emit.cast(write_value_range(emit, tiling, SAMPLES), FLOAT)
    if tiling.limits:
        x = emit("Clip", x, *(np.array(limit, FLOAT) for limit in tiling.limits))
    x = write_resizing(emit, tiling, x, whole_lengths(emit, lengths))
    return _standardised(emit, x, tiling.rank) if tiling.standardises else x


def _standardised(emit: Writer, x: str, rank: int) -> str:
    x, space = emit.cast(x, DOUBLE), list(range(1, rank + 1))
    centred = emit("Sub", x, emit("ReduceMean", x, space))
    deviation = emit("Sqrt", emit("ReduceMean", emit("Mul", centred, centred), space))
    divisor = emit("Where", emit("Greater", deviation, np.zeros(1)), deviation, np.ones(1))
    return emit.cast(emit("Div", centred, divisor), FLOAT)


def write_resampling(emit: Writer, x: str, size: str, rank: int, *, antialias: bool) -> str:
    """Linear, one axis at a time as the height of an image, since runtimes have every filter for that."""
    options = FILTERS["bilinear"] if antialias else {"mode": "linear"}
    for axis in range(1, rank + 1):
        before, after, new = (
            emit("Shape", x, end=axis),
            emit("Shape", x, start=axis + 1),
            emit("Gather", size, [axis - 1]),
        )
        outer, inner = emit("ReduceProd", before), emit("ReduceProd", after)
        x = emit("Reshape", x, emit("Concat", outer, [1, -1], inner, axis=0))
        x = emit("Resize", x, "", "", emit("Concat", outer, [1], new, inner, axis=0), **options)
        x = emit("Reshape", x, emit("Concat", before, new, after, axis=0))
    return x


def write_resizing(emit: Writer, tiling: Tiling, x: str, size: str) -> str:
    """As Pillow does: a picture's width and then its height, with bytes rounded after each."""
    if tiling.rank != 2:
        x = write_resampling(emit, x, size, tiling.rank, antialias=True)
        return emit("Round", x) if tiling.units == "bytes" else x
    x = emit("Transpose", x, perm=[0, 3, 1, 2])
    wide = emit("Concat", emit("Shape", x, end=3), emit("Gather", size, [1]), axis=0)
    for sizes in wide, emit("Concat", emit("Shape", x, end=2), size, axis=0):
        x = emit("Resize", x, "", "", sizes, **FILTERS["bilinear"])
        if tiling.units == "bytes":
            x = emit("Floor", emit("Add", x, np.array(0.5, FLOAT)))
    return emit("Transpose", x, perm=[0, 2, 3, 1])


def write_window(emit: Writer, tiling: Tiling, x: str, start: Operand, size: Operand) -> str:
    """Part of a loaded picture, scaled for the network. Past the far edges it holds `Tiling.fill`."""
    axes, fill = list(range(1, tiling.rank + 1)), tiling.fill.astype(FLOAT)
    part = emit("Slice", x, start, emit("Add", start, size), axes)
    margins = emit("Concat", [0] * tiling.rank, emit("Sub", size, space_of(emit, part)), axis=0)
    window = emit("Add", emit("Pad", emit("Sub", part, fill), margins, "", axes), fill)
    return emit("Mul", emit("Sub", window, tiling.offset), tiling.factor)


def checked_graph(model: Model) -> tuple[Graph, float]:
    """The network with open axes, for `write_graph`, and the most that ONNX Runtime's outputs differ."""
    *space, channels = model.input_shape
    traced = *(length * factor for length, factor in zip(space, TRACING_FACTORS, strict=False)), channels
    if model.network.script is None:
        raise StriateError("the network takes only one size, so it cannot be exported for whole pictures")
    graph, emit = open_graph(model.network, (traced,)), Writer()
    (result,) = write_graph(emit, graph, [SAMPLES])
    axes = [f"axis_{axis}" for axis in range(len(space))]
    outputs: dict[str, Output] = {
        "outputs": (result, FLOAT, ["batch", *(f"output_{x}" for x in axes), "outputs"])
    }
    content = _content(emit, FLOAT, ["batch", *axes, channels], outputs, {})
    oblong = model.resized((space[0] + _TRIED_GROWTH, *space[1:], channels))
    return graph, require_agreement(content, model, None, [oblong], ending=None)


def write_loop(
    emit: Writer,
    times: str,
    first: Operand,
    body: Callable[[str, str], str],
    *,
    dtype: str = FLOAT,
    rank: int = 2,
    until_steady: bool = False,
) -> str:
    """`body` takes the turn's number, as a vector of one, and an array, and gives the next array."""
    start, prefix = len(emit.nodes), emit.new_name("loop")
    turn, goes_on, given = (f"{prefix}_{name}" for name in ("turn", "goes_on", "given"))
    result, still_goes_on = body(emit("Reshape", turn, [1]), given), emit("Identity", goes_on)
    if until_steady:
        change = emit("ReduceMax", emit("Abs", emit("Sub", result, given)), keepdims=0)
        still_goes_on = emit.cast(change, "bool")
    axes = [None] * rank
    inputs = [declaration(turn, INT, []), declaration(goes_on, "bool", []), declaration(given, dtype, axes)]
    outputs = [declaration(still_goes_on, "bool", []), declaration(result, dtype, axes)]
    graph = helper.make_graph(emit.nodes[start:], prefix, inputs, outputs)
    del emit.nodes[start:]
    return emit("Loop", emit("Squeeze", times), np.array(True), first, body=graph)


def write_file(
    emit: Writer, tiling: Tiling, outputs: Mapping[str, Output], metadata: Mapping[str, str], path: Path
) -> None:
    """Nothing is written unless ONNX Runtime can run it."""
    described = {**metadata, "preprocessing": json.dumps(tiling.to_json())}
    dtype = input_dtype(tiling)
    axes: Axes = [1, *AXES[tiling.rank], tiling.shape[-1]]
    content = _content(emit, dtype, axes, outputs, described, tiling.spacing)
    blank: Array = np.broadcast_to(tiling.fill.astype(dtype), (1, *tiling.shape))
    answers_of(content, [[blank]])
    save(content, path)


def _content(
    emit: Writer,
    dtype: str,
    axes: Axes,
    outputs: Mapping[str, Output],
    metadata: dict[str, str],
    spacing: tuple[float, ...] | None = None,
) -> bytes:
    """With a `spacing`, the file has a second input, which is that unless it is given."""
    for name, (value, _, _) in outputs.items():
        emit.name_output(value, name)
    declared = [declaration(name, kind, lengths) for name, (_, kind, lengths) in outputs.items()]
    inputs = [declaration(SAMPLES, dtype, axes)]
    if spacing:
        inputs.append(declaration(SPACING, DOUBLE, [len(spacing)]))
        emit.constants.append(numpy_helper.from_array(np.array(spacing, DOUBLE), SPACING))
    return emit.serialized(inputs, declared, metadata)
