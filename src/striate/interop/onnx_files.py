"""Reading and writing ONNX. Its libraries are an extra, and load only when one of these is called."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from striate.data import Preprocessing
from striate.errors import StriateError
from striate.graph import Node
from striate.nn import Model
from striate.nn.sizes import InputShape
from striate.nn.tensor_file import FilePath

INPUT_SHAPES = "input_shapes"  # the metadata in which a file with open axes gives its model's own size
PARAMETER, CONSTANT = "parameter", "constant"  # the doc strings that say which stored tensors train


def from_onnx(path: FilePath, *, input_shape: InputShape | None = None, weights: Sequence[str] = ()) -> Model:
    """Read an ONNX file as a `Model`, which takes and returns arrays in the layout that the file declares.

    Where the file has dynamic axes, the model takes any size that its operators allow.

    Args:
        input_shape: Sets the model's own size along dynamic axes. It is one sample's shape in the file's
            layout, or a list of shapes for several inputs.
        weights: The names of further stored tensors that should be trainable, with wildcards, as in
            `["*.pos_embed"]`.
    """
    _require("onnx")
    from striate.interop.onnx_import import read

    try:
        return read(Path(path), input_shape, [weights] if isinstance(weights, str) else weights)
    except StriateError as error:
        raise StriateError(f"cannot load {path}: {error}") from error


def to_onnx(
    model: Model,
    path: FilePath,
    *,
    preprocessing: Preprocessing | None = None,
    classes: Sequence[Any] | None = None,
    activation: Callable[[Node], Mapping[str, Node]] | None = None,
    metadata: Mapping[str, str] | None = None,
    pools_by_peak: bool = False,
) -> float:
    """Write a model, in evaluation mode, as one ONNX file.

    The batch axis is dynamic, and so are the spatial axes along which the model takes other sizes. Nothing is
    written unless ONNX Runtime agrees with the model. Returns the largest difference between the two.

    Args:
        preprocessing: Goes into the file, which then takes raw samples of any size.
        classes: The class names. With them, the file returns probabilities and carries the names.
        activation: For any other ending, a function from the model's traced output to the file's outputs, by
            name.
        metadata: Text to store in the file, by key.
        pools_by_peak: Whether a long sound is answered by its window with the highest output, and not by the
            mean of its windows.
    """
    require_exporting()
    from striate.interop.onnx_export import write

    return write(model, Path(path), preprocessing, classes, activation, metadata or {}, pools_by_peak)


def require_exporting() -> None:
    _require("onnx", "onnxruntime")


def _require(*packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise StriateError(
            f'this needs {" and ".join(missing)}; in Striate\'s source folder, run pip install ".[onnx]"'
        )
