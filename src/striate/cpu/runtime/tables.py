"""Stages of steps, placed in memory, as the tables that `kernels.dispatch` runs."""

from itertools import product
from typing import NamedTuple

import numpy as np

from striate.codegen import Target, object_codes
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Home, View
from striate.cpu.kernels.dispatch import ANCHOR, ARENA, ARGUMENTS
from striate.cpu.kernels.nest import Kernel
from striate.cpu.runtime.image import CallSummary, Image
from striate.cpu.runtime.memory import WORD_BYTES, ArenaMap
from striate.cpu.schedule.prefetching import with_prefetches
from striate.cpu.schedule.stages import Stage, make_stages
from striate.cpu.settings import Settings
from striate.cpu.tuning import GRAIN
from striate.graph.memory import require_memory

SOLO = 20 * GRAIN  # cycles; a shorter program is done before a second thread could be of use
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


def make_image(steps: list[Step], settings: Settings) -> Image:
    threads = settings.thread_count if sum(step.cycles for step in steps) > SOLO else 1
    stages = make_stages(steps, threads)
    arena = ArenaMap(stages, threads, reuse=not settings.guard)
    require_memory(arena.size, "this program")  # before the time is spent on compiling it
    return Tables(stages, arena, settings.machine).image()


class Tables:
    def __init__(self, stages: list[Stage], arena: ArenaMap, target: Target) -> None:
        self._arena, self._target = arena, target
        self.calls: list[tuple[Step, Call]] = []  # in the order of their table
        self.stage_starts, self.tasks = [0], list[_Task]()
        for stage in stages:
            make_tasks = self._depth_first_tasks if stage.depth_first else self._independent_tasks
            self.tasks += make_tasks(stage)
            self.stage_starts.append(len(self.tasks))

    def image(self) -> Image:
        """The tables, with their kernels compiled."""
        kernels: dict[Kernel, int] = {}
        steps: dict[Step, int] = {}
        calls, summaries, views = [], [], list[View]()
        for step, call in self.calls:
            first = len(views)
            views += call.operands
            routine = kernels.setdefault(call.kernel, len(kernels))
            calls.append((routine, first, len(views), call.kernel.chunks))
            summaries.append(_summary(steps.setdefault(step, len(steps)), step, call))
        homes: dict[int, Home] = {
            row: view.buffer.home
            for row, view in enumerate(views)
            if view.buffer.home is not None and not isinstance(view.buffer.home, int)
        }
        return Image(
            stages=np.array(self.stage_starts, np.int64),
            tasks=np.array(self.tasks, np.int64),
            calls=np.array(calls, np.int64),
            operands=np.array([self._operand(view) for view in views], np.int64),
            codes=object_codes(kernels, self._target),
            homes=homes,
            summaries=summaries,
            threads=self._arena.threads,
            arena_size=self._arena.size,
            gaps=self._arena.gaps,
            address_lists=self._arena.address_lists // WORD_BYTES,
            address_list_size=self._arena.address_list_size // WORD_BYTES,
        )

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
        return _Operand(ANCHOR, offset, per_slice)


def _summary(number: int, step: Step, call: Call) -> CallSummary:
    touched = 0
    for view in call.operands:
        low, high = view.reach
        touched += min(view.distinct, high - low + 1) * np.dtype(view.dtype).itemsize
    slices = step.slices
    return CallSummary(number, step.label, call.kernel, call.kernel.flops * slices, touched * slices)
