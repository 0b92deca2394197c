"""Overlaps memory with arithmetic. In a depth-first stage, the contractions leave the memory system idle and
the kernels between them wait for it. So each contraction asks for what those after it will need."""

from dataclasses import replace

from striate.codegen import Target
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.steps import Call
from striate.cpu.tiling import LINE
from striate.cpu.views import Buffer, View
from striate.graph import FLOAT

STREAMS = 2  # cache lines that one step of a contraction may ask for


def with_prefetches(calls: list[Call], in_scratch: set[Buffer], target: Target) -> list[Call]:
    """The calls of one slice, whose contractions have gained ranges to prefetch, some in the next slice."""
    first_uses: dict[Buffer, tuple[int, View]] = {}
    for position, call in enumerate(calls):
        for view in call.operands:
            if (
                view.buffer not in in_scratch
                and view.dtype == FLOAT
                and 16 * LINE <= view.step <= target.l2 // 8
            ):
                first_uses.setdefault(view.buffer, (position, view))

    ranges: list[list[tuple[View, int]]] = [[] for _ in calls]
    for needed, view in first_uses.values():
        left = view.step
        for position in range(needed - 1, max(needed - 1 - len(calls), needed - 12), -1):
            kernel = calls[position].kernel
            while left and isinstance(kernel, Contraction) and len(ranges[position]) < STREAMS:
                length = min(left, kernel.steps * LINE)
                left -= length
                start = left + view.step * (position < 0)
                ranges[position].append((view._replace(offset=start), -(-4 * length // kernel.steps)))
    return [
        Call(
            replace(call.kernel, prefetches=tuple(pace for _, pace in own)),
            (*call.operands, *(v for v, _ in own)),
            call.writes,
        )  # type: ignore[call-arg]
        if own
        else call
        for call, own in zip(calls, ranges, strict=True)
    ]
