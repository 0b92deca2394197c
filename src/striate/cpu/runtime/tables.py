"""Stages of steps, placed in memory, as the tables that `kernels.dispatch` runs."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from striate.codegen import Target, object_codes
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, Home, View
from striate.cpu.kernels.dispatch import ANCHOR, ARENA, ARGUMENTS
from striate.cpu.kernels.nest import Kernel
from striate.cpu.runtime.image import CallSummary, Image
from striate.cpu.runtime.memory import WORD_BYTES, ArenaMap
from striate.cpu.schedule.prefetching import with_prefetches
from striate.cpu.schedule.stages import Stage, make_stages
from striate.cpu.schedule.tasks import Task, tasks_of, width_of
from striate.cpu.settings import Settings
from striate.cpu.tuning import GRAIN
from striate.graph.memory import require_memory

SOLO = 20 * GRAIN  # cycles; a shorter program is done before a second thread could be of use


class _Stage(NamedTuple):
    """A row of `dispatch.Stage`."""

    first_task: int
    last_task: int
    width: int


class _Operand(NamedTuple):
    """A row of `dispatch.Operand`."""

    array: int
    offset: int
    per_slice: int = 0
    per_thread: int = 0


class _Placed(NamedTuple):
    stage: Stage
    step: Step
    call: Call


def make_image(steps: list[Step], settings: Settings, donated: Sequence[Buffer] = ()) -> Image:
    """The `donated` buffers are arguments that lie end to end, and that the program may overwrite."""
    threads = settings.thread_count if sum(step.cycles for step in steps) > SOLO else 1
    tables = Tables(steps, threads, settings.machine, reuse=not settings.guard, donated=donated)
    require_memory(tables.arena.size, "this program")  # before the time is spent on compiling it
    return tables.image()


class Tables:
    def __init__(
        self,
        steps: list[Step],
        threads: int,
        target: Target,
        *,
        reuse: bool = True,
        donated: Sequence[Buffer] = (),
    ) -> None:
        self._threads, self._target, self._donated = threads, target, donated
        self.stages: list[_Stage] = []
        self.tasks: list[Task] = []
        self.calls: list[_Placed] = []
        widths: dict[Stage, int] = {}
        for stage in make_stages(steps, threads):
            tasks = tasks_of(stage, threads, first_call=len(self.calls))
            widths[stage] = width_of(stage, len(tasks), threads)
            self.stages.append(_Stage(len(self.tasks), len(self.tasks) + len(tasks), widths[stage]))
            self.tasks += tasks
            self.calls += [_Placed(stage, step, call) for step in stage.steps for call in step.calls]
        self.arena = ArenaMap(widths, reuse, donated)

    def image(self) -> Image:
        """The tables, with their kernels compiled."""
        kernels: dict[Kernel, int] = {}
        steps: dict[Step, int] = {}
        calls, summaries, operands = [], [], list[_Operand]()
        homes: dict[int, Home] = {}
        for stage, step, call in self._with_prefetches():
            first = len(operands)
            for view in call.operands:
                if view.buffer.home is not None and not isinstance(view.buffer.home, int):
                    homes[len(operands)] = view.buffer.home
                operands.append(self._operand(view, stage))
            routine = kernels.setdefault(call.kernel, len(kernels))
            calls.append((routine, first, len(operands), call.kernel.chunks))
            summaries.append(_summary(steps.setdefault(step, len(steps)), step, call))
        return Image(
            stages=np.array(self.stages, np.int64),
            tasks=np.array(self.tasks, np.int64),
            calls=np.array(calls, np.int64),
            operands=np.array(operands, np.int64),
            codes=object_codes(kernels, self._target),
            homes=homes,
            summaries=summaries,
            threads=self._threads,
            arena_size=self.arena.size,
            gaps=self.arena.gaps,
            address_lists=self.arena.address_lists // WORD_BYTES,
            address_list_size=self.arena.address_list_size // WORD_BYTES,
        )

    def _with_prefetches(self) -> Iterator[_Placed]:
        for stage, group in groupby(self.calls, key=lambda placed: placed.stage):
            _, steps, calls = zip(*group, strict=True)
            if stage.depth_first:
                calls = tuple(with_prefetches(calls, self.arena.scratch.offsets, self._target))
            yield from (_Placed(stage, step, call) for step, call in zip(steps, calls, strict=True))

    def _operand(self, view: View, stage: Stage) -> _Operand:
        buffer, shared, scratch = view.buffer, self.arena.shared, self.arena.scratch
        itemsize = np.dtype(buffer.dtype).itemsize
        offset, per_slice = view.offset * itemsize, view.slice_stride * itemsize
        if buffer in scratch.offsets:
            start = shared.size + scratch.offsets[buffer]
            return _Operand(ARENA, start + offset, per_thread=self.arena.scratch_pitch[stage])
        if buffer in self.arena.donated.offsets:  # counted from the first that was donated
            buffer, offset = self._donated[0], self.arena.donated.offsets[buffer] + offset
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
