"""Training on several MPI ranks of this machine, beside one process.

python -m benchmarks.ranks speed
python -m benchmarks.ranks accuracy DATA [options of striate train]
python -m benchmarks.ranks tasks --launcher "mpiexec -n 2" [--launcher ...] [--only NAME...]
"""

import argparse
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import striate as st
from benchmarks import networks, report, tiny_runs
from benchmarks.accuracy import STRIATE
from benchmarks.networks import WORKLOADS, Workload
from benchmarks.report import Row

LINKS = {"10 Gb/s, 50 us": (1.25e9, 50e-6), "100 Gb/s, 2 us": (12.5e9, 2e-6)}  # bytes a second, latency
SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def launcher(ranks: int) -> list[str]:
    return [shutil.which("mpiexec", path=SEARCH_PATH) or "mpiexec", "-n", str(ranks)] if ranks > 1 else []


def shared_step(model: Any) -> Callable[..., Any]:
    optimizer = st.Adam(model.parameters, networks.RATE)

    @st.compile
    def step(x: Any, labels: Any) -> Any:
        loss = st.cross_entropy(model(x, training=True), labels)
        loss, *gradients = st.cluster.average([loss, *st.grad(loss, model.parameters)], weight=labels.size)
        optimizer.update(gradients)
        return loss

    return step


def exchange_seconds(size: int, ranks: int, bandwidth: float, latency: float) -> float:
    """A reduce-scatter and an all-gather each move the buffer. They and the check take log2 hops each."""
    return 2 * size * (ranks - 1) / ranks / bandwidth + 3 * math.log2(ranks) * latency


def estimates(step_ms: dict[int, float], batch: int, size: int) -> Iterator[Row]:
    for ranks in 8, 64:
        for link, speeds in LINKS.items():
            exchange_ms, share = 1e3 * exchange_seconds(size, ranks, *speeds), max(1, batch // ranks)
            share_ms = max(step_ms[share], step_ms[batch] / ranks)  # no credit for fitting the cache better
            yield {
                "link": link,
                "machines": ranks,
                "exchange ms": exchange_ms,
                f"% at {batch} a machine": round(100 * step_ms[batch] / (step_ms[batch] + exchange_ms)),
                f"% at {batch} in all": round(100 * step_ms[batch] / ranks / (share_ms + exchange_ms)),
            }


def speed(workload: Workload, rounds: int) -> None:
    """Runs on each rank. The ranks' step takes turns with rank 0's step alone, while the others sleep."""
    cluster, model = st.cluster, networks.model(workload)
    st.set_threads(1)
    alone, x, labels = networks.training_step(workload)
    runs = {"shared": partial(shared_step(model), cluster.share(x), cluster.share(labels))}
    for batch in {max(1, workload.batch // ranks) for ranks in (1, 8, 64)}:
        runs[batch] = partial(alone, x[:batch], labels[:batch]) if cluster.rank() == 0 else lambda: None
    times: dict[Any, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            cluster.gather(None)
            run()
            for _ in range(3):
                start = time.perf_counter()
                run()
                times[name].append(1e3 * (time.perf_counter() - start))
    if cluster.rank() == 0:
        ms = {name: statistics.median(taken) for name, taken in times.items()}
        size = 4 * (2 + sum(v.size for v in [*model.parameters, *networks.running_statistics(model)]))
        row: Row = {"network": workload.name, "1 rank ms": ms[workload.batch], "2 ranks ms": ms["shared"]}
        row |= {"speed-up": ms[workload.batch] / ms["shared"], "bytes a step": size}
        report.show(f"A step on {workload.batch} samples, one thread a rank", [row])
        report.show("Estimated efficiency, one thread a machine", estimates(ms, workload.batch, size))


def accuracy(ranks: int, arguments: list[str]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        train = [shutil.which("striate", path=SEARCH_PATH), "train", *arguments, "--out", folder, "--json"]
        result = json.loads(subprocess.check_output([*launcher(ranks), *train]))
    return {"ranks": ranks, "split": result["split"], "accuracy": f"{result['accuracy']:.2%}"}


def beside_one_process(name: str, launchers: list[str]) -> Iterator[Row]:
    """One of `tiny_runs` under each launcher: its first score, and how far its weights have moved."""
    with tempfile.TemporaryDirectory() as root:
        train = [*STRIATE, *tiny_runs.command(name, Path(root, "data")), "--json"]
        results = []
        for number, launch in enumerate(["", *launchers]):
            printed = subprocess.run(
                [*shlex.split(launch), *train, "--out", Path(root, str(number))],
                capture_output=True,
                text=True,
            )
            assert printed.returncode == 0, printed.stderr
            results.append(json.loads(printed.stdout))
        alone, *jobs = results
        metric = next(iter(alone["metrics"]), None)
        for number, job in enumerate(jobs, 1):
            scores = [f"{each['metrics'][metric]:.3f}" if metric else "" for each in (alone, job)]
            yield {
                "run": name,
                "launcher": number,
                "score": metric or "",
                "alone": scores[0],
                "job": scores[1],
                "weights differ by": _difference(Path(alone["model"]), Path(job["model"])),
            }


def _difference(*files: Path) -> str:
    """Relative to the length of the whole vector of weights."""
    if len({file.read_bytes() for file in files}) == 1:
        return "same bytes"
    models = [st.load(file).model_ for file in files]
    first, second = (np.concatenate([x.numpy().ravel() for x in model.weights]) for model in models)
    return f"{np.linalg.norm(first - second) / np.linalg.norm(first):.0e}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ranks", usage=__doc__, allow_abbrev=False)
    parser.add_argument("part", choices=["speed", "accuracy", "tasks"])
    parser.add_argument("--network", choices=WORKLOADS, default="resnet20", help="for speed")
    parser.add_argument("--rounds", type=int, default=10, help="for speed")
    parser.add_argument("--launcher", action="append", help="for tasks")
    parser.add_argument("--only", nargs="+", choices=tiny_runs.RUNS, default=tiny_runs.RUNS, help="for tasks")
    options, for_train = parser.parse_known_args()
    if options.part == "tasks":
        launchers = options.launcher or [shlex.join(launcher(2))]
        rows = (row for name in options.only for row in beside_one_process(name, launchers))
        report.show("Each task, alone and as a job", rows)
    elif options.part == "accuracy":
        report.show(f"striate train {' '.join(for_train)}", (accuracy(n, for_train) for n in (1, 2, 3)))
    elif st.cluster.size() == 1:
        sys.exit(subprocess.call([*launcher(2), sys.executable, *sys.orig_argv[1:]]))
    else:
        speed(WORKLOADS[options.network], options.rounds)


if __name__ == "__main__":
    main()
