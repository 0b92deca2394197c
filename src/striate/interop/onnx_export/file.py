"""Puts preprocessing, network and class names into one file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from striate.data import Preprocessing
from striate.errors import StriateError
from striate.files import replacing
from striate.graph import Shape, describe, is_open
from striate.interop.onnx_export.agreement import require_agreement
from striate.interop.onnx_export.preprocessing import fixed_space, write_preprocessing
from striate.interop.onnx_export.primitives import write_graph
from striate.interop.onnx_export.writer import IR_VERSION, OPSET, Writer, element_type
from striate.nn import Model

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph
_AXES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


def write(
    model: Model, path: Path, preprocessing: Preprocessing | None, classes: Sequence[Any] | None
) -> float:
    if preprocessing and (len(model.graph.inputs), model.input_shape) != (1, preprocessing.shape):
        raise StriateError(
            f"the preprocessing gives {preprocessing.shape}, but the model takes {model.input_shape}"
        )
    if classes is not None and (len(model.graph.outputs), model.output_shape[-1:]) != (1, (len(classes),)):
        raise StriateError(f"{len(classes)} classes need as many logits, not {describe(model.output_shape)}")
    if sum(variable.nbytes for variable in model.variables.values()) > _MOST_BYTES:
        raise StriateError("the weights are more than the 2 GiB that one ONNX file can hold")
    content = _proto(model, preprocessing, classes).SerializeToString()
    difference = require_agreement(content, model, preprocessing, probabilities=classes is not None)
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise StriateError(f"cannot write {path}: {error.strerror}") from error
    return difference


def _proto(
    model: Model, preprocessing: Preprocessing | None, classes: Sequence[Any] | None
) -> onnx.ModelProto:
    emit, graph, metadata = Writer(), model.graph, {}
    names = _numbered("samples", len(graph.inputs))
    inputs = [_declared(name, x.dtype, x.shape) for name, x in zip(names, graph.inputs, strict=True)]
    if preprocessing:
        *space, channels = preprocessing.shape
        axes: list[str | int] = ["batch", *(fixed_space(preprocessing) or _AXES[len(space)]), channels]
        inputs = [helper.make_tensor_value_info("samples", element_type(preprocessing.dtype.name), axes)]
        names = [write_preprocessing(emit, preprocessing, "samples")]
        metadata["preprocessing"] = json.dumps(preprocessing.to_json())
    results = write_graph(emit, graph, names)
    if classes is not None:
        results = [emit("Softmax", results[0], axis=-1)]
        metadata["classes"] = json.dumps(np.asarray(classes).tolist(), default=str)
    outputs = []
    names = _numbered("output" if classes is None else "probabilities", len(results))
    for name, result, y in zip(names, results, graph.outputs, strict=True):
        emit.nodes.append(helper.make_node("Identity", [emit.name(result)], [name]))
        outputs.append(_declared(name, y.dtype, y.shape))
    proto = helper.make_model(
        helper.make_graph(emit.nodes, "network", inputs, outputs, emit.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="striate",
    )
    helper.set_model_props(proto, metadata)
    return proto


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{number}" for number in range(count)]


def _declared(name: str, dtype: str, shape: Shape) -> onnx.ValueInfoProto:
    axes = [describe([length]).strip("(,)") if is_open(length) else length for length in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), axes)
