"""A compiled program before it is loaded. It holds no address, so it can be kept for another process."""

from dataclasses import dataclass
from typing import NamedTuple

from striate.codegen import ObjectCode
from striate.cpu.ir.views import Home
from striate.cpu.kernels.nest import Kernel
from striate.graph import Array


class CallSummary(NamedTuple):
    """What a profile shows of a call. The counts are for all its slices."""

    step: int
    label: str
    kernel: Kernel
    flops: int
    bytes: int


@dataclass(frozen=True, eq=False)
class Image:
    """The four tables of `kernels.dispatch`, and what loading fills into them."""

    stages: Array
    tasks: Array
    calls: Array  # a routine is given by its position in `codes`
    operands: Array
    codes: list[ObjectCode]
    homes: dict[int, Home]  # by row of `operands`, for those whose offset still lacks their home's address
    summaries: list[CallSummary]  # by row of `calls`
    threads: int
    arena_size: int
    gaps: list[int]  # where the arena's canaries lie
    address_lists: int  # in words, as is the next
    address_list_size: int


class PassImages(NamedTuple):
    """A forward and a backward pass. Their last arguments lie in one block, which is kept in between."""

    forward: Image
    backward: Image
    kept_offsets: list[int]
    kept_bytes: int
    read_late: set[int]  # the numbers of the inputs that the backward pass reads
