"""Fair timing on a noisy machine, and the environment that each side runs best in."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping

# Without these, glibc returns PyTorch's tensors to the system and page faults take much of each step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
AVX2 = {
    "STRIATE_TARGET": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
LEAST_ROUNDS = 3


def restart_with(settings: Mapping[str, str]) -> None:
    """Start this command again unless it has these variables, which are read only as a process starts."""
    if any(os.environ.get(name) != value for name, value in settings.items()):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **settings})


def interleave(
    runs: Mapping[str, Callable[[], object]],
    seconds: float,
    before: Callable[[str], None] = lambda name: None,
) -> dict[str, float]:
    """Each run's median time in ms. They take turns, about `seconds` each in all, so noise hits all alike."""
    rounds = max(LEAST_ROUNDS, round(seconds / 0.2))
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            before(name)
            _wait_for_quiet()
            turn, end = [], time.perf_counter() + seconds / rounds
            while (start := time.perf_counter()) < end or not turn:
                run()
                turn.append(time.perf_counter() - start)
            times[name] += turn[1:] or turn  # the first call wakes the workers and fills the caches
    return {name: 1e3 * statistics.median(taken) for name, taken in times.items()}


def _wait_for_quiet() -> None:
    """A library's workers spin for a while after a call, and would take cores from the next library."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return
