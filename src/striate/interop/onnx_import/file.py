"""Reads an ONNX file's bytes into arrays and plain records, and refuses what is out of bounds."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from striate.errors import StriateError
from striate.graph import Array, as_array
from striate.graph.leaves import canonical_dtype
from striate.interop.onnx_files import CONSTANT, PARAMETER
from striate.interop.onnx_import import limits
from striate.text import excerpt

_STANDARD_DOMAINS = ("", "ai.onnx")
LAST_OPSET = 27  # a later one may give an operator another meaning
_PYTORCH_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"  # PARAMETER, BUFFER or CONSTANT_TENSOR


@dataclass(frozen=True)
class Operator:
    kind: str
    name: str  # unique in the file
    inputs: list[str]  # an empty name is an optional input that was left out
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Declaration:
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None  # None stands for whatever the file leaves open


class OnnxFile:
    def __init__(self, path: Path) -> None:
        model = _parse(path)
        graph = model.graph
        limits.check_count(len(graph.node), limits.OPERATORS, "operators")
        self._folder, self.stored_numbers = path.parent, 0
        self.opset = max((x.version for x in model.opset_import if x.domain in _STANDARD_DOMAINS), default=1)
        if self.opset > LAST_OPSET:
            raise StriateError(
                f"it uses opset {self.opset}, and Striate knows those up to {LAST_OPSET}; "
                "export it with an earlier one"
            )
        self.is_parameter = _stated_roles(graph)  # by name, for the stored tensors of which the file says
        self.constants = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        self.inputs = [_declaration(x) for x in graph.input if x.name not in self.constants]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.outputs = [x.name for x in graph.output]
        self.operators: list[Operator] = []
        names: set[str] = set()
        for number, node in enumerate(graph.node):
            kind = node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
            name = excerpt(node.name).strip("/") or f"{excerpt(kind)}_{number}"
            while name in names:
                name += f"_{number}"
            names.add(name)
            attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
            self.operators.append(Operator(excerpt(kind), name, [*node.input], [*node.output], attributes))

    def _array(self, tensor: TensorProto) -> Array:
        limits.check_tensor(tensor.dims)
        self.stored_numbers += math.prod(tensor.dims)
        limits.check_count(self.stored_numbers, limits.STORED_NUMBERS, "stored numbers")
        dtype_of(tensor.data_type)
        try:  # onnx opens external data only if it is a plain file within the folder, and no link
            return as_array(numpy_helper.to_array(tensor, str(self._folder)))
        except (onnx.checker.ValidationError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise StriateError(f"cannot read the tensor {tensor.name!r}: {excerpt(error)}") from error

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.ref_attr_name:
            raise StriateError(f"the attribute {attribute.name!r} refers to a function that is not there")
        if attribute.type == AttributeProto.TENSOR:
            return self._array(attribute.t)
        if attribute.type == AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        return helper.get_attribute_value(attribute)


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise StriateError("No such file")
    limits.check_count(path.stat().st_size, limits.FILE_BYTES, "bytes")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise StriateError("it is not an ONNX file, or it is cut off") from error
    if not model.graph.output or not model.opset_import:
        raise StriateError("it is not an ONNX model, or it is cut off")
    return model


def _stated_roles(graph: onnx.GraphProto) -> dict[str, bool]:
    """Striate says which tensors are parameters, and so does PyTorch's exporter with dynamo=True."""
    ours = [tensor for tensor in graph.initializer if tensor.doc_string in (PARAMETER, CONSTANT)]
    roles = {tensor.name: tensor.doc_string == PARAMETER for tensor in ours}
    for value in (*graph.input, *graph.value_info):
        for entry in value.metadata_props:
            if entry.key == _PYTORCH_KIND and entry.value != "USER_INPUT":
                roles[value.name] = entry.value == "PARAMETER"
    return roles


def _declaration(value: onnx.ValueInfoProto) -> Declaration:
    tensor = value.type.tensor_type
    lengths = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    return Declaration(value.name, dtype_of(tensor.elem_type), lengths if tensor.HasField("shape") else None)


def dtype_of(element_type: int) -> str:
    """The dtype in which Striate computes with one of ONNX's types."""
    known = element_type in helper.get_all_tensor_dtypes()
    if not known or helper.tensor_dtype_to_np_dtype(element_type).kind not in "biuf":
        name = TensorProto.DataType.Name(element_type) if known else element_type
        raise StriateError(f"tensors of type {name} are not supported")
    return canonical_dtype(helper.tensor_dtype_to_np_dtype(element_type))
