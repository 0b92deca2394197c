"""Cutting a graph at its sums, with a stand-in for a job whose ranks all hold the same values."""

import numpy as np
import pytest

import striate as st
from striate.graph import Graph, Input, expand, tracing
from striate.ops import AllSum
from striate.program.devices import build
from striate.program.segments import Segmented, split


class ThreeEqualRanks:
    rank = 0

    def __init__(self):
        self.exchanged = []

    def sum(self, buffer):
        self.exchanged.append(buffer.size)
        buffer *= 3


def traced(function, shape):
    x = Input(shape)()
    with tracing() as trace:
        return expand(Graph((x,), tuple(function(x)), trace.updates))


def test_a_sum_of_a_sum_takes_a_second_exchange_and_variables_change_last():
    w = st.Variable([1.0, 2.0])

    def function(x):
        early = x * w
        w.assign(w + 1)
        first, beside = AllSum()(early), AllSum()(x.sum())
        second = AllSum()(first + early)
        w.assign(w + second)
        return x, early, beside, second * early

    job, x = ThreeEqualRanks(), np.array([2, 5], np.float32)
    program = Segmented(traced(function, (2,)), job, build)
    assert [result.tolist() for result in program([x])] == [[2, 5], [2, 10], 21, [48, 1200]]
    assert w.numpy().tolist() == [26, 123] and job.exchanged == [3, 2]
    assert [len(segment.graph.updates) for segment in program.segments] == [0, 0, 1]


def test_activations_and_optimiser_state_do_not_cross_a_cut():
    w = st.Variable(np.ones((5, 3)))
    optimizer = st.Adam([w], 0.1)

    def function(x):
        y = st.exp(x @ w)
        optimizer.update([AllSum()(gradient) for gradient in st.grad(y.sum(), [w])])
        return (y.max(),)

    first, _ = split(traced(function, (100, 5)))
    assert sorted(node.size for node in first.gives) == [1, 15]


def test_one_process_adds_nothing_to_the_graph():
    graph = traced(lambda x: st.cluster.average([x], weight=4), (4,))
    assert graph.outputs[0] is graph.inputs[0]


def test_average_needs_a_compiled_function():
    with pytest.raises(st.TraceError, match=r"st\.compile"):
        st.cluster.average([np.ones(3)], weight=1)
