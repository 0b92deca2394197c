"""Time a PyTorch step under torch.compile(backend="striate"), beside eager PyTorch's faster layout.

Every side uses PyTorch's fused Adam. Striate gets the default layout, since only one line is meant to change.
With --costs each side has a process of its own. For the first step to hold all of the compiling, point
STRIATE_CACHE and TORCHINDUCTOR_CACHE_DIR at empty folders.
"""

import argparse
import copy
import multiprocessing
import os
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
BACKENDS = {"striate": "striate", "inductor": "inductor", "dynamo": "eager"}  # as torch.compile names them
NAME_WIDTH = max(map(len, TIMM))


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


def to_channels_last(module: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """Changes the module, and returns its input.

    In that layout PyTorch 2.13 crashes on the gradient of RepVGG's first layer, a strided 1x1 convolution of
    the image. So such a layer and the image stay as they are.
    """
    layout = pytorch.CHANNELS_LAST[x.ndim - 2]
    module.to(memory_format=layout)
    for layer in module.modules():
        if (
            isinstance(layer, nn.Conv2d)
            and layer.weight.shape[1:] == (x.shape[1], 1, 1)
            and layer.stride[0] > 1
        ):
            layer.weight.data = layer.weight.data.clone(memory_format=torch.contiguous_format)
            return x
    return x.contiguous(memory_format=layout)


def training_step(
    module: nn.Module, x: torch.Tensor, labels: torch.Tensor, side: str
) -> Callable[[], torch.Tensor]:
    """`side` is a layout for eager PyTorch, or a backend. The step returns the logits."""
    if side == "channels last":
        x = to_channels_last(module, x)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    run = torch.compile(module, backend=BACKENDS[side]) if side in BACKENDS else module

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        logits = run(x)
        nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        return logits.detach()

    return step


def eager_sides(name: str) -> list[str]:
    return list(pytorch.layouts(WORKLOADS[name])) if name in WORKLOADS else ["default", "channels last"]


def speed(name: str, backends: list[str], seconds: float) -> Row:
    module, x, labels = network(name)
    steps = {
        side: training_step(copy.deepcopy(module), x, labels, side) for side in eager_sides(name) + backends
    }
    first_logits = {}
    for side, step in steps.items():
        torch.manual_seed(0)
        first_logits[side] = step()
        step()  # the first in which the optimiser's state exists, so the heap still grows
    expected = first_logits["default"]
    if (first_logits["striate"] - expected).abs().max() > TOLERANCE * expected.abs().max():
        raise AssertionError(f"{name} disagrees with eager PyTorch")
    times = interleave(steps, seconds)
    eager = min(times[side] for side in eager_sides(name))
    row: Row = {"network": name.ljust(NAME_WIDTH), "eager ms": eager}
    for side in backends:
        row[f"{side} ms"], row[f"{side} speed-up"] = times[side], eager / times[side]
    return row


def processor_seconds() -> float:
    """Of all this process's threads, and of the children that it has waited for, such as a C++ compiler."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def first_step_and_peak(name: str, side: str) -> tuple[float, float]:
    step, started = training_step(*network(name), side), processor_seconds()
    step()
    seconds = processor_seconds() - started
    step(), step()  # by now the optimiser's state exists beside a full set of activations
    return seconds, memory_mb()


def costs(name: str, backends: list[str], threads: int) -> Row:
    peaks = [apart(threads, first_step_and_peak, name, side)[1] for side in eager_sides(name)]
    row: Row = {"network": name.ljust(NAME_WIDTH), "eager MB": min(peaks)}
    for side in backends:
        seconds, row[f"{side} MB"] = apart(threads, first_step_and_peak, name, side)
        row[f"{side} first step, CPU s"] = seconds
    return row


def apart(threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), _set_up, (threads,)) as process:
        return process.submit(function, *arguments).result()


def _set_up(threads: int) -> None:
    torch.set_num_threads(threads)
    warnings.filterwarnings("error", "Striate leaves")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.backend", description=__doc__)
    parser.add_argument("networks", nargs="*", help="by default the seven; timm's are named as in timm")
    parser.add_argument("--timm", action="store_true", help="the ten from timm")
    parser.add_argument("--inductor", action="store_true", help="add Inductor, which compiles for minutes")
    parser.add_argument(
        "--dynamo", action="store_true", help="add Dynamo alone, which every backend pays for"
    )
    parser.add_argument("--costs", action="store_true", help="peak memory and the time to compile, not speed")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.6, help="the time that each side trains for")
    options = parser.parse_args()
    # The allocator's settings trade memory for speed.
    restart_with(({} if options.costs else ALLOCATOR) | (AVX2 if options.avx2 else {}))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # its pool of compilers would escape the count
    names = options.networks or (TIMM if options.timm else WORKLOADS)
    backends = ["striate", *(side for side in ("inductor", "dynamo") if getattr(options, side))]
    libraries = ["benchmarks.pytorch", "torch._dynamo"]  # any optimiser imports Dynamo
    if not set(names) <= set(WORKLOADS):
        libraries.append("timm")
    multiprocessing.set_forkserver_preload(libraries)
    if options.costs:
        report.show("A process that trains", (costs(name, backends, options.threads) for name in names))
    else:
        rows = (apart(options.threads, speed, name, backends, options.seconds) for name in names)
        report.show(f"A training step on {options.threads} threads", rows)


if __name__ == "__main__":
    main()
