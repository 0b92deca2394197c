"""Collects ONNX nodes and constants, and names their results."""

from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from striate.graph import Array

_OPSET = 19  # the first with antialiased resizing, dilated average pooling and circular padding
_OPSET_FOR_SAMPLING = 20  # the first whose GridSample takes volumes
IR_VERSION = 9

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

    def cast(self, x: Operand, dtype: str) -> str:
        return self("Cast", x, to=element_type(dtype))


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
