"""How a step answers to more threads, too many threads, and a busy neighbour."""

import signal
import subprocess
import sys
from functools import partial

import loky

import striate as st
from benchmarks import networks
from benchmarks.networks import Workload
from benchmarks.report import Row
from benchmarks.timing import interleave


def _weights_after_two_steps(workload: Workload, threads: int) -> list[bytes]:
    st.set_threads(threads)
    model = networks.model(workload)
    step, x, labels = networks.training_step(workload, model)
    step(x, labels), step(x, labels)
    return [variable.numpy().tobytes() for variable in model.variables.values()]


def scaling(workload: Workload, seconds: float, threads: int) -> Row:
    """The last two ratios are the time taken over the time that the step's share of the cores explains."""
    cores = loky.cpu_count()
    counts = {"one": 1, "usual": threads, "crowded": 4 * cores, "neighbour": cores}
    first, *others = (_weights_after_two_steps(workload, count) for count in set(counts.values()))
    run = partial(*networks.training_step(workload))
    run()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:

        def before(name: str) -> None:
            st.set_threads(counts[name])
            neighbour.send_signal(signal.SIGCONT if name == "neighbour" else signal.SIGSTOP)

        try:
            counts["all"] = cores
            names = [name for name in counts if name != "all" or cores != threads]
            times = interleave(dict.fromkeys(names, run), seconds, before)
        finally:
            neighbour.kill()
            st.set_threads(threads)
    alone = times.get("all", times["usual"])
    return {
        "network": workload.name,
        "1 thread ms": times["one"],
        f"{threads} threads ms": times["usual"],
        "speed-up": times["one"] / times["usual"],
        f"{4 * cores} threads": times["crowded"] / alone,
        "busy neighbour": times["neighbour"] / (alone * (cores + 1) / cores),
        "same bits": "yes" if all(other == first for other in others) else "NO",
    }
