"""`torch.compile(module, backend="striate")`.

Dynamo hands over a graph of Python calls. `region` cuts it wherever Python has effects of its own, and notes
each region's ATen operators, once for each set of shapes. `specialized` cuts those wherever we lack an
operator. What is left are `segment`s: autograd functions whose two passes are our programs.
A block under `checkpoints` goes through all of that by itself.
"""

from striate.interop.torch.backend.region import compile_graph

__all__ = ["compile_graph"]
