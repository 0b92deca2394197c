"""A stage is cut into tasks, and given a *width*: the number of threads that may take them."""

from itertools import product
from typing import NamedTuple

from striate.cpu.integers import ceil_div
from striate.cpu.schedule.stages import Stage
from striate.cpu.tuning import GRAIN

TASKS_PER_THREAD = 8  # so that a thread which finishes early finds some to take


class Task(NamedTuple):
    """A row of `dispatch.Task`."""

    first_call: int
    last_call: int
    slice: int
    part: int = 0
    parts: int = 1


def tasks_of(stage: Stage, threads: int, first_call: int) -> list[Task]:
    """The stage's calls are numbered in their order, from `first_call`."""
    last_call = first_call + sum(len(strand) for step in stage.steps for strand in step.strands)
    if stage.depth_first:
        return [Task(first_call, last_call, number) for number in range(stage.steps[0].slices)]
    if all(step.slices == 1 for step in stage.steps) and stage.cycles < GRAIN:
        return [Task(first_call, last_call, slice=0)]
    return _independent_tasks(stage, threads, first_call)


def _independent_tasks(stage: Stage, threads: int, first_call: int) -> list[Task]:
    """A task for each strand and slice, and where those are few, for each part of a kernel's chunks."""
    placed: list[tuple[float, Task]] = []  # each with its place in its step's work, from 0 to 1
    for step in stage.steps:
        slices = step.slices
        wanted = ceil_div(TASKS_PER_THREAD * threads, slices) if threads > 1 else 1
        for strand in step.strands:
            last_call = first_call + len(strand)
            parts = min(strand[0].kernel.chunks, wanted) if len(strand) == 1 else 1
            for number, part in product(range(slices), range(parts)):
                place = (number + (part + 0.5) / parts) / slices
                placed.append((place, Task(first_call, last_call, number, part, parts)))
            first_call = last_call
    # Threads are dealt ranges of tasks, so in this order each gets the same part of every step.
    placed.sort(key=lambda pair: pair[0])
    return [task for _, task in placed]


def width_of(stage: Stage, tasks: int, threads: int) -> int:
    """Each thread costs the leader a little, so a third and later ones must have a grain of work each."""
    return min(threads, tasks, max(2, int(stage.cycles / GRAIN)))
