"""An ONNX file to a Model. Each operator has one rule, which writes it in Striate's primitives."""

from striate.interop.onnx_import import arithmetic, arrangement, layers, resize
from striate.interop.onnx_import.calls import RULES
from striate.interop.onnx_import.translation import read

__all__ = ["RULES", "arithmetic", "arrangement", "layers", "read", "resize"]
