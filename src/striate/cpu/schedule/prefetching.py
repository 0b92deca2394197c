"""Overlaps memory with arithmetic.

In a depth-first stage, the contractions leave the memory system idle and the kernels between them wait for
it. So each contraction asks for what the kernels after it will need.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

from striate.codegen import Target
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Call
from striate.cpu.ir.views import Buffer, View
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.tuning import FLOAT_BYTES, LINE_BYTES, tuning_of
from striate.graph import FLOAT

STREAMS = 4  # ranges that a contraction may ask for; each takes a register, and a load in every iteration
LINES = 2  # that one iteration may ask for, over all its streams: about what memory delivers meanwhile
LINES_OF_PAIRS = 4  # in int16, which leaves half as many iterations to ask in
SLOWEST_PACE = LINE_BYTES // 4  # a stream that could ask for less in an iteration is not worth its loads
FARTHEST = 12  # calls ahead; what is fetched any earlier may be evicted before its turn
SMALLEST = 1024  # bytes; less is not worth a stream
LARGEST_SLICE = 4 << 20  # bytes: a core's share of the third cache, which catches what the second cannot hold


def with_prefetches(calls: Sequence[Call], in_scratch: Container[Buffer], target: Target) -> list[Call]:
    """The calls of one slice, whose contractions have gained ranges to prefetch, some in the next slice."""
    first_uses: dict[Buffer, tuple[int, View]] = {}
    for position, call in enumerate(calls):
        for view in call.operands:
            if view.buffer not in in_scratch and _is_worth_asking_for(view, target):
                first_uses.setdefault(view.buffer, (position, view))

    calls = list(calls)
    for needed_at, view in first_uses.values():
        unasked = _share(view)  # the nearest call asks for the last floats, and earlier calls for the rest
        for distance in range(1, min(len(calls), FARTHEST) + 1):
            position = needed_at - distance
            start = view.slice_stride if position < 0 else 0  # a call of the slice before asks for this one's
            kernel, operands, writes = calls[position]
            while unasked and isinstance(kernel, Contraction) and (spare := _spare_pace(kernel)):
                length = min(unasked, kernel.iterations * spare // FLOAT_BYTES)
                unasked -= length
                pace = ceil_div(FLOAT_BYTES * length, kernel.iterations)
                kernel = replace(kernel, prefetches=(*kernel.prefetches, pace))
                operands = (*operands, view._replace(offset=start + unasked))
            calls[position] = Call(kernel, operands, writes)
    return calls


def _is_worth_asking_for(view: View, target: Target) -> bool:
    """Large weights are not: from the first slice on, they are in the third cache already."""
    largest = LARGEST_SLICE if view.slice_stride else target.l2 * tuning_of(target).block_share
    return view.dtype in (FLOAT, "int32") and SMALLEST <= FLOAT_BYTES * _share(view) <= largest


def _spare_pace(kernel: Contraction) -> int:
    """The bytes that one more stream could ask for in each iteration, if there is room for one."""
    lines = LINES_OF_PAIRS if kernel.of_pairs else LINES
    spare = min(lines * LINE_BYTES - sum(kernel.prefetches), LINE_BYTES)
    return spare if len(kernel.prefetches) < STREAMS and spare >= SLOWEST_PACE else 0


def _share(view: View) -> int:
    """The floats that one slice uses. Each uses all of the weights, which another core may have updated."""
    return view.slice_stride or view.buffer.size
