"""Indexing by arrays, against NumPy's rules as JAX follows them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import back_ends
from numpy.testing import assert_array_equal
from oracle import Draw, check, check_second, normal, seeds

import striate as st
from striate import nn

FORMS = {
    "rows": lambda x, i, j: x[i],
    "last axis": lambda x, i, j: x[..., j],
    "neighbours": lambda x, i, j: x[1:, i, j, ::-1],
    "apart": lambda x, i, j: x[:, i, None, 1:4, j],
    "a number among them": lambda x, i, j: x[2, :, j],
    "lists": lambda x, i, j: x[[0, -1, 0], ..., [[1], [2]]],
    "a fixed mask": lambda x, i, j: x[:, np.arange(30).reshape(6, 5) % 7 < 2],
}


@pytest.mark.parametrize("seed", seeds(len(FORMS)))
def test_arrays_index_as_in_numpy(seed):
    draw, form = Draw(seed), list(FORMS.values())[seed % len(FORMS)]
    x = draw.normal(draw.one(5, 16), 6, 5, draw.one(5, 16, 37))
    i, j = draw.random.integers(-5, 5, (draw.one(1, 3, 16), 1)), draw.random.integers(-5, 5, draw.one(2, 19))
    check(form, form, x, i, j)


@pytest.mark.parametrize("seed", seeds(3))
def test_take_along_axis(seed):
    draw = Draw(seed)
    x = draw.samples()
    axis = seed % x.ndim
    shape = (*x.shape[:axis], draw.one(1, 7, 18), *x.shape[axis + 1 :])
    indices = draw.random.integers(x.shape[axis], size=shape)
    check(
        lambda x, i: st.take_along_axis(x, i, axis), lambda x, i: jnp.take_along_axis(x, i, axis), x, indices
    )


def test_slices_start_at_run_time():
    x, starts = normal(3, 9, 4), np.array([0, 6, -4])
    check(lambda x, i: x[:, i : i + 3], lambda x, i: jax.lax.dynamic_slice_in_dim(x, i, 3, 1), x, np.array(5))
    assert_array_equal(st.dynamic_slice(x, starts, 3, axis=1), [x[0, :3], x[1, 6:], x[2, -4:-1]])
    windows = st.compile(lambda x, i: (x[:, 2 * i : (i + 1) * 2], x[:, i - 2 : i], st.roll(x, i, 1)))
    for actual, expected in zip(windows(x, 3), (x[:, 6:8], x[:, 1:3], np.roll(x, 3, 1)), strict=True):
        assert_array_equal(actual, expected)
    with pytest.raises(st.ShapeError, match="out of range"):
        windows(x, 0)
    for start in 7, -2, -10:
        with pytest.raises(st.ShapeError, match="out of range"):
            st.dynamic_slice(x, start, 3, axis=1)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_any_dtype_can_be_indexed(dtype):
    x, i = (np.arange(60).reshape(4, 15) % 3).astype(dtype), np.array([3, -1, 0])
    for selected in back_ends().values():
        with selected():
            rows, columns = st.compile(lambda x, i: (x[i], x[:, i]))(x, i)
        assert_array_equal(rows, x[i])
        assert_array_equal(columns, x[:, i])


@pytest.mark.parametrize("index", [lambda i: i, lambda i: i * 2 - 5, lambda i: (i * 1.0).astype(int)])
def test_a_bad_index_raises_before_any_update(index):
    table = st.Variable(np.ones((5, 2)))
    optimizer = st.SGD([table], 0.1)
    step = st.compile(lambda i: optimizer.minimize(table[index(i)].sum()))
    with pytest.raises(st.ShapeError, match="index 5 is out of range for an axis of length 5"):
        step(np.array([1, 5]))
    assert_array_equal(table.numpy(), 1)


def test_an_index_that_a_network_computes_is_clamped():
    table, far = normal(5, 3), np.float32([[1e30], [-1e30], [np.nan]])
    for selected in back_ends().values():
        with selected():
            rows = st.compile(lambda t, x: t[(x @ np.ones(1)).astype(int)])(table, far)
        assert_array_equal(rows[:2], table[[4, 0]])


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (lambda x: x[[0, 4]], "index 4 is out of range"),
        (lambda x: x[x > 0], "st.where"),
        (lambda x: x[x[0]], "must hold integers"),
        (lambda x: x[np.ones(3, bool)], "does not fit"),
        (lambda x: x[x[0, 0].astype(int) :], "fixed length"),
        (lambda x: x[[0], [0], [0]], "too many indices"),
    ],
)
def test_a_mistaken_index_is_named(index, message):
    with pytest.raises(st.ShapeError, match=message):
        st.compile(index)(normal(4, 2))


def test_a_scatter_has_the_same_bits_on_any_thread_count():
    table, upstream = normal(7, 40), normal(64, 100, 40)
    indices = np.random.default_rng(0).integers(7, size=(64, 100))
    gradient = st.compile(lambda t, i, g: st.grad((t[i] * g).sum(), [t])[0])
    expected = np.zeros(table.shape)
    np.add.at(expected, indices, upstream)
    try:
        results = [(st.set_threads(count), gradient(table, indices, upstream))[1] for count in (1, 3)]
    finally:
        st.set_threads(None)
    assert_array_equal(*results)
    np.testing.assert_allclose(results[0], expected, atol=1e-4)


def test_an_embedding_is_saved_and_checks_its_numbers(tmp_path):
    model, words = st.Model(nn.Embedding(11, 6), (4,), seed=0), np.array([[0, 10, 3, 3]])
    model.save(tmp_path / "model")
    loaded = st.Model.load(tmp_path / "model")
    assert_array_equal(loaded(words), model.variables["net.weight"].numpy()[words])
    with pytest.raises(st.StriateError, match="11 is out of range"):
        loaded(words + 1)


def test_second_derivatives_pass_through_indexing():
    check_second(lambda x, i: x[i, ::2], lambda x, i: x[i, ::2], normal(5, 7), np.array([4, 0, 4]))


@pytest.mark.parametrize("seed", seeds(2))
def test_second_derivatives_pass_through_max_pooling(seed):
    draw = Draw(seed)
    size, stride, dilation = draw.each_axis(2, 3), draw.each_axis(1, 2), draw.each_axis(1, 2)

    def theirs(x):
        padded = jnp.pad(x, [(0, 0), *[(1, 1)] * draw.rank, (0, 0)], constant_values=-np.inf)
        for axis, (taps, step, gap) in enumerate(zip(size, stride, dilation, strict=True), 1):
            starts = np.arange(0, padded.shape[axis] - (taps - 1) * gap, step)
            padded = jnp.take(padded, starts[:, None] + gap * np.arange(taps), axis).max(axis + 1)
        return padded

    def ours(x):
        return st.max_pool(x, size, stride=stride, dilation=dilation, padding=1)

    check_second(ours, theirs, draw.samples(least=4))
