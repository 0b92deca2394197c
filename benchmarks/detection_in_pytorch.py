"""The detector's recipe in PyTorch: the same backbone, pyramid and loss, with channels last.

It keeps the backbone's maps as floats, which takes four times the memory and spares it any conversion.
The backbone's dense maps are packed once and fused with their GELU or their residual sum, by the oneDNN
operators that torch.compile uses for frozen weights. That is quicker than `functional.linear`.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import striate as st
from benchmarks.muon_in_pytorch import orthogonalized
from striate.graph import Array
from striate.interop.timm.convnext import SIZES
from striate.tasks.design import Schedule
from striate.tasks.detect import network
from striate.tasks.detect.objective import LARGEST_EXPONENT, SIDES, STRIDE

torch.set_flush_denormal(True)

_DROPPED_CHANNELS, _MOMENTUM = 0.3, 0.9
_PACKING_ROWS = 1024  # a hint to oneDNN: about how many positions a dense map meets


def _tensor(variable: st.Variable) -> Tensor:
    return torch.from_numpy(variable.numpy())


def _conv(weight: st.Variable, *, bias: st.Variable | None = None) -> nn.Conv2d:
    size, _, channels, filters = weight.shape
    conv = nn.Conv2d(channels, filters, size, padding=size // 2, bias=bias is not None)
    conv.weight.data = _tensor(weight).permute(3, 2, 0, 1)
    if bias is not None:
        conv.bias.data = _tensor(bias)
    return conv


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.T.contiguous(), _PACKING_ROWS)


class ConvNeXt:
    """Frozen, from its weights in order of use. Each block's gain is folded into its last dense map."""

    def __init__(self, variables: list[st.Variable]) -> None:
        weights = map(_tensor, variables)

        def conv() -> tuple[Tensor, Tensor]:
            weight, bias = pair()
            return weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last), bias

        def pair() -> tuple[Tensor, Tensor]:
            return next(weights), next(weights)

        def block() -> tuple[tuple[Tensor, Tensor], ...]:
            depthwise, norm, (first, first_bias), (second, second_bias) = conv(), pair(), pair(), pair()
            gain = next(weights)
            return depthwise, norm, (_packed(first), first_bias), (_packed(second * gain), second_bias * gain)

        self.stem, self.stages = (conv(), pair()), []
        for number, depth in enumerate(SIZES["tiny"].depths):
            entry = (pair(), conv()) if number else None
            self.stages.append((entry, [block() for _ in range(depth)]))

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        def convolved(x: Tensor, weights: tuple[Tensor, Tensor], **options: int) -> Tensor:
            return functional.conv2d(x.permute(0, 3, 1, 2), *weights, **options).permute(0, 2, 3, 1)

        def normed(x: Tensor, weights: tuple[Tensor, Tensor]) -> Tensor:
            return functional.layer_norm(x, x.shape[-1:], *weights, eps=1e-6)

        x, maps = normed(convolved(pixels, self.stem[0], stride=4), self.stem[1]), []
        for entry, blocks in self.stages:
            if entry:
                x = convolved(normed(x, entry[0]), entry[1], stride=2)
            for depthwise, norm, first, second in blocks:
                y = normed(convolved(x, depthwise, padding=3, groups=x.shape[-1]), norm)
                y = torch.ops.mkldnn._linear_pointwise(y, *first, "gelu", [], "none")
                x = torch.ops.mkldnn._linear_pointwise.binary(y, x, *second, "add")
            maps.append(x.permute(0, 3, 1, 2))
        return maps


class Level(nn.Module):
    """From the weights of an untrained model, whose batch norms are still as they began."""

    def __init__(self, model: st.Model, path: str) -> None:
        super().__init__()

        def normed(part: str) -> list[nn.Module]:
            weights = [
                x for name, x in model.variables.items() if name.startswith(f"{path}.{part}") and x.ndim == 4
            ]
            return [nn.Sequential(_conv(x), nn.BatchNorm2d(x.shape[-1])) for x in weights]

        self.mean, self.factor = (
            _tensor(model.variables[f"{path}.standardise.{x}"])[:, None, None] for x in ("mean", "factor")
        )
        self.lateral, self.from_above = (
            nn.Sequential(*normed("lateral")),
            nn.Sequential(*normed("from_above")),
        )
        self.blocks = nn.ModuleList(normed("blocks"))

    def forward(self, maps: Tensor, above: Tensor | None) -> Tensor:
        x = self.lateral(functional.dropout2d(maps, _DROPPED_CHANNELS, self.training))
        if above is not None:
            x = x + functional.interpolate(self.from_above(above), x.shape[2:], mode="bilinear")
        for block in self.blocks:
            x = x + block(x).relu_()
        return x


class Detector(nn.Module):
    def __init__(self, model: st.Model) -> None:
        super().__init__()
        self.backbone = ConvNeXt([x for name, x in model.variables.items() if ".backbone" in name])
        paths = [path.removesuffix(".standardise") for path in network.feature_paths(model)]  # coarsest first
        self.levels = nn.ModuleList(Level(model, path) for path in paths)
        self.answers = _conv(model.weights[-2], bias=model.weights[-1])
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def features(self, pixels: Array) -> list[Tensor]:
        maps = self.backbone(torch.from_numpy(pixels))[:0:-1]
        limit = network.MOST_DEVIATIONS
        return [
            (x - level.mean).mul_(level.factor).clamp_(-limit, limit)
            for x, level in zip(maps, self.levels, strict=True)
        ]

    def forward(self, features: list[Tensor]) -> Tensor:
        x = None
        for level, maps in zip(self.levels, features, strict=True):
            x = level(maps, x)
        return self.answers(x).permute(0, 2, 3, 1)


def losses(given: Tensor, targets: Tensor) -> Tensor:
    def area(box: Tensor) -> Tensor:
        return (box[..., 0] + box[..., 2]).relu() * (box[..., 1] + box[..., 3]).relu()

    logits, wanted = given[..., :-SIDES], targets[..., :SIDES]
    label, closeness, share, is_scored = targets[..., SIDES:].unbind(-1)
    box = (given[..., -SIDES:].clamp(max=LARGEST_EXPONENT).exp() - 0.5) * STRIDE
    shared, hull = area(box.minimum(wanted)), area(box.maximum(wanted))
    union = area(box) + area(wanted) - shared
    box_losses = (1 - shared / union + (hull - union) / hull) * closeness * share
    is_own = (label[..., None] == torch.arange(logits.shape[-1])) & (closeness[..., None] > 0)
    quality = is_own * ((shared / union).detach() * closeness)[..., None]
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    weights = torch.where(is_own, 2 * share[..., None], is_scored[..., None])
    return (entropy * (logits.sigmoid() - quality) ** 2 * weights).sum((1, 2, 3)) + 2 * box_losses.sum((1, 2))


@torch.no_grad()
def outputs(detector: Detector, pixels: Array) -> Tensor:
    return detector.eval()(detector.features(pixels))


def evaluated(detector: Detector, pixels: Array, targets: Array) -> Array:
    return losses(outputs(detector, pixels), torch.from_numpy(targets)).numpy()


@torch.no_grad()
def _muon_step(weight: Tensor, mean: Tensor, schedule: Schedule) -> None:
    mean.lerp_(weight.grad, 1 - _MOMENTUM)
    direction = weight.grad.lerp(mean, _MOMENTUM).permute(0, 2, 3, 1)
    x = orthogonalized(direction.flatten(1))
    update, rate = x.view(direction.shape).permute(0, 3, 1, 2), schedule.lr * 0.2 * math.sqrt(max(x.shape))
    weight.mul_(1 - schedule.lr * schedule.weight_decay).sub_(update, alpha=rate)


def cycle(
    detector: Detector, new_mosaics: Callable[[], tuple[Array, Array]], schedule: Schedule, steps: int
) -> Callable[[], None]:
    """It takes the same batch for each step, so it does no stacking."""
    means = {x: torch.zeros_like(x) for x in detector.levels.parameters() if x.ndim == 4}
    others = [x for x in detector.parameters() if x.requires_grad and x not in means]
    adam = torch.optim.AdamW(others, schedule.lr, fused=True)

    def run() -> None:
        pixels, targets = new_mosaics()
        features = detector.eval().features(np.ascontiguousarray(pixels))
        detector.levels.train()
        for _ in range(steps):
            detector.zero_grad()
            losses(detector(features), torch.from_numpy(targets)).mean().backward()
            adam.step()
            for weight, mean in means.items():
                _muon_step(weight, mean, schedule)

    return run
