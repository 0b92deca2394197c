"""Muon, gradient accumulation and weight averaging, against their formulas in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import normal

import striate as st
from striate import nn
from striate.optim.muon import orthogonalized


def by_muon(start, gradients, gain, nesterov):
    w, mean = np.float64(start), 0
    for gradient in np.float64(gradients):
        mean = 0.95 * mean + 0.05 * gradient
        matrix = (0.95 * mean + 0.05 * gradient if nesterov else mean).reshape(-1, w.shape[-1])
        left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        w = w * (1 - 0.1 * 0.1) - 0.1 * gain(*matrix.shape) * (left * values @ right).reshape(w.shape)
    return w


GAINS = {"adamw": lambda *sides: 0.2 * max(sides) ** 0.5, "original": lambda a, b: max(1, b / a) ** 0.5}


@pytest.mark.parametrize(("scale", "nesterov"), [("adamw", True), ("original", False)])
@pytest.mark.parametrize("shape", [(3, 3, 5, 7), (6, 19)])
def test_muon(shape, scale, nesterov):
    w, gradients = st.Variable(normal(*shape)), normal(4, *shape)
    optimizer = st.Muon([w], 0.1, scale=scale, nesterov=nesterov)
    for gradient in gradients:
        optimizer.update([gradient])
    assert_allclose(w.numpy(), by_muon(normal(*shape), gradients, GAINS[scale], nesterov), atol=1e-5)


@pytest.mark.parametrize("rank", [1, 4, 64])
def test_muon_stays_bounded_in_int16_on_an_oblong_matrix_of_any_rank(rank):
    gradient = normal(576, rank) @ normal(rank, 64)
    step = st.compile(orthogonalized, precision="int16")(gradient)
    assert 0.6 < np.linalg.norm(step, 2) < 1.25
    expected = -by_muon(np.zeros_like(gradient), [gradient], lambda *sides: 10, nesterov=False)
    assert np.linalg.norm(step - expected) < 0.05 * np.linalg.norm(expected)


def test_muon_with_unit_filters_and_fewer_rounds():
    start, gradient = 9 * normal(3, 3, 5, 7), normal(45, 7)
    w = st.Variable(start)
    st.Muon([w], 0.1, scale="unit", rounds=1, weight_decay=0).update([gradient.reshape(w.shape)])
    left, values, right = np.linalg.svd(gradient / np.linalg.norm(gradient), full_matrices=False)
    step = left * (3.4445 * values - 4.775 * values**3 + 2.0315 * values**5) @ right
    assert_allclose(
        w.numpy(), start * 7**0.5 / np.linalg.norm(start) - 0.1 * step.reshape(w.shape), atol=1e-5
    )


@pytest.mark.parametrize("others", ["adamw", "sgd"])
def test_muon_leaves_vectors_and_plain_matrices_to_another_rule(others):
    ours, theirs = ([st.Variable(normal(5)), st.Variable(normal(3, 4))] for _ in range(2))
    muon = st.Muon(ours, 0.1, weight_decay=0, others=others, plain=ours[1:])
    other = st.Adam(theirs, 0.1) if others == "adamw" else st.SGD(theirs, 0.1, momentum=0.95, nesterov=True)
    for gradients in zip(normal(3, 5), normal(3, 3, 4), strict=True):
        muon.update(gradients)
        other.update(gradients)
    for a, b in zip(ours, theirs, strict=True):
        assert_array_equal(a.numpy(), b.numpy())


def test_accumulation_steps_by_the_mean_and_resumes_midway(tmp_path):
    def made(**options):
        w = st.Variable(normal(5))
        return w, st.AdamW([w], lambda count: 0.1 / (count + 1), clip_norm=1.0, **options)

    (w, optimizer), (reference, plain), gradients = made(accumulate=3), made(), normal(2, 3, 5)
    for window in gradients:
        for gradient in window[:2]:
            before = w.numpy()
            optimizer.update([gradient])
            assert_array_equal(w.numpy(), before)
        st.save_state(tmp_path / "state", w=w, optimizer=optimizer)
        w, optimizer = made(accumulate=3)
        st.load_state(tmp_path / "state", w=w, optimizer=optimizer)
        optimizer.update([window[2]])
        plain.update([np.float64(window).mean(0)])
        assert_allclose(w.numpy(), reference.numpy(), atol=1e-6)


def test_accumulation_over_steps_that_reach_different_parameters():
    ours, theirs = ([st.Variable(1.0), st.Variable(1.0)] for _ in range(2))
    optimizer, plain = st.AdamW(ours, 0.1, accumulate=2), st.AdamW(theirs, 0.1)
    steps = [st.compile(lambda x, w=w: optimizer.minimize(w * x)) for w in ours]
    for first, second, means in [(0, 1, [1.0, 2.0]), (0, 0, [3.0, None]), (1, 0, [2.0, 1.0])]:
        steps[first](2.0)
        steps[second](4.0)
        plain.update(means)
        assert_allclose([w.numpy() for w in ours], [w.numpy() for w in theirs], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"decay": 0.7}, [1, 0.3, 0.3, 0.3, 0.3]),
        ({"decay": None}, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        ({"decay": 0.7, "warmup": True}, [1, 1 / 2, 1 / 3, 0.3, 0.3]),
    ],
)
def test_weight_average(options, shares, tmp_path):
    model = st.Model(nn.Sequential(nn.Dense(3), nn.BatchNorm(), nn.Dropout(0.1)), (4,))
    optimizer, average = st.SGD(model.parameters, 0.1), st.WeightAverage(model, **options)

    @st.compile
    def step(x):
        optimizer.minimize(st.exp(model(x, training=True)).mean())
        average.update()

    expected = {name: 0.0 for name, x in model.variables.items() if x.dtype == "float32"}
    for x, share in zip(normal(5, 8, 4), shares, strict=True):
        step(x)
        for name in expected:
            expected[name] += (np.float64(model.variables[name].numpy()) - expected[name]) * share
    st.save_state(tmp_path / "state", average=average)
    restored = st.WeightAverage(model, **options)
    st.load_state(tmp_path / "state", average=restored)
    for name, value in expected.items():
        assert_allclose(restored.model.variables[name].numpy(), value, atol=1e-6)
    for each in average, restored:
        each.update()
    assert_array_equal(restored.model(x), average.model(x))
