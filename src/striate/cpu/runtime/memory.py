"""Where each buffer lies in a program's arena, and the pool that arenas are borrowed from."""

import bisect
import mmap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Buffer
from striate.cpu.schedule.stages import Stage
from striate.errors import StriateError
from striate.graph import Array

GAP = 3 * 64  # bytes after each buffer, so that neighbours of one size do not fall on the same cache sets
HUGE_PAGE = 2 << 20
CANARY = 0xFF  # as floats these are NaN, so reading what was never written shows too


@dataclass
class Region:
    """Buffers packed by first fit. Those that are never alive together share memory."""

    offsets: dict[Buffer, int] = field(default_factory=dict)
    gaps: list[int] = field(default_factory=list)
    size: int = 0

    def pack(self, moments: Sequence[Iterable[Buffer]], lengths: dict[Buffer, int], reuse: bool) -> None:
        """`moments` lists the buffers in use at each point in time."""
        last = {buffer: moment for moment, buffers in enumerate(moments) for buffer in buffers}
        alive: list[tuple[int, int, int]] = []  # start, end, last moment
        for moment, buffers in enumerate(moments):
            alive = [block for block in alive if block[2] >= moment or not reuse]
            for buffer in buffers:
                if buffer in lengths and buffer not in self.offsets:
                    length = lengths[buffer] * np.dtype(buffer.dtype).itemsize
                    start, room = GAP, ceil_div(length, 64) * 64 + GAP
                    for taken, end, _ in alive:
                        if taken - start >= room:
                            break
                        start = end
                    bisect.insort(alive, (start, start + room, last[buffer]))
                    self.offsets[buffer], self.size = start, max(self.size, start + room)
                    self.gaps += [] if reuse else [start - GAP, start + length]


class Layout:
    """An arena holds the shared buffers, and after them one region of scratch for each thread.

    Scratch holds the buffers that live and die within one slice, so a thread reuses the same warm memory.
    """

    def __init__(self, stages: list[Stage], threads: int, reuse: bool) -> None:
        by_step = [[_arena_buffers([step]) for step in stage.steps] for stage in stages]
        by_stage = [_arena_buffers(stage.steps) for stage in stages]
        homes: dict[Buffer, list[Stage]] = defaultdict(list)
        for stage, buffers in zip(stages, by_stage, strict=True):
            for buffer in buffers:
                homes[buffer].append(stage)
        local = {buffer: buffer.size for buffer in homes if buffer.private}
        for buffer, (stage, *others) in homes.items():
            if not others and stage.keeps_in_slices(buffer):
                local[buffer] = buffer.size // stage.steps[0].slices

        self.shared, self.scratch, self.threads = Region(), Region(), threads
        self.shared.pack(by_stage, {buffer: buffer.size for buffer in homes if buffer not in local}, reuse)
        self.scratch.pack([buffers for stage in by_step for buffers in stage], local, reuse)
        self.size = self.shared.size + threads * self.scratch.size

    def check_canaries(self, arena: Array) -> None:
        bases = [self.shared.size + thread * self.scratch.size for thread in range(self.threads)]
        for start in self.shared.gaps + [base + gap for base in bases for gap in self.scratch.gaps]:
            if (arena[start : start + GAP] != CANARY).any():
                raise AssertionError("a kernel wrote outside its buffer")


def _arena_buffers(steps: Iterable[Step]) -> list[Buffer]:
    buffers = (view.buffer for step in steps for call in step.calls for view in call.operands)
    return [buffer for buffer in dict.fromkeys(buffers) if buffer.home is None]


def new_arena(size: int) -> Array:
    """Bytes on huge pages where the system has them: kernels stride through far more than a TLB's worth."""
    try:
        memory = mmap.mmap(-1, size + 2 * HUGE_PAGE, access=mmap.ACCESS_COPY)  # so a forked child has its own
    except OSError as error:
        raise StriateError(f"this program needs {size / 1e9:,.1f} GB of memory: {error.strerror}") from None
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(memory, np.uint8)
    return raw[-raw.ctypes.data % HUGE_PAGE :][: size + HUGE_PAGE]


idle_arenas: list[Array] = []  # as many as calls have ever run at once, each as large as any that it served


def borrow_arena(size: int) -> Array:
    """Give it back by appending it to `idle_arenas`."""
    try:
        if len(arena := idle_arenas.pop()) >= size:
            return arena
    except IndexError:
        pass
    return new_arena(size)
