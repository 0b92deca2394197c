"""ONNX Runtime and OpenVINO, each given an export for one fixed shape, in float32 unless it is quantised."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace

import onnxruntime
import openvino
import torch
from onnxruntime.quantization import QuantType, quantize_static

from striate.graph import Array


def export(module: torch.nn.Module, x: torch.Tensor) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the older exporter is deprecated, but takes no time
        torch.onnx.export(module.eval(), (x,), file, input_names=["x"], dynamo=False)
    return file.getvalue()


def quantized(network: bytes, batches: Iterable[Array]) -> bytes:
    """In int8, with a scale for each filter, and the activations' ranges calibrated on these batches."""
    feeds = ({"x": x} for x in batches)
    calibration = SimpleNamespace(get_next=lambda: next(feeds, None))
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(network)
        quantize_static(source, result, calibration, per_channel=True, activation_type=QuantType.QUInt8)
        return result.read_bytes()


def onnx_runtime(network: bytes, x: Array, threads: int) -> Callable[[], Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def open_vino(network: bytes, x: Array, threads: int) -> Callable[[], Array]:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # it chooses bfloat16 where the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(network), "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    output = request.get_output_tensor()

    def run() -> Array:
        request.infer(share_outputs=True)
        return output.data

    return run


RUNTIMES = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino}
