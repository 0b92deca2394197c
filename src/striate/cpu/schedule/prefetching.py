"""Overlaps memory with arithmetic. In a depth-first stage, the contractions leave the memory system idle and
the kernels between them wait for it. So each contraction asks for what those after it will need."""

from collections.abc import Container, Sequence
from dataclasses import replace

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import Buffer, View
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.schedule.contraction import LINE
from striate.graph import FLOAT

STREAMS = 2  # cache lines that one step of a contraction may ask for
FARTHEST = 12  # calls ahead; what is fetched any earlier may be evicted before its turn


def _share(view: View) -> int:
    """The floats that one slice uses. Each uses all of the weights, which another core may have updated."""
    return view.slice_stride or view.buffer.size


def with_prefetches(calls: Sequence[Call], in_scratch: Container[Buffer], target: Target) -> list[Call]:
    """The calls of one slice, whose contractions have gained ranges to prefetch, some in the next slice."""
    first_uses: dict[Buffer, tuple[int, View]] = {}
    for position, call in enumerate(calls):
        for view in call.operands:
            if (
                view.buffer not in in_scratch
                and view.dtype == FLOAT
                and 1024 <= 4 * _share(view) <= target.l2 / 2
            ):
                first_uses.setdefault(view.buffer, (position, view))

    calls = list(calls)
    for needed, view in first_uses.values():
        left = _share(view)  # the slice's floats that no call asks for yet
        for position in range(needed - 1, needed - 1 - min(len(calls), FARTHEST), -1):
            kernel, operands, writes = calls[position]
            while left and isinstance(kernel, Contraction) and len(kernel.prefetches) < STREAMS:
                length = min(left, kernel.steps * LINE)
                left -= length
                kernel = replace(kernel, prefetches=(*kernel.prefetches, ceil_div(4 * length, kernel.steps)))
                operands = (
                    *operands,
                    view._replace(offset=left + (view.slice_stride if position < 0 else 0)),
                )
            calls[position] = Call(kernel, operands, writes)
    return calls
