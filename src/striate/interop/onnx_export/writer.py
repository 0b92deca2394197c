"""Collects ONNX nodes and constants, and names their results."""

from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from striate.graph import Array

OPSET = 19  # the first with antialiased resizing, dilated average pooling and circular padding
IR_VERSION = 9

Operand: TypeAlias = str | Array | list[int]  # a tensor's name, or a constant


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Append an operator, and return the name of its result."""
        if not kind:
            return ""
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, list(map(self.name, operands)), [name], name, **attributes))
        return name

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.array(operand, np.int64) if isinstance(operand, list) else operand
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, x: Operand, dtype: str) -> str:
        return self("Cast", x, to=element_type(dtype))


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
