"""A seeded generator of plausible networks, which nobody has tuned for."""

import itertools
import math
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from benchmarks import networks
from benchmarks.flops import flops
from benchmarks.networks import Workload
from striate.errors import ShapeError
from striate.graph import MatMul, Shape, bind
from striate.ops import Conv, ConvInputGradient

SPACES = {
    1: [(n,) for n in (96, 140, 187, 500, 1000, 1024, 3000, 4097, 16000)],
    2: [
        (28, 28), (32, 32), (33, 47), (48, 48), (40, 101), (64, 64), (75, 75), (96, 160), (128, 128),
        (150, 150), (32, 256), (227, 227), (240, 320), (299, 299), (512, 512), (480, 641), (1024, 1024),
    ],
    3: [(16, 16, 16), (8, 32, 32), (21, 25, 19), (32, 32, 32), (12, 45, 60), (16, 112, 112), (64, 64, 64)],
}  # fmt: skip
INPUT_CHANNELS = {1: (1, 1, 2, 3, 6, 12, 22, 40), 2: (1, 1, 3, 3, 3, 4, 13), 3: (1, 1, 3, 4)}
FIRST_WINDOWS = {1: (5, 7, 8, 11, 15, 16, 25, 41), 2: (3, 3, 4, 5, 7, 9, 11), 3: (3, 3, 5)}
WINDOWS = {1: (3, 3, 5, 7, 9, 11, 21), 2: (3, 3, 3, 3, 5), 3: (3,)}
WIDTHS = (3, 6, 8, 12, 16, 20, 24, 32, 48, 50, 64, 96, 100, 128)
BATCHES = (1, 2, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1024)
WIDEST = 1024
STEP_MS = (5, 150)


class Sketch:
    """Draws one network's layers. The same seed makes the same choices for any namespace of layers."""

    def __init__(self, nn: Any, seed: str, input_shape: Shape, classes: int) -> None:
        self.nn, self.random, self.classes = nn, Random(seed), classes
        self.pick = self.random.choice
        self.space, self.rank = input_shape[:-1], len(input_shape) - 1
        self.activation = self.pick([nn.ReLU] * 6 + [nn.GELU, nn.SiLU, nn.Tanh])
        self.normalized = self.random.random() < 0.6
        self.padding_mode = self.pick(["zeros"] * 5 + ["reflect"])
        self.window = self.pick(WINDOWS[self.rank])
        self.width = self.pick(WIDTHS)

    def conv(self, filters: int, size: Any, stride: int = 1, *, padded: bool = True, **options: int) -> Any:
        """A convolution, with batch norm if this network uses it."""
        sizes = size if isinstance(size, tuple) else (size,) * self.rank
        padding = tuple((n - 1) // 2 * options.get("dilation", 1) * padded for n in sizes)
        mode = self.padding_mode if any(padding) else "zeros"
        layer = self.nn.Conv(
            filters,
            sizes,
            stride=stride,
            padding=padding,
            padding_mode=mode,
            bias=not self.normalized,
            **options,
        )
        return self.nn.Sequential(layer, self.nn.BatchNorm()) if self.normalized else layer

    def unit(self, *arguments: Any, **options: Any) -> Any:
        return self.nn.Sequential(self.conv(*arguments, **options), self.activation())

    def stem(self, *, padded: bool = True) -> Any:
        cells, size = math.prod(self.space), self.pick(FIRST_WINDOWS[self.rank])
        stride = self.pick([1, 1, 2] if cells < 10_000 else [2, 2, 3, 4])
        return self.unit(self.width, size, min(stride, size), padded=padded)

    def pool(self) -> Any:
        nn, size = self.nn, self.pick([2, 2, 3, 4] if self.rank == 1 else [2])
        return self.pick(
            [nn.MaxPool(size), nn.MaxPool(size), nn.AvgPool(size), nn.MaxPool(3, stride=2, padding=1)]
        )

    def widths(self, *counts: int) -> list[int]:
        """Each stage's channels, for one of these numbers of stages."""
        growth = self.pick([1.5, 2, 2, 2.5])
        return [min(WIDEST, round(self.width * growth**stage)) for stage in range(1, self.pick(counts) + 1)]

    def plain(self) -> list[Any]:
        padded, repeats = self.pick([True, False]), self.pick([1, 1, 2])
        layers = [self.stem(padded=padded)]
        for width in self.widths(1, 2, 3):
            layers += [self.pool(), *(self.unit(width, self.window, padded=padded) for _ in range(repeats))]
        return [*layers, self.pool(), *self.dense_head(self.pick([0, 1]), (32, 50, 100, 128, 500))]

    def dense_heavy(self) -> list[Any]:
        layers = [self.stem(), self.pool(), self.unit(2 * self.width, self.window), self.pool()]
        return [*layers, *self.dense_head(self.pick([2, 3]), (300, 512, 1000, 1024))]

    def dense_head(self, depth: int, widths: tuple[int, ...]) -> list[Any]:
        nn, rate, layers = self.nn, self.pick([0, 0.2, 0.5]), [self.nn.Flatten()]
        for _ in range(depth):
            layers += [nn.Dense(self.pick(widths)), self.activation(), *([nn.Dropout(rate)] if rate else [])]
        return [*layers, nn.Dense(self.classes)]

    def bottleneck(self) -> list[Any]:
        nn, groups, layers = self.nn, self.pick([1, 1, 2, 4, 8]), [self.stem()]
        for stage, width in enumerate(self.widths(2, 3)):
            inner, outer = -(-width // (2 * groups)) * groups, min(WIDEST, 2 * width)
            for block in range(self.pick([1, 2])):
                stride = 2 if stage and not block else 1
                middle = self.unit(inner, self.window, stride, groups=groups)
                body = nn.Sequential(self.unit(inner, 1), middle, self.conv(outer, 1))
                shortcut = None if block else self.conv(outer, 1, stride)
                layers += [nn.Residual(body, shortcut=shortcut), self.activation()]
        return [*layers, *networks.head(nn, self.classes)]

    def inception(self) -> list[Any]:
        nn, layers = self.nn, [self.stem()]
        wide = {1: [[9], [19], [39]], 2: [[5], [3, 3], [(1, 7), (7, 1)]], 3: [[(1, 3, 3), (3, 1, 1)]]}
        for width in self.widths(1, 2, 3):
            half, quarter = max(2, width // 2), max(2, width // 4)
            sizes = self.pick(wide[self.rank])
            branches = nn.Branches(
                self.unit(quarter, 1),
                nn.Sequential(self.unit(quarter, 1), self.unit(half, 3)),
                nn.Sequential(self.unit(quarter, 1), *(self.unit(quarter, size) for size in sizes)),
                nn.Sequential(nn.MaxPool(3, stride=1, padding=1), self.unit(quarter, 1)),
            )
            layers += [self.pool(), branches]
        return [*layers, *networks.head(nn, self.classes)]

    def separable(self) -> list[Any]:
        layers, channels = [self.stem()], self.width
        for width in self.widths(2, 3, 4):
            for stride in self.pick([[2], [2, 1]]):
                layers += [self.unit(channels, self.window, stride, groups=channels), self.unit(width, 1)]
                channels = width
        return [*layers, *networks.head(self.nn, self.classes)]

    def dilated(self) -> list[Any]:
        gaps = [2**level for level in range(self.pick({1: [4, 6], 2: [3, 4], 3: [2]}[self.rank]))]
        blocks = [self.nn.Residual(self.unit(self.width, self.window, dilation=gap)) for gap in gaps]
        return [self.stem(), *blocks, *networks.head(self.nn, self.classes)]

    def unet(self) -> list[Any]:
        nn, learned = self.nn, self.pick([True, False])
        *outer, innermost = self.width, *self.widths(1, 2, 3)
        layers = [self.unit(innermost, self.window), self.unit(innermost, self.window)]
        for width in reversed(outer):
            up = nn.ConvTranspose(width, 2, stride=2) if learned else nn.Upsample(2)
            skip = nn.Branches(nn.Sequential(), nn.Sequential(nn.MaxPool(2), *layers, up))
            layers = [self.unit(width, self.window), skip, self.unit(width, self.window)]
        return [*layers, nn.Conv(self.classes, 1)]


FAMILIES = ("plain", "bottleneck", "inception", "unet", "dense_heavy", "separable", "dilated")


def _layers(family: str, seed: str, input_shape: Shape, classes: int, nn: Any) -> list[Any]:
    return getattr(Sketch(nn, seed, input_shape, classes), family)()


def _fitting_batches(workload: Workload) -> list[int]:
    """The batches whose step PyTorch should take STEP_MS over, by a rough fit to two cores' timings."""
    try:
        model = networks.model(workload)
    except ShapeError:  # pooled away to nothing
        return []
    layers = [node for node in model.graph.nodes if isinstance(node.op, Conv | ConvInputGradient | MatMul)]
    sample_ms = 1e-8 * flops(model.graph) + 3e-6 * sum(bind(node.size, 1) for node in layers)
    update_ms = 3e-6 * sum(parameter.size for parameter in model.parameters)
    least_cells = min(bind(node.size, 1) // node.shape[-1] for node in layers if node.ndim > 2)
    return [
        batch
        for batch in BATCHES
        if STEP_MS[0] <= update_ms + batch * sample_ms <= STEP_MS[1] and batch * least_cells >= 16
    ]


def draw(seed: int, number: int) -> Workload:
    """The families take turns, and so do the ranks. All else is drawn until a step has a fitting size."""
    family, rank = FAMILIES[number % len(FAMILIES)], (2, 1, 2, 3, 2)[number % 5]
    for attempt in itertools.count():
        key = f"{seed} {number} {attempt}"
        pick = Random(f"sizes {key}").choice
        space, classes = pick(SPACES[rank]), pick([2, 3, 5] if family == "unet" else [2, 5, 10, 37, 100])
        shape = (*(n // 8 * 8 if family == "unet" else n for n in space), pick(INPUT_CHANNELS[rank]))
        layers = partial(_layers, family, key, shape, classes)
        name = f"{number} {family} {'x'.join(map(str, shape))}"
        workload = Workload(name, layers, shape, 1, classes, segments=family == "unet")
        if batches := _fitting_batches(workload):
            break
    return replace(workload, batch=pick(batches))
