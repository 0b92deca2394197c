"""The segmenter's training step in PyTorch: the same patches, network, loss and optimisers."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.muon_in_pytorch import orthogonalized
from striate.training.designed import PatchTrainer
from striate.zoo import unets


def unit(rank: int, channels: int, width: int, window: object = 3) -> nn.Sequential:
    convolution = getattr(nn, f"Conv{rank}d")(channels, width, window, padding="same", bias=False)
    return nn.Sequential(convolution, getattr(nn, f"BatchNorm{rank}d")(width), nn.ReLU(inplace=True))


class Rise(nn.Module):
    def __init__(self, rank: int, coarse: int, skipped: int | None, width: int, pool: object = 2) -> None:
        super().__init__()
        self.enlarge = getattr(nn, f"ConvTranspose{rank}d")(coarse, width, pool, stride=pool, bias=False)
        self.narrow = unit(rank, skipped, width, 1) if skipped else nn.Identity()
        self.mix = unit(rank, width, width)

    def forward(self, coarse: torch.Tensor, skipped: torch.Tensor) -> torch.Tensor:
        return self.mix(self.enlarge(coarse) + self.narrow(skipped))


class UNet(nn.Module):
    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        levels, rank, channels = unets.levels(shape[:-1]), len(shape) - 1, shape[-1]
        self.down = nn.ModuleList()
        for pool, window, width in levels:
            halving = [getattr(nn, f"MaxPool{rank}d")(pool)] if max(pool) > 1 else []
            units = unit(rank, channels, width, window), unit(rank, width, width, window)
            self.down.append(nn.Sequential(*halving, *units))
            channels = width
        pairs = zip(levels[-2::-1], levels[:0:-1], strict=True)
        self.up = nn.ModuleList(Rise(rank, low.width, None, high.width, low.pool) for high, low in pairs)
        self.head = getattr(nn, f"Conv{rank}d")(levels[0].width, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = [x := stage(x) for stage in self.down]
        for rise, features in zip(self.up, skipped[-2::-1], strict=True):
            x = rise(x, features)
        return self.head(x)


class Block(nn.Module):
    """ResNet-18's."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride, self.shortcut = width // channels, nn.Identity()
        first = nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
        self.body = nn.Sequential(*first, *unit(2, width, width)[:-1])
        if stride > 1:
            self.shortcut = nn.Sequential(
                nn.Conv2d(channels, width, 1, stride, bias=False), nn.BatchNorm2d(width)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.body(x) + self.shortcut(x)).relu_()


class EncoderUNet(nn.Module):
    """ResNet-18 to a stride of 16."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        stem = nn.Conv2d(shape[-1], 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(True)
        first = nn.Sequential(*stem, nn.MaxPool2d(3, 2, 1), Block(64, 64), Block(64, 64))
        later = [nn.Sequential(Block(width // 2, width), Block(width, width)) for width in (128, 256)]
        self.encoder = nn.ModuleList([first, *later])
        self.fine, self.halved = unit(2, shape[-1], 16), nn.Sequential(nn.MaxPool2d(2), unit(2, 16, 32))
        self.bottom = unit(2, 256, 96, 1)
        widths = (96, 128, 64), (64, 64, 64), (64, None, 32), (32, None, 16)
        self.up, self.head = nn.ModuleList(Rise(2, *each) for each in widths), nn.Conv2d(16, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.fine(x)
        *coarser, deepest = [x := stage(x) for stage in self.encoder]
        x = self.bottom(deepest)
        for rise, features in zip(self.up, [fine, self.halved(fine), *coarser][::-1], strict=True):
            x = rise(x, features)
        return self.head(x)


@torch.no_grad()
def muon(weight: torch.Tensor, mean: torch.Tensor, rate: float) -> None:
    x = orthogonalized(weight.grad.lerp(mean.lerp_(weight.grad, 0.05), 0.95).reshape(len(weight), -1))
    weight.mul_(1 - 0.05 * rate).sub_(x.reshape(weight.shape), alpha=0.2 * rate * math.sqrt(max(x.shape)))


def dice(probabilities: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    axes = [0, *range(2, truth.ndim)]
    return (2 * (probabilities * truth).sum(axes) + 1) / ((probabilities + truth).sum(axes) + 1)


def augmented(pixels: torch.Tensor, masks: torch.Tensor, patch: list[int]) -> tuple[torch.Tensor, ...]:
    """A small random linear map for each window, and then one random gain and offset for its colours."""
    count, rank = len(pixels), len(patch)
    maps = torch.eye(rank, rank + 1) * 0.8 + torch.randn(count, rank, rank + 1) * 0.05
    grid = functional.affine_grid(maps, [count, 1, *patch], align_corners=False)
    pixels = functional.grid_sample(pixels, grid, "bilinear", "border", align_corners=False)
    masks = functional.grid_sample(masks, grid, "nearest", align_corners=False)
    gains, offsets = torch.rand(2, count, *[1] * (rank + 1))
    return torch.addcmul(offsets, pixels, gains / 128), masks


def training_step(
    trainer: PatchTrainer, batches: Iterator[tuple[np.ndarray, ...]], *, is_channels_last: bool
) -> Callable[[], float]:
    """`batches` are windows as Striate cuts them. The objects' numbers stand in for ready-made depths."""
    torch.set_flush_denormal(True)
    *patch, _ = shape = trainer.model.input_shape
    outputs, classes = trainer.model.output_shape[-1], len(trainer.task.names)
    has_encoder = any(name.startswith("net.encoder") for name in trainer.model.variables)
    network = (EncoderUNet if has_encoder else UNet)(shape, outputs)
    assert sum(x.numel() for x in network.parameters()) == sum(x.size for x in trainer.model.parameters)
    layout = torch.contiguous_format
    if is_channels_last:
        layout = torch.channels_last if len(patch) == 2 else torch.channels_last_3d
    network = network.to(memory_format=layout)
    codes = torch.arange(classes).reshape(-1, *[1] * len(patch))

    named = dict(network.named_parameters())
    new = [x for name, x in named.items() if x.ndim > 1 and not name.startswith(("encoder", "head"))]
    means = {weight: torch.zeros_like(weight) for weight in new}
    adam = torch.optim.AdamW([x for x in named.values() if x not in means], 1e-3, fused=True)

    def step() -> float:
        pixels, labels, _, *depths, _ = map(torch.from_numpy, next(batches))
        masks = torch.stack([labels.float(), *(each[..., 0] for each in depths)], 1)
        pixels, masks = augmented(pixels.movedim(-1, 1).float(), masks, patch)
        truth = (masks[:, :1] == codes).float()
        network.zero_grad()
        logits = network(pixels.contiguous(memory_format=layout))
        log_probabilities = logits[:, :classes].log_softmax(1)
        loss = 1 - (truth * log_probabilities).sum(1).mean() - dice(log_probabilities.exp(), truth)[1:].mean()
        if outputs > classes:
            depth = masks[:, 1:].clamp(0, 1)
            loss += functional.binary_cross_entropy_with_logits(logits[:, classes:], depth, truth[:, 1:2])
        loss.backward()
        adam.step()
        for weight, mean in means.items():
            muon(weight, mean, 1e-3)
        return loss.item()

    return step
