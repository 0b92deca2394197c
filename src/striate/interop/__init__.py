"""ONNX files and pretrained weights, to and from a Model."""

from striate.interop.onnx_files import from_onnx, to_onnx
from striate.interop.state_dict import load_torch_weights
from striate.interop.timm import Pretrained, is_pretrained, load_pretrained

__all__ = ["Pretrained", "from_onnx", "is_pretrained", "load_pretrained", "load_torch_weights", "to_onnx"]
