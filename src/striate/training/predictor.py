"""A model with its preprocessing and class names: what a model file holds, and all that prediction needs."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate import data, nn
from striate.cpu import thread_count
from striate.errors import StriateError
from striate.graph import Array
from striate.program import cluster
from striate.training.metrics import Scores, log_softmax
from striate.training.progress import Advance

VERSION = 1
_LARGE_SAMPLE = 2**14  # values; such samples run 16 at a time, and smaller ones 64


@dataclass(frozen=True, eq=False)
class Predictor:
    model: nn.Model
    preprocessing: data.Preprocessing
    classes: Array

    def load(
        self, samples: data.Samples, *, skip: bool = False, progress: Advance | None = None
    ) -> data.Loaded:
        return data.load(samples, self.preprocessing, skip=skip, threads=thread_count(), progress=progress)

    def log_probabilities(self, samples: Array) -> Array:
        """For loaded samples, which are resized but not yet scaled."""
        return log_softmax(outputs(self.model, self.preprocessing, samples))

    def scores(self, truth: Array, log_probabilities: Array) -> Scores:
        return Scores.of(self.class_list, truth, log_probabilities.argmax(-1))

    @property
    def class_list(self) -> list[Any]:
        """The classes as JSON can hold them."""
        plain = self.classes if self.classes.dtype.kind in "biufO" else self.classes.astype(str)
        return [name.item() if isinstance(name, np.generic) else name for name in plain.tolist()]

    def save(self, path: str | Path) -> None:
        dtype = self.classes.dtype
        description = {
            "version": VERSION,
            "preprocessing": self.preprocessing.to_json(),
            "classes": self.class_list,
            "class_dtype": dtype.kind if dtype.kind in "OSUT" else dtype.name,
        }
        self.model.save(path, metadata={"classifier": description})


def open_model(source: str | Path, size: Any = None) -> Predictor | nn.Model:
    """One of our own files, which may hold a bare `Model`, or pretrained weights by hub name or folder."""
    if Path(source, "model.safetensors").is_file() and not Path(source, "config.json").exists():
        source = Path(source, "model.safetensors")  # a run folder
    if Path(source).is_file():
        return _from_file(source)
    from striate import interop

    if not Path(source).exists() and not interop.is_pretrained(os.fspath(source)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    loaded = interop.load_pretrained(source, input_size=size)
    return Predictor(loaded.model, loaded.preprocessing, np.array(loaded.classes))


def _from_file(path: str | Path) -> Predictor | nn.Model:
    model, metadata = nn.Model.load_with_metadata(path)
    if not isinstance(metadata, dict) or "classifier" not in metadata:
        return model
    try:
        described = metadata["classifier"]
        if described["version"] > VERSION:
            raise ValueError("a later release wrote it; upgrade Striate")
        dtype = np.dtype(described["class_dtype"])
        if dtype.kind == "V" or dtype.itemsize > 16:
            raise ValueError(f"classes cannot be of type {dtype}")
        classes = np.array(described["classes"], dtype)
        preprocessing = data.Preprocessing.from_json(described["preprocessing"])
        if (preprocessing.shape, classes.shape) != (
            model.input_shape,
            model.output_shape,
        ) or classes.ndim != 1:
            raise ValueError("its preprocessing or classes do not fit its network")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise StriateError(f"cannot read the classifier in {path}: {error}") from None
    return Predictor(model, preprocessing, classes)


def outputs(
    model: nn.Model,
    preprocessing: data.Preprocessing | None,
    samples: Array,
    advance: Advance | None = None,
    *,
    shared_rows: Array | None = None,
) -> Array:
    """The model's output for each sample. Each batch size costs a compile, so only two are ever used.

    With `shared_rows`, only those are run, and the ranks of an MPI job divide them: every rank must call.
    """
    rows = np.arange(len(samples)) if shared_rows is None else cluster.share(shared_rows)
    size = 1 if len(samples) == 1 else 16 if np.prod(model.input_shape) > _LARGE_SAMPLE else 64
    results = np.empty((len(rows), *model.output_shape), np.float32)
    for start in range(0, len(rows), size):
        chosen = rows[start : start + size]
        batch = samples[np.resize(chosen, size)]
        inputs = preprocessing.scale(batch) if preprocessing else batch
        results[start : start + size] = model(inputs)[: len(chosen)]
        if advance:
            advance(start + len(chosen), len(rows))
    is_whole = shared_rows is None or len(shared_rows) < cluster.size()
    return results if is_whole else np.concatenate(cluster.gather(results))
