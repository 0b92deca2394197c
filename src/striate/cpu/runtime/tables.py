"""Stages of steps, placed in memory, as the tables that `kernels.dispatch` runs."""

from itertools import product
from typing import NamedTuple

import numpy as np

from striate.codegen import Routine, Target, load
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import View
from striate.cpu.kernels.dispatch import ANCHOR, ARENA, ARGUMENTS, Header
from striate.cpu.kernels.nest import Kernel
from striate.cpu.runtime.memory import WORD_BYTES, ArenaMap
from striate.cpu.schedule.prefetching import with_prefetches
from striate.cpu.schedule.stages import Stage
from striate.cpu.tuning import GRAIN
from striate.graph import Variable

TASKS_PER_THREAD = 8  # so that a thread which finishes early finds some to take


class _Task(NamedTuple):
    """A row of `dispatch.Task`."""

    first_call: int
    last_call: int
    slice: int
    part: int = 0
    parts: int = 1


class _Operand(NamedTuple):
    """A row of `dispatch.Operand`."""

    array: int
    offset: int
    per_slice: int = 0
    per_thread: int = 0


class Tables:
    def __init__(self, stages: list[Stage], arena: ArenaMap, target: Target) -> None:
        self._arena, self._target = arena, target
        self.header = np.zeros(len(Header), np.int64)
        self.address = self.header.ctypes.data
        self.calls: list[tuple[Step, Call]] = []  # in the order of their table
        self._routines: dict[Kernel, Routine] = {}

        stage_starts, tasks = [0], list[_Task]()
        for stage in stages:
            tasks += self._depth_first_tasks(stage) if stage.depth_first else self._independent_tasks(stage)
            stage_starts.append(len(tasks))
        calls, operands = [], list[_Operand]()
        for _, call in self.calls:
            first = len(operands)
            operands += map(self._operand, call.operands)
            calls.append((self._routine(call.kernel).address, first, len(operands), call.kernel.chunks))

        self._arrays = [np.array(rows, np.int64) for rows in (stage_starts, tasks, calls, operands)]
        fields = Header.STAGES, Header.TASKS, Header.CALLS, Header.OPERANDS
        for field, array in zip(fields, self._arrays, strict=True):
            self.header[field] = array.ctypes.data
        self.header[Header.STAGE_COUNT] = len(stages)
        self.header[Header.CALL_COUNT] = len(calls)
        self.header[Header.ADDRESSES] = arena.address_lists // WORD_BYTES
        self.header[Header.ADDRESSES_PER_THREAD] = arena.address_list_size // WORD_BYTES

    def _routine(self, kernel: Kernel) -> Routine:
        if kernel not in self._routines:
            self._routines[kernel] = load(kernel, self._target)
        return self._routines[kernel]

    def _depth_first_tasks(self, stage: Stage) -> list[_Task]:
        """One task for each slice, through all the steps."""
        first = len(self.calls)
        owners = [step for step in stage.steps for _ in step.calls]
        calls = [call for step in stage.steps for call in step.calls]
        calls = with_prefetches(calls, self._arena.scratch.offsets, self._target)
        self.calls += zip(owners, calls, strict=True)
        return [_Task(first, len(self.calls), number) for number in range(stage.steps[0].slices)]

    def _independent_tasks(self, stage: Stage) -> list[_Task]:
        """A task for each strand and slice, and where those are few, for each part of a kernel's chunks."""
        threads, start = self._arena.threads, len(self.calls)
        placed: list[tuple[float, _Task]] = []  # each with its place in its step's work, from 0 to 1
        for step in stage.steps:
            slices = step.slices
            wanted = ceil_div(TASKS_PER_THREAD * threads, slices) if threads > 1 else 1
            for strand in step.strands:
                first = len(self.calls)
                self.calls += [(step, call) for call in strand]
                parts = min(strand[0].kernel.chunks, wanted) if len(strand) == 1 else 1
                for number, part in product(range(slices), range(parts)):
                    place = (number + (part + 0.5) / parts) / slices
                    placed.append((place, _Task(first, len(self.calls), number, part, parts)))
        if all(step.slices == 1 for step in stage.steps) and sum(step.cycles for step in stage.steps) < GRAIN:
            return [_Task(start, len(self.calls), slice=0)]
        # Threads are dealt ranges of tasks, so in this order each gets the same part of every step.
        placed.sort(key=lambda pair: pair[0])
        return [task for _, task in placed]

    def _operand(self, view: View) -> _Operand:
        buffer, shared, scratch = view.buffer, self._arena.shared, self._arena.scratch
        itemsize = np.dtype(buffer.dtype).itemsize
        offset, per_slice = view.offset * itemsize, view.slice_stride * itemsize
        if buffer in scratch.offsets:
            return _Operand(ARENA, shared.size + scratch.offsets[buffer] + offset, per_thread=scratch.size)
        if buffer.home is None:
            return _Operand(ARENA, shared.offsets[buffer] + offset, per_slice)
        if isinstance(buffer.home, int):
            return _Operand(ARGUMENTS + buffer.home, offset, per_slice)
        array = buffer.home.storage if isinstance(buffer.home, Variable) else buffer.home
        return _Operand(ANCHOR, array.ctypes.data - self.address + offset, per_slice)
