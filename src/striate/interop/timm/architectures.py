"""The architectures that load without timm: each one's backbone, and its modules' names in order of use."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from striate import nn, zoo
from striate.interop.timm import convnext
from striate.interop.timm.inception import inception_v3
from striate.interop.timm.mobile import efficientnet_b0, mobilenetv3_small

Architecture: TypeAlias = tuple[nn.Layer, list[str]]


def _resnet(net: nn.Sequential, convolutions: int, depths: list[int]) -> Architecture:
    modules = ["conv1", "bn1"]
    for stage, depth in enumerate(depths, start=1):
        for block in range(depth):
            parts = [f"{kind}{number}" for number in range(1, convolutions + 1) for kind in ("conv", "bn")]
            if block == 0 and (stage > 1 or convolutions == 3):  # the width changes
                parts += ["downsample.0", "downsample.1"]
            modules += [f"layer{stage}.{block}.{part}" for part in parts]
    return net[:-1], [*modules, "fc"]


ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    "resnet18": lambda: _resnet(zoo.resnet18((224, 224, 3), 1000), 2, [2, 2, 2, 2]),
    "resnet50": lambda: _resnet(zoo.resnet50((224, 224, 3), 1000), 3, [3, 4, 6, 3]),
    "inception_v3": inception_v3,
    "mobilenetv3_small_100": mobilenetv3_small,
    "efficientnet_b0": efficientnet_b0,
    **{f"convnext_{size}": partial(convnext.convnext, size) for size in convnext.SIZES},
}
