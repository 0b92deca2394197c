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
    """The network in an ONNX file, as a Model that takes and returns arrays as the file declares.

    Where the file leaves axes open, the model takes any size that its operators allow, and `input_shape`
    sets its own: one sample's shape in the file's layout, or a list of them for several inputs.
    `weights` names further stored tensors that should train, with wildcards: ["*.pos_embed"].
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
    """Write the model in evaluation mode, as one ONNX file.

    The batch axis is open, and so are the axes of space along which the model takes other sizes.
    With `preprocessing`, the file takes raw samples of any size. With `classes`, it returns probabilities and
    carries the names. For any other ending, `activation` turns the model's output into the file's, by name.
    A long sound answers as the mean of its windows, or with `pools_by_peak` as the one with the top output.
    Nothing is written unless ONNX Runtime agrees with the model; the largest difference is returned.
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
