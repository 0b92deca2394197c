"""An ONNX file to a Model. Each operator has one rule, which reads its options and calls what it means."""

from striate.interop.onnx_import import (
    arithmetic,
    arrangement,
    draws,
    indexing,
    normalization,
    products,
    reductions,
    resize,
    windows,
)
from striate.interop.onnx_import.calls import RULES
from striate.interop.onnx_import.translation import read

__all__ = [
    "RULES", "arithmetic", "arrangement", "draws", "indexing", "normalization", "products", "read",
    "reductions", "resize", "windows",
]  # fmt: skip
