"""Stages of steps, placed in memory, as the tables that `kernels.dispatch` runs."""

from itertools import product
from operator import itemgetter

import numpy as np

from striate.codegen import Routine, Target, load
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import View
from striate.cpu.kernels import dispatch
from striate.cpu.kernels.nest import Kernel
from striate.cpu.runtime.memory import Layout
from striate.cpu.schedule.prefetching import with_prefetches
from striate.cpu.schedule.stages import Stage
from striate.cpu.schedule.streaming import GRAIN
from striate.graph import Variable

# The arrays of a call. Fixed addresses count from the anchor, which is the tables' own header.
ANCHOR, ARENA, ARGUMENTS = 0, 1, 2
TASKS_PER_THREAD = 8

Row = tuple[int, ...]


class Tables:
    def __init__(self, stages: list[Stage], layout: Layout, target: Target) -> None:
        self._layout, self._target = layout, target
        self.header = np.zeros(len(dispatch.Header), np.int64)
        self.address = self.header.ctypes.data
        self.calls: list[tuple[Step, Call]] = []  # in the order of their table
        self._routines: dict[Kernel, Routine] = {}

        starts, tasks = [0], list[Row]()
        for stage in stages:
            tasks += self._depth_first_tasks(stage) if stage.depth_first else self._independent_tasks(stage)
            starts.append(len(tasks))
        calls, operands = list[Row](), list[Row]()
        for _, (kernel, views, _) in self.calls:
            assert len(views) <= dispatch.MAX_OPERANDS
            if kernel not in self._routines:
                self._routines[kernel] = load(kernel, target)
            calls.append(
                (self._routines[kernel].address, len(operands), len(operands) + len(views), kernel.chunks)
            )
            operands += map(self._operand, views)
        self._arrays = [np.array(rows, np.int64) for rows in (starts, tasks, calls, operands)]
        stage_table, *others = (array.ctypes.data for array in self._arrays)
        self.header[:] = stage_table, len(stages), *others, 0, len(calls)

    def _depth_first_tasks(self, stage: Stage) -> list[Row]:
        """One task for each slice, through all the steps."""
        first = len(self.calls)
        owners, calls = zip(*((step, call) for step in stage.steps for call in step.calls), strict=True)
        self.calls += zip(
            owners, with_prefetches(calls, self._layout.scratch.offsets, self._target), strict=True
        )
        return [(first, len(self.calls), index, 0, 1) for index in range(stage.steps[0].slices)]

    def _independent_tasks(self, stage: Stage) -> list[Row]:
        """A task for each strand and slice, and where those are few, for each part of a kernel's chunks."""
        threads, start = self._layout.threads, len(self.calls)
        tasks: list[tuple[float, Row]] = []
        for step in stage.steps:
            slices = step.slices
            wanted = ceil_div(TASKS_PER_THREAD * threads, slices) if threads > 1 else 1
            for strand in step.strands:
                first, parts = (
                    len(self.calls),
                    min(strand[0].kernel.chunks, wanted) if len(strand) == 1 else 1,
                )
                self.calls += [(step, call) for call in strand]
                for index, part in product(range(slices), range(parts)):
                    place = (index + (part + 0.5) / parts) / slices
                    tasks.append((place, (first, len(self.calls), index, part, parts)))
        if all(step.slices == 1 for step in stage.steps) and sum(step.cycles for step in stage.steps) < GRAIN:
            return [(start, len(self.calls), 0, 0, 1)]
        # Threads are dealt ranges of tasks, so in this order each gets the same part of every step.
        return [task for _, task in sorted(tasks, key=itemgetter(0))]

    def _operand(self, view: View) -> tuple[int, int, int, int]:
        buffer, layout = view.buffer, self._layout
        itemsize = np.dtype(buffer.dtype).itemsize
        offset, step = view.offset * itemsize, view.slice_stride * itemsize
        if buffer in layout.scratch.offsets:
            return ARENA, layout.shared.size + layout.scratch.offsets[buffer] + offset, 0, layout.scratch.size
        if buffer.home is None:
            return ARENA, layout.shared.offsets[buffer] + offset, step, 0
        if isinstance(buffer.home, int):
            return ARGUMENTS + buffer.home, offset, step, 0
        array = buffer.home.storage if isinstance(buffer.home, Variable) else buffer.home
        return ANCHOR, array.ctypes.data - self.address + offset, step, 0
