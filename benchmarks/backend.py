"""Time a PyTorch step under torch.compile(backend="striate"), beside eager PyTorch's faster layout.

Every side uses PyTorch's fused Adam. Striate gets the default layout, since only one line is meant to change.
Each network has a process of its own, so its first call holds all of the time to compile it.
"""

import argparse
import copy
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from torch import nn

from benchmarks import pytorch, report
from benchmarks.networks import RATE, WORKLOADS
from benchmarks.processes import memory_mb
from benchmarks.report import Row
from benchmarks.timing import ALLOCATOR, AVX2, interleave, restart_with

# Chosen before any was timed, and never tuned on.
TIMM = (
    "resnet26", "resnext26ts", "densenet121", "dla34", "ese_vovnet19b_dw", "repvgg_a0", "regnety_004",
    "mobilenetv2_100", "efficientnet_b0", "convnext_atto",
)  # fmt: skip
TIMM_BATCH, TIMM_SIDE, TIMM_CLASSES = 16, 160, 1000
TOLERANCE = 1e-3  # of the largest output


def network(name: str) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """One of the seven, or any of timm's, with a batch and its labels."""
    torch.manual_seed(0)
    if name in WORKLOADS:
        samples, labels = WORKLOADS[name].data()
        return (
            pytorch.twin(WORKLOADS[name]).train(),
            pytorch.channels_first(samples),
            torch.from_numpy(labels),
        )
    import timm

    x = torch.randn(TIMM_BATCH, 3, TIMM_SIDE, TIMM_SIDE)
    return timm.create_model(name, num_classes=TIMM_CLASSES), x, torch.randint(TIMM_CLASSES, (TIMM_BATCH,))


def training_step(
    module: nn.Module, x: torch.Tensor, labels: torch.Tensor, side: str
) -> Callable[[], torch.Tensor]:
    """`side` is a layout for eager PyTorch, or a backend. The step returns the logits."""
    if side == "channels last":
        layout = pytorch.CHANNELS_LAST[x.ndim - 2]
        module, x = module.to(memory_format=layout), x.contiguous(memory_format=layout)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    run = torch.compile(module, backend=side) if side in ("striate", "inductor") else module

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        logits = run(x)
        nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        return logits.detach()

    return step


def eager_sides(name: str) -> list[str]:
    return list(pytorch.layouts(WORKLOADS[name])) if name in WORKLOADS else ["default", "channels last"]


def speed(name: str, options: argparse.Namespace) -> Row:
    module, x, labels = network(name)
    backends = ["striate", "inductor"] if options.inductor else ["striate"]
    steps = {
        side: training_step(copy.deepcopy(module), x, labels, side) for side in eager_sides(name) + backends
    }
    first_logits, first_seconds = {}, {}
    for side, step in steps.items():
        torch.manual_seed(0)
        started = time.perf_counter()
        first_logits[side] = step()
        first_seconds[side] = time.perf_counter() - started
    expected = first_logits["default"]
    if (first_logits["striate"] - expected).abs().max() > TOLERANCE * expected.abs().max():
        raise AssertionError(f"{name} disagrees with eager PyTorch")
    times = interleave(steps, options.seconds)
    eager = min(times[side] for side in eager_sides(name))
    row: Row = {"network": name.ljust(16), "eager ms": eager}
    for side in backends:
        row[f"{side} ms"], row[f"{side} speed-up"] = times[side], eager / times[side]
        row[f"{side} first step s"] = first_seconds[side]
    return row


def peak_memory(name: str, side: str) -> float:
    step = training_step(*network(name), side)
    for _ in range(3):  # by then the optimiser's state exists beside a full set of activations
        step()
    return memory_mb()


def memory(name: str, options: argparse.Namespace) -> Row:
    peaks = {
        side: apart(options.threads, peak_memory, name, side) for side in [*eager_sides(name), "striate"]
    }
    ours = peaks.pop("striate")
    return {"network": name.ljust(16), "eager MB": min(peaks.values()), "striate MB": ours}


def apart(threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.pytorch", "torch._dynamo"])  # any optimiser imports Dynamo
    with ProcessPoolExecutor(1, context, _set_up, (threads,)) as process:
        return process.submit(function, *arguments).result()


def _set_up(threads: int) -> None:
    torch.set_num_threads(threads)
    warnings.filterwarnings("error", "Striate leaves")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.backend", description=__doc__)
    parser.add_argument("networks", nargs="*", help="by default the seven; timm's are named as in timm")
    parser.add_argument("--timm", action="store_true", help="the ten from timm")
    parser.add_argument(
        "--inductor", action="store_true", help="time Inductor too, which compiles for minutes"
    )
    parser.add_argument(
        "--memory", action="store_true", help="each side's peak resident memory, and no times"
    )
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.6, help="the time that each side trains for")
    options = parser.parse_args()
    # The allocator's settings trade memory for speed.
    restart_with(({} if options.memory else ALLOCATOR) | (AVX2 if options.avx2 else {}))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(options.threads)
    names = options.networks or (TIMM if options.timm else WORKLOADS)
    if options.memory:
        report.show("Peak memory of a process that trains", (memory(name, options) for name in names))
    else:
        rows = (apart(options.threads, speed, name, options) for name in names)
        report.show(f"A training step on {options.threads} threads", rows)


if __name__ == "__main__":
    main()
