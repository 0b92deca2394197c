"""The segmenter's training step in PyTorch: the same network, loss and optimisers, but no augmentation."""

import math
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from striate.training.designed import PatchTrainer
from striate.zoo import unets

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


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
    """In float32, since `torch.optim.Muon` takes only matrices, and its bfloat16 is slow on AVX2."""
    (a, b, c), gradient = NEWTON_SCHULZ, weight.grad
    x = gradient.lerp(mean.lerp_(gradient, 0.05), 0.95).reshape(len(weight), -1)
    x = x / x.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    weight.mul_(1 - 0.05 * rate).sub_(x.reshape(weight.shape), alpha=0.2 * rate * math.sqrt(max(x.shape)))


def dice(probabilities: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    axes = [0, *range(2, truth.ndim)]
    return (2 * (probabilities * truth).sum(axes) + 1) / ((probabilities + truth).sum(axes) + 1)


def training_step(trainer: PatchTrainer, *, is_channels_last: bool) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    *patch, channels = shape = trainer.model.input_shape
    outputs, classes = trainer.model.output_shape[-1], len(trainer.task.names)
    has_encoder = any(name.startswith("net.encoder") for name in trainer.model.variables)
    network = (EncoderUNet if has_encoder else UNet)(shape, outputs)
    assert sum(x.numel() for x in network.parameters()) == sum(x.size for x in trainer.model.parameters)
    pixels = torch.randn(trainer.recipe.batch_size, channels, *patch)
    if is_channels_last:
        layout = torch.channels_last if len(patch) == 2 else torch.channels_last_3d
        network, pixels = network.to(memory_format=layout), pixels.contiguous(memory_format=layout)
    truth = functional.one_hot(torch.randint(classes, (len(pixels), *patch))).movedim(-1, 1).float()

    named = dict(network.named_parameters())
    new = [x for name, x in named.items() if x.ndim > 1 and not name.startswith(("encoder", "head"))]
    means = {weight: torch.zeros_like(weight) for weight in new}
    adam = torch.optim.AdamW([x for x in named.values() if x not in means], 1e-3, fused=True)

    def step() -> float:
        network.zero_grad()
        logits = network(pixels)
        log_probabilities = logits[:, :classes].log_softmax(1)
        loss = 1 - (truth * log_probabilities).sum(1).mean() - dice(log_probabilities.exp(), truth)[1:].mean()
        if outputs > classes:
            loss += functional.binary_cross_entropy_with_logits(
                logits[:, classes:], truth[:, 1:2], truth[:, 1:2]
            )
        loss.backward()
        adam.step()
        for weight, mean in means.items():
            muon(weight, mean, 1e-3)
        return loss.item()

    return step
