"""A Model, with its preprocessing, to one ONNX file that is checked before it is kept."""

from striate.interop.onnx_export.file import write

__all__ = ["write"]
