"""Which back end runs a graph, in which precision, and on how many threads."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from striate.errors import StriateError
from striate.graph import Array, Graph, Trace, expand
from striate.ops import AllSum
from striate.program.job import current_job, joined_job
from striate.program.segments import Segmented

DEVICES = ("cpu", "gpu", "xla")
PRECISIONS = ("float32", "int16")

_device = os.environ.get("STRIATE_DEVICE", "cpu")
_precision: str | None = None  # until it is set
_threads_chosen = False


class Executable(Protocol):
    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """Take a C-ordered array for each input, update the variables, and return a new array an output."""

    def profile(self, arrays: Sequence[Array]) -> Any: ...


def set_device(device: str) -> None:
    """Choose where programs run: "cpu", "gpu", or "xla", which is the GPU's back end on the CPU.

    The last two need JAX. The default is the environment variable STRIATE_DEVICE, or else "cpu".
    """
    global _device
    if _known(device) != "cpu":
        from striate.xla import find_device

        find_device(device)
    if device != _device:
        _device = device
        Trace.invalidate_all()


def runs_on_cpu() -> bool:
    return _device == "cpu"


def _known(device: str) -> str:
    if device not in DEVICES:
        raise StriateError(f'the device must be "cpu" or "gpu", not {device!r}')
    return device


def set_precision(precision: str | None) -> None:
    """Choose the precision of products, for the compiled functions that name none.

    "int16" lets convolutions and dense layers multiply 16-bit integers where that is quicker, and "float32"
    never does. With None, as at the start, programs use float32 and a training run chooses for itself.
    """
    global _precision
    if known_precision(precision) != _precision:
        _precision = precision
        Trace.invalidate_all()


def chosen_precision() -> str | None:
    return _precision


def known_precision(precision: str | None) -> str | None:
    if precision not in (None, *PRECISIONS):
        raise StriateError(f'the precision must be "float32" or "int16", not {precision!r}')
    return precision


def set_threads(count: int) -> None:
    """Run programs on this many CPU threads. Results do not depend on the number.

    The default is the environment variable OMP_NUM_THREADS, or else every usable core.
    """
    global _threads_chosen
    from striate.cpu import configure

    configure(threads=count)
    _threads_chosen = True


def build(graph: Graph, precision: str | None = None) -> Executable:
    graph = expand(graph)
    build_segment = partial(_build_segment, precision=precision or _precision or "float32")
    if any(isinstance(node.op, AllSum) for node in graph.nodes):
        if job := current_job():
            return Segmented(graph, job, build_segment)
        graph = graph.rewritten(lambda node: node.inputs[0] if isinstance(node.op, AllSum) else node)
    return build_segment(graph)


def _build_segment(graph: Graph, precision: str) -> Executable:
    job = joined_job()
    if _known(_device) != "cpu":
        import striate.xla

        return striate.xla.Executable(graph, _device, job.rank_on_host if job else 0)
    import striate.cpu

    if job and not _threads_chosen:
        set_threads(job.threads)
    return striate.cpu.Executable(graph, precision)
