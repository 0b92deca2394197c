"""One network beside its peers: first that the results agree, then the times."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

import striate as st
from benchmarks import networks, pytorch
from benchmarks.flops import flops
from benchmarks.networks import Workload
from benchmarks.report import Row
from benchmarks.timing import interleave
from striate.graph import Array

# How far an output or a loss may be from the peer's, as a share of the largest.
TOLERANCES = {"float32": 1e-4, "int16": 5e-3}
LEAST_AGREEMENT = 0.98  # of a first update with the signs of the peer's gradient


class Disagreement(Exception):
    """Striate and a peer computed different things, so their times mean nothing."""


def use_threads(count: int) -> None:
    st.set_threads(count)
    torch.set_num_threads(count)


def relative_error(ours: Array, theirs: Array) -> float:
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def in_int16(model: Any) -> Any:
    return st.compile(lambda x: model(x), precision="int16")


def check_training(workload: Workload, precision: str) -> None:
    """One step from equal weights must give the same loss, and move every parameter the same way.

    Adam's first update is the gradient's sign. A ReLU that rounding flips changes the sign of small
    gradients only, so signs are compared in proportion to the gradient.
    """
    workload = workload.without_dropout()
    model = networks.model(workload)
    module = pytorch.twin(workload, model)
    before = pytorch.weights(module, model)
    step, x, labels = networks.training_step(workload, model, precision)
    ours, theirs = float(step(x, labels)), pytorch.training_step(workload, module)()
    if not abs(ours - theirs) <= TOLERANCES[precision] * abs(theirs):
        raise Disagreement(f"{workload.name}: the loss is {ours}, but PyTorch's is {theirs}")
    updates = [old - new for old, new in zip(before, pytorch.weights(module, model), strict=True)]
    agreements, least = _agreements(module, updates), LEAST_AGREEMENT
    if precision == "int16" and min(agreements.values()) < least:
        least = _agreement_of_bfloat16(workload, module)
    for name, agreement in agreements.items():
        if not agreement >= least:
            raise Disagreement(f"{workload.name}: the {precision} gradient of {name} is not PyTorch's")


def _agreements(module: torch.nn.Module, directions: list[torch.Tensor]) -> dict[str, float]:
    """For each parameter, 1 if these signs are all its gradient's, and -1 if none is."""
    found = {}
    for (name, parameter), direction in zip(module.named_parameters(), directions, strict=True):
        gradient = parameter.grad.where(parameter.grad.abs() > 1e-6, 0)  # below that, rounding sets the sign
        if gradient.any():
            found[name] = float((direction.sign() * gradient).sum() / gradient.abs().sum())
    return found


def _agreement_of_bfloat16(workload: Workload, module: torch.nn.Module) -> float:
    """Coarser rounding flips more ReLUs in a deep network. int16 promises to do better than this."""
    rounded = pytorch.twin(workload, networks.model(workload))
    pytorch.training_step(workload, rounded, bfloat16=True)()
    return min(_agreements(module, [parameter.grad for parameter in rounded.parameters()]).values())


def training(
    workload: Workload,
    seconds: float,
    *,
    check: bool = True,
    channels_last: bool = True,
    bfloat16: bool = False,
    precisions: Sequence[str] = ("float32",),
    device: str = "cpu",
) -> Row:
    if check:
        for precision in precisions:
            check_training(workload, precision)
    model = networks.model(workload)
    runs = {
        f"{'bfloat16' if low else 'float32'} {name}": pytorch.training_step(
            workload, pytorch.twin(workload, model), layout, bfloat16=low, device=device
        )
        for low in {False, bfloat16}
        for name, layout in pytorch.layouts(workload).items()
        if channels_last or name == "default"
    }
    peers = list(runs)
    for precision in precisions:
        step, x, labels = networks.training_step(workload, precision=precision)
        runs[precision] = partial(step, x, labels)
    for run in runs.values():
        run()
    times = interleave(runs, seconds)

    def fastest(precision: str) -> float:
        return min(times[name] for name in peers if name.startswith(precision))

    row: Row = {"network": workload.name, "PyTorch ms": fastest("float32")}
    row |= _beside(fastest("float32"), times, precisions)
    if bfloat16:
        row["PyTorch bfloat16 ms"] = fastest("bfloat16")
        row |= {f"{ours} speed-up on bfloat16": fastest("bfloat16") / times[ours] for ours in precisions}
    return row | {"GFLOP/s": flops(step.prepare(x, labels)[0].graph) / times[precisions[0]] / 1e6}


def _beside(peer_ms: float, times: dict[str, float], precisions: Sequence[str]) -> Row:
    row: Row = {f"{precision} ms": times[precision] for precision in precisions}
    return row | {f"{precision} speed-up": peer_ms / times[precision] for precision in precisions}


def inference(workload: Workload, batch: int, seconds: float, threads: int, precisions: Sequence[str]) -> Row:
    """`model(x)` beside each of the runtimes."""
    from benchmarks.runtimes import RUNTIMES, export

    model, random = networks.model(workload), np.random.default_rng(0)
    for statistic in networks.running_statistics(model):  # at 0 and 1, a wrong fold would go unseen
        statistic.assign(statistic.numpy() + random.uniform(0, 0.2, statistic.shape))
    x = workload.data()[0][:batch]
    their_x = pytorch.channels_first(x)
    network = export(pytorch.twin(workload, model), their_x)
    runs = {name: runtime(network, their_x.numpy(), threads) for name, runtime in RUNTIMES.items()}
    functions = {"float32": model, "int16": in_int16(model)}
    ours = {precision: partial(functions[precision], x) for precision in precisions}
    for (name, run), (precision, own) in product(runs.items(), ours.items()):
        if not (error := relative_error(own(), np.moveaxis(run(), 1, -1))) < TOLERANCES[precision]:
            raise Disagreement(f"{workload.name} at batch {batch}: {precision} is {error:.1e} from {name}")
    times = interleave(ours | runs, seconds)
    return {
        "network": workload.name,
        "batch": batch,
        **{f"{name} ms": times[name] for name in runs},
        **_beside(min(times[name] for name in runs), times, precisions),
        "GFLOP/s": flops(model.graph, batch) / times[precisions[0]] / 1e6,
    }
