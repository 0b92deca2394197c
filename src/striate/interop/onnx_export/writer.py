"""Collects ONNX nodes and constants, and names their results."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from striate.errors import StriateError
from striate.files import replacing
from striate.graph import Array

_OPSET = 19  # the first with antialiased resizing, dilated average pooling and circular padding
_OPSET_FOR_SAMPLING = 20  # the first whose GridSample takes volumes
_IR_VERSION = 9
DOUBLE = "float64"  # as Python's floats are, so that a file rounds a length the same way
AXES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}  # names of spatial axes

Operand: TypeAlias = str | Array | list[int]  # a tensor's name, or a constant


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.opset = _OPSET
        self._numbers = count()
        self._described: dict[int, tuple[Array, str]] = {}  # by the id of the array, which it keeps alive
        self._names: dict[int, str] = {}  # of those, so that a weight that is used twice is stored once

    def __call__(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Append an operator, and return the name of its result."""
        if not kind:
            return ""
        name = self.new_name(kind)
        outputs = [f"{name}_values", name] if kind == "TopK" else [name]  # only its positions are used
        self.nodes.append(helper.make_node(kind, list(map(self.name, operands)), outputs, name, **attributes))
        if kind == "GridSample":
            self.opset = _OPSET_FOR_SAMPLING
        return name

    def new_name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def describe(self, array: Array, role: str) -> None:
        """Set the doc string that this array will have, if it is stored."""
        self._described[id(array)] = array, role

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if id(operand) in self._names:
            return self._names[id(operand)]
        array = np.array(operand, np.int64) if isinstance(operand, list) else operand
        tensor = numpy_helper.from_array(array, f"constant_{len(self.constants)}")
        if id(operand) in self._described:
            _, tensor.doc_string = self._described[id(operand)]
            self._names[id(operand)] = tensor.name
        self.constants.append(tensor)
        return tensor.name

    def name_output(self, result: Operand, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [self.name(result)], [name]))

    def cast(self, x: Operand, dtype: str) -> str:
        return self("Cast", x, to=element_type(dtype))

    def serialized(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto], metadata: dict[str, str]
    ) -> bytes:
        """The content of a file of all that has been written."""
        proto = helper.make_model(
            helper.make_graph(self.nodes, "network", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=_IR_VERSION,
            producer_name="striate",
        )
        helper.set_model_props(proto, metadata)
        return proto.SerializeToString()


def save(content: bytes, path: Path) -> None:
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise StriateError(f"cannot write {path}: {error.strerror}") from error


def declaration(name: str, dtype: str, axes: Sequence[str | int | None]) -> onnx.ValueInfoProto:
    """That of an input or an output. An axis is a length, a name for a dynamic one, or None if unknown."""
    return helper.make_tensor_value_info(name, element_type(dtype), axes)


def flat_pads(widths: Sequence[Sequence[Any]]) -> list[Any]:
    """(before, after) pairs in ONNX's order: each axis's first, and then each axis's second."""
    return [pair[side] for side in (0, 1) for pair in widths]


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
