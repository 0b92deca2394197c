"""Settles the shapes of a file's inputs."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from striate.errors import StriateError
from striate.graph import Shape
from striate.interop.onnx_files import INPUT_SHAPES
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.file import Declaration, OnnxFile
from striate.nn.sizes import InputShape, Shapes, sample_shapes
from striate.text import counted

# For axes that are open, where nothing gives a size. Most networks can halve these as often as they need.
_USUAL_LENGTH, _USUAL_LENGTH_OF_VOLUMES = 256, 64


def has_open_space(file: OnnxFile) -> bool:
    return any(x.shape is None or None in x.shape[1:] for x in file.inputs)


def declared_batch(file: OnnxFile) -> int | None:
    """None if it is open. Inputs whose first axes differ have no batch, and keep their shapes."""
    return next((x.shape[0] for x in file.inputs if x.shape and x.shape[0]), None)


def given_shapes(file: OnnxFile, input_shape: InputShape | None) -> Shapes | None:
    """One sample's for each input: the caller's, or else those of the model that Striate exported."""
    if input_shape is None:
        with suppress(KeyError, ValueError, RecursionError):
            return sample_shapes(json.loads(file.metadata[INPUT_SHAPES]))
        return None
    return sample_shapes(input_shape)


def settled_shapes(file: OnnxFile, given: Shapes | None) -> Shapes:
    if not file.inputs:
        raise StriateError("it has no input")
    if given is not None and len(given) != len(file.inputs):
        raise StriateError(
            f"it has {counted(len(file.inputs), 'input')}, so input_shape needs as many shapes"
        )
    return tuple(map(_settled, file.inputs, given or [None] * len(file.inputs)))


def describe_sample(declared: Declaration) -> str:
    return "(?)" if declared.shape is None else str(declared.shape[1:]).replace("None", "?")


def _settled(declared: Declaration, sample: Sequence[int] | None) -> Shape:
    if declared.shape is None and sample is None:
        raise StriateError(f"it does not say what shape {declared.name!r} has; settle it with input_shape=")
    shape = declared.shape if declared.shape is not None else (None,) * (1 + len(sample or ()))
    if not shape:
        raise StriateError("its input is a single number, with no batch axis")
    if sample is None:
        usual = _USUAL_LENGTH_OF_VOLUMES if shape[1:].count(None) > 2 else _USUAL_LENGTH
        sample = [length or usual for length in shape[1:]]
    fits = len(sample) == len(shape) - 1 and all(
        a in (None, b) for a, b in zip(shape[1:], sample, strict=True)
    )
    if not fits:
        raise StriateError(
            f"its samples have the shape {describe_sample(declared)}, not input_shape={tuple(sample)}"
        )
    limits.check_count(math.prod(sample) * (shape[0] or 1), limits.TENSOR_NUMBERS, "numbers in its input")
    return tuple(sample)
