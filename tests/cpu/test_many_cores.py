"""How work is cut for more threads than this machine has."""

from dataclasses import replace

import numpy as np
import pytest
from back_ends import on_cpu

import striate as st
from benchmarks import many_cores, networks
from striate import cpu, nn
from striate.codegen import TARGETS
from striate.cpu.schedule import stages

TARGET = TARGETS["avx512"]


@pytest.mark.parametrize("name", ["resnet20", "resnet18"])
def test_a_resnet_keeps_many_threads_busy_in_little_more_memory(name):
    steps = many_cores.steps_for(networks.find(name), TARGET, training=True)
    on = {threads: many_cores.modelled(steps, threads, TARGET) for threads in (2, 16, 32, 64)}
    assert on[16].speed_up >= 13
    assert on[32].speed_up >= 22
    assert on[64].arena_bytes <= 1.5 * on[2].arena_bytes


@pytest.mark.parametrize(("name", "batch", "training"), [("lenet5", 64, True), ("resnet18", 1, False)])
def test_little_work_is_shared_out_too(name, batch, training):
    steps = many_cores.steps_for(replace(networks.find(name), batch=batch), TARGET, training=training)
    assert many_cores.modelled(steps, 16, TARGET).speed_up >= 8


def convolution_and_gradients(batch, channels, precision):
    model = st.Model(nn.Conv(channels, 3, padding="same"), input_shape=(16, 16, channels), seed=0)

    def differentiated(x):
        y = model(x)
        return y, *st.grad((y * y).sum(), [x, *model.parameters])

    x = np.random.default_rng(0).standard_normal((batch, 16, 16, channels), np.float32)
    return [array.tobytes() for array in st.compile(differentiated, precision=precision)(x)]


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize(
    ("batch", "channels", "precision"), [(8, 48, "float32"), (1, 128, "float32"), (4, 128, "int16")]
)
def test_unfolded_steps_give_the_same_bits(batch, channels, precision, guard, monkeypatch):
    steps, unfolded = [], stages.unfolded
    monkeypatch.setattr(stages, "unfolded", lambda step: steps.append(step) or unfolded(step))
    results = {}
    try:
        with on_cpu(winograd="always", int16="always", guard=guard):
            for threads in 1, 5, 24:
                cpu.configure(threads=threads, cache_programs=False)
                results[threads] = convolution_and_gradients(batch, channels, precision)
    finally:
        cpu.configure(threads=None, cache_programs=True)
    assert steps
    assert results[1] == results[5] == results[24]


def test_wide_and_narrow_stages_take_turns_without_losing_a_task():
    model = networks.model("lenet5")
    x, _ = networks.find("lenet5").data()
    expected = model(x)
    try:
        cpu.configure(threads=12)
        for _ in range(100):
            np.testing.assert_array_equal(model(x), expected)
    finally:
        cpu.configure(threads=None)
