"""Finer tasks for many threads: a step with too few strands becomes one step for each call of a strand.

A strand runs on one thread, and passes its results on in that thread's scratch. Unfolded, each strand and
slice has memory of its own for them, so the threads can share out the chunks of every call. The kernels
and their order stay the same, and so do the results.
"""

from collections import Counter
from itertools import zip_longest

from striate.cpu.integers import round_up
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, View
from striate.cpu.tuning import GRAIN, LINE_FLOATS

FEWEST_THREADS = 3  # lowering makes strands enough for two, in all but the briefest steps
LEAST_GAIN = 1.25  # unfolded calls pass their results between cores, which the cycles do not count


def pays_to_unfold(step: Step, threads: int) -> bool:
    longest = max(map(len, step.strands))
    if longest == 1 or threads < FEWEST_THREADS:
        return False
    tasks = len(step.strands) * step.slices
    as_strands = step.cycles / tasks * round_up(tasks, threads) / threads
    as_calls = step.cycles / threads + longest * GRAIN  # the threads meet after each call
    return as_strands > LEAST_GAIN * as_calls


def unfolded(step: Step) -> list[Step]:
    strands = [_out_of_scratch(strand, step.slices) for strand in step.strands]
    return [Step([[call] for call in calls if call], step.label) for calls in zip_longest(*strands)]


def _out_of_scratch(strand: list[Call], slices: int) -> list[Call]:
    """A private buffer that only one call uses stays private: it is room for that call's chunks."""
    users = Counter(buffer for call in strand for buffer in {view.buffer for view in call.operands})
    shared = {
        buffer: Buffer(round_up(buffer.size, LINE_FLOATS) * slices, buffer.dtype, steady=buffer.steady)
        for buffer, count in users.items()
        if buffer.private and count > 1
    }

    def moved(view: View) -> View:
        if view.buffer not in shared:
            return view
        buffer = shared[view.buffer]
        if slices == 1:
            return view._replace(buffer=buffer)
        return view._replace(buffer=buffer, slices=slices, slice_stride=buffer.size // slices)

    return [call._replace(operands=tuple(map(moved, call.operands))) for call in strand]
