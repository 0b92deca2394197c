"""How a step answers to more threads, too many threads, and a busy neighbour."""

import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import striate as st
from benchmarks import networks
from benchmarks.networks import Workload
from benchmarks.report import Row
from benchmarks.timing import interleave
from striate.resources import usable_cores


def _step_on(workload: Workload, threads: int) -> tuple[Callable[[], object], list[bytes]]:
    """A step that keeps this many threads whatever is set later, and the variables after two runs of it."""
    st.set_threads(threads)
    model = networks.model(workload)
    step, x, labels = networks.training_step(workload, model)
    run = partial(*step.prepare(x, labels))
    run(), run()
    return run, [variable.numpy().tobytes() for variable in model.variables.values()]


def scaling(workload: Workload, seconds: float, threads: int) -> Row:
    """The last two ratios are the time taken over the time that the step's share of the cores explains."""
    cores = usable_cores()
    steps = {count: _step_on(workload, count) for count in (1, cores, 4 * cores, threads)}
    runs = {str(count): run for count, (run, _) in steps.items()} | {"neighbour": steps[cores][0]}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:

        def before(name: str) -> None:
            neighbour.send_signal(signal.SIGCONT if name == "neighbour" else signal.SIGSTOP)

        try:
            times = interleave(runs, seconds, before)
        finally:
            neighbour.kill()
    return {
        "network": workload.name,
        "1 thread ms": times["1"],
        f"{threads} threads ms": times[str(threads)],
        "speed-up": times["1"] / times[str(threads)],
        f"{4 * cores} threads": times[str(4 * cores)] / times[str(cores)],
        "busy neighbour": times["neighbour"] / (times[str(cores)] * (cores + 1) / cores),
        "same bits": "yes" if all(bits == steps[1][1] for _, bits in steps.values()) else "NO",
    }
