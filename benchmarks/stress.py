"""Long, wide, deep, huge and concurrent use. Each trial runs in its own process, and says what it saw.

The exit status is 1 if any fails. The huge tensor needs about 12 GB of memory. Linux only.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import striate as st
from benchmarks import networks
from benchmarks.networks import Workload
from benchmarks.processes import memory_mb
from striate import cpu, nn
from striate.graph import Array

TINY = Workload("tiny", lambda nn: [*networks.unit(nn, 5), nn.MaxPool(2), *networks.head(nn)], (8, 6, 2), 12)


def many_steps(steps: int = 100_000) -> str:
    run = partial(*networks.training_step(TINY))
    first, *_ = [float(run()) for _ in range(steps // 10)]
    settled = memory_mb("VmRSS")
    for _ in range(steps):
        loss = run()
    growth = memory_mb("VmRSS") - settled
    assert loss < first and growth < 2, f"the loss went from {first} to {loss}; memory grew by {growth} MB"
    return f"{steps:,} steps; memory grew by {growth:.2f} MB"


def python_threads(calls: int = 2000) -> str:
    model, x = networks.model(TINY), TINY.data()[0]
    batches = [x[start : start + count] for start in range(4) for count in (1, 8)]
    expected = list(map(networks.model(TINY), batches))  # the shared model has compiled nothing yet

    def wrong_answers(batch: Array, answer: Array) -> int:
        return sum(not np.array_equal(model(batch), answer) for _ in range(calls))

    with ThreadPoolExecutor(len(batches)) as pool:
        assert not any(pool.map(wrong_answers, batches, expected))
    return f"{len(batches)} threads made {calls:,} calls each; all gave the bits of a lone call"


def losses(name: str = "tiny") -> list[float]:
    run = partial(*networks.training_step(networks.WORKLOADS.get(name, TINY)))
    return [float(run()) for _ in range(3)]


def fork_and_spawn() -> str:
    model, x = networks.model("lenet5"), networks.WORKLOADS["lenet5"].data()[0]
    expected, answer = losses(), model(x)  # large enough to have started the workers
    for method in "fork", "spawn":
        context = multiprocessing.get_context(method)
        child = context.Process(target=_repeat, args=(model, x, answer, expected), daemon=True)
        child.start()
        child.join(120)
        assert child.exitcode == 0, f"the child of {method} ended with {child.exitcode}"
    _repeat(model, x, answer, expected)
    return "each child, and then the parent, repeated the parent's bits"


def _repeat(model: Any, x: Array, answer: Array, expected: list[float]) -> None:
    assert np.array_equal(model(x), answer) and losses() == expected


def shared_cache(network: str = "resnet20") -> str:
    with tempfile.TemporaryDirectory() as cache:
        code = "import sys; from benchmarks.stress import losses; print(losses(sys.argv[1]))"
        run = partial(
            subprocess.check_output,
            env=os.environ | {"STRIATE_CACHE": cache},
            cwd=Path(__file__).parent.parent,
        )
        command = [sys.executable, "-c", code, network]
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(run, [command, command])
        files = [file for file in Path(cache).rglob("*") if file.is_file()]
        assert first == second == run(command) and files
        assert not [file for file in files if file.suffix == ".partial"]
    return f"two processes wrote {len(files)} files at once, and a third got the same bits from them"


def deep_network(depth: int = 1000) -> str:
    def layers(nn: Any) -> list[Any]:
        body = partial(nn.Conv, 4, 3, padding=1)
        blocks = [nn.Residual(nn.Sequential(nn.Tanh(), body())) for _ in range(depth)]
        return [body(), *blocks, nn.BatchNorm(), *networks.head(nn)]

    start = time.perf_counter()
    workload = Workload("deep", layers, (6, 6, 1), 4)
    model = networks.model(workload)
    before = model.parameters[0].numpy()
    step, x, labels = networks.training_step(workload, model)
    assert np.isfinite([step(x, labels), *model(x).flat, *model.parameters[0].numpy().flat]).all()
    assert (model.parameters[0].numpy() != before).all()
    return (
        f"{depth:,} convolutions built, trained a step and predicted in {time.perf_counter() - start:.1f} s"
    )


def huge_tensor() -> str:
    x = np.zeros((1, 2**26 + 8, 1), np.float32)
    x[0, -3:, 0] = 1, 10, 100
    w = np.arange(3 * 32, dtype=np.float32).reshape(3, 1, 32)
    y = st.conv(x, w)
    assert y.size > 2**31 and np.allclose(y[0, -1], x[0, -3:, 0] @ w[:, 0], rtol=1e-5)
    assert not y[0, :-3:4099].any()
    return f"a convolution's {y.size:,} outputs end in {y[0, -1, -1]:g}"


def too_large() -> str:
    start = time.perf_counter()
    wide = Workload("wide", lambda nn: [*networks.unit(nn, 4096), *networks.head(nn)], (256, 256, 1), 512)
    attempts = {
        "activations": lambda: partial(*networks.training_step(wide))(),
        "weights": lambda: st.Model(nn.Sequential(nn.Flatten(), nn.Dense(10**7)), input_shape=(512, 512, 3)),
    }
    messages = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except st.StriateError as error:
            assert "GB" in str(error) or "TB" in str(error) or "GiB" in str(error), error
            messages.append(str(error))
        else:
            raise AssertionError(f"terabytes of {name} were not refused")
    return f"refused in {time.perf_counter() - start:.1f} s: {' / '.join(messages)}"


def batch_sizes(count: int = 100) -> str:
    model = networks.model(TINY)
    x = np.random.default_rng(0).standard_normal((count, *TINY.input_shape), np.float32)
    with mock.patch.object(cpu, "Executable", wraps=cpu.Executable) as programs:
        whole = model(x)
        for size in range(1, count):
            np.testing.assert_allclose(model(x[:size]), whole[:size], rtol=1e-4, atol=1e-5)
    assert 0 < programs.call_count <= 10, f"{programs.call_count} programs"
    return f"{count} batch sizes took {programs.call_count} programs"


def many_shapes(count: int = 1000) -> str:
    w = np.ones((3, 1, 4), np.float32)
    blur = st.compile(lambda x: st.conv(x, w))
    memory = []
    for length in range(20_000, 20_000 + count):
        assert blur(np.ones((1, length, 1), np.float32))[0, -1, -1] == 3
        memory.append(memory_mb("VmRSS"))
    first, midway, last = memory[0], memory[count // 2], memory[-1]
    assert last - midway < 20, f"memory grew from {midway:.0f} to {last:.0f} MB in the second half"
    return f"{count:,} shapes; {first:.0f} MB after the first, {midway:.0f} midway and {last:.0f} at the end"


TRIALS = {
    trial.__name__: trial
    for trial in (
        many_steps, python_threads, fork_and_spawn, shared_cache, deep_network, huge_tensor, too_large,
        batch_sizes, many_shapes,
    )
}  # fmt: skip


def _report(name: str) -> None:
    print(f"{name}: {TRIALS[name]()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stress", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    failed = False
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STRIATE_CACHE"] = cache  # a thousand shapes' kernels are no use to anyone afterwards
        for name in parser.parse_args().only:
            process = multiprocessing.get_context("spawn").Process(target=_report, args=(name,))
            process.start()
            process.join()
            if process.exitcode:
                print(f"{name}: FAILED with status {process.exitcode}", flush=True)
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
