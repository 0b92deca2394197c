"""The error of each convolution and dense layer against float64, at the shapes that a network gives it.

`benchmarks.speed --precision` runs that in float32. This command sets int16 beside bfloat16, on the inputs
and gradients that photos give in timm's trained networks. bfloat16's sums are direct and exact, and only its
operands are rounded. Each error is over the norm of the true result.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import striate as st
from benchmarks import datasets, networks, pytorch, report
from benchmarks.compare import relative_error
from benchmarks.networks import Workload
from benchmarks.report import Row
from striate.graph import Array

NETWORKS = "resnet18.a1_in1k", "efficientnet_b0.ra_in1k"
PASSES = "output", "input gradient", "weight gradient"


def _alone(layer: Any) -> Callable[[Any], list[Any]]:
    if isinstance(layer, torch.nn.Linear):
        return lambda nn: [nn.Flatten(), nn.Dense(layer.out_features)]
    options = {name: getattr(layer, name) for name in ("stride", "padding", "groups")}
    return lambda nn: [nn.Conv(layer.out_channels, layer.kernel_size, **options)]


def distinct_layers(workload: Workload) -> list[Workload]:
    found = {}
    for layer in pytorch.twin(workload).modules():
        if isinstance(layer, (torch.nn.Linear, *pytorch.CONVOLUTIONS)):
            channels, *space = layer.input_shape
            shape = (*(space or [1]), channels)
            found[repr(layer), shape] = replace(workload, layers=_alone(layer), input_shape=shape)
    return list(found.values())


def layer_errors(layer: Workload) -> dict[str, float]:
    """Each error as a share of the largest true value."""
    model, x = networks.model(layer), layer.data()[0]
    module, their_x = pytorch.twin(layer, model).double(), pytorch.channels_first(x).double().requires_grad_()
    their_y = module(their_x)
    truth = pytorch.channels_last(their_y)
    upstream = np.random.default_rng(1).standard_normal(truth.shape, np.float32)
    their_y.backward(pytorch.channels_first(upstream).double())

    @st.compile
    def passes(x: Any, upstream: Any) -> list[Any]:
        y = model(x, training=True)
        return [y, *st.grad((y * upstream).sum(), [x, model.parameters[0]])]

    y, for_input, for_weights = passes(x, upstream)
    their_for_weights = next(module.parameters()).grad.movedim((0, 1), (-1, -2)).numpy()
    outputs = (y, truth), (model(x), truth), (model(x[:1]), truth[:1])  # each may get its own schedule
    return {
        "output": max(relative_error(*pair) for pair in outputs),
        "input gradient": relative_error(for_input, pytorch.channels_last(their_x.grad)),
        "weight gradient": relative_error(for_weights, their_for_weights),
    }


def worst_errors(workload: Workload) -> Row:
    errors = [layer_errors(layer) for layer in distinct_layers(workload)]
    worst = {name: float(np.max([layer[name] for layer in errors])) for name in errors[0]}
    return {"network": workload.name, "distinct layers": len(errors), **worst}


def real_operands(name: str, photos: Array) -> Iterator[tuple[Any, torch.Tensor, torch.Tensor]]:
    """Each convolution of a trained network, with its input and its output's gradient in a training step."""
    import timm

    module, seen = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).train(), []

    def note(layer: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        output.retain_grad()
        seen.append((layer, inputs[0].detach().clone(), output))
        return output.clone()  # the next layer may work in place

    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(note)
    torch.nn.functional.cross_entropy(module(torch.from_numpy(photos)), torch.arange(len(photos))).backward()
    return ((layer, x, output.grad) for layer, x, output in seen)


def rounding_errors(layer: Any, x: torch.Tensor, dy: torch.Tensor) -> dict[str, list[float]]:
    """Those of each pass, in int16 and in bfloat16."""
    options = {name: getattr(layer, name) for name in ("stride", "padding", "groups")}
    w = layer.weight.detach()

    def in_float64(operand_type: torch.dtype) -> list[Array]:
        wide_x, wide_w, wide_dy = (operand.to(operand_type).double() for operand in (x, w, dy))
        y = torch.nn.functional.conv2d(wide_x.requires_grad_(), wide_w.requires_grad_(), **options)
        dx, dw = torch.autograd.grad(y, (wide_x, wide_w), wide_dy)
        return [pytorch.channels_last(y), pytorch.channels_last(dx), dw.permute(2, 3, 1, 0).numpy()]

    @st.compile(precision="int16")
    def in_int16(x: Any, w: Any, dy: Any) -> list[Any]:
        y = st.conv(x, w, **options)
        return [y, *st.grad((y * dy).sum(), [x, w])]

    truths = in_float64(torch.float64)
    results = {
        "int16": in_int16(pytorch.channels_last(x), w.permute(2, 3, 1, 0).numpy(), pytorch.channels_last(dy)),
        "bfloat16": in_float64(torch.bfloat16),
    }
    return {
        precision: [_error(*pair) for pair in zip(passes, truths, strict=True)]
        for precision, passes in results.items()
    }


def _error(result: Array, truth: Array) -> float:
    return float(np.linalg.norm(result - truth) / np.linalg.norm(truth))


def beside_bfloat16(name: str, photos: Array) -> Iterator[Row]:
    errors = [rounding_errors(*operands) for operands in real_operands(name, photos)]
    for number, title in enumerate(PASSES):
        ours, theirs = (np.array([layer[side][number] for layer in errors]) for side in ("int16", "bfloat16"))
        yield {
            "network": name.partition(".")[0].ljust(15),
            "pass": title.ljust(15),
            "layers": len(errors),
            "worst in int16": float(ours.max()),
            "worst in bfloat16": float(theirs.max()),
            "worst ratio in a layer": float((ours / theirs).max()),
        }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.precision", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG files")
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    photos = datasets.photos(options.photos, options.batch)
    report.show(
        "Errors against float64", (row for name in options.networks for row in beside_bfloat16(name, photos))
    )


if __name__ == "__main__":
    main()
