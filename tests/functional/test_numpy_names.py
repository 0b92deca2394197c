"""Functions that are spelled as in NumPy give its results: each case runs on `st` and on `jax.numpy`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check, normal

import striate as st


def arrangements(xp, x):
    return [
        xp.stack([x, 2 * x], -2),
        *xp.split(x, 3, axis=1)[1:],
        *xp.split(x, [2, 4], axis=-1),
        xp.flip(x, (0, 2)),
        xp.roll(x, (2, -7), (1, 2)),
        xp.roll(x, 4),
        xp.tile(x[0], (2, 1, 3)),
        xp.repeat(x, 2, axis=1),
        xp.repeat(x, np.array([2, 0, 1]), axis=0),
        xp.broadcast_to(x[:, :1], (2, 3, 4, 5)),
        xp.squeeze(xp.expand_dims(x, (0, -2)), 0),
        xp.swapaxes(x, 0, -1),
        xp.moveaxis(x, (0, 1), (-1, 0)),
        xp.transpose(xp.reshape(x, (9, -1))),
        xp.diff(x, 2, axis=1),
        xp.tril(x, 1) + 2 * xp.triu(x, -2),
        xp.zeros_like(x) + xp.ones_like(x) * xp.full_like(x, 3) + xp.arange(1, 10, 2) + xp.ones((6, 1)),
    ]


def reductions(xp, x):
    return [
        xp.var(x, (0, 2)),
        xp.std(x, -1, ddof=1, keepdims=True),
        xp.sum(x, 0) + xp.mean(x, 0) + xp.max(x, 0) - xp.min(x, 0),
        xp.argmin(x, 1) * 1.0,
        xp.any(x > 1, 1) * 1.0 + xp.all(x > -1, 1) * 2.0,
    ]


def products(xp, x):
    return [
        xp.einsum("bic,bjc->bij", x, x[:, 1:]),
        xp.einsum("...i,ji", x, x[0]),
        xp.einsum("bij,bik,k->kb", x, x, x[0, 0]),
        xp.einsum("ijk->ki", x),
        xp.einsum("i,j", x[0, 0], x[1, 1]),
    ]


def joined(xp, parts):
    return xp.concatenate([part.reshape(-1) for part in parts])


@pytest.mark.parametrize("cases", [arrangements, reductions, products])
def test_values_gradients_and_shapes(cases):
    x = normal(3, 6, 5)
    check(lambda x: joined(st, cases(st, x)), lambda x: joined(jnp, cases(jnp, x)), x)
    shapes = st.compile(lambda x: [np.array(part.shape) for part in cases(st, x)])(x)
    assert [tuple(shape) for shape in shapes] == [
        part.shape for part in jax.eval_shape(lambda x: cases(jnp, x), x)
    ]


def test_the_functions_that_numpy_keeps_elsewhere():
    def ours(x):
        norms = [st.norm(x, order, axis=1) for order in (1, 2, 3, np.inf)]
        activations = [st.elu(x, 0.5), st.mish(x), st.relu6(x * 4), st.log_sigmoid(x), st.glu(x, 1)]
        return joined(st, [st.logsumexp(x, (0, 2)), st.normalize(x), *norms, *activations])

    def theirs(x):
        nn, unit = jax.nn, x / jnp.linalg.norm(x, axis=-1, keepdims=True)
        norms = [jnp.linalg.norm(x, order, axis=1) for order in (1, 2, 3, np.inf)]
        activations = [nn.elu(x, 0.5), nn.mish(x), nn.relu6(x * 4), nn.log_sigmoid(x), nn.glu(x, 1)]
        return joined(jnp, [nn.logsumexp(x, (0, 2)), unit, *norms, *activations])

    check(ours, theirs, normal(3, 6, 5))


def test_long_arrays_of_options_that_differ_only_in_the_middle_get_their_own_programs():
    x, counts = normal(2000), np.ones(2000, int)
    assert_array_equal(st.repeat(x, counts), x)
    counts[1000] = 5
    assert_array_equal(st.repeat(x, counts), np.repeat(x, counts))


def test_extreme_values():
    rows = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    assert_allclose(st.logsumexp(rows, 1), [1000 + np.log(2), -np.inf, np.inf])
    far = normal(100_000) + 30_000
    assert_allclose(st.var(far), far.var(dtype=float), rtol=1e-5)
    assert st.argmin(np.array([0, -(2**63)])) == 1
    at_zero = st.compile(lambda x: st.grad(st.std(x) + st.norm(x) + st.elu(x + 200).sum(), [x])[0])
    assert_array_equal(at_zero(np.zeros(3)), 1)
