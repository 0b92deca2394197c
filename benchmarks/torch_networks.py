"""Networks written for PyTorch, for both of its doors. Those of timm and torchvision load on demand."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F


class Network(NamedTuple):
    make: Callable[[], nn.Module]  # with random weights, and no dropout, so that two runs can be compared
    shape: tuple[int, ...]  # of one small sample


# The smallest member of each family.
TIMM = (
    "resnet10t", "resnext26ts", "seresnext26d_32x4d", "res2net50_48w_2s", "resnest14d", "skresnet18",
    "resnetv2_18", "resnetblur18", "regnety_002", "densenet121", "dla34", "dpn48b", "vgg11_bn",
    "mobilenetv2_035", "mobilenetv3_small_050", "mobilenetv4_conv_small", "mnasnet_small",
    "tf_efficientnet_b0", "mixnet_s", "ghostnet_050", "rexnet_100", "repvgg_a0", "ese_vovnet19b_dw",
    "cs3darknet_focus_s", "nf_regnet_b0", "convnextv2_atto", "inception_next_atto", "legacy_xception",
    "hgnetv2_b0", "starnet_s050",
)  # fmt: skip


def _without_dropout(module: nn.Module) -> nn.Module:
    for part in module.modules():
        for name in "p", "drop_rate", "drop_prob":
            if isinstance(getattr(part, name, None), float):
                setattr(part, name, 0.0)
    return module


def _from_timm(name: str) -> nn.Module:
    import timm

    return _without_dropout(timm.create_model(name, num_classes=10))


def _from_torchvision(name: str, **options: object) -> nn.Module:
    from torchvision import models

    return _without_dropout(models.get_model(name, num_classes=5, **options))


class UNet(nn.Module):
    def __init__(self, rank: int, width: int = 8) -> None:
        super().__init__()
        conv, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"InstanceNorm{rank}d")

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(conv(inputs, outputs, 3, padding=1), norm(outputs, affine=True), nn.PReLU())

        self.down, self.bottom, self.up = block(2, width), block(width, 2 * width), block(2 * width, width)
        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.widen = getattr(nn, f"ConvTranspose{rank}d")(2 * width, width, 2, stride=2)
        self.head = conv(width, 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.down(x)
        deep = self.widen(self.bottom(self.pool(skip)))
        return self.head(self.up(torch.cat([skip, deep], 1)))


def generator(width: int = 16) -> nn.Module:
    """DCGAN's (Radford and others, 2015)."""
    return nn.Sequential(
        *(nn.ConvTranspose2d(20, 2 * width, 4, bias=False), nn.BatchNorm2d(2 * width), nn.ReLU(True)),
        *(nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)),
        *(nn.ConvTranspose2d(width, 3, 4, 2, 1), nn.Tanh()),
    )


def discriminator(width: int = 16) -> nn.Module:
    spectral = nn.utils.parametrizations.spectral_norm
    return nn.Sequential(
        *(nn.ReflectionPad2d(1), spectral(nn.Conv2d(3, width, 4, 2)), nn.LeakyReLU(0.2, True)),
        *(nn.Conv2d(width, 2 * width, 4, 2, 1), nn.BatchNorm2d(2 * width), nn.LeakyReLU(0.2, True)),
        *(nn.Conv2d(2 * width, 1, 4), nn.Flatten()),
    )


class TemporalNetwork(nn.Module):
    """Causal, dilated and weight-normalised convolutions (Bai and others, 2018)."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        normalised = nn.utils.parametrizations.weight_norm
        self.stem = nn.Conv1d(3, width, 1)
        self.convs = nn.ModuleList(normalised(nn.Conv1d(width, width, 3, dilation=2**n)) for n in range(3))
        self.head = nn.Linear(width, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        for conv in self.convs:
            x = x + F.relu(conv(F.pad(x, (2 * conv.dilation[0], 0))))
        return self.head(x[:, :, -1])


class SplitBlocks(nn.Module):
    """The ways in which small networks cut their channels: ShuffleNet's, ResNeSt's, and a gate."""

    def __init__(self, width: int = 12) -> None:
        super().__init__()
        half = width // 2
        self.stem = nn.Sequential(nn.Conv2d(3, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU6(True))
        self.depthwise = nn.Conv2d(half, half, 3, padding=1, groups=half)
        self.gate = nn.Conv2d(half, width, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        left, right = self.stem(x).chunk(2, 1)
        x = torch.cat([left, F.silu(self.depthwise(right))], 1)
        x = x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)
        paths = x.unflatten(1, (2, -1))
        shares = self.gate(paths.sum(1).mean((2, 3), keepdim=True)).unflatten(1, (2, -1)).softmax(1)
        return (paths * shares).sum(1)


OWN = {
    "split": Network(SplitBlocks, (3, 10, 14)),
    "unet2d": Network(partial(UNet, 2), (2, 12, 16)),
    "unet3d": Network(partial(UNet, 3), (2, 4, 6, 8)),
    "generator": Network(generator, (20, 1, 1)),
    "discriminator": Network(discriminator, (3, 16, 16)),
    "tcn": Network(TemporalNetwork, (3, 30)),
}
TORCHVISION = {
    **{
        name: Network(partial(_from_torchvision, name, weights_backbone=None), (3, 64, 64))
        for name in ("lraspp_mobilenet_v3_large", "deeplabv3_mobilenet_v3_large")
    },
    "shufflenet_v2_x0_5": Network(partial(_from_torchvision, "shufflenet_v2_x0_5"), (3, 64, 64)),
    "r2plus1d_18": Network(partial(_from_torchvision, "r2plus1d_18"), (3, 4, 32, 32)),
}
NETWORKS = {**OWN, **TORCHVISION, **{name: Network(partial(_from_timm, name), (3, 64, 64)) for name in TIMM}}
