"""What a new process pays: the time to the end of its first step, and its peak memory. Linux only.

`python -m benchmarks.processes NETWORK [LAYOUT]` is that process: Striate's, or PyTorch's in a layout.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import striate as st
from benchmarks import networks
from benchmarks.report import Row
from benchmarks.timing import ALLOCATOR


def memory_mb(field: str = "VmHWM") -> float:
    """This process's peak, or with "VmRSS" its present, resident memory. getrusage would count its parent."""
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def _launch(name: str, threads: int, cache: str, *layout: str) -> tuple[float, float]:
    # The allocator settings trade memory for speed, so PyTorch is spared them here.
    environment = {key: value for key, value in os.environ.items() if key not in ALLOCATOR}
    environment |= {"STRIATE_CACHE": cache, "OMP_NUM_THREADS": str(threads)}
    start = time.time()
    command = [sys.executable, "-m", __name__, name, *layout]
    stepped, peak = map(float, subprocess.check_output(command, env=environment).split())
    return stepped - start, peak


def start_and_memory(workload: networks.Workload, threads: int) -> Row:
    from benchmarks.pytorch import layouts

    with tempfile.TemporaryDirectory() as cache:
        launch = partial(_launch, workload.name, threads, cache)
        cold, cold_peak = launch()
        warm, warm_peak = sorted(launch() for _ in range(3))[1]
        seconds, peaks = zip(*map(launch, layouts(workload)), strict=True)
    return {
        "network": workload.name,
        "cold s": cold,
        "warm s": warm,
        "PyTorch s": min(seconds),
        "cold MB": cold_peak,
        "warm MB": warm_peak,
        "PyTorch MB": min(peaks),
    }


def main(name: str, layout: str | None = None) -> None:
    workload = networks.WORKLOADS[name]
    if layout:
        from benchmarks import pytorch

        run = pytorch.training_step(workload, pytorch.twin(workload), pytorch.layouts(workload)[layout])
    else:
        if "OMP_NUM_THREADS" in os.environ:
            st.set_threads(int(os.environ["OMP_NUM_THREADS"]))
        run = partial(*networks.training_step(workload))
    run()
    stepped = time.time()
    run(), run()  # by now the optimiser's state exists beside a full set of activations
    print(stepped, memory_mb())


if __name__ == "__main__":
    main(*sys.argv[1:])
