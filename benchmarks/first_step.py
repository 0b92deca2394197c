"""The wait for a network's first training step, with empty caches and with full ones.

    python -m benchmarks.first_step [--against CHECKOUT] [--rounds N] [NETWORK...]

Each time is a median over new processes. With `--against`, those of another checkout take turns with ours.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

WARM_STARTS = 2  # after each cold one
PROCESS = """
import sys, time
from benchmarks import networks
step, x, labels = networks.training_step(sys.argv[1])
called = time.time()
step(x, labels)
print(called, time.time())
"""


def launch(checkout: Path, network: str, cache: str) -> dict[str, float]:
    """Seconds to the end of the first step."""
    environment = os.environ | {"STRIATE_CACHE": cache, "PYTHONPATH": str(checkout / "src")}
    started = time.time()
    printed = subprocess.check_output([sys.executable, "-c", PROCESS, network], env=environment, cwd=checkout)
    called, stepped = map(float, printed.split())
    return {"the first call": stepped - called, "from launch": stepped - started}


def measure(checkouts: list[Path], network: str, rounds: int) -> dict[str, list[float]]:
    """For each case, a time for each checkout."""
    times: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in checkouts])
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            for start in ["cold"] + ["warm"] * WARM_STARTS:
                for number, checkout in enumerate(checkouts):
                    for span, seconds in launch(checkout, network, f"{folder}/{number}").items():
                        times[f"{start}, {span}"][number].append(seconds)
    return {case: [statistics.median(taken) for taken in of_each] for case, of_each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.first_step", description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet20", "resnet18"])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = [Path(__file__).parents[1]]
    if options.against:
        checkouts.append(options.against.resolve())
    for network in options.networks:
        for case, (ours, *others) in measure(checkouts, network, options.rounds).items():
            beside = "".join(f"  against {theirs:5.2f} s: {ours / theirs:.2f} of it" for theirs in others)
            print(f"{network:<10} {case:<21} {ours:5.2f} s{beside}", flush=True)


if __name__ == "__main__":
    main()
