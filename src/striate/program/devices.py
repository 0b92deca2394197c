"""Which back end runs a graph."""

import os
from collections.abc import Callable, Sequence

from striate.errors import StriateError
from striate.graph import Array, Graph, Trace, expand
from striate.ops import AllSum

# Takes a C-ordered array for each input, updates the variables, and returns a new array for each output.
Executable = Callable[[Sequence[Array]], list[Array]]

_device = os.environ.get("STRIATE_DEVICE", "cpu")


def set_device(device: str) -> None:
    """Run programs on "cpu", on "gpu", or on "xla": the GPU's back end on the CPU."""
    global _device
    if device not in ("cpu", "gpu", "xla"):
        raise StriateError(f'device must be "cpu" or "gpu", not {device!r}')
    _device = device
    Trace.invalidate_all()


def set_threads(count: int) -> None:
    """Run programs on this many threads. Results do not depend on it."""
    from striate import cpu

    cpu.configure(threads=count)


def build(graph: Graph) -> Executable:
    graph = expand(graph).rewritten(lambda node: node.inputs[0] if isinstance(node.op, AllSum) else node)
    if _device == "cpu":
        from striate import cpu

        return cpu.Executable(graph)
    from striate import xla

    return xla.Executable(graph, _device)
