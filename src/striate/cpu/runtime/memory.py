"""Where each buffer lies in a program's arena."""

import bisect
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from striate.cpu.integers import round_up
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Buffer
from striate.cpu.runtime.arenas import GAP
from striate.cpu.schedule.prefetching import STREAMS
from striate.cpu.schedule.stages import Stage
from striate.cpu.tuning import LINE_BYTES

WORD_BYTES = 8


class _Taken(NamedTuple):
    """The bytes that a buffer holds, until some moment."""

    start: int
    end: int
    until: int


@dataclass
class Region:
    """Buffers packed by first fit. Those that are never alive together share memory."""

    offsets: dict[Buffer, int] = field(default_factory=dict)
    ends: dict[Buffer, int] = field(default_factory=dict)  # of the gaps that follow them
    gaps: list[int] = field(default_factory=list)  # where canaries lie, if memory is not reused
    size: int = 0
    limit: float = math.inf

    @staticmethod
    def holding(buffers: Iterable[Buffer]) -> "Region":
        """Memory that these fill, end to end. It does not grow, but others can take the place of the dead."""
        region = Region()
        for buffer in buffers:
            region.offsets[buffer] = region.size
            region.size = region.ends[buffer] = region.size + room_for(buffer.size, buffer.dtype)
        region.limit = region.size
        return region

    def pack(self, moments: Sequence[Iterable[Buffer]], lengths: dict[Buffer, int], reuse: bool) -> None:
        """Place the buffers in `lengths`, if they fit. `moments` lists those in use at each moment."""
        last_use = {buffer: moment for moment, buffers in enumerate(moments) for buffer in buffers}
        alive = [_Taken(start, self.ends[buffer], last_use[buffer]) for buffer, start in self.offsets.items()]
        waiting = dict(lengths)
        for moment, buffers in enumerate(moments):
            if reuse:
                alive = [taken for taken in alive if taken.until >= moment]
            for buffer in buffers:
                if waiting.pop(buffer, None) is None:
                    continue
                size = lengths[buffer] * np.dtype(buffer.dtype).itemsize
                room = room_for(lengths[buffer], buffer.dtype)
                start = _first_fit(alive, room)
                if start + room > self.limit:
                    continue
                self.offsets[buffer] = start
                bisect.insort(alive, _Taken(start, start + room, last_use[buffer]))
                self.ends[buffer] = start + room
                self.size = max(self.size, start + room)
                if not reuse:
                    self.gaps += [start - GAP, start + size]

    def extent(self, buffers: Iterable[Buffer]) -> int:
        """The bytes up to the end of the last of these that lies here."""
        return max((self.ends.get(buffer, 0) for buffer in buffers), default=0)


def room_for(length: int, dtype: str) -> int:
    """The bytes from the start of a buffer to that of the next."""
    return round_up(length * np.dtype(dtype).itemsize, LINE_BYTES) + GAP


def _first_fit(alive: list[_Taken], room: int) -> int:
    start = GAP
    for taken in alive:
        if taken.start - start >= room:
            break
        start = taken.end
    return start


class ArenaMap:
    """An arena holds the shared buffers, then each thread's scratch, then each thread's list of addresses.

    Scratch holds the buffers that live and die within one slice, so a thread reuses the same warm memory.
    Each stage divides it among the threads of its own width, so idle threads have none.

    `donated` buffers lie end to end in the caller's memory, which the program may overwrite once it has read
    them. Shared buffers go there if they can, so a backward pass works where the activations were.
    """

    def __init__(self, widths: dict[Stage, int], reuse: bool, donated: Sequence[Buffer] = ()) -> None:
        stages, self._threads = list(widths), max(widths.values(), default=1)
        by_stage = [_arena_buffers(stage.steps) for stage in stages]
        by_step = [_arena_buffers([step]) for stage in stages for step in stage.steps]
        users: dict[Buffer, list[Stage]] = defaultdict(list)
        for stage, buffers in zip(stages, by_stage, strict=True):
            for buffer in buffers:
                users[buffer].append(stage)

        shared_lengths, scratch_lengths = {}, {}
        for buffer, (stage, *later_stages) in users.items():
            if buffer.private:
                scratch_lengths[buffer] = buffer.size
            elif not later_stages and stage.keeps_in_slices(buffer):
                scratch_lengths[buffer] = buffer.size // stage.steps[0].slices
            else:
                shared_lengths[buffer] = buffer.size

        self.shared, self.scratch, self.donated = Region(), Region(), Region.holding(donated)
        if donated and reuse:
            self.donated.pack([_buffers(stage.steps) for stage in stages], shared_lengths, reuse)
            for buffer in self.donated.offsets:
                shared_lengths.pop(buffer, None)
        self.shared.pack(by_stage, shared_lengths, reuse)  # a stage's steps run at once, on different threads
        self.scratch.pack(by_step, scratch_lengths, reuse)

        # Canaries must lie in the same places in every stage.
        all_scratch = self._threads * self.scratch.size
        if reuse:
            needs = (self.scratch.extent(buffers) for buffers in by_stage)
            all_scratch = max(map(operator.mul, needs, widths.values()), default=0)
        # From one thread's scratch to the next's. It changes as seldom as it can, so scratch stays warm.
        self.scratch_pitch = {
            stage: min(self.scratch.size, all_scratch // width // LINE_BYTES * LINE_BYTES)
            for stage, width in widths.items()
        }

        operands = [len(call.operands) for stage in stages for step in stage.steps for call in step.calls]
        longest_list = WORD_BYTES * (max(operands, default=0) + STREAMS)
        self.address_list_size = round_up(longest_list, LINE_BYTES) + GAP
        self.address_lists = self.shared.size + all_scratch
        self.size = self.address_lists + self._threads * self.address_list_size

    @property
    def gaps(self) -> list[int]:
        """Where canaries lie, if memory is not reused."""
        bases = [self.shared.size + thread * self.scratch.size for thread in range(self._threads)]
        return self.shared.gaps + [base + gap for base in bases for gap in self.scratch.gaps]


def _buffers(steps: Iterable[Step]) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for step in steps for call in step.calls for view in call.operands))


def _arena_buffers(steps: Iterable[Step]) -> list[Buffer]:
    return [buffer for buffer in _buffers(steps) if buffer.home is None]
