"""PyTorch's side: Striate's layer names over torch.nn, Striate's weights, and a step at its best settings."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.networks import RATE, Workload, running_statistics
from striate.graph import Array

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}  # signals have no such layout

torch.set_flush_denormal(True)  # before its workers start, since they inherit the flag


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


class Branches(nn.ModuleList):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


def torch_layers(rank: int) -> SimpleNamespace:
    def ranked(name: str) -> Any:
        return getattr(nn, f"{name}{rank}d")

    return SimpleNamespace(
        **{name: getattr(nn, name) for name in ("Sequential", "Flatten", "Dropout", "GELU", "SiLU", "Tanh")},
        **{name: ranked(f"Lazy{name}") for name in ("Conv", "ConvTranspose", "BatchNorm")},
        MaxPool=ranked("MaxPool"),
        AvgPool=ranked("AvgPool"),
        GlobalAvgPool=lambda: nn.Sequential(ranked("AdaptiveAvgPool")(1), nn.Flatten()),
        Dense=nn.LazyLinear,
        ReLU=lambda: nn.ReLU(inplace=True),
        Upsample=lambda factor: nn.Upsample(scale_factor=factor),
        Residual=Residual,
        Branches=lambda *branches: Branches(branches),
    )


def channels_first(x: Array) -> torch.Tensor:
    return torch.from_numpy(x).movedim(-1, 1).clone(memory_format=torch.contiguous_format)


def channels_last(x: torch.Tensor) -> Array:
    return x.detach().movedim(1, -1).cpu().numpy()


def twin(workload: Workload, model: Any = None) -> nn.Module:
    """The workload's network in PyTorch, with the weights and running statistics of a Striate model."""
    module = nn.Sequential(*workload.layers(torch_layers(len(workload.input_shape) - 1))).eval()

    def note_shape(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        layer.input_shape = inputs[0].shape[1:]

    hooks = [layer.register_forward_pre_hook(note_shape) for layer in module.modules()]
    with torch.no_grad():
        module(channels_first(np.zeros((1, *workload.input_shape), np.float32)))  # sizes the lazy layers
        if model is not None:
            statistics = [buffer for buffer in module.buffers() if buffer.is_floating_point()]
            values = [
                *weights(module, model),
                *(torch.from_numpy(v.numpy()) for v in running_statistics(model)),
            ]
            for tensor, value in zip([*module.parameters(), *statistics], values, strict=True):
                tensor.copy_(value)
    for hook in hooks:
        hook.remove()
    return module


def weights(module: nn.Module, model: Any) -> list[torch.Tensor]:
    """The model's parameters, arranged as its twin holds them."""
    theirs = (torch.from_numpy(variable.numpy()) for variable in model.parameters)
    arranged, flattened = [], None
    for layer in module.modules():
        flattened = layer.input_shape if isinstance(layer, nn.Flatten) else flattened
        for _ in layer.parameters(recurse=False):
            value = next(theirs)
            if value.ndim == 2 and flattened:  # PyTorch flattens with the channels first
                rows = value.reshape(*flattened[1:], flattened[0], -1).movedim(-2, 0)
                value, flattened = rows.reshape(value.shape), None
            arranged.append(value.movedim((-1, -2), (0, 1)) if value.ndim > 1 else value)
    return arranged


def layouts(workload: Workload) -> dict[str, torch.memory_format]:
    last = CHANNELS_LAST.get(len(workload.input_shape) - 1)
    return {"default": torch.contiguous_format} | ({"channels last": last} if last else {})


def training_step(
    workload: Workload,
    module: nn.Module,
    layout: torch.memory_format = torch.contiguous_format,
    *,
    bfloat16: bool = False,
    device: str = "cpu",
) -> Callable[[], float]:
    """A step with fused Adam. On a GPU it copies the batch over each time, as Striate's step does."""
    module = module.train().to(device, memory_format=layout)
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    samples, classes = workload.data()
    x, labels = channels_first(samples).contiguous(memory_format=layout), torch.from_numpy(classes)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            loss = nn.functional.cross_entropy(module(x.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
