"""Steps, staged and placed in memory, as the tables that `kernels.dispatch` runs."""

import struct
from collections.abc import Sequence

import numpy as np

from striate.codegen import Routine, load
from striate.cpu import memory
from striate.cpu.kernels import dispatch
from striate.cpu.kernels.nest import Kernel
from striate.cpu.prefetching import with_prefetches
from striate.cpu.schedules import GRAIN, ceil_div
from striate.cpu.settings import Settings
from striate.cpu.stages import Stage, make_stages
from striate.cpu.steps import Call, Step
from striate.cpu.threads import native, team_of
from striate.cpu.views import View
from striate.graph import Array, Variable
from striate.graph.memory import require_memory

ANCHOR, ARENA, ARGUMENTS = (
    0,
    1,
    2,
)  # a call's arrays; fixed addresses count from the anchor, which is the header
SOLO = 20 * GRAIN  # cycles; a shorter program is done before a second thread could be of use
TASKS_PER_THREAD = 8


class Tables:
    def __init__(self, steps: list[Step], arguments: int, settings: Settings, threads: int) -> None:
        self.threads = threads if sum(step.cycles for step in steps) > SOLO else 1
        self.guard, self._target = settings.guard, settings.machine
        stages = make_stages(steps, self.threads)
        self.layout = memory.Layout(stages, self.threads, reuse=not self.guard)
        require_memory(self.layout.size, "this program")

        self.header = np.zeros(len(dispatch.Header), np.int64)
        self._address = self.header.ctypes.data
        self.calls: list[tuple[Step, Call]] = []  # in the order of their table
        self._routines: dict[Kernel, Routine] = {}
        self._tasks: list[tuple[int, ...]] = []
        self._call_rows: list[tuple[int, ...]] = []
        self._operands: list[tuple[int, ...]] = []
        starts = [0]
        for stage in stages:
            self._add_stage(stage)
            starts.append(len(self._tasks))
        self._tables = [
            np.array(rows, np.int64) for rows in (starts, self._tasks, self._call_rows, self._operands)
        ]
        self._tasks, self._call_rows, self._operands = [], [], []
        stage_table, *others = (table.ctypes.data for table in self._tables)
        self.header[:] = stage_table, len(stages), *others, 0, len(self.calls)
        self._pack_frame = struct.Struct(f"{dispatch.ARRAYS + ARGUMENTS + arguments}P").pack
        self._lead = native(dispatch.Leader())

    def _add_stage(self, stage: Stage) -> None:
        small = sum(step.cycles for step in stage.steps) < GRAIN and all(
            step.slices == 1 for step in stage.steps
        )
        if stage.depth_first or small:
            first = len(self.calls)
            owners = [step for step in stage.steps for _ in step.calls]
            calls = [call for step in stage.steps for call in step.calls]
            if stage.depth_first:
                calls = with_prefetches(calls, self.layout.scratch.offsets, self._target)
            for step, call in zip(owners, calls, strict=True):
                self._add_calls(step, [call])
            self._tasks += [(first, len(self.calls), index, 0, 1) for index in range(stage.steps[0].slices)]
            return
        tasks = []
        for step in stage.steps:
            own = []
            for strand in step.strands:
                first = len(self.calls)
                self._add_calls(step, strand)
                share = ceil_div(TASKS_PER_THREAD * self.threads, step.slices)
                parts = min(strand[0].kernel.chunks, share) if len(strand) == 1 and self.threads > 1 else 1
                for index in range(step.slices):
                    for part in range(parts):
                        place = (index + (part + 0.5) / parts) / step.slices
                        own.append((place, (first, len(self.calls), index, part, parts)))
            tasks += own
        # Threads are dealt ranges of tasks, so in this order each gets the same part of every step.
        self._tasks += [task for _, task in sorted(tasks, key=lambda pair: pair[0])]

    def _add_calls(self, step: Step, calls: list[Call]) -> None:
        for call in calls:
            assert len(call.operands) <= dispatch.MAX_OPERANDS
            routine = self._routines.get(call.kernel)
            if routine is None:
                routine = self._routines[call.kernel] = load(call.kernel, self._target)
            first = len(self._operands)
            self._operands += map(self._operand, call.operands)
            self._call_rows.append((routine.address, first, len(self._operands), call.kernel.chunks))
            self.calls.append((step, call))

    def _operand(self, view: View) -> tuple[int, int, int, int]:
        buffer, layout = view.buffer, self.layout
        itemsize = np.dtype(buffer.dtype).itemsize
        offset, step = view.offset * itemsize, view.step * itemsize
        if buffer in layout.scratch.offsets:
            return ARENA, layout.shared.size + layout.scratch.offsets[buffer] + offset, 0, layout.scratch.size
        if buffer.home is None:
            return ARENA, layout.shared.offsets[buffer] + offset, step, 0
        if isinstance(buffer.home, int):
            return ARGUMENTS + buffer.home, offset, step, 0
        array = buffer.home.storage if isinstance(buffer.home, Variable) else buffer.home
        return ANCHOR, array.ctypes.data - self._address + offset, step, 0

    def run(self, arguments: Sequence[Array]) -> None:
        arena = memory.borrow_arena(self.layout.size)
        if self.guard:
            arena[: self.layout.size] = memory.CANARY
        arrays = id(self.header), id(arena), *map(id, arguments)
        # A second Python thread that finds the team at work runs its call alone.
        if self.threads > 1 and not (team := team_of(self.threads)).busy.locked():
            with team.busy:
                team.wake()
                self._lead(self._pack_frame(self._address, team.address, *arrays), self.threads, 0)
        else:
            self._lead(self._pack_frame(self._address, 0, *arrays), 1, 0)
        if self.guard:
            self.layout.check_canaries(arena)
        memory.idle_arenas.append(arena)
