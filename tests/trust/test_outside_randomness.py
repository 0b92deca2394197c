"""A number that Python would draw afresh on each call is never compiled in as a constant."""

import datetime
import itertools
import logging
import os
import random
import secrets
import time
import uuid

import numpy as np
import pytest
from numpy.random import rand

import striate as st
from striate import nn

ONE = np.float32([[1]])
GENERATOR, LEGACY, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
COUNTER, REPEATS, QUEUE = itertools.count(), itertools.cycle([1] * 9 + [2]), list(range(99))


class Noise:
    def __init__(self):
        self.source, self.calls = np.random.default_rng(0), 0

    def __call__(self):
        return self.source.normal()

    def count(self):
        self.calls += 1
        return self.calls


def imported_late():
    from random import gauss

    return gauss(0, 1)


NOISE = Noise()
SOURCES = {
    "np.random": lambda: np.random.randn(),
    "an imported name": lambda: rand(1, 1),
    "a Generator": lambda: GENERATOR.normal(),
    "a RandomState": lambda: LEGACY.rand(),
    "a new generator": lambda: np.random.default_rng().random() < 1e-9,
    "random": lambda: random.random(),
    "a Random": lambda: PYTHONS.choice([1, 1]),
    "a rare branch": lambda: 1 if np.random.rand() < 1e-9 else 0,
    "a late import": imported_late,
    "an object": NOISE,
    "time": lambda: time.time(),
    "whole seconds": lambda: int(time.monotonic()),
    "datetime": lambda: datetime.datetime.now().second,
    "urandom": lambda: os.urandom(1)[0],
    "secrets": lambda: secrets.randbelow(2),
    "uuid": lambda: uuid.uuid4().int % 2,
    "next": lambda: next(COUNTER),
    "next of equal items": lambda: next(REPEATS),
    "pop": lambda: QUEUE.pop(),
    "a Python count": NOISE.count,
}


@pytest.mark.parametrize("name", SOURCES)
def test_in_a_function(name):
    source = SOURCES[name]
    with pytest.raises(st.TraceError, match=r"st\.random"):
        st.compile(lambda x: x + source())(ONE)


@pytest.mark.parametrize("name", SOURCES)
def test_in_a_layer(name):
    source = SOURCES[name]

    class Noisy(nn.Layer):
        def forward(self, x):
            return x + source()

    with pytest.raises(st.TraceError, match=r"st\.random"):
        st.Model(nn.Sequential(nn.Dense(1), Noisy()), (1,))


def test_a_layer_may_draw_its_starting_weights():
    class Scaled(nn.Layer):
        def forward(self, x):
            return x * self.parameter("gain", 1, init=np.random.rand(1))

    model = st.Model(Scaled(), (1,))
    assert model(ONE) == model.parameters[0].numpy()


def test_in_a_schedule():
    with pytest.raises(st.TraceError, match=r"st\.random"):
        st.SGD([st.Variable(0.0)], lambda count: random.random()).update([1.0])


def test_a_generator_with_a_fixed_seed_gives_a_constant():
    def reseeded():
        np.random.seed(3)
        return np.random.rand()

    step = st.compile(lambda x: x * np.random.default_rng(3).random() * reseeded())
    assert step(ONE) == pytest.approx(np.random.default_rng(3).random() * reseeded())


def test_side_effects_happen_once(capsys):
    notes, counts, calls, noise = [], {"traces": 0}, 0, Noise()

    @st.compile
    def step(x):
        nonlocal calls
        calls += 1
        counts["traces"] += 1
        noise.count()
        notes.append(x.shape)
        print("tracing")
        return x * np.random.default_rng(0).random()

    assert step(ONE) == step(ONE)
    assert (notes, counts, calls, noise.calls) == ([(1, 1)], {"traces": 1}, 1, 1)
    assert capsys.readouterr().out == "tracing\n"


def test_a_pure_step_runs_once(caplog):
    model = st.Model(nn.Dense(2), (1,))
    optimizer = st.Adam(model.parameters)

    @st.compile
    def step(x):
        logging.warning("tracing")
        optimizer.minimize(model(x + st.random.normal(x.shape) * np.sqrt(2)).sum())

    step(ONE)
    assert caplog.messages == ["tracing"]
