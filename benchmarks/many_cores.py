"""The speed-up that a program's tasks allow on many cores. It is MODELLED: nothing is run or timed.

A task takes the cycles that the compiler estimates for its kernels. As at run time, each thread is dealt a
range of a stage's tasks, and then takes from the others. Meetings are free and bandwidth is endless, so each
figure is a ceiling. The arena's size is exact.

    python -m benchmarks.many_cores [--target avx2] [NETWORK...]
"""

import argparse
import heapq
from collections import deque
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import striate as st
from benchmarks import networks
from striate.codegen import TARGETS, Target
from striate.cpu.compiler import steps_of
from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Step
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.cpu.runtime.tables import Tables
from striate.cpu.schedule.tasks import Task
from striate.graph import expand
from striate.program import program

THREADS = 2, 8, 12, 16, 32, 64


class Outcome(NamedTuple):
    speed_up: float  # over one thread
    arena_bytes: int


def steps_for(workload: networks.Workload, target: Target, *, training: bool) -> list[Step]:
    model = networks.model(workload)
    with mock.patch.object(program, "build"):  # trace, and compile nothing
        if training:
            step, x, labels = networks.training_step(workload, model)
            traced, _ = step.prepare(x, labels)
        else:
            traced, _ = st.compile(lambda x: model(x)).prepare(workload.data()[0])
    return steps_of(simplify(expand(traced.graph)), target, Methods(), in_place=True)[1]


def task_cycles(tables: Tables, task: Task) -> float:
    cycles = 0.0
    for _, _, call in tables.calls[task.first_call : task.last_call]:
        chunks = call.kernel.chunks
        taken = chunks * (task.part + 1) // task.parts - chunks * task.part // task.parts
        cycles += call.kernel.cycles * taken / chunks
    return cycles


def stage_cycles(tasks: list[float], width: int) -> float:
    """The time at which the last of `width` threads finishes."""
    starts = [ceil_div(len(tasks) * thread, width) for thread in range(width + 1)]
    ranges = [deque(tasks[start:stop]) for start, stop in pairwise(starts)]
    free_at = [(0.0, thread) for thread in range(width)]
    for _ in tasks:
        now, thread = free_at[0]
        unclaimed = next(filter(None, ranges[thread:] + ranges[:thread]))
        heapq.heapreplace(free_at, (now + unclaimed.popleft(), thread))
    return max(free_at)[0]


def modelled(steps: list[Step], threads: int, target: Target) -> Outcome:
    tables = Tables(steps, threads, target)
    cycles = [task_cycles(tables, task) for task in tables.tasks]
    span = sum(stage_cycles(cycles[first:last], width) for first, last, width in tables.stages)
    return Outcome(sum(cycles) / span, tables.arena.size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(networks.WORKLOADS))
    parser.add_argument("--target", choices=TARGETS, default="avx512")
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]
    cases = {name: (networks.find(name), True) for name in arguments.networks}
    if "resnet18" in cases:
        cases["resnet18, one sample, inference"] = replace(networks.find("resnet18"), batch=1), False

    print(f"| Modelled, {target.name} | {' | '.join(map(str, THREADS))} threads | Arena on 2, and on 64 |")
    print("| --- " * (len(THREADS) + 2) + "|")
    for name, (workload, training) in cases.items():
        steps = steps_for(workload, target, training=training)
        speed_ups, sizes = zip(*(modelled(steps, threads, target) for threads in THREADS), strict=True)
        cells = " | ".join(f"{speed_up:.1f}" for speed_up in speed_ups)
        print(f"| {name} | {cells} | {sizes[0] / 1e6:.0f} MB, {sizes[-1] / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
