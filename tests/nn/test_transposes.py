"""Transposes cancel through reshapes, and no element moves."""

import math

import numpy as np
import pytest

from striate.graph import Graph, Input, Reshape, Transpose, tracing
from striate.nn.transposes import cancel_transposes, channels_first, channels_last


def evaluated(graph, x):
    values = {graph.inputs[0]: x}
    for node in graph.nodes:
        if isinstance(node.op, Reshape):
            values[node] = values[node.inputs[0]].reshape(node.shape)
        elif isinstance(node.op, Transpose):
            values[node] = values[node.inputs[0]].transpose(node.op.axes)
    return values[graph.outputs[0]]


def regrouped(random, shape):
    """Another shape, made by joining some neighbours, splitting some lengths, and adding ones."""
    lengths = []
    for length in shape:
        for factor in (2, length // 2) if length % 2 == 0 and random.random() < 0.5 else (length,):
            if lengths and random.random() < 0.3:
                lengths[-1] *= factor
            else:
                lengths.append(factor)
    return lengths


@pytest.mark.parametrize("seed", range(4))
def test_drawn_reshapes_and_transposes_keep_their_values(seed):
    random = np.random.default_rng(seed)
    for _ in range(50):
        shape = tuple(random.choice([1, 2, 3, 4, 6], 4).tolist())
        with tracing():
            y = x = Input(shape)()
            for _ in range(3):
                y = y.transpose(random.permutation(y.ndim).tolist())
                y = y.reshape(regrouped(random, y.shape))
            graph = Graph((x,), (y,))
            tidied = cancel_transposes(graph, through_reshapes=True)
        values = np.arange(math.prod(shape)).reshape(shape)
        np.testing.assert_array_equal(evaluated(tidied, values), evaluated(graph, values))


def shuffle(x):
    return x.reshape(2, 2, 3, 4, 5).transpose(0, 2, 1, 3, 4).reshape(x.shape)


def split_attention(x):
    return x.reshape(2, 2, 3, 4, 5).sum(1)


def transposes_left(function):
    with tracing():
        x = Input((2, 4, 5, 6))()
        graph = Graph((x,), (channels_last(function(channels_first(x))),))
        nodes = cancel_transposes(graph, through_reshapes=True).nodes
    return [node.op.axes for node in nodes if isinstance(node.op, Transpose)]


def test_channels_stay_last_while_they_are_split_and_shuffled():
    assert transposes_left(split_attention) == []
    assert transposes_left(shuffle) == [(0, 1, 2, 4, 3)]
