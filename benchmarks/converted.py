"""Time a training step of each benchmark network through st.from_torch, and as written in striate.nn."""

import argparse

import numpy as np

import striate as st
from benchmarks import networks, pytorch, report, timing


def compare(name: str, seconds: float) -> report.Row:
    workload = networks.find(name)
    native, x, labels = networks.training_step(workload)
    channels_first = np.ascontiguousarray(np.moveaxis(x, -1, 1))
    converted, _, _ = networks.training_step(workload, st.from_torch(pytorch.twin(workload), channels_first))
    runs = {"striate.nn": lambda: native(x, labels), "from_torch": lambda: converted(channels_first, labels)}
    for run in runs.values():
        run()  # compiles
    times = timing.interleave(runs, seconds)
    return {"network": name, **times, "speed-up": times["striate.nn"] / times["from_torch"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(networks.WORKLOADS), metavar="NETWORK")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side of each network")
    options = parser.parse_args()
    report.show("A training step, in ms", (compare(name, options.seconds) for name in options.names))


if __name__ == "__main__":
    main()
