import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import normal

import striate as st
from striate import nn

START, GRADIENTS = normal(19), normal(6, 19)


def by_sgd(rate, momentum=0.0, nesterov=False, weight_decay=0.0):
    w, velocity = np.float64(START), 0
    for gradient in GRADIENTS:
        decayed = gradient + weight_decay * w
        velocity = momentum * velocity + decayed
        w = w - rate * (decayed + momentum * velocity if nesterov else velocity)
    return w


def by_adam(rate, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
    w, mean, square = np.float64(START), 0, 0
    for step, gradient in enumerate(np.float64(GRADIENTS), 1):
        mean = betas[0] * mean + (1 - betas[0]) * gradient
        square = betas[1] * square + (1 - betas[1]) * gradient**2
        direction = mean / (1 - betas[0] ** step) / (np.sqrt(square / (1 - betas[1] ** step)) + eps)
        w = w * (1 - rate * weight_decay) - rate * direction
    return w


def descend(optimizer):
    """A step in which every gradient is 1."""
    return st.compile(lambda: optimizer.minimize(sum(w.sum() for w in optimizer.parameters)))


@pytest.mark.parametrize(
    ("kind", "formula", "options"),
    [
        (st.SGD, by_sgd, {}),
        (st.SGD, by_sgd, {"momentum": 0.9, "weight_decay": 0.1}),
        (st.SGD, by_sgd, {"momentum": 0.8, "nesterov": True}),
        (st.Adam, by_adam, {}),
        (st.Adam, by_adam, {"betas": (0.0, 0.9), "eps": 0.1}),
        (st.AdamW, by_adam, {"weight_decay": 0.3}),
    ],
)
def test_updates_follow_their_formulas(kind, formula, options):
    w = st.Variable(START)
    optimizer = kind([w], 0.1, **options)
    for gradient in GRADIENTS:
        optimizer.update([gradient])
    assert_allclose(w.numpy(), formula(0.1, **options), atol=1e-6)


def test_undecayed_parameters():
    w, b = st.Variable(1.0), st.Variable(1.0)
    st.AdamW([w, b], 0.5, weight_decay=0.5, undecayed=[b]).update([0.0, 0.0])
    assert (w.numpy(), b.numpy()) == (0.75, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"clip_norm": 1}, [0.6, -0.8]), ({"clip_norm": 9}, [3, -4]), ({"clip_value": 3.5}, [3, -3.5])],
)
def test_clipping(options, expected):
    pair = st.Variable(0.0), st.Variable(0.0)
    st.SGD(pair, 1.0, **options).update([-3.0, 4.0])
    assert_allclose([w.numpy() for w in pair], expected, rtol=1e-5)


def test_every_setting_reaches_a_step_that_is_already_compiled():
    w, unit = st.Variable(0.0), 1.0
    optimizer = st.SGD([w], 1.0)
    step = descend(optimizer)

    def moved():
        w.assign(0.0)
        step()
        return -w.numpy()

    assert moved() == 1
    optimizer.rate = 0.25
    assert (moved(), optimizer.rate) == (0.25, 0.25)
    optimizer.rate = lambda count: count * unit
    assert (moved(), moved()) == (2, 3)
    unit = 2.0
    assert moved() == 8
    optimizer.rate = 4
    optimizer.multiply_rate([w], 0.5)
    assert moved() == 2
    optimizer.clip_value = 0.5
    assert moved() == 1
    w.trainable = False
    assert moved() == 0


def test_a_new_number_for_the_rate_traces_nothing():
    optimizer = st.SGD([st.Variable(0.0)], 1.0)
    step = descend(optimizer)
    program, _ = step.prepare()
    optimizer.rate = 0.1
    assert step.prepare()[0] is program


def test_a_compiled_function_can_read_and_set_the_rate():
    optimizer = st.SGD([st.Variable(0.0)], 1.0)

    @st.compile
    def halve():
        optimizer.rate /= 2
        return optimizer.rate

    assert [halve(), halve(), optimizer.rate] == [0.5, 0.25, 0.25]


def test_a_thawed_parameter_starts_its_bias_correction_afresh():
    early, late = st.Variable(0.0), st.Variable(0.0, trainable=False)
    step = descend(st.Adam([early, late], 0.1))
    for _ in range(50):
        step()
    late.trainable = True
    step()
    assert_allclose([early.numpy(), late.numpy()], [-5.1, -0.1], rtol=1e-5)


def test_one_cycle():
    rate, w = st.one_cycle(1.0, 20), st.Variable(0.0)
    rates = rate(np.arange(25))
    assert_allclose(rates[[0, 5, 12, 19, 24]], [0.04, 1, 0.500002, 4e-6, 4e-6], rtol=1e-6)
    assert (np.diff(rates[:6]) > 0).all() and (np.diff(rates[5:20]) < 0).all()
    step = descend(st.SGD([w], rate))
    for _ in rates:
        step()
    assert_allclose(-w.numpy(), rates.sum(), rtol=1e-5)
    assert [st.one_cycle(1.0, steps)(0) for steps in (1, 2, 3)] == [1, 1, 1]


@pytest.mark.parametrize("layer", [nn.BatchNorm(), nn.Dropout(0.5)])
def test_updating_a_model_with_modes_needs_the_mode(layer):
    model = st.Model(nn.Sequential(nn.Dense(2), layer), (2,))
    optimizer = st.SGD(model.parameters, 0.1)
    with pytest.raises(st.TraceError, match="training=True"):
        st.compile(lambda x: optimizer.minimize(model(x).sum()))(normal(3, 2))


def test_a_pickled_optimizer_carries_on_with_its_own_parameters():
    w = st.Variable(START)
    optimizer = st.Adam([w], st.one_cycle(0.1, 10))
    optimizer.update([GRADIENTS[0]])
    twin, other = pickle.loads(pickle.dumps((w, optimizer)))
    for each in optimizer, other:
        each.update([GRADIENTS[1]])
    assert_array_equal(twin.numpy(), w.numpy())


W = st.Variable([0.0, 0.0])
MISTAKES = {
    "one or more variables": lambda: st.Adam([]),
    "the rate must be a number": lambda: st.Adam([W], float("nan")),
    "each of betas": lambda: st.Adam([W], betas=(0.9, 1)),
    "needs a momentum": lambda: st.SGD([W], 0.1, nesterov=True),
    "got 2 gradients": lambda: st.SGD([W], 0.1).update([W, W]),
    "but its gradient": lambda: st.SGD([W], 0.1).update([1.0]),
    "assign optimizer.rate": lambda: st.SGD([W], lambda count: 1 if count < 9 else 0.1).update([W]),
    "not one of the optimiser's": lambda: st.SGD([W], 0.1, multipliers={st.Variable(0.0): 2}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(st.StriateError, match=message):
        MISTAKES[message]()
