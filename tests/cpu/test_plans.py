"""Pins what the compiler chooses for the benchmark networks, so that a change which costs speed is seen.

Nothing is compiled or run, so every machine gives the same text. After a change that is meant, time it with
`make bench`, renew the files in `plans`, and read their diff:

    STRIATE_RENEW=1 pytest tests/cpu/test_plans.py
"""

import os
from pathlib import Path

import pytest

import striate as st
from benchmarks import networks
from striate.codegen import TARGETS
from striate.cpu.compiler import steps_of
from striate.cpu.lower.context import Context
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.cpu.runtime.tables import Tables
from striate.cpu.schedule.stages import make_stages
from striate.graph import expand
from striate.program import program

THREADS = 2
DIRECTIONS = {"Conv": "y", "ConvInputGradient": "dx", "ConvWeightGradient": "dw"}


def graphs_of(name):
    model = networks.model(name)
    step, x, labels = networks.training_step(name, model)
    predict = st.compile(lambda x: model(x))
    programs = {"training": step.prepare(x, labels)[0], "inference": predict.prepare(x)[0]}
    return {kind: simplify(expand(traced.graph)) for kind, traced in programs.items()}


def rounded(number):
    """To two digits, so that a trifle changes nothing."""
    return f"{float(f'{number:.2g}'):g}"


def totals(steps, target):
    stages = make_stages(steps, THREADS)
    depth_first = [stage for stage in stages if stage.depth_first]
    calls = [(call, step.slices) for step in steps for call in step.calls]
    return {
        "stages": len(stages),
        "depth-first steps": sum(len(stage.steps) for stage in depth_first),
        "Mcycles": sum(step.cycles for step in steps) / 1e6,
        "MFLOP": sum(call.kernel.flops * slices for call, slices in calls) / 1e6,
        "M elements touched": sum(touched(call) * slices for call, slices in calls) / 1e6,
        "MB of arena": Tables(steps, THREADS, target).arena.size / 1e6,
    }


def touched(call):
    return sum(min(view.distinct, view.reach[1] - view.reach[0] + 1) for view in call.operands)


def method(plan):
    name = f"F({'x'.join(map(str, plan.outputs))})" if plan.winograd else "direct"
    return f"{name} scatter" if plan.scatter else name


def convolutions(graph, steps, target):
    """A line for each: its plan, and the strands and the schedule of its largest contraction."""
    for node, plan in Context(graph, target, Methods()).plans.items():
        kind = type(node.op).__name__
        own = [step for step in steps if step.label.removesuffix(" (backward)") == f"{node.path} {kind}"]
        kernels = {call.kernel: step for step in own for call in step.calls}
        kernel = max(kernels, key=lambda kernel: kernel.flops)
        lanes = "samples" if plan.interleaved else "channels"
        yield (
            f"{node.path:<23} {DIRECTIONS[kind]:<2} {lanes:<8} {plan.samples:>3} {method(plan):<16} "
            f"{len(kernels[kernel].strands):>2} {kernel.describe()}"
        )


def describe(name):
    lines = ["layer, result, what lies in the lanes, samples in a slice, method, strands, schedule"]
    for kind, graph in graphs_of(name).items():
        for target in TARGETS["avx2"], TARGETS["avx512"]:
            _, steps = steps_of(graph, target, Methods(), in_place=True)
            figures = ", ".join(f"{rounded(number)} {what}" for what, number in totals(steps, target).items())
            lines += ["", f"# {kind} on {target.name}: {figures}", *convolutions(graph, steps, target)]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("name", networks.WORKLOADS)
def test_the_plans_are_those_that_were_timed(name, monkeypatch):
    monkeypatch.setattr(program, "build", lambda graph, precision: None)
    file, text = Path(__file__).parent / "plans" / f"{name}.txt", describe(name)
    if os.environ.get("STRIATE_RENEW"):
        file.write_text(text)
    assert text.splitlines() == file.read_text().splitlines(), "see the top of test_plans.py"
