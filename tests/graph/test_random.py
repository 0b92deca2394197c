"""st.random: fresh, repeatable, and of the right distribution."""

import itertools
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from back_ends import on_device
from numpy.testing import assert_allclose, assert_array_equal

import striate as st
from striate import nn
from striate.nn import tensor_file

COUNT = 200_000
NOISE = 4.5 / math.sqrt(COUNT)  # standard errors that a sound generator all but never passes


@pytest.fixture(autouse=True)
def seeded():
    st.random.seed(1)


def every_kind():
    shape = (37, 1031)
    return (
        st.random.uniform(shape),
        st.random.integers(-3, 1000, shape),
        st.random.bernoulli(0.3, shape),
        st.random.permutation(50),
        st.random.normal(shape),
    )


def is_even(counts):
    """Pearson's test, at 4.5 standard deviations either way."""
    counts, freedom = np.array(counts), len(counts) - 1
    chi_square = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    return abs(chi_square - freedom) < 4.5 * math.sqrt(2 * freedom)


def test_draws_calls_seeds_and_neighbours_are_unrelated():
    draw = st.compile(lambda: [st.random.uniform((COUNT,)) for _ in range(3)])
    rows = draw() + draw()
    st.random.seed(2)
    rows += draw()
    rows += [np.roll(rows[0], lag) for lag in (1, 2, 8, 1024)]
    assert abs(np.corrcoef(rows) - np.eye(len(rows))).max() < NOISE
    for first, second in (rows[0], rows[1]), (rows[0], rows[3]), (rows[0][::2], rows[0][1::2]):
        assert is_even(np.histogram2d(first, second, 32, [[0, 1], [0, 1]])[0].ravel())


def test_one_number_a_call_is_uniform_too():
    draw = st.compile(lambda: st.random.uniform())
    values = np.array([draw() for _ in range(5000)])
    assert is_even(np.histogram2d(values[::2], values[1::2], 10, [[0, 1], [0, 1]])[0].ravel())


def test_normal():
    values = (np.sort(st.random.normal((COUNT,), mean=3, std=2)) - 3) / 2
    shares = 0.5 + 0.5 * np.vectorize(math.erf)(values / math.sqrt(2))
    assert abs(shares - np.arange(COUNT) / COUNT).max() < NOISE / 2
    assert 4 < abs(values).max() < 6


def test_bounds_and_probabilities():
    values = st.random.uniform((COUNT,), low=-2, high=6)
    assert -2 <= values.min() < -1.99 and 5.99 < values.max() <= 6
    whole = st.random.integers(-3, 97, (COUNT,))
    assert (whole.min(), whole.max()) == (-3, 96) and is_even(np.bincount(whole + 3))
    assert is_even(np.bincount(st.random.integers(0, 2**32, (COUNT,)) % 256))
    assert_allclose(st.random.bernoulli([0, 0.3, 1], (COUNT, 3)).mean(0), [0, 0.3, 1], atol=NOISE / 2)


def test_every_order_is_as_likely():
    shuffle = st.compile(lambda: st.random.permutation(4))
    counts = Counter(tuple(shuffle().tolist()) for _ in range(2400))
    assert set(counts) == set(itertools.permutations(range(4))) and is_even(list(counts.values()))


def test_threads_and_back_ends_change_nothing():
    from striate.cpu import configure

    draw = st.compile(every_kind)
    expected = draw()
    try:
        for threads in 1, 3:
            configure(threads=threads)
            st.random.seed(1)
            for got, wanted in zip(draw(), expected, strict=True):
                assert_array_equal(got, wanted)
    finally:
        configure(threads=None)
    with on_device("xla"):
        st.random.seed(1)
        *exact, normal = draw()
    for got, wanted in zip(exact, expected, strict=False):
        assert_array_equal(got, wanted)
    assert_allclose(normal, expected[-1], atol=1e-5)


def test_the_backward_pass_sees_the_same_draw():
    @st.compile
    def scaled(x):
        y = x * st.random.normal(x.shape)
        return y, *st.grad(y.sum(), [x])

    assert_array_equal(*scaled(np.ones(100, np.float32)))


def test_the_state_is_saved_unasked(tmp_path):
    own, w = st.random.Generator(5), st.Variable(0.0)
    draw = st.compile(lambda: [st.random.normal((3,)), own.normal((3,))])
    draw()
    st.save_state(tmp_path / "state", w=w, own=own)
    expected = draw()
    st.load_state(tmp_path / "state")
    assert not np.isin(draw(), expected).any()
    st.load_state(tmp_path / "state", w=w, own=own)
    assert_array_equal(draw(), expected)


def test_a_generator_stands_apart_from_the_default():
    expected = st.random.uniform((4,))
    st.random.seed(1)
    own, draw = st.random.Generator(9), st.compile(lambda: st.random.uniform((4,)))
    first = own.uniform((4,))
    own.seed(9)
    with own.as_default():
        assert_array_equal(draw(), first)
    assert_array_equal(draw(), expected)


def test_a_saved_layer_draws_for_each_sample_call_and_thread(tmp_path):
    st.Model(nn.Sequential(lambda x: x + st.random.normal(x.shape)), (5, 3)).save(tmp_path / "model")
    model, x = st.Model.load(tmp_path / "model"), np.zeros((20, 5, 3), np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(model, [x] * 20), model(x, training=True)]
    assert len(np.unique(np.concatenate(results), axis=0)) == 21 * 20
    assert not model.variables


def test_a_layer_draws_at_any_size():
    model = st.Model(nn.Sequential(lambda x: x + st.random.uniform(x.shape)), (4, 4, 1))
    assert len(np.unique(model(np.zeros((3, 7, 9, 1), np.float32)))) == 3 * 7 * 9


def test_one_number_for_a_batch_is_the_same_throughout():
    model = st.Model(nn.Sequential(lambda x: x + st.random.uniform()), (1,))
    assert len(np.unique(model(np.zeros((300, 1), np.float32)))) == 1


def test_dropout_keeps_the_masks_of_format_1():
    model = st.Model(nn.Dropout(0.5), (4, 8), seed=0)
    masks = [model(np.ones((2, 4, 8)), training=True) > 0 for _ in range(2)]
    assert np.packbits(masks).tobytes().hex() == "883e5867ede0a83e29906965f4661c44"


def test_a_state_without_the_generator_leaves_it_alone(tmp_path):
    tensor_file.write(tmp_path / "state", "state", {"frozen": []}, {"w": np.float32(2)})
    w, expected = st.Variable(0.0), st.random.uniform()
    st.random.seed(1)
    st.load_state(tmp_path / "state", w=w)
    assert (w.numpy(), st.random.uniform()) == (2, expected)


MISTAKES = {
    "bounds come first": lambda: st.random.integers((3,), 10),
    "above low": lambda: st.random.integers(3, 3),
    "whole numbers": lambda: st.random.integers(0, 2.5),
    "between 0 and 1": lambda: st.random.bernoulli(30),
    "cannot take parameters": lambda: st.random.normal((3,), mean=np.zeros((2, 3))),
    "a seed must": lambda: st.random.seed(0.5),
    "seed the generator outside": st.compile(lambda: st.random.seed(0)),
    "make the generator outside": st.compile(lambda: st.random.Generator(0).normal()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(st.StriateError, match=message):
        MISTAKES[message]()
