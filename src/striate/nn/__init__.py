"""Layers, which describe a network, and `Model`, which gives one its weights."""

from typing import TYPE_CHECKING

from striate.nn.activations import (
    GELU,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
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
from striate.nn.state import load_state, save_state
from striate.nn.summary import Summary

__all__ = [
    "GELU", "Attention", "AvgPool", "BatchNorm", "Branches", "Conv", "ConvTranspose", "Dense", "Dropout",
    "Embedding", "Flatten", "GlobalAvgPool", "GlobalMaxPool", "HardSigmoid", "HardSwish", "Lambda", "Layer",
    "LeakyReLU", "MaxPool", "Model", "Pad", "ReLU", "Reshape", "Residual", "Sequential", "SiLU", "Sigmoid",
    "Softmax", "Summary", "Tanh", "Upsample", "he_uniform", "lecun_uniform", "load_state", "ones",
    "save_state", "zeros",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise missing_layer(name)
