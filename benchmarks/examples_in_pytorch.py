"""The step of each example in PyTorch, with the example's own layers and weights.

Each function takes the example's module and a memory layout. Its step takes the example's arguments, channels
first, and then any random numbers that are to replace its own.
"""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import striate as st
from benchmarks.pytorch import Residual, channels_first

Step = Callable[..., list[torch.Tensor]]


class Function(nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.forward = function


def translated(layer: Any, rank: int = 2) -> nn.Module:
    kind = type(layer).__name__
    match kind:
        case "Sequential":
            return nn.Sequential(*(translated(member, rank) for member in layer))
        case "Residual":
            return Residual(translated(layer.body, rank))
        case "Conv" | "ConvTranspose":
            return _convolution(layer, getattr(nn, f"Lazy{kind}{rank}d"))
        case "Dense":
            return nn.LazyLinear(layer.units, layer.bias)
        case "BatchNorm":
            return nn.LazyBatchNorm2d()
        case "MaxPool":
            return nn.MaxPool2d(layer.size)
        case "PixelShuffle":
            return nn.PixelShuffle(layer.factor)
        case "LeakyReLU":
            return nn.LeakyReLU(layer.slope, inplace=True)
        case "ReLU":
            return nn.ReLU(inplace=True)
        case "Flatten":  # this and the next copy nothing when the channels are last
            return Function(lambda x: x.movedim(1, -1).flatten(1))
        case "Reshape":
            return Function(lambda x: x.reshape(-1, *layer.shape).movedim(-1, 1))
    return getattr(nn, kind)()


def _convolution(layer: Any, kind: type[nn.Module]) -> nn.Module:
    options = {"stride": layer.stride, "dilation": layer.dilation, "bias": layer.bias}
    if getattr(layer, "output_padding", 0):
        options["output_padding"] = layer.output_padding
    if layer.padding == "causal":
        history = nn.ConstantPad1d(((layer.size - 1) * layer.dilation, 0), 0)
        return nn.Sequential(history, kind(layer.filters, layer.size, **options))
    padding = 0 if layer.padding == "valid" else layer.padding
    return kind(layer.filters, layer.size, padding=padding, **options)


def twin(module: nn.Module, model: st.Model, layout: torch.memory_format) -> nn.Module:
    """The module with the model's weights. Both must use theirs in the same order."""
    inputs = [torch.zeros(2, *shape) for shape in model.input_shapes]
    with torch.no_grad():
        module(*(x.movedim(-1, 1) if x.ndim > 2 else x for x in inputs))  # sizes the lazy layers
        for theirs, ours in zip(module.parameters(), model.parameters, strict=True):
            value = torch.from_numpy(ours.numpy())
            theirs.copy_(value.movedim((-1, -2), (0, 1)) if value.ndim > 1 else value)
    return module.to(memory_format=layout)


def minimizer(parameters: Iterable[torch.Tensor], like: st.Adam) -> Callable[[torch.Tensor], None]:
    parameters = list(parameters)
    optimizer = torch.optim.Adam(parameters, like.rate, like.betas, fused=True)

    def minimize(loss: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss.backward(inputs=parameters)  # so that it computes no gradient in vain
        optimizer.step()

    return minimize


def gan(example: ModuleType, layout: torch.memory_format) -> Step:
    generator = twin(translated(example.generator_net), example.generator, layout)
    discriminator = twin(translated(example.discriminator_net), example.discriminator, layout)
    train_generator = minimizer(generator.parameters(), example.generator_optimizer)
    train_discriminator = minimizer(discriminator.parameters(), example.discriminator_optimizer)

    def judged(pictures, truth):
        logits = discriminator(pictures)
        return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, truth))

    def step(images, noise=None):
        fakes = generator(torch.randn(len(images), example.NOISE) if noise is None else noise)
        discriminator_loss = judged(images / 127.5 - 1, 1.0) + judged(fakes.detach(), 0.0)
        train_discriminator(discriminator_loss)
        generator_loss = judged(fakes, 1.0)
        train_generator(generator_loss)
        return [discriminator_loss, generator_loss]

    return step


def vae(example: ModuleType, layout: torch.memory_format) -> Step:
    encoder = twin(translated(example.encoder_net), example.encoder, layout)
    decoder = twin(translated(example.decoder_net), example.decoder, layout)
    minimize = minimizer([*encoder.parameters(), *decoder.parameters()], example.optimizer)

    def step(images, noise=None):
        pixels = images / 255
        mean, log_variance = encoder(pixels).chunk(2, -1)
        latent = mean + torch.exp(log_variance / 2) * (torch.randn_like(mean) if noise is None else noise)
        summed = functional.binary_cross_entropy_with_logits(decoder(latent), pixels, reduction="sum")
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(-1).mean() / 2
        minimize(summed / len(images) + divergence)
        return [summed / len(images), divergence]

    return step


def super_resolution(example: ModuleType, layout: torch.memory_format) -> Step:
    model = twin(translated(example.net), example.model, layout)
    minimize = minimizer(model.parameters(), example.optimizer)

    def step(images):
        sharp = images / 255
        loss = functional.mse_loss(model(functional.avg_pool2d(sharp, example.FACTOR)), sharp)
        minimize(loss)
        return [loss]

    return step


def style_transfer(
    example: ModuleType, layout: torch.memory_format, model: st.Model, content: Any, style: Any
) -> Step:
    layers = twin(translated(example.net), model, layout).requires_grad_(False)

    def features(pixels):
        found, x = [], pixels * 2 - 1
        for layer in layers[:-1]:
            x = functional.relu(x) if isinstance(layer, nn.ReLU) else layer(x)
            if isinstance(layer, nn.Conv2d):
                found.append(x)
        return found

    def gram(x):
        rows = x[0].flatten(1)
        return rows @ rows.T / rows.shape[1]

    picture, style = (channels_first(x).contiguous(memory_format=layout) for x in (content, style))
    targets = [features(picture)[-1], *map(gram, features(style))]
    sizes = [(target**2).mean() for target in targets]
    minimize = minimizer([picture.requires_grad_()], st.Adam([st.Variable(content)], example.RATE))

    def step():
        found = features(picture)
        errors = map(functional.mse_loss, [found[-1], *map(gram, found)], targets)
        content_loss, *style_losses = map(torch.div, errors, sizes)
        minimize(content_loss + example.STYLE_WEIGHT * sum(style_losses))
        return [content_loss, sum(style_losses)]

    return step


class Siamese(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.embed = translated(net.embed)

    def forward(self, left, right):
        return (self.embed(left / 255) - self.embed(right / 255)).norm(dim=-1)


def siamese(example: ModuleType, layout: torch.memory_format) -> Step:
    model = twin(Siamese(example.net), example.model, layout)
    minimize = minimizer(model.parameters(), example.optimizer)

    def step(left, right, is_same):
        distance = model(left, right)
        loss = torch.where(is_same, distance**2, torch.relu(example.MARGIN - distance) ** 2).mean()
        minimize(loss)
        return [loss]

    return step


class Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.conv, self.norm = translated(block.conv), nn.GroupNorm(block.norm.groups, block.conv.filters)
        self.time = translated(block.time)

    def forward(self, x, time):
        return functional.silu(self.norm(self.conv(x)) + self.time(time)[..., None, None])


class UNet(nn.Module):
    def __init__(self, net: Any, frequencies: Any) -> None:
        super().__init__()
        self.frequencies, self.time = torch.from_numpy(np.float32(frequencies)), translated(net.time)
        for name in "down1", "down2", "middle1", "middle2", "up2", "up1":
            self.add_module(name, Block(getattr(net, name)))
        self.out = translated(net.out)

    def forward(self, x, angle):
        phases = angle[:, None] * self.frequencies
        time = self.time(torch.cat([phases.sin(), phases.cos()], -1))
        fine = self.down1(x, time)
        coarse = self.down2(functional.avg_pool2d(fine, 2), time)
        x = self.middle2(self.middle1(functional.avg_pool2d(coarse, 2), time), time)
        x = self.up2(torch.cat([functional.interpolate(x, scale_factor=2), coarse], 1), time)
        x = self.up1(torch.cat([functional.interpolate(x, scale_factor=2), fine], 1), time)
        return self.out(x)


def diffusion(example: ModuleType, layout: torch.memory_format) -> Step:
    model = twin(UNet(example.net, example.FREQUENCIES), example.model, layout)
    minimize = minimizer(model.parameters(), example.optimizer)
    weights = [weight.detach() for weight in model.parameters()]
    averages = [weight.clone() for weight in weights]

    def step(images, noise=None, angle=None):
        clean = images / 127.5 - 1
        if noise is None:
            noise, angle = torch.randn_like(clean), torch.rand(len(images)) * np.pi / 2
        cos, sin = angle.cos().reshape(-1, 1, 1, 1), angle.sin().reshape(-1, 1, 1, 1)
        loss = functional.mse_loss(model(cos * clean + sin * noise, angle), cos * noise - sin * clean)
        minimize(loss)
        torch._foreach_lerp_(averages, weights, 1 - example.DECAY)
        return [loss]

    return step


def causal(example: ModuleType, layout: torch.memory_format) -> Step:
    model = twin(translated(example.net, rank=1), example.model, layout)
    minimize = minimizer(model.parameters(), example.optimizer)

    def step(windows):
        loss = functional.mse_loss(model(windows[..., : -example.HORIZON]), windows[..., example.HORIZON :])
        minimize(loss)
        return [loss]

    return step
