"""Exports whose axes of space are open.

probes    finds the axes that a model's script leaves free, and other sizes to try
calls     makes the script's calls again, so that none takes a length for a constant
"""

from striate.interop.onnx_export.sizes.calls import open_graph
from striate.interop.onnx_export.sizes.probes import Probes, find_probes

__all__ = ["Probes", "find_probes", "open_graph"]
