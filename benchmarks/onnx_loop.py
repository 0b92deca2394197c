"""What a user would write around an exported model: decode each input, and run it in ONNX Runtime.

    python -m benchmarks.onnx_loop MODEL.onnx INPUT

It imports nothing of Striate's, and only the libraries that its input needs. It checks nothing, and writes
no masks.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

THREADS = int(os.environ.get("OMP_NUM_THREADS", 2))
BATCH_SIZE = 64
MOST_PIXELS_TO_BATCH = 64 * 64  # larger pictures have sizes of their own, and gain nothing from a batch


def open_session(path: str | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def read_table(path: Path, length: int) -> np.ndarray:
    """A log has a clock first and a label last, and its windows overlap by half."""
    with path.open() as file:
        headings = file.readline().split(",")
    if headings[0] != "time":
        return np.loadtxt(path, np.float32, delimiter=",", skiprows=1, ndmin=2)[:, :length, None]
    rows = np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=range(1, len(headings) - 1))
    return np.lib.stride_tricks.sliding_window_view(rows, length, axis=0)[:: length // 2].swapaxes(1, 2)


def read(path: Path, session: onnxruntime.InferenceSession) -> np.ndarray:
    """The file's samples, as the export takes them."""
    if path.suffix == ".npy":
        return np.load(path)
    if path.suffix == ".csv":
        return read_table(path, session.get_inputs()[0].shape[1])
    if path.suffix in (".wav", ".flac"):
        import json

        import soundfile
        import soxr

        wanted = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])["rate"]
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        return soxr.resample(samples, rate, wanted)[None]
    from PIL import Image

    return np.asarray(Image.open(path).convert("RGB"))[None]


def batches(source: Path, session: onnxruntime.InferenceSession) -> Iterator[np.ndarray]:
    small = []
    for path in sorted(source.iterdir()) if source.is_dir() else [source]:
        samples = read(path, session)
        if samples.ndim == 4 and samples[..., 0].size <= MOST_PIXELS_TO_BATCH:
            small += list(samples)
        else:
            yield from _in_batches(samples)
    yield from _in_batches(np.array(small))


def _in_batches(samples: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(samples), BATCH_SIZE):
        yield np.ascontiguousarray(samples[start : start + BATCH_SIZE])


def run(session: onnxruntime.InferenceSession, batch: np.ndarray) -> np.ndarray:
    """The first output."""
    return session.run([session.get_outputs()[0].name], {"samples": batch})[0]


def predict(session: onnxruntime.InferenceSession, source: Path) -> list[np.ndarray]:
    return [run(session, batch) for batch in batches(source, session)]


if __name__ == "__main__":
    model, source = sys.argv[1:]
    for answers in predict(open_session(model), Path(source)):
        print(answers.shape)
