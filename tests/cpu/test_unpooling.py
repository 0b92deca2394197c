"""A norm before max pooling, whose gradient is computed on the pooled cells."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import on_each_back_end
from oracle import Draw, check, seeds

import striate as st
from striate.cpu.plan.rewrites import simplify
from striate.cpu.plan.unpooling import AtWinners, UnpoolOnto
from striate.graph import expand
from striate.ops import BatchNorm, MaxPoolGradient
from striate.program import program

EPS = 1e-5


def batch_norm(x, scale, shift):
    op = BatchNorm(momentum=0.1, eps=EPS)
    y, _, _ = op.train(op(x, scale, shift, shift, scale))
    return y


def instance_norm(x, scale, shift):
    return st.instance_norm(x, scale, shift, eps=EPS)


def ops_of_gradients(function, *arrays):
    def gradients(*xs):
        return st.grad((function(*xs) ** 2).sum(), list(xs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "build", lambda *arguments: None)
        traced, _ = st.compile(gradients).prepare(*arrays)
    return {type(node.op) for node in simplify(expand(traced.graph)).nodes}


@pytest.mark.parametrize("seed", seeds(4))
def test_a_drawn_norm_and_pool_match_float64(seed):
    draw = Draw(seed)
    size = draw.each_axis(2, 3, 4) if draw.rank < 3 else draw.each_axis(2, 3)
    stride = size if seed % 4 < 3 else draw.each_axis(1, 2, 3)
    norm, has_relu = draw.one(batch_norm, batch_norm, instance_norm), draw.one(True, True, False)
    channels, filters = draw.one(1, 3), draw.one(3, 16, 37)
    x = draw.normal(draw.batch, *draw.space(least=4), channels)
    w = draw.normal(*[1] * draw.rank, channels, filters) if channels > 1 else None
    scale, shift = draw.normal(filters), draw.normal(filters)
    scale[:2], shift[:2] = (0, -1), 0.5  # every cell ties, and the least cell wins

    def ours(x, scale, shift, w=None):
        y = norm(x if w is None else st.conv(x, w), scale, shift)  # a convolution may interleave the samples
        return st.max_pool(st.relu(y) if has_relu else y, size, stride=stride)

    def theirs(x, scale, shift, w=None):
        y = x if w is None else x @ w.reshape(channels, filters)
        axes = tuple(range(0 if norm is batch_norm else 1, x.ndim - 1))
        y = (y - y.mean(axes, keepdims=True)) / jnp.sqrt(y.var(axes, keepdims=True) + EPS) * scale + shift
        y = jax.nn.relu(y) if has_relu else y
        return jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, *size, 1), (1, *stride, 1), "VALID")

    arrays = (draw.normal(*x.shape[:-1], filters), scale, shift) if w is None else (x, scale, shift, w)
    ops = ops_of_gradients(ours, *arrays)
    assert {AtWinners, UnpoolOnto} <= ops and MaxPoolGradient not in ops
    check(ours, theirs, *arrays)


def test_a_window_of_minus_infinities_gives_its_gradient_to_its_first_cell():
    def for_scale(x, scale, mask):
        return st.grad(st.max_pool(x * scale + mask, 2).sum(), [scale])[0]

    x = np.float32([3, 5, 7, 11]).reshape(1, 4, 1)
    mask = np.float32([-np.inf, -np.inf, 0, 0]).reshape(x.shape)
    for name, found in on_each_back_end(for_scale, x, np.float32([1]), mask).items():
        assert found == 3 + 11, name
