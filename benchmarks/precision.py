"""The error of each convolution and dense layer against float64, at the shapes that a network gives it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import striate as st
from benchmarks import networks, pytorch
from benchmarks.compare import relative_error
from benchmarks.networks import Workload
from benchmarks.report import Row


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
