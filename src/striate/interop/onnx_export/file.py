"""Puts preprocessing, network, final activation and names into one file."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from striate.data import Preprocessing
from striate.errors import StriateError
from striate.functional import softmax
from striate.graph import Graph, Node, Shape, describe, is_open
from striate.graph.shapes import describe_length
from striate.interop.onnx_export.agreement import require_agreement
from striate.interop.onnx_export.idioms import idiomatic_graph
from striate.interop.onnx_export.preprocessing import fixed_space, input_dtype, write_preprocessing
from striate.interop.onnx_export.primitives import write_graph
from striate.interop.onnx_export.sizes import Probes, find_probes, open_graph
from striate.interop.onnx_export.sound import write_pooling, write_windows
from striate.interop.onnx_export.writer import AXES, Writer, declaration, save
from striate.interop.onnx_files import INPUT_SHAPES
from striate.nn import Model

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


Activation = Callable[[Node], Mapping[str, Node]]


def write(
    model: Model,
    path: Path,
    preprocessing: Preprocessing | None,
    classes: Sequence[Any] | None,
    activation: Activation | None,
    metadata: Mapping[str, str],
    pools_by_peak: bool,
) -> float:
    if preprocessing and (len(model.graph.inputs), model.input_shape) != (1, preprocessing.shape):
        raise StriateError(
            f"the preprocessing gives {preprocessing.shape}, but the model takes {model.input_shape}"
        )
    if classes is not None and (len(model.graph.outputs), model.output_shape[-1:]) != (1, (len(classes),)):
        raise StriateError(f"{len(classes)} classes need as many logits, not {describe(model.output_shape)}")
    if sum(variable.nbytes for variable in model.variables.values()) > _MOST_BYTES:
        raise StriateError("the weights are more than the 2 GiB that one ONNX file can hold")
    if classes is not None:
        activation = activation or _probabilities
        metadata = {**metadata, "classes": json.dumps(np.asarray(classes).tolist(), default=str)}
    ending, output_names = None, _numbered("output", len(model.graph.outputs))
    if activation:
        ending, output_names = _traced(activation, model.output_shape)

    def checked(graph: Graph, probes: Probes | None = None) -> tuple[bytes, float]:
        content = _content(
            model, graph, preprocessing, ending, output_names, dict(metadata), probes, pools_by_peak
        )
        resized = [model.resized(shapes) for shapes in probes.tried] if probes else []
        return content, require_agreement(content, model, preprocessing, resized, ending=ending)

    def best_form() -> tuple[bytes, float]:
        """Open axes if each layer has a form that is right at every size, and at worst bare primitives."""
        if not preprocessing and (probes := find_probes(model.network)):
            with suppress(StriateError):
                return checked(open_graph(model.network, probes.traced), probes)
        with suppress(StriateError):
            if graph := idiomatic_graph(model.network):
                return checked(graph)
        return checked(model.graph)

    content, difference = best_form()
    save(content, path)
    return difference


def _probabilities(logits: Node) -> dict[str, Node]:
    return {"probabilities": softmax(logits)}


def _traced(activation: Activation, shape: Shape) -> tuple[Model, list[str]]:
    """The activation as a model of its own, and the names of its outputs."""
    named: dict[str, Node] = {}

    def forward(outputs: Node) -> Any:
        named.update(activation(outputs))
        return tuple(named.values())

    return Model(forward, shape), list(named)


def _content(
    model: Model,
    graph: Graph,
    preprocessing: Preprocessing | None,
    ending: Model | None,
    output_names: list[str],
    metadata: dict[str, str],
    probes: Probes | None,
    pools_by_peak: bool,
) -> bytes:
    emit, cut = Writer(), None
    names = _numbered("samples", len(graph.inputs))
    inputs = [_declared(name, x.dtype, x.shape) for name, x in zip(names, graph.inputs, strict=True)]
    if probes is not None:
        _open_inputs(inputs, probes)
        metadata[INPUT_SHAPES] = json.dumps(model.input_shapes)
    if preprocessing:
        *space, channels = preprocessing.shape
        axes: list[str | int] = ["batch", *(fixed_space(preprocessing) or AXES[len(space)]), channels]
        inputs = [declaration("samples", input_dtype(preprocessing), axes)]
        cut = write_windows(emit, preprocessing, "samples") if preprocessing.is_sound else None
        names = [write_preprocessing(emit, preprocessing, cut.windows if cut else "samples")]
        metadata["preprocessing"] = json.dumps(preprocessing.to_json())
    results = write_graph(emit, graph, names)
    if cut:
        pairs = zip(results, model.output_shapes, strict=True)
        results = [write_pooling(emit, cut, result, shape, by_peak=pools_by_peak) for result, shape in pairs]
    if ending:
        graph = ending.graph
        if probes is not None:
            graph = open_graph(ending.network, (model.resized(probes.traced).output_shape,))
        results = write_graph(emit, graph, [emit.name(results[0])])
    outputs = []
    for name, result, y in zip(output_names, results, graph.outputs, strict=True):
        emit.name_output(result, name)
        outputs.append(_declared(name, y.dtype, y.shape))
    if probes is not None:
        _open_outputs(outputs, model, ending, probes)
    return emit.serialized(inputs, outputs, metadata)


def _open_inputs(inputs: list[onnx.ValueInfoProto], probes: Probes) -> None:
    """Equal names would promise equal lengths, so each input has its own."""
    for number, (declared, axes) in enumerate(zip(inputs, probes.open_axes, strict=True)):
        dimensions = declared.type.tensor_type.shape.dim
        words = AXES.get(len(dimensions) - 2, AXES[1] * len(dimensions))
        for axis, (order, _) in axes.items():
            dimensions[axis].dim_param = f"{words[order]}_{number}" if number else words[order]


def _open_outputs(
    outputs: list[onnx.ValueInfoProto], model: Model, ending: Model | None, probes: Probes
) -> None:
    models = [model, *(model.resized(shapes) for shapes in (probes.traced, *probes.tried))]
    graphs = [(ending.resized(x.output_shape) if ending else x).graph for x in models]
    for number, declared in enumerate(outputs):
        for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
            if len({graph.outputs[number].shape[axis] for graph in graphs}) > 1:
                dimension.dim_param = f"{declared.name}_axis_{axis}"


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{number}" for number in range(count)]


def _declared(name: str, dtype: str, shape: Shape) -> onnx.ValueInfoProto:
    axes = [describe_length(length) if is_open(length) else length for length in shape]
    return declaration(name, dtype, axes)
