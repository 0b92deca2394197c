"""Strided convolutions that run as convolutions of their phases."""

import numpy as np
import pytest
from back_ends import TARGETS, on_cpu
from oracle import seeds

import striate as st
from striate import nn
from striate.codegen import TARGETS as MACHINES
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.strides import Phases, without_strides
from striate.graph import expand
from striate.program import program


def is_rewritten(function, *arrays, target="avx2", winograd="auto"):
    graph = expand(st.compile(function).prepare(*arrays)[0].graph)
    return any(
        isinstance(x.op, Phases) for x in without_strides(graph, MACHINES[target], Methods(winograd)).nodes
    )


@pytest.mark.parametrize("seed", seeds(12))
def test_phases_give_what_the_direct_method_gives(seed):
    random, rank = np.random.default_rng(seed), 1 + seed % 3
    stride = [2, *random.integers(1, 4, rank - 1).tolist()]
    size = [int(random.integers(3, 8)), *random.integers(1, 6, rank - 1).tolist()]
    padding = [tuple(pair) for pair in random.integers([0, 1], 4, (rank, 2)).tolist()]
    space = [
        int(random.integers(max(taps - sum(pair), 1), 11)) for taps, pair in zip(size, padding, strict=True)
    ]
    batch, channels, filters = random.choice([1, 3, 16]), random.choice([2, 7]), random.choice([3, 17])
    x, w = (
        random.standard_normal(shape, np.float32)
        for shape in [(batch, *space, channels), (*size, channels, filters)]
    )

    def with_gradients(x, w):
        y = st.conv(st.tanh(x), w, stride=stride, padding=padding)
        return y, *st.grad(st.sin(y / 8).sum(), [x, w])

    with on_cpu(winograd="never"):
        expected = st.compile(with_gradients)(x, w)
        assert is_rewritten(with_gradients, x, w, winograd="always")
    with on_cpu(TARGETS[seed // 3 % len(TARGETS)], winograd="always", guard=seed % 2 == 0):
        for found, direct in zip(st.compile(with_gradients)(x, w), expected, strict=True):
            np.testing.assert_allclose(found, direct, atol=2e-4 * max(np.abs(direct).max(), 1))


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_only_wide_layers_with_several_taps_a_phase_are_rewritten(target, monkeypatch):
    monkeypatch.setattr(program, "build", lambda graph, precision: None)
    for size, channels, expected in (4, 64, True), (5, 64, True), (2, 64, False), (4, 1, False):
        model = st.Model(nn.Conv(128, size, stride=2, padding="same"), (16, 16, channels))
        x = np.zeros((32, 16, 16, channels), np.float32)
        assert is_rewritten(lambda x, model=model: model(x), x, target=target) == expected


def test_a_strided_causal_convolution_never_sees_the_future():
    x, w = np.ones((2, 40, 8), np.float32), np.ones((6, 8, 8), np.float32)
    x[:, 21] = np.nan
    with on_cpu(winograd="always"):
        y = st.compile(lambda x, w: st.conv(x, w, stride=2, padding="causal"))(x, w)
    assert np.isfinite(y[:, :11]).all() and np.isnan(y[:, 11]).all()
