"""Changes to the values of (batch, *space, channels), in whatever units they have."""

import math

import numpy as np

import striate.functional as st
from striate.graph import Node

COLOUR_CHANNELS = 3
_LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in grey (ITU-R BT.601)

# Zhong et al., "Random erasing data augmentation", 2020
_LEAST_ERASED, _MOST_ERASED, _LONGEST_ASPECT = 0.02, 1 / 3, 3.3

_QUANTILES = 4096  # in the table of mixup's distribution


def each_sample(numbers: Node, like: Node) -> Node:
    """One number a sample, ready to broadcast."""
    return numbers.reshape(-1, *(1,) * (like.ndim - 1))


def channel_means(x: Node) -> Node:
    return x.mean(tuple(range(1, x.ndim - 1)), keepdims=True)


def with_contrast(x: Node, factor: Node) -> Node:
    mean = channel_means(x)
    return mean + (x - mean) * each_sample(factor, x)


def with_saturation(x: Node, factor: Node) -> Node:
    grey = (x * np.array(_LUMA)).sum(-1, keepdims=True)
    return grey + (x - grey) * each_sample(factor, x)


def with_hue(x: Node, turns: Node) -> Node:
    """Rotates each colour about the line of greys, by Rodrigues' formula."""
    angle, grey = each_sample(turns * math.tau, x), x.mean(-1, keepdims=True)
    sideways = (st.roll(x, 1, axis=-1) - st.roll(x, -1, axis=-1)) / math.sqrt(COLOUR_CHANNELS)
    return grey + (x - grey) * st.cos(angle) + sideways * st.sin(angle)


def erased(x: Node, is_chosen: Node, size: Node, aspect: Node, place: Node) -> Node:
    """Fills one box of each chosen sample with its mean. The last three are uniform numbers, from 0 to 1."""
    space = x.shape[1:-1]
    fraction = _LEAST_ERASED + (_MOST_ERASED - _LEAST_ERASED) * size
    stretch = _LONGEST_ASPECT ** (aspect - aspect.mean(-1, keepdims=True))
    sides = st.minimum(fraction ** (1 / len(space)) * stretch, 1)
    starts = (1 - sides) * place
    is_inside = each_sample(is_chosen, x)
    for axis, positions in enumerate(np.indices(space, sparse=True)):
        past_start = (positions[..., None] + 0.5) / space[axis] - each_sample(starts[:, axis], x)
        is_inside &= (past_start >= 0) & (past_start < each_sample(sides[:, axis], x))
    return st.where(is_inside, channel_means(x), x)


def mixup_shares(alpha: float, uniform: Node) -> Node:
    """Beta(alpha, alpha) by a table of quantiles, folded so that each sample keeps the larger share."""
    drawn = np.random.default_rng(0).beta(alpha, alpha, _QUANTILES)
    quantiles = np.sort(np.maximum(drawn, 1 - drawn)).reshape(1, -1, 1)
    return st.sample_at(quantiles, uniform.reshape(1, -1, 1) * (_QUANTILES - 1)).reshape(-1)


def partners(x: Node) -> Node:
    """Mixup blends each sample with the one before it. Batches are shuffled, so that one is random."""
    return st.roll(x, 1, axis=0)


def blended(own: Node, other: Node, shares: Node) -> Node:
    return other + (own - other) * each_sample(shares, own)
