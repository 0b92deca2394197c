"""Networks that take many sizes, each for a different reason."""

import math

import numpy as np

import striate as st
from striate import nn


class UNet(nn.Layer):
    def __init__(self, match):
        self.first, self.head = nn.Conv(3, 3, padding="same"), nn.Conv(2, 1)
        self.down = nn.Sequential(nn.MaxPool(2), nn.Conv(4, 3, padding=1), nn.BatchNorm(), nn.ReLU())
        self.match = match

    def forward(self, x):
        skip = self.first(x)
        return self.head(st.concatenate(self.match(st.upsample(self.down(skip)), skip), -1))


def padded(x, skip):
    spares = [wanted - got for wanted, got in zip(skip.shape[1:-1], x.shape[1:-1], strict=True)]
    return st.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in spares), (0, 0)]), skip


def cropped(x, skip):
    _, height, width, _ = x.shape
    top = (skip.shape[1] - height) // 2
    return x, skip[:, top : top + height, :width]


def shuffled(x):
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height, width, 2, 2, channels // 4).transpose(0, 1, 3, 2, 4, 5)
    return cells.reshape(batch, 2 * height, width * 2, -1)


def mean_by_hand(x):
    _, height, width, channels = x.shape
    return x.sum((1, 2)) / (height * width) * (1 / height) * width**-0.5 / math.sqrt(channels)


class Positions(nn.Layer):
    def forward(self, x):
        return x + self.parameter("table", (32, 1, x.shape[-1]))[: x.shape[1]]


@st.custom_gradient(lambda upstream, result, x: upstream / x.shape[1])
def damped(x):
    return x * 2


FOLLOWED = {
    "same with strides": nn.Sequential(
        nn.Conv(3, 3, stride=2, padding="same"), nn.Conv(2, 4, stride=3, padding="same")
    ),
    "reflected": nn.Conv(2, 3, stride=2, padding="same", padding_mode="reflect"),
    "ceil mode": nn.MaxPool(3, stride=2, ceil_mode=True),
    "counted pooling": nn.Sequential(
        nn.AvgPool(3, stride=2, padding=1, ceil_mode=True, count_include_pad=False),
        nn.AvgPool(2, padding="same", count_include_pad=False),
    ),
    "global pools": nn.Sequential(nn.Branches(nn.GlobalAvgPool(), nn.GlobalMaxPool()), nn.Dense(2)),
    "transposed": nn.Sequential(
        nn.ConvTranspose(2, 3, stride=2, padding="same"), nn.ConvTranspose(1, 2, stride=3, output_padding=1)
    ),
    "upsampled": nn.Sequential(nn.Upsample(2, mode="linear"), nn.Upsample((1, 2)), nn.Pad(1)),
    "dense at each pixel": nn.Sequential(nn.Dense(3), nn.Softmax(), nn.Flatten()),
    "padded to a skip": UNet(padded),
    "cropped skip": UNet(cropped),
    "reshaped by lengths": nn.Sequential(nn.Conv(4, 1), shuffled),
    "mean by hand": mean_by_hand,
    "centred": lambda x: x - x.mean((1, 2), keepdims=True) + x[:, ::-1, -1:].max(1, keepdims=True),
    "half": lambda x: x[:, : x.shape[1] // 2, round(x.shape[2] * 0.3) :],
    "resized to a skip": UNet(lambda x, skip: (st.resize(x, skip.shape[1:-1]), skip)),
    "resized by a scale": lambda x: st.resize(x, scale=1.5, mode="cubic"),
    "pixel shuffles": nn.Sequential(nn.Conv(4, 1), nn.PixelShuffle(2), nn.PixelUnshuffle(2)),
    "norms": nn.Sequential(nn.GroupNorm(2), nn.LayerNorm(), nn.InstanceNorm()),
    "attention": nn.Residual(nn.Attention(2)),
    "adaptive": nn.Sequential(nn.AdaptiveAvgPool(3), nn.Flatten(), nn.Dense(2)),
    "split": lambda x: st.stack(st.split(x, 2, axis=-1), 1) + st.arange(x.shape[2])[:, None],
    "positions": Positions(),
    "custom gradient": damped,
}

# Python takes these lengths out of sight.
PINNED = {
    "square root": lambda x: x / math.sqrt(x.shape[1]),
    "branch": lambda x: x * 2 if x.shape[1] > 8 else x,
    "arange": lambda x: x + np.arange(x.shape[2], dtype=np.float32)[:, None],
    "linspace": lambda x: x + np.linspace(-1, 1, x.shape[2])[:, None],
    "product": lambda x: x.sum((1, 2)) / np.prod(x.shape[1:3]),
    "loop": lambda x: sum(x[:, row] for row in range(x.shape[1])),
    "squeezed": lambda x: st.squeeze(x[:, 7:]).sum(1),
    "grid": lambda x: x + np.mgrid[: x.shape[1], : x.shape[2]][0, ..., None],
    "text": lambda x: x * len(f"{x.shape[1]}"),
    "lookup": lambda x: x * {8: 1.0}.get(x.shape[1], 3.0),
    "shapes compared": UNet(
        lambda x, skip: (x, skip) if x.shape[1:3] == skip.shape[1:3] else padded(x, skip)
    ),
}
