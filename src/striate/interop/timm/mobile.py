"""MobileNetV3 (Howard and others, 2019) and EfficientNet (Tan and Le, 2019): stacks of inverted residuals."""

from typing import NamedTuple

from striate import functional, nn
from striate.graph import Node
from striate.zoo.parts import conv_norm


class Block(NamedTuple):
    size: int
    stride: int
    expanded: int  # the channels of the depthwise convolution
    squeezed: int  # those within the gate, or 0 for no gate
    filters: int
    activation: type[nn.Layer]


class SqueezeExcite(nn.Layer):
    """Scales each channel by a gate, which is computed from the means of all of them."""

    def __init__(self, gate: nn.Layer) -> None:
        self.gate = gate

    def forward(self, x: Node) -> Node:
        return x * self.gate(functional.global_avg_pool(x, keepdims=True))


def _blocks(
    channels: int, stages: list[list[Block]], gate: list[type[nn.Layer]]
) -> tuple[list[nn.Layer], list[str]]:
    layers: list[nn.Layer] = []
    modules = []
    for stage, blocks in enumerate(stages):
        for number, block in enumerate(blocks):
            body, parts = _body(block, channels, *gate)
            layers.append(nn.Residual(body) if (block.stride, block.filters) == (1, channels) else body)
            modules += [f"blocks.{stage}.{number}.{part}" for part in parts]
            channels = block.filters
    return layers, modules


def _body(
    block: Block, channels: int, squeeze: type[nn.Layer], excite: type[nn.Layer]
) -> tuple[nn.Layer, list[str]]:
    """Expand, filter each channel alone, gate, and project."""
    layers = [*conv_norm(block.expanded, block.size, block.stride, groups=block.expanded), block.activation()]
    if block.squeezed:
        gate = nn.Sequential(nn.Conv(block.squeezed, 1), squeeze(), nn.Conv(block.expanded, 1), excite())
        layers.append(SqueezeExcite(gate))
    layers += conv_norm(block.filters, 1)
    gating = ["se.conv_reduce", "se.conv_expand"] if block.squeezed else []
    if block.expanded == channels:
        return nn.Sequential(*layers), ["conv_dw", "bn1", *gating, "conv_pw", "bn2"]
    expansion = [*conv_norm(block.expanded, 1), block.activation()]
    modules = ["conv_pw", "bn1", "conv_dw", "bn2", *gating, "conv_pwl", "bn3"]
    return nn.Sequential(*expansion, *layers), modules


def mobilenetv3_small() -> tuple[nn.Layer, list[str]]:
    relu, swish = nn.ReLU, nn.HardSwish
    stages = [
        [Block(3, 2, 16, 8, 16, relu)],
        [Block(3, 2, 72, 0, 24, relu), Block(3, 1, 88, 0, 24, relu)],
        [Block(5, 2, 96, 24, 40, swish), Block(5, 1, 240, 64, 40, swish), Block(5, 1, 240, 64, 40, swish)],
        [Block(5, 1, 120, 32, 48, swish), Block(5, 1, 144, 40, 48, swish)],
        [Block(5, 2, 288, 72, 96, swish), Block(5, 1, 576, 144, 96, swish), Block(5, 1, 576, 144, 96, swish)],
    ]
    blocks, modules = _blocks(16, stages, [relu, nn.HardSigmoid])
    top = [
        *conv_norm(576, 1),
        swish(),
        nn.GlobalAvgPool(keepdims=True),
        nn.Conv(1024, 1),
        swish(),
        nn.Flatten(),
    ]
    backbone = nn.Sequential(*conv_norm(16, 3, 2), swish(), *blocks, *top)
    top_modules = ["blocks.5.0.conv", "blocks.5.0.bn1", "conv_head", "classifier"]
    return backbone, ["conv_stem", "bn1", *modules, *top_modules]


def efficientnet_b0() -> tuple[nn.Layer, list[str]]:
    stages, channels = [], 32
    for depth, size, stride, expansion, filters in [
        (1, 3, 1, 1, 16),
        (2, 3, 2, 6, 24),
        (2, 5, 2, 6, 40),
        (3, 3, 2, 6, 80),
        (3, 5, 1, 6, 112),
        (4, 5, 2, 6, 192),
        (1, 3, 1, 6, 320),
    ]:
        first = Block(size, stride, channels * expansion, channels // 4, filters, nn.SiLU)
        others = Block(size, 1, filters * expansion, filters // 4, filters, nn.SiLU)
        stages.append([first, *[others] * (depth - 1)])
        channels = filters
    blocks, modules = _blocks(32, stages, [nn.SiLU, nn.Sigmoid])
    top = [*conv_norm(1280, 1), nn.SiLU(), nn.GlobalAvgPool()]
    backbone = nn.Sequential(*conv_norm(32, 3, 2), nn.SiLU(), *blocks, *top)
    return backbone, ["conv_stem", "bn1", *modules, "conv_head", "bn2", "classifier"]
