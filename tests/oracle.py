"""Checks values and gradients against JAX in float64, on every back end."""

import os

import jax
import numpy as np
from back_ends import back_ends
from numpy.testing import assert_allclose

import striate as st

# Multiples of the lanes take another layout than the rest.
BATCHES = (1, 3, 16, 32)


def seeds(count):
    """A few seeds for a test that draws its case. STRIATE_SEEDS=100:400 sweeps that range instead."""
    return range(*map(int, os.environ.get("STRIATE_SEEDS", str(count)).split(":")))


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rank, self.batch = seed % 3 + 1, BATCHES[seed % 4]

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def each_axis(self, *choices):
        return tuple(self.one(*choices) for _ in range(self.rank))

    def space(self, least=None):
        extra = self.random.integers((40, 12, 5)[self.rank - 1], size=self.rank)
        return tuple((extra + (least or 1)).tolist())

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def samples(self, least=None):
        return self.normal(self.batch, *self.space(least), self.one(1, 3, 5, 16, 20, 37))


def normal(*shape):
    return Draw(sum(shape)).normal(*shape)


def assert_close(actual, expected, what="", tolerance=2e-5):
    """The error is measured against the largest expected value."""
    assert actual.shape == expected.shape, what
    scale = np.abs(expected, where=np.isfinite(expected), out=np.zeros(expected.shape)).max(initial=0)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=what)


def check(ours, theirs, *arrays, winograd="auto"):
    """Compare two functions' results, and their gradients for each float array under a random upstream."""
    floats = [position for position, array in enumerate(arrays) if array.dtype == np.float32]
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        wide = [array.astype(np.float64) if array.dtype == np.float32 else array for array in arrays]
        upstream = Draw(2**32).normal(*jax.eval_shape(theirs, *wide).shape)
        gradient = jax.grad(lambda *xs: (theirs(*xs) * upstream).sum(), floats)
        expected = list(map(np.asarray, jax.jit(lambda *xs: [theirs(*xs), *gradient(*xs)])(*wide)))

    def traced(upstream, *xs):
        y = ours(*xs)
        assert y.shape == upstream.shape
        return [y, *st.grad((y * upstream).sum(), [xs[position] for position in floats])]

    for name, selected in back_ends(winograd).items():
        with selected():
            value, *gradients = st.compile(traced)(upstream, *arrays)
        assert_close(value, expected[0], f"the value on {name}")
        for position, actual, wanted in zip(floats, gradients, expected[1:], strict=True):
            assert_close(actual, wanted, f"gradient {position} on {name}")


def check_second(ours, theirs, *arrays):
    """Compare two functions' second derivatives, by way of the gradients of the sum of their squares."""
    floats = [position for position, array in enumerate(arrays) if array.dtype == np.float32]

    def our_gradients(*xs):
        gradients = st.grad((ours(*xs) ** 2).sum(), [xs[position] for position in floats])
        return st.concatenate([gradient.reshape(-1) for gradient in gradients])

    def their_gradients(*xs):
        gradients = jax.grad(lambda *xs: (theirs(*xs) ** 2).sum(), floats)(*xs)
        return jax.numpy.concatenate([gradient.reshape(-1) for gradient in gradients])

    check(our_gradients, their_gradients, *arrays)
