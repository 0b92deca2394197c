"""The primitives of convolutional networks. Each one's shape rule and gradient rule stand together."""

from striate.ops.arrangement import Concatenate, Pad, PadGradient
from striate.ops.attention import Attention, AttentionGradient
from striate.ops.boundaries import AllSum, InRange, Print
from striate.ops.convolution import Conv, ConvInputGradient, ConvWeightGradient
from striate.ops.modes import BatchNorm, Dropout, Normalize
from striate.ops.normalization import GroupNorm, LayerNorm
from striate.ops.ordering import ArgSort, CumulativeSum
from striate.ops.pooling import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient, Winners
from striate.ops.random import Draw
from striate.ops.sampling import Sample, SampleGradient
from striate.ops.shuffling import PixelShuffle, PixelUnshuffle
from striate.ops.window import Window

__all__ = [
    "AllSum", "ArgSort", "Attention", "AttentionGradient", "BatchNorm", "Concatenate", "Conv",
    "ConvInputGradient", "ConvWeightGradient", "CumulativeSum", "Draw", "Dropout", "GroupNorm", "InRange",
    "LayerNorm", "MaxPool", "MaxPoolGradient", "Normalize", "Pad", "PadGradient", "PixelShuffle",
    "PixelUnshuffle", "Print", "Sample", "SampleGradient", "SumPool", "SumPoolGradient", "Window", "Winners",
]  # fmt: skip
