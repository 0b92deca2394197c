"""Check st.from_torch against eager PyTorch: outputs, gradients and statistics, in both modes.

It needs PyTorch, timm and torchvision. Each figure is the length of the difference from PyTorch in float64,
over the length of that result. Beside the gradients stands the same for PyTorch's own float32, since one
ReLU that flips by rounding moves a gradient far more than the rounding does. A network that disagrees is
compared again with GELU in place of ReLU, where nothing can flip and so nothing is allowed for it.
"""

import argparse
import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import striate as st
from benchmarks import report
from benchmarks.torch_networks import NETWORKS, Network
from striate.graph import Array
from striate.interop.state_dict import arrays_of, slots_for

Results = dict[str, list[Array]]
BATCH = 4
ROUNDING = 1e-4  # a difference that needs no excuse
FLIPS = 3e-2  # of gradients, where a few ReLUs have flipped
AS_ROUGH = 3  # times PyTorch's own error, for a network that magnifies rounding


def in_pytorch(module: torch.nn.Module, x: Array, training: bool, dtype: torch.dtype) -> Results:
    module = copy.deepcopy(module).to(dtype).train(training)
    inputs = torch.tensor(x, dtype=dtype, requires_grad=True)
    outputs = tree_leaves(module(inputs.clone()))
    loss = sum((y * torch.from_numpy(_upstream(y.shape))).sum() for y in outputs)
    learned = [inputs, *(p for p in module.parameters() if p.requires_grad)]
    gradients = torch.autograd.grad(loss, learned, materialize_grads=True)
    return {
        "outputs": [y.detach().numpy() for y in outputs],
        "gradients": [gradient.numpy() for gradient in gradients],
        "statistics": [value.numpy() for value in _buffers(module).values()],
    }


def in_striate(model: st.Model, module: torch.nn.Module, x: Array, training: bool) -> Results:
    slots = slots_for(model, arrays_of(module.state_dict()), "the module")
    learned = [slots[name] for name, p in module.named_parameters() if p.requires_grad]

    @st.compile
    def passes(inputs):
        results = model(inputs, training=training)
        outputs = list(results) if isinstance(results, tuple) else [results]
        loss = sum((y * _upstream(y.shape)).sum() for y in outputs)
        return outputs, st.grad(loss, [inputs, *(slot.variable for slot in learned)])

    outputs, (for_input, *gradients) = passes(x)
    arranged = [g.transpose(np.argsort(slot.axes)) for g, slot in zip(gradients, learned, strict=True)]
    statistics = [slots[name].tensor() for name in _buffers(module)]
    return {"outputs": outputs, "gradients": [for_input, *arranged], "statistics": statistics}


def _buffers(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    saved = module.state_dict()
    return {name: x for name, x in module.named_buffers() if name in saved and x.is_floating_point()}


def _upstream(shape: Sequence[int]) -> Array:
    return np.random.default_rng(1).normal(size=tuple(shape)).astype(np.float32)


def difference(found: list[Array], wanted: list[Array]) -> float:
    assert [x.shape for x in found] == [x.shape for x in wanted]
    error = sum(np.square(a - b, dtype=float).sum() for a, b in zip(found, wanted, strict=True))
    return float(np.sqrt(error / (sum(np.square(b, dtype=float).sum() for b in wanted) or 1)))


def smoothed(module: torch.nn.Module) -> torch.nn.Module:
    for name, part in list(module.named_modules(remove_duplicate=False)):
        if isinstance(part, torch.nn.ReLU):
            module.set_submodule(name, torch.nn.GELU())
    return module


def prepared(network: Network, smooth: bool) -> tuple[torch.nn.Module, Array]:
    """Scales that start at zero would hide whole branches, and fresh statistics would let signals fade."""
    torch.manual_seed(0)
    module = smoothed(network.make()) if smooth else network.make()
    x = torch.randn(BATCH, *network.shape)
    norms = [part for part in module.modules() if hasattr(part, "running_mean")]
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.squeeze().ndim <= 1:
                parameter += 0.1 * torch.randn_like(parameter)
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.momentum = 1.0
        module(torch.randn(4 * BATCH, *network.shape))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
    return module, x.numpy()


def compare(name: str, *, smooth: bool = False) -> report.Row:
    module, x = prepared(NETWORKS[name], smooth)
    model = st.from_torch(module, x[:1])
    row: report.Row = {
        "network": name.ljust(max(map(len, NETWORKS))),
        "ReLU": "smoothed" if smooth else "kept",
    }
    agrees = True
    for mode, training in ("eval", False), ("train", True):
        exact, single = (in_pytorch(module, x, training, dtype) for dtype in (torch.float64, torch.float32))
        found = in_striate(model, module, x, training)
        for kind in "outputs", "gradients", "statistics":
            ours, theirs = difference(found[kind], exact[kind]), difference(single[kind], exact[kind])
            allowed = FLIPS if kind == "gradients" and not smooth else ROUNDING
            agrees &= ours <= max(allowed, AS_ROUGH * theirs)
            if training or kind != "statistics":
                row[f"{mode} {kind}"] = ours
            if kind == "gradients":
                row[f"PyTorch's, {mode}"] = theirs
    return {**row, "agrees": "yes" if agrees else "NO"}


def comparisons(names: Sequence[str]) -> Iterator[report.Row]:
    for name in names:
        yield (row := compare(name))
        if row["agrees"] != "yes":
            yield compare(name, smooth=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS), metavar="NETWORK")
    rows = report.show("Differences from PyTorch in float64", comparisons(parser.parse_args().names))
    if any(row["agrees"] != "yes" and row["ReLU"] == "smoothed" for row in rows):
        raise SystemExit("some networks disagree")


if __name__ == "__main__":
    main()
