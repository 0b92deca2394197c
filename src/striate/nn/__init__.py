"""Layers, which describe a network, and `Model`, which gives one its weights.

Channels come last: `(batch, *space, channels)` has one, two or three spatial axes, and the same layers serve
all three. No layer is told its input's channels, since a model sizes the weights from its input shape.
"""

from typing import TYPE_CHECKING

from striate.nn.activations import (
    ELU,
    GELU,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from striate.nn.attention import Attention
from striate.nn.containers import Branches, Lambda, Residual, Sequential
from striate.nn.embedding import Embedding
from striate.nn.habits import missing_layer
from striate.nn.initializers import he_uniform, lecun_uniform, ones, zeros
from striate.nn.layer import Layer
from striate.nn.layers import BatchNorm, Conv, ConvTranspose, Dense, Dropout
from striate.nn.model import Model
from striate.nn.normalization import GroupNorm, InstanceNorm, LayerNorm
from striate.nn.reshaping import (
    AvgPool,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    MaxPool,
    Pad,
    Reshape,
    Upsample,
)
from striate.nn.resizing import (
    AdaptiveAvgPool,
    AdaptiveMaxPool,
    PixelShuffle,
    PixelUnshuffle,
    Resize,
    Spectrogram,
)
from striate.nn.state import load_state, save_state
from striate.nn.summary import Summary

__all__ = [
    "ELU", "GELU", "AdaptiveAvgPool", "AdaptiveMaxPool", "Attention", "AvgPool", "BatchNorm", "Branches",
    "Conv", "ConvTranspose", "Dense", "Dropout", "Embedding", "Flatten", "GlobalAvgPool", "GlobalMaxPool",
    "GroupNorm", "HardSigmoid", "HardSwish", "InstanceNorm", "Lambda", "Layer", "LayerNorm", "LeakyReLU",
    "MaxPool", "Mish", "Model", "Pad", "PixelShuffle", "PixelUnshuffle", "ReLU", "ReLU6", "Reshape",
    "Residual", "Resize", "Sequential", "SiLU", "Sigmoid", "Softmax", "Softplus", "Spectrogram", "Summary",
    "Tanh", "Upsample", "he_uniform", "lecun_uniform", "load_state", "ones", "save_state", "zeros",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise missing_layer(name)
