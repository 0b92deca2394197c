"""Layer, group and instance norm, against their definitions in JAX."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Draw, check, check_second, normal, seeds

import striate as st


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / (x.var(axes, keepdims=True) + 1e-5) ** 0.5


def by_group(x, groups):
    return standardized(x.reshape(len(x), -1, groups, x.shape[-1] // groups), (1, 3)).reshape(x.shape)


@pytest.mark.parametrize("seed", seeds(2))
def test_layer_norm(seed):
    draw = Draw(seed)
    x = draw.normal(draw.batch, *draw.space(), draw.one(5, 16, 37))
    check(st.layer_norm, lambda x, a, b: standardized(x, -1) * a + b, x, *draw.normal(2, x.shape[-1]))


@pytest.mark.parametrize("seed", seeds(3))
def test_group_norm(seed):
    draw = Draw(seed)
    groups, width = draw.one(1, 3, 8), (5, 1, 2)[seed % 3]
    x, vectors = draw.normal(draw.batch, *draw.space(least=3), groups * width), draw.normal(2, groups * width)
    check(
        lambda x, a, b: st.group_norm(x, groups, a, b),
        lambda x, a, b: by_group(x, groups) * a + b,
        x,
        *vectors,
    )


def test_second_derivatives():
    def ours(x):
        return st.tanh(st.layer_norm(x)) + st.tanh(st.group_norm(x, 2))

    check_second(ours, lambda x: jnp.tanh(standardized(x, -1)) + jnp.tanh(by_group(x, 2)), normal(2, 5, 6))


def test_a_mean_that_dwarfs_the_spread_costs_no_digits():
    x = normal(2, 40, 40, 12) + 10_000
    assert_allclose(st.layer_norm(x), standardized(x.astype(float), -1), atol=2e-3)
    assert_allclose(st.group_norm(x, 4), by_group(x.astype(float), 4), atol=2e-3)
    assert_allclose(st.instance_norm(x), by_group(x.astype(float), 12), atol=2e-3)
    constant = np.full((1, 7, 6), 12345.678)
    assert not st.layer_norm(constant).any()
    assert not st.group_norm(constant, 2).any()


def test_groups_must_divide_the_channels():
    with pytest.raises(st.ShapeError, match="groups=4 must divide the 6 channels"):
        st.group_norm(normal(2, 5, 6), 4)
