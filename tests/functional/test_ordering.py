"""Running sums and sorting."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import back_ends
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Draw, check, seeds

import striate as st


@pytest.mark.parametrize("seed", seeds(3))
def test_cumsum_sort_and_top_k(seed):
    x = Draw(seed).samples(least=2)
    axis = (-1, 0, 1)[seed % 3]
    k = (x.shape[axis] + 1) // 2

    def theirs(x):
        top = jax.lax.top_k(x.swapaxes(axis, -1), k)[0].swapaxes(axis, -1)
        return jnp.concatenate([jnp.cumsum(x, axis), jnp.sort(x, axis), top], axis)

    check(
        lambda x: st.concatenate([st.cumsum(x, axis), st.sort(x, axis), st.top_k(x, k, axis)[0]], axis),
        theirs,
        x,
    )


def test_sorting_is_stable_and_puts_nan_last():
    floats = np.float32([0.0, np.nan, -1, np.inf, -0.0, 2, -np.inf, -np.nan, 2, 0.0, -3e38])
    integers = np.array([2**63 - 1, 5, -(2**63), 5, 0])
    for selected in back_ends().values():
        with selected():
            assert_array_equal(st.argsort(floats), np.argsort(floats, stable=True))
            assert_array_equal(st.top_k(floats, 5)[1], [1, 7, 3, 5, 8])
            assert_array_equal(st.argsort(integers, descending=True), [0, 1, 3, 4, 2])


def test_long_axes_keep_their_precision_and_take_no_square_of_time():
    x = np.random.default_rng(0).random(2_000_003, np.float32)
    assert_allclose(st.cumsum(x), np.cumsum(x, dtype=float), rtol=5e-6)
    assert_array_equal(st.cumsum(x > 0.5), np.cumsum(x > 0.5))
    assert_array_equal(st.top_k(x, 3)[0], np.sort(x)[:-4:-1])


def test_top_k_of_too_few_is_refused():
    with pytest.raises(st.ShapeError, match="does not have 4 values"):
        st.top_k(np.ones(3), 4)
