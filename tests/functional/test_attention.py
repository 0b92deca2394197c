"""Stacks of matrices, and attention, against their formulas in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import back_ends
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Draw, check, check_second, normal, seeds

import striate as st
from striate import nn


@pytest.mark.parametrize("seed", seeds(5))
def test_stacks_multiply_as_in_numpy(seed):
    draw = Draw(seed)
    rows, k, columns = (draw.one(1, 5, 16, 37) for _ in range(3))
    left, right = [((draw.batch, 2), (draw.batch, 2)), ((draw.batch, 1), (3,)), ((), (draw.batch,))][seed % 3]
    order = (*range(len(right)), -1, -2)
    a, b = draw.normal(*left, rows, k), draw.normal(*right, columns, k)
    check(lambda a, b: a @ b.transpose(order), lambda a, b: a @ b.mT, a, b)


def test_a_vector_times_a_stack():
    check(lambda a, b: a @ b, jnp.matmul, normal(4), normal(2, 3, 4, 5))


def attended(q, k, v, bias=0.0, causal=False):
    scores = q @ k.mT / q.shape[-1] ** 0.5 + bias
    if causal:
        scores = jnp.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return jax.nn.softmax(scores) @ v


@pytest.mark.parametrize("seed", seeds(3))
def test_attention(seed):
    draw = Draw(seed)
    leading, causal = (draw.batch, 2, 2)[: draw.rank], seed % 2 == 1
    queries, keys, width = draw.one(7, 70), draw.one(5, 67), draw.one(3, 16, 20)
    arrays = [
        draw.normal(*leading, *shape) for shape in ((queries, width), (keys, width), (keys, draw.one(1, 17)))
    ]
    if seed % 3 == 2:
        arrays.append(draw.normal(2, queries, keys))
    check(lambda *xs: st.attention(*xs, causal=causal), lambda *xs: attended(*xs, causal=causal), *arrays)


def test_attention_has_second_derivatives():
    def ours(x):
        return st.attention(x, x * 2, x[..., 1:], causal=True)

    check_second(ours, lambda x: attended(x, x * 2, x[..., 1:], causal=True), normal(2, 5, 3))


def test_a_query_that_may_see_no_key_gives_zeros():
    x, mask = normal(2, 3, 4), np.array([[True, False, False], [False, False, False], [False, False, True]])

    def with_gradient(x):
        y = st.attention(x, x, x, mask)
        return y, *st.grad(y.sum(), [x])

    for selected in back_ends().values():
        with selected():
            y, gradient = st.compile(with_gradient)(x)
        seen = np.float32([[1], [0], [1]])
        assert_allclose(y, x * seen, atol=1e-6)
        assert_allclose(gradient, np.broadcast_to(seen, x.shape), atol=1e-5)


def test_the_layer_attends_over_all_of_space_and_is_saved(tmp_path):
    model, x = st.Model(nn.Attention(2), (3, 5, 6), seed=0), normal(4, 3, 5, 6)
    weights = {
        name: model.variables[f"net.{name}.weight"].numpy() for name in ("query", "key", "value", "output")
    }
    heads = [(x @ weights[name]).reshape(4, 15, 2, 3).swapaxes(1, 2) for name in ("query", "key", "value")]
    expected = np.asarray(attended(*heads)).swapaxes(1, 2).reshape(x.shape) @ weights["output"]
    assert_allclose(model(x), expected, atol=1e-5)
    model.save(tmp_path / "model")
    assert_array_equal(st.Model.load(tmp_path / "model")(x), model(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: st.attention(x, x[..., :2], x), "attention takes queries"),
        (lambda x: st.attention(x, x, x, np.ones((3, 2), bool)), "a mask of shape"),
        (lambda x: st.attention(x, x, x, np.ones((3, 3), int)), "mask != 0"),
        (lambda x: st.Model(nn.Attention(3), x.shape[1:]), "3 heads divide"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(st.ShapeError, match=message):
        call(normal(2, 3, 4))
