"""Check a door from PyTorch against eager PyTorch: outputs, gradients and statistics, in both modes.

It needs PyTorch, timm and torchvision. A network must be one graph, with nothing left to PyTorch. Each figure
is the length of the difference from PyTorch in float64, over the length of that result.

Where a value lies within rounding of a kink, such as ReLU's, float32 and float64 can take different slopes,
which moves a gradient far more than the rounding does. So gradients that differ are compared again, with
float64 *pinned*: at every kink it takes the values that Striate had there.
"""

import argparse
import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import striate as st
from benchmarks import report
from benchmarks.torch_networks import NETWORKS, Network
from striate.graph import Array
from striate.interop.state_dict import arrays_of, slots_for

Results = dict[str, list[Array]]
Door = Callable[[nn.Module, Array], Results]
BATCH = 4
ROUNDING = 1e-4  # a difference that needs no excuse
AS_ROUGH = 3  # times PyTorch's own error in float32, for a network that magnifies rounding
KINKED = ("ReLU", "Hard", "MaxPool")  # in the names of layers whose slope jumps


def in_pytorch(
    module: nn.Module, x: Array, *, dtype: torch.dtype = torch.float32, backend: str = ""
) -> Results:
    module = copy.deepcopy(module).to(dtype)
    run = torch.compile(module, backend=backend, fullgraph=True) if backend else module
    inputs = torch.tensor(x, dtype=dtype, requires_grad=True)
    outputs = tree_leaves(run(inputs.clone()))
    loss = sum((y * torch.from_numpy(_upstream(y.shape))).sum() for y in outputs)
    learned = [inputs, *(p for p in module.parameters() if p.requires_grad)]
    gradients = torch.autograd.grad(loss, learned, materialize_grads=True)
    return {
        "outputs": [y.detach().numpy() for y in outputs],
        "gradients": [gradient.numpy() for gradient in gradients],
        "statistics": [value.numpy() for value in _buffers(module).values()],
    }


def compiled(module: nn.Module, x: Array) -> Results:
    torch.compiler.reset()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Striate leaves")
        return in_pytorch(module, x, backend="striate")


def converted(module: nn.Module, x: Array) -> Results:
    model = st.from_torch(module, x[:1])
    slots = slots_for(model, arrays_of(module.state_dict()), "the module")
    learned = [slots[name] for name, p in module.named_parameters() if p.requires_grad]

    @st.compile
    def passes(inputs):
        outputs = tree_leaves(model(inputs, training=module.training))
        loss = sum((y * _upstream(y.shape)).sum() for y in outputs)
        return outputs, st.grad(loss, [inputs, *(slot.variable for slot in learned)])

    outputs, (for_input, *gradients) = passes(x)
    arranged = [g.transpose(np.argsort(slot.axes)) for g, slot in zip(gradients, learned, strict=True)]
    statistics = [slots[name].tensor() for name in _buffers(module)]
    return {"outputs": outputs, "gradients": [for_input, *arranged], "statistics": statistics}


DOORS: dict[str, Door] = {"backend": compiled, "from_torch": converted}


def _buffers(module: nn.Module) -> dict[str, torch.Tensor]:
    saved = module.state_dict()
    return {name: x for name, x in module.named_buffers() if name in saved and x.is_floating_point()}


def _upstream(shape: Sequence[int]) -> Array:
    return np.random.default_rng(1).normal(size=tuple(shape)).astype(np.float32)


def difference(found: list[Array], wanted: list[Array]) -> float:
    assert [x.shape for x in found] == [x.shape for x in wanted]
    error = sum(np.square(a - b, dtype=float).sum() for a, b in zip(found, wanted, strict=True))
    return float(np.sqrt(error / (sum(np.square(b, dtype=float).sum() for b in wanted) or 1)))


def with_kinks_hooked(module: nn.Module, hook: Callable[..., None]) -> nn.Module:
    module = copy.deepcopy(module)
    for layer in module.modules():
        if any(word in type(layer).__name__ for word in KINKED):
            layer.register_forward_pre_hook(hook)
    return module


def values_at_kinks(door: Door, module: nn.Module, x: Array, outputs: int) -> list[Array]:
    """The door runs a network that returns them after its own outputs."""
    seen: list[torch.Tensor] = []

    def return_them(_: nn.Module, inputs: Any, results: Any) -> list[torch.Tensor]:
        extended = [*tree_leaves(results), *seen]
        seen.clear()
        return extended

    watched = with_kinks_hooked(module, lambda _, inputs: seen.append(inputs[0].detach().clone()))
    watched.register_forward_hook(return_them)
    return door(watched, x)["outputs"][outputs:]


def pinned(module: nn.Module, x: Array, values: list[Array], dtype: torch.dtype) -> list[Array]:
    """PyTorch's gradients, with these values at the kinks."""
    remaining = iter(values)

    def pin(_: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        inputs[0].data.copy_(torch.from_numpy(next(remaining)))

    return in_pytorch(with_kinks_hooked(module, pin), x, dtype=dtype)["gradients"]


def prepared(network: Network) -> tuple[nn.Module, Array]:
    """Scales that start at zero would hide whole branches, and fresh statistics would let signals fade."""
    torch.manual_seed(0)
    module = network.make()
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


def compare(door: Door, module: nn.Module, x: Array) -> report.Row:
    found, exact = door(module, x), in_pytorch(module, x, dtype=torch.float64)
    errors = {kind: difference(found[kind], exact[kind]) for kind in ("outputs", "statistics", "gradients")}
    row: report.Row = {**errors, "pinned": ""}
    rough = in_pytorch(module, x)
    if errors["gradients"] > ROUNDING:
        values = values_at_kinks(door, module, x, len(found["outputs"]))
        exact["gradients"] = pinned(module, x, values, torch.float64)
        rough["gradients"] = pinned(module, x, values, torch.float32)
        row["pinned"] = errors["gradients"] = difference(found["gradients"], exact["gradients"])
    allowed = {kind: max(ROUNDING, AS_ROUGH * difference(rough[kind], exact[kind])) for kind in errors}
    return {**row, "agrees": "yes" if all(errors[kind] <= allowed[kind] for kind in errors) else "NO"}


def comparisons(door: Door, names: Sequence[str]) -> Iterator[report.Row]:
    for name in names:
        module, x = prepared(NETWORKS[name])
        for mode, training in ("eval", False), ("train", True):
            row = compare(door, module.train(training), x)
            yield {"network": name.ljust(max(map(len, NETWORKS))), "mode": mode, **row}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.families", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS), metavar="NETWORK")
    parser.add_argument("--door", choices=DOORS, default="backend")
    options = parser.parse_args()
    rows = report.show("Differences from PyTorch in float64", comparisons(DOORS[options.door], options.names))
    if any(row["agrees"] != "yes" for row in rows):
        raise SystemExit("some networks disagree")


if __name__ == "__main__":
    main()
