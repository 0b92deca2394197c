"""Decides which of a file's tensors are weights. ONNX stores them just as it stores any other constant.

What the caller or the file states comes first. After that, a stored tensor is a weight only where a layer
has one: as its operand, or as the bias or the scale that an exporter wrote as an operator of its own.
"""

from collections.abc import Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase

from striate.errors import StriateError
from striate.graph import FLOAT, Array
from striate.interop.onnx_import.file import OnnxFile, Operator

_NORMS = (
    "BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization",
    "RMSNormalization",
)  # fmt: skip
# Their rules make variables of all their operands but the first, in Striate's layout.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", *_NORMS)
# These give a stored tensor in another arrangement, which is then stored in its place.
_REARRANGING = ("Cast", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_ROLES = {"Add": "bias", "Mul": "scale"}


class _Origin(Enum):
    PARAMETER = auto()
    UNSTATED = auto()
    CONSTANT = auto()


class Weights:
    def __init__(self, file: OnnxFile, operators: Sequence[Operator], patterns: Sequence[str]) -> None:
        """`patterns` name the stored tensors that the caller knows to be weights."""
        self._makers = {name: operator for operator in operators for name in operator.outputs}
        self._file_states_some = bool(file.is_parameter)
        self._origins = {name: _stated(file, name) for name in file.constants}
        # Some converters store everything in Constant operators, weights included.
        has_initializers = any(array.dtype == FLOAT for array in file.constants.values())
        for operator in operators:
            if operator.kind == "Constant":
                origin = _Origin.CONSTANT if has_initializers or file.is_parameter else _Origin.UNSTATED
                self._origins.update(dict.fromkeys(operator.outputs, origin))
        for pattern in patterns:
            if not (names := [name for name in self._origins if fnmatchcase(str(name), pattern)]):
                raise StriateError(f"it stores no tensor whose name matches {pattern!r}")
            self._origins.update(dict.fromkeys(names, _Origin.PARAMETER))
        for operator in operators:
            if self._is_static(operator):
                self._origins.update(dict.fromkeys(operator.outputs, self._inherited(operator)))

    def _is_static(self, operator: Operator) -> bool:
        """Whether all that it reads is stored, or is computed from what is stored."""
        return any(operator.inputs) and all(name in self._origins for name in operator.inputs if name)

    def _inherited(self, operator: Operator) -> _Origin:
        if operator.kind in _REARRANGING:
            return self._origins.get(operator.inputs[0], _Origin.CONSTANT)
        return _Origin.CONSTANT

    def is_constant(self, operator: Operator, name: str) -> bool:
        """Whether this operand stays as it is, although it stands where a layer has a weight."""
        origin = self._origins.get(name, _Origin.CONSTANT)
        if operator.kind in _NORMS and self._file_states_some:  # no exporter folds a norm's own parameters
            return origin is not _Origin.PARAMETER
        return origin is _Origin.CONSTANT

    def role(self, operator: Operator, position: int, array: Array) -> str | None:
        """What kind of weight an operand is. None for a constant, and for one that a layer's rule sees to."""
        is_left_to_rule = operator.kind in _LAYERS and position > 0
        is_rearranged = operator.kind in _REARRANGING and self._is_static(operator)
        if array.dtype != FLOAT or is_left_to_rule or is_rearranged:
            return None
        origin = self._origins.get(operator.inputs[position])
        if origin is _Origin.PARAMETER:
            return _ROLES.get(operator.kind, "weight")
        if origin is _Origin.UNSTATED and _is_vector(array) and self._completes_layer(operator, position):
            return _ROLES[operator.kind]
        return None

    def _completes_layer(self, operator: Operator, position: int) -> bool:
        if operator.kind not in _ROLES or len(operator.inputs) != 2:
            return False
        other = operator.inputs[1 - position]
        if operator.kind == "Mul":
            return self._is_bare_norm(other)
        maker = self._maker(other)
        if maker is None:
            return False
        if maker.kind == "Mul":
            return any(map(self._is_bare_norm, maker.inputs))
        is_product = maker.kind in ("Conv", "ConvTranspose", "Gemm", "MatMul")
        _, *operands = filter(None, maker.inputs)
        return is_product and len(operands) == 1 and not self.is_constant(maker, operands[0])

    def _is_bare_norm(self, name: str) -> bool:
        """Group norm, which exporters write as an instance norm between reshapes, or a norm spelled out."""
        maker = self._maker(name)
        if maker is None:
            return False
        if maker.kind == "InstanceNormalization":
            return self._makers[name].kind == "Reshape"
        divisor = self._maker(maker.inputs[-1]) if maker.kind == "Div" else None
        return divisor is not None and divisor.kind == "Sqrt" and divisor.inputs[0] not in self._origins

    def _maker(self, name: str) -> Operator | None:
        """The operator that computed a tensor, before a reshape or a transpose."""
        maker = self._makers.get(name)
        if maker is not None and maker.kind in ("Reshape", "Transpose"):
            return self._makers.get(maker.inputs[0])
        return maker


def _stated(file: OnnxFile, name: str) -> _Origin:
    if name in file.is_parameter:
        return _Origin.PARAMETER if file.is_parameter[name] else _Origin.CONSTANT
    # PyTorch's older exporter says nothing, but keeps the names that a module gave its parameters.
    last = str(name).rpartition(".")[-1]  # protobuf gives bytes for a name that is not UTF-8
    if last == "weight" or (last in ("bias", "gamma") and _is_vector(file.constants[name])):
        return _Origin.PARAMETER
    return _Origin.UNSTATED


def _is_vector(array: Array) -> bool:
    return array.size in array.shape
