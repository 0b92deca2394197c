"""ONNX's operators as nodes, so that a graph can hold them while it is being rewritten."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import numpy_helper

from striate.graph import FLOAT, INT, Node, Op, Shape
from striate.nn.transposes import channels_first, channels_last


@dataclass(frozen=True, eq=False)
class OnnxOperator(Op):
    """With no `kind`, it stands for an optional input that is left out."""

    kind: str
    attributes: dict[str, Any]
    shape: Shape
    dtype: str = FLOAT

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        return self.shape, self.dtype


def like(result: Node, kind: str, *operands: Node, **attributes: Any) -> Node:
    """An operator that takes the place of `result`."""
    return OnnxOperator(kind, attributes, result.plain_shape, result.dtype)(*operands)


def with_channels_first(result: Node, kind: str, x: Node, *others: Node, **attributes: Any) -> Node:
    """The same, for an operator that has a layout."""
    return channels_last(like(channels_first(result), kind, channels_first(x), *others, **attributes))


def constant(values: Any, dtype: str = INT) -> Node:
    """An option that ONNX takes as an input. Unlike a primitive constant, it keeps any dtype."""
    array = np.array(values, dtype)
    return OnnxOperator("Constant", {"value": numpy_helper.from_array(array)}, array.shape, dtype)()
