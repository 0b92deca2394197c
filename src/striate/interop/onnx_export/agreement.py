"""Runs an export in ONNX Runtime, beside the model that it came from."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from striate.data import Preprocessing
from striate.data.resizing import fit_block
from striate.data.units import convert
from striate.errors import StriateError
from striate.graph import FLOAT, Array, Broadcast, Graph, Node, as_node, bind
from striate.interop.onnx_export.preprocessing import covered_space, fixed_space
from striate.nn import Model
from striate.ops import Draw, Print

_TOLERANCE = 1e-3
_RESIZED_TOLERANCE = 0.02  # a resampled pixel may round the other way
# For the comparison, each uniform draw is a half, on both sides. Box and Muller make this normal one of it.
_FIXED_DRAWS = {"RandomUniformLike": 0.5, "RandomNormalLike": -math.sqrt(2 * math.log(2))}


class _Trial(NamedTuple):
    model: Model
    raw: list[Array]  # for the file
    prepared: list[Array]  # for the model
    tolerance: float = _TOLERANCE


def require_agreement(
    content: bytes,
    model: Model,
    preprocessing: Preprocessing | None,
    resized: Sequence[Model],
    *,
    ending: Model | None,
) -> float:
    """The largest difference between the two. It is relative for outputs above 1.

    `resized` holds the model at other sizes that the file must take.
    `ending` is the final activation, which the file applies to the model's output.
    """
    trials = [*_trials(model, preprocessing), *(_random_trial(other, 1) for other in resized)]
    answers = answers_of(_file_without_randomness(content, model), [trial.raw for trial in trials])
    differences, unit = [], _unit(ending) if ending else 1
    for trial, theirs in zip(trials, answers, strict=True):
        ours = _without_randomness(trial.model)(*trial.prepared)
        outputs = _as_tuple(ending(ours) if ending else ours)
        differences.append(max(_difference(a, b, unit) for a, b in zip(outputs, theirs, strict=True)))
        if not differences[-1] <= trial.tolerance:
            raise StriateError(
                f"the export differs from the model by {differences[-1]:.2g} in ONNX Runtime, "
                "so nothing was written"
            )
    return max(differences)


def answers_of(content: bytes, calls: Sequence[Sequence[Array]]) -> list[Any]:
    """The file's outputs for each list of inputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # fatal errors only: a failure is raised, and need not be printed as well
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        names = [declared.name for declared in session.get_inputs()]
        return [session.run(None, dict(zip(names, inputs, strict=True))) for inputs in calls]
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise StriateError(f"ONNX Runtime cannot run the export, so nothing was written: {error}") from error


def _without_randomness(model: Model) -> Model:
    """The model with constants for its random numbers, and without its printing."""

    def fixed(node: Node) -> Node:
        match node.op:
            case Draw("uniform", shape):
                return Broadcast(shape)(as_node(_FIXED_DRAWS["RandomUniformLike"]))
            case Draw("permutation", (count,)):
                return as_node(np.arange(count))
            case Print():
                return node.inputs[0]
        return node

    if not any(isinstance(node.op, Draw | Print) for node in model.graph.nodes):
        return model
    return Model.from_graph(Graph(model.graph.inputs, model.graph.outputs).rewritten(fixed))


def _file_without_randomness(content: bytes, model: Model) -> bytes:
    """Each random operator reads zeros of its shape, so adding a constant to those takes its place."""
    if not any(isinstance(node.op, Draw) for node in model.graph.nodes):
        return content
    proto = onnx.load_model_from_string(content)
    for kind, value in _FIXED_DRAWS.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.array(value, FLOAT), kind))
    for node in proto.graph.node:
        if node.op_type in _FIXED_DRAWS:
            node.CopyFrom(helper.make_node("Add", [*node.input, node.op_type], node.output))
    return proto.SerializeToString()


def _random_trial(model: Model, count: int) -> _Trial:
    random = np.random.default_rng(count)
    shapes = [(tuple(bind(n, count) for n in x.shape), x.dtype) for x in model.graph.inputs]
    arrays = [random.random(shape).astype(dtype) for shape, dtype in shapes]
    return _Trial(model, arrays, arrays)


def _trials(model: Model, preprocessing: Preprocessing | None) -> Iterator[_Trial]:
    """Four samples and then one, so that a batch axis that is stuck shows."""
    random = np.random.default_rng(0)
    if preprocessing is None:
        yield from (_random_trial(model, count) for count in (4, 1))
        return
    exact = covered_space(preprocessing)  # a size that needs no resampling, and next one that does
    oblong = [length + length * (axis + 1) // 5 + 1 for axis, length in enumerate(exact)]
    if preprocessing.fills_out:
        oblong = [exact[0] // 3 + 1]
    fixed = fixed_space(preprocessing)
    for count, space in (4, fixed or exact), (1, fixed or oblong):
        tolerance = _TOLERANCE if space == exact else _RESIZED_TOLERANCE
        noise = random.standard_normal((count, *space, preprocessing.shape[-1]), np.float32)
        raw = convert(
            noise * np.array(preprocessing.std, np.float32) + preprocessing.offset, 1, preprocessing.units
        )
        given = raw + np.array(preprocessing.origin) if preprocessing.origin else raw
        yield _Trial(model, [given], [preprocessing.scale(fit_block(raw, preprocessing))], tolerance)


def _unit(ending: Model) -> float:
    """An ending that scales outputs to the user's units scales their errors as much."""
    zeros = np.zeros((1, *ending.input_shape), np.float32)
    pairs = zip(_as_tuple(ending(zeros + 1)), _as_tuple(ending(zeros)), strict=True)
    return max(1.0, *(float(abs(np.subtract(a, b, dtype=float)).max()) for a, b in pairs))


def _as_tuple(outputs: Any) -> tuple[Array, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _difference(ours: Any, theirs: Array, unit: float) -> float:
    finite = np.isfinite(ours)
    if ours.size and not finite.any():
        raise StriateError("the model gives no finite output, so its export cannot be checked")
    if ours.shape != theirs.shape or not np.array_equal(finite, np.isfinite(theirs)):
        return np.inf
    ours, theirs = ours[finite].astype(float), theirs[finite].astype(float)
    return float(abs(ours - theirs).max(initial=0) / abs(ours).max(initial=unit))
