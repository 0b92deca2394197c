"""The seven networks that speed is judged on, and Striate's side of every benchmark.

A network is a function of a namespace of layers, so that one definition builds it from `striate.nn` and from
PyTorch. This module needs only Striate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

import striate as st
from striate.graph import Array, Shape

RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    name: str
    layers: Callable[[Any], list[Any]]
    input_shape: Shape
    batch: int
    classes: int = 10
    segments: bool = False  # a label for each cell, not for each sample

    def data(self) -> tuple[Array, Array]:
        random = np.random.default_rng(0)
        x = random.standard_normal((self.batch, *self.input_shape), np.float32)
        return x, random.integers(self.classes, size=x.shape[:-1] if self.segments else self.batch)

    def without_dropout(self) -> "Workload":
        def layers(nn: Any) -> list[Any]:
            names = {name: getattr(nn, name) for name in dir(nn)}
            return self.layers(SimpleNamespace(**names | {"Dropout": lambda rate: nn.Sequential()}))

        return replace(self, layers=layers)


def conv_norm(nn: Any, filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[Any]:
    return [
        nn.Conv(filters, size, stride=stride, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm(),
    ]


def unit(nn: Any, filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[Any]:
    return [*conv_norm(nn, filters, size, stride, groups), nn.ReLU()]


def head(nn: Any, classes: int = 10) -> list[Any]:
    return [nn.GlobalAvgPool(), nn.Dense(classes)]


def residual_stages(nn: Any, widths: list[int], depth: int) -> list[Any]:
    layers = []
    for width in widths:
        for block in range(depth):
            stride = 2 if block == 0 and width != widths[0] else 1
            body = nn.Sequential(*unit(nn, width, 3, stride), *conv_norm(nn, width))
            shortcut = nn.Sequential(*conv_norm(nn, width, 1, stride)) if stride > 1 else None
            layers += [nn.Residual(body, shortcut=shortcut), nn.ReLU()]
    return layers


def pooled_convs(nn: Any, widths: list[int], size: int) -> list[Any]:
    return [layer for width in widths for layer in (nn.Conv(width, size), nn.ReLU(), nn.MaxPool(2))]


def lenet5(nn: Any) -> list[Any]:
    dense = [nn.Dense(120), nn.ReLU(), nn.Dense(84), nn.ReLU(), nn.Dense(10)]
    return [*pooled_convs(nn, [6, 16], 5), nn.Flatten(), *dense]


def twoconv(nn: Any) -> list[Any]:
    return [*pooled_convs(nn, [32, 64], 3), nn.Flatten(), nn.Dropout(0.5), nn.Dense(10)]


def separable(nn: Any) -> list[Any]:
    layers, channels = unit(nn, 32, 3, 2), 32
    for width, stride in (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1):
        layers += [*unit(nn, channels, 3, stride, groups=channels), *unit(nn, width, 1)]
        channels = width
    return [*layers, *head(nn)]


def conv3d(nn: Any) -> list[Any]:
    return [*unit(nn, 16), nn.MaxPool(2), *unit(nn, 32), nn.MaxPool(2), *unit(nn, 64), *head(nn)]


def fcn1d(nn: Any) -> list[Any]:
    return [*unit(nn, 128, 7), *unit(nn, 256, 5), *unit(nn, 128, 3), *head(nn)]


def resnet20(nn: Any) -> list[Any]:
    return [*unit(nn, 16), *residual_stages(nn, [16, 32, 64], 3), *head(nn)]


def resnet18(nn: Any) -> list[Any]:
    stem = [*unit(nn, 64, 7, 2), nn.MaxPool(3, stride=2, padding=1)]
    return [*stem, *residual_stages(nn, [64, 128, 256, 512], 2), *head(nn, 1000)]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("lenet5", lenet5, (32, 32, 1), 64),
        Workload("twoconv", twoconv, (28, 28, 1), 128),
        Workload("separable", separable, (96, 96, 3), 32),
        Workload("conv3d", conv3d, (28, 28, 28, 1), 16),
        Workload("fcn1d", fcn1d, (256, 1), 32),
        Workload("resnet20", resnet20, (32, 32, 3), 128),
        Workload("resnet18", resnet18, (224, 224, 3), 16, classes=1000),
    )
}


def find(workload: str | Workload) -> Workload:
    return WORKLOADS[workload] if isinstance(workload, str) else workload


def model(workload: str | Workload) -> Any:
    workload = find(workload)
    return st.Model(st.nn.Sequential(*workload.layers(st.nn)), input_shape=workload.input_shape, seed=0)


def training_step(
    workload: str | Workload, network: Any = None, precision: str = "float32"
) -> tuple[Any, Array, Array]:
    """A compiled step with Adam, and a batch for it. It trains `network`, or else a fresh model."""
    network = model(workload) if network is None else network
    optimizer = st.Adam(network.parameters, RATE)

    @st.compile(precision=precision)
    def step(x: Any, labels: Any) -> Any:
        loss = st.cross_entropy(network(x, training=True), labels)
        optimizer.minimize(loss)
        return loss

    return step, *find(workload).data()


def running_statistics(network: Any) -> list[Any]:
    return [v for v in network.variables.values() if not v.trainable and v.dtype == "float32"]
