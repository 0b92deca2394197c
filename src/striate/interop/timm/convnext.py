"""ConvNeXt (Liu and others, 2022): a wide depthwise convolution, a layer norm and two dense maps a block."""

from typing import NamedTuple

from striate import nn
from striate.graph import Node

_EPS = 1e-6
_EXPANSION = 4  # of a block's hidden channels over its own
_FIRST_GAIN = 1e-6  # a new block is nearly the identity


class Size(NamedTuple):
    depths: tuple[int, ...]
    width: int  # of the first stage; each later one doubles it
    dense_as_conv: bool = False  # how timm stores the dense maps' weights


SIZES = {
    "atto": Size((2, 2, 6, 2), 40, dense_as_conv=True),
    "femto": Size((2, 2, 6, 2), 48, dense_as_conv=True),
    "pico": Size((2, 2, 6, 2), 64, dense_as_conv=True),
    "nano": Size((2, 2, 8, 2), 80, dense_as_conv=True),
    "tiny": Size((3, 3, 9, 3), 96),
    "small": Size((3, 3, 27, 3), 96),
    "base": Size((3, 3, 27, 3), 128),
    "large": Size((3, 3, 27, 3), 192),
    "xlarge": Size((3, 3, 27, 3), 256),
}


class LayerScale(nn.Layer):
    """A learned gain for each channel."""

    def forward(self, x: Node) -> Node:
        return x * self.parameter("gamma", x.shape[-1], init=_FIRST_GAIN)


def _block(width: int, dense_as_conv: bool) -> nn.Layer:
    def dense(units: int) -> nn.Layer:
        return nn.Conv(units, 1) if dense_as_conv else nn.Dense(units)

    depthwise = nn.Conv(width, 7, padding=3, groups=width)
    mlp = dense(_EXPANSION * width), nn.GELU(), dense(width)
    return nn.Residual(nn.Sequential(depthwise, nn.LayerNorm(eps=_EPS), *mlp, LayerScale()))


def convnext(name: str) -> tuple[nn.Layer, list[str]]:
    size = SIZES[name]
    stages: list[nn.Layer] = [nn.Sequential(nn.Conv(size.width, 4, stride=4), nn.LayerNorm(eps=_EPS))]
    modules = ["stem.0", "stem.1"]
    for stage, depth in enumerate(size.depths):
        width = size.width * 2**stage
        layers: list[nn.Layer] = []
        if stage:
            layers += [nn.LayerNorm(eps=_EPS), nn.Conv(width, 2, stride=2)]
            modules += [f"stages.{stage}.downsample.0", f"stages.{stage}.downsample.1"]
        for number in range(depth):
            layers.append(_block(width, size.dense_as_conv))
            block = f"stages.{stage}.blocks.{number}"
            modules += [*(f"{block}.{part}" for part in ("conv_dw", "norm", "mlp.fc1", "mlp.fc2")), block]
        stages.append(nn.Sequential(*layers))
    backbone = nn.Sequential(*stages, nn.GlobalAvgPool(), nn.LayerNorm(eps=_EPS))
    return backbone, [*modules, "head.norm", "head.fc"]
