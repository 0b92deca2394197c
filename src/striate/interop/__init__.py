"""ONNX files, PyTorch's modules and pretrained weights, to and from a Model."""

from striate.interop.onnx_files import from_onnx, to_onnx
from striate.interop.state_dict import load_torch_weights
from striate.interop.timm import Pretrained, is_pretrained, load_pretrained
from striate.interop.torch_modules import from_torch, to_torch

__all__ = [
    "Pretrained",
    "from_onnx",
    "from_torch",
    "is_pretrained",
    "load_pretrained",
    "load_torch_weights",
    "to_onnx",
    "to_torch",
]
