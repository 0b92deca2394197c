"""Overlaps memory with arithmetic.

In a depth-first stage, the contractions leave the memory system idle and the kernels between them wait for
it. So each contraction asks for what the kernels after it will need.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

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


class _Range(NamedTuple):
    buffer: Buffer
    start: int
    length: int


def with_prefetches(calls: Sequence[Call], in_scratch: Container[Buffer], target: Target) -> list[Call]:
    """The calls of one slice, whose contractions have gained ranges to prefetch, some in the next slice."""
    first_uses: dict[_Range, tuple[int, View]] = {}
    for position, call in enumerate(calls):
        for view in call.operands:
            if view.buffer not in in_scratch and (wanted := _range_of(view, target)):
                first_uses.setdefault(wanted, (position, view))

    calls = list(calls)
    for wanted, (needed_at, view) in first_uses.items():
        unasked = wanted.length
        # The nearest call asks for the last floats, and earlier calls for the rest.
        for distance in range(1, min(len(calls), FARTHEST) + 1):
            position = needed_at - distance
            start = wanted.start
            if position < 0:  # a call of the slice before asks for this one's
                start += view.slice_stride
            kernel, operands, writes = calls[position]
            while unasked and isinstance(kernel, Contraction) and (spare := _spare_pace(kernel)):
                length = min(unasked, kernel.iterations * spare // FLOAT_BYTES)
                unasked -= length
                pace = ceil_div(FLOAT_BYTES * length, kernel.iterations)
                kernel = replace(kernel, prefetches=(*kernel.prefetches, pace))
                operands = (*operands, view._replace(offset=start + unasked))
            calls[position] = Call(kernel, operands, writes)
    return calls


def _range_of(view: View, target: Target) -> _Range | None:
    """What to ask for: all that a slice uses of the buffer, or if that is too much, just this band of it.

    Each slice uses all of the weights, which another core may have updated. Large ones are not asked for:
    from the first slice on, they are in the third cache already.
    """
    block = target.l2 * tuning_of(target).block_share
    if not view.slice_stride:
        start, length, largest = 0, view.buffer.size, block
    elif FLOAT_BYTES * view.slice_stride <= LARGEST_SLICE:
        start, length, largest = 0, view.slice_stride, LARGEST_SLICE
    else:
        low, high = view.reach
        start, length, largest = low, high + 1 - low, block
    is_worthwhile = view.dtype in (FLOAT, "int32") and SMALLEST <= FLOAT_BYTES * length <= largest
    return _Range(view.buffer, start, length) if is_worthwhile else None


def _spare_pace(kernel: Contraction) -> int:
    """The bytes that one more stream could ask for in each iteration, if there is room for one."""
    lines = LINES_OF_PAIRS if kernel.of_pairs else LINES
    spare = min(lines * LINE_BYTES - sum(kernel.prefetches), LINE_BYTES)
    return spare if len(kernel.prefetches) < STREAMS and spare >= SLOWEST_PACE else 0
