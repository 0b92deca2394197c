"""One network beside its peers: first that the results agree, then the times."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

import striate as st
from benchmarks import networks, pytorch
from benchmarks.flops import flops
from benchmarks.networks import Workload
from benchmarks.report import Row
from benchmarks.timing import interleave
from striate.graph import Array


class Disagreement(Exception):
    """Striate and a peer computed different things, so their times mean nothing."""


def use_threads(count: int) -> None:
    st.set_threads(count)
    torch.set_num_threads(count)


def relative_error(ours: Array, theirs: Array) -> float:
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def check_training(workload: Workload) -> None:
    """One step from equal weights must give the same loss, and move every parameter the same way.

    Adam's first update is the gradient's sign. A ReLU that rounding flips changes the sign of small
    gradients only, so signs are compared in proportion to the gradient.
    """
    workload = workload.without_dropout()
    model = networks.model(workload)
    module = pytorch.twin(workload, model)
    before = pytorch.weights(module, model)
    step, x, labels = networks.training_step(workload, model)
    ours, theirs = float(step(x, labels)), pytorch.training_step(workload, module)()
    if not abs(ours - theirs) <= 1e-4 * abs(theirs):
        raise Disagreement(f"{workload.name}: the loss is {ours}, but PyTorch's is {theirs}")
    for (name, parameter), old, new in zip(
        module.named_parameters(), before, pytorch.weights(module, model), strict=True
    ):
        gradient = parameter.grad.where(parameter.grad.abs() > 1e-6, 0)  # below that, rounding sets the sign
        if not ((old - new).sign() * gradient).sum() >= 0.98 * gradient.abs().sum():
            raise Disagreement(f"{workload.name}: the gradient of {name} is not PyTorch's")


def training(
    workload: Workload,
    seconds: float,
    *,
    check: bool = True,
    channels_last: bool = True,
    bfloat16: bool = False,
    device: str = "cpu",
) -> Row:
    if check:
        check_training(workload)
    model = networks.model(workload)
    runs = {
        f"{'bfloat16' if low else 'float32'} {name}": pytorch.training_step(
            workload, pytorch.twin(workload, model), layout, bfloat16=low, device=device
        )
        for low in {False, bfloat16}
        for name, layout in pytorch.layouts(workload).items()
        if channels_last or name == "default"
    }
    step, x, labels = networks.training_step(workload, model)
    runs["Striate"] = partial(step, x, labels)
    for run in runs.values():
        run()
    times = interleave(runs, seconds)

    def fastest(precision: str) -> float:
        return min(ms for name, ms in times.items() if name.startswith(precision))

    ours = times["Striate"]
    row: Row = {"network": workload.name, "Striate ms": ours, "PyTorch ms": fastest("float32")}
    row["speed-up"] = fastest("float32") / ours
    if bfloat16:
        row |= {
            "PyTorch bfloat16 ms": fastest("bfloat16"),
            "speed-up on bfloat16": fastest("bfloat16") / ours,
        }
    return row | {"GFLOP/s": flops(step.prepare(x, labels)[0].graph) / ours / 1e6}


def inference(workload: Workload, batch: int, seconds: float, threads: int, peers: Sequence[str] = ()) -> Row:
    """`model(x)` beside the named runtimes, or all of them."""
    from benchmarks.runtimes import RUNTIMES, export

    model, random = networks.model(workload), np.random.default_rng(0)
    for statistic in networks.running_statistics(model):  # at 0 and 1, a wrong fold would go unseen
        statistic.assign(statistic.numpy() + random.uniform(0, 0.2, statistic.shape))
    x = workload.data()[0][:batch]
    their_x = pytorch.channels_first(x)
    network = export(pytorch.twin(workload, model), their_x)
    runs = {name: RUNTIMES[name](network, their_x.numpy(), threads) for name in peers or RUNTIMES}
    for name, run in runs.items():
        if not (error := relative_error(model(x), np.moveaxis(run(), 1, -1))) < 1e-4:
            raise Disagreement(f"{workload.name} at batch {batch}: the output is {error:.1e} from {name}'s")
    times = interleave({"Striate": partial(model, x), **runs}, seconds)
    return {
        "network": workload.name,
        "batch": batch,
        **{f"{name} ms": ms for name, ms in times.items()},
        "speed-up": min(times[name] for name in runs) / times["Striate"],
        "GFLOP/s": flops(model.graph, batch) / times["Striate"] / 1e6,
    }
