"""The traced vocabulary, the activations, batch norm and the losses against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import BATCHES, Draw, check, normal, seeds

import striate as st
from striate import nn, ops
from striate.graph import as_node


def spelled_alike(m, a, b):
    """Expressions that read the same with Striate or JAX as the module m."""
    positive = abs(b) + 0.1
    return {
        "arithmetic": lambda: (a + b) * (2 - a) / positive - (-b) ** 3 + 1 / positive + a // 0.5 + a % 2,
        "powers": lambda: positive**a + 2**a + positive**-2 + positive**0.5 + positive**1.7,
        "exp and log": lambda: m.exp(a) + m.log(positive) + m.log1p(positive) + m.sqrt(positive) + m.cos(a),
        "choices": lambda: (
            m.where((a > b) & ~(a >= 1) | (b <= -1), a, b * b)
            + m.maximum(a, b) * m.minimum(a, 0.3)
            + m.clip(a, -1, 0.5)
        ),
        "reductions": lambda: (a * b).sum((0, 2)) + a.max(-1).mean(0) + a.min((0, 2)) + a.mean(),
        "movement": lambda: (
            m.concatenate([a[:, ::-2, 1:], a[:, 1, None, :-1] * b[1:]], 1)
            .transpose(2, 0, 1)
            .reshape(-1, a.shape[0])
        ),
        "matmul": lambda: (a @ b)[..., None] * (a @ a[0].T) + (a[0].T @ a[-1]).sum(),
    }


@pytest.mark.parametrize(("name", "batch"), [*zip(spelled_alike(np, 0, 0), BATCHES * 2, strict=False)])
def test_vocabulary(name, batch):
    def function(module):
        return lambda a, b: spelled_alike(module, a, b)[name]()

    check(function(st), function(jnp), normal(batch, 7, 19), normal(19))


ACTIVATIONS = {
    st.relu: jax.nn.relu,
    st.tanh: jnp.tanh,
    st.sigmoid: jax.nn.sigmoid,
    st.leaky_relu: jax.nn.leaky_relu,
    st.gelu: lambda x: jax.nn.gelu(x, approximate=False),
    st.silu: jax.nn.silu,
    st.hard_sigmoid: jax.nn.hard_sigmoid,
    st.hard_swish: jax.nn.hard_swish,
    st.softplus: jax.nn.softplus,
    st.erf: jax.lax.erf,
    st.softmax: jax.nn.softmax,
    st.log_softmax: jax.nn.log_softmax,
}


@pytest.mark.parametrize("ours", ACTIVATIONS, ids=lambda function: function.__name__)
def test_activation(ours):
    check(ours, ACTIVATIONS[ours], normal(3, 5, 21) * 3)


@pytest.mark.parametrize("seed", seeds(6))
def test_reduction_over_drawn_axes(seed):
    draw = Draw(seed)
    x, kind = draw.samples(), draw.one("sum", "mean", "max")
    order = draw.random.permutation(x.ndim).tolist() if seed % 2 else list(range(x.ndim))
    axes = tuple(draw.random.permutation(x.ndim)[: draw.random.integers(1, x.ndim + 1)].tolist())

    def reduce(x):
        return getattr(x.transpose(order), kind)(axes, keepdims=seed % 5 == 0)

    check(reduce, reduce, x + 1)


@pytest.mark.parametrize("seed", seeds(4))
def test_dense(seed):
    draw = Draw(seed)
    inputs, units = draw.one(1, 7, 84, 400), draw.one(1, 10, 33, 120)
    arrays = draw.normal(draw.batch, inputs), draw.normal(inputs, units), draw.normal(units)
    check(lambda x, w, b: x @ w + b, lambda x, w, b: x @ w + b, *arrays)


@pytest.mark.parametrize("seed", seeds(5))
def test_batch_norm(seed):
    draw, training = Draw(seed), seed % 5 != 4
    x = draw.samples(4) * 3 + 5
    mean, variance = draw.normal(x.shape[-1]), draw.normal(x.shape[-1]) ** 2 + 0.5

    def ours(x, scale, shift):
        y = ops.BatchNorm(0.1, 1e-3)(x, scale, shift, as_node(mean), as_node(variance))
        return y.op.train(y)[0] if training else y

    def theirs(x, scale, shift):
        axes = tuple(range(x.ndim - 1))
        centre, spread = (x.mean(axes), x.var(axes)) if training else (mean, variance)
        return (x - centre) / jnp.sqrt(spread + 1e-3) * scale + shift

    check(ours, theirs, x, draw.normal(x.shape[-1]), draw.normal(x.shape[-1]))


@pytest.mark.parametrize("seed", seeds(4))
def test_cross_entropy(seed):
    draw = Draw(seed)
    shape, classes = (draw.batch, *draw.space()[1:]), draw.one(2, 10, 37)
    smoothing, reduction = (0.0, 0.2)[seed % 2], ("mean", "sum", "none")[seed % 5 % 3]
    by_class = draw.random.uniform(0.2, 3, classes) if seed % 4 > 1 else None
    by_sample = draw.random.uniform(0, 2, shape) if seed % 3 == 0 else None

    def theirs(logits, labels):
        weights = np.ones(classes) if by_class is None else by_class
        counts = np.ones(shape) if by_sample is None else by_sample
        targets = jax.nn.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
        losses = -(targets * weights * jax.nn.log_softmax(logits)).sum(-1) * counts
        mean = losses.sum() / (jnp.asarray(weights)[labels] * counts).sum()
        return {"none": losses, "sum": losses.sum(), "mean": mean}[reduction]

    options = {"label_smoothing": smoothing, "class_weight": by_class, "sample_weight": by_sample}
    check(
        lambda logits, labels: st.cross_entropy(logits, labels, reduction=reduction, **options),
        theirs,
        draw.normal(*shape, classes),
        draw.random.integers(classes, size=shape),
    )


def test_binary_cross_entropy():
    logits = normal(3, 21) * 5
    logits[0, :3] = 0, 80, -80
    check(
        lambda z, t: st.binary_cross_entropy(z, t, positive_weight=3),
        lambda z, t: -(3 * t * jax.nn.log_sigmoid(z) + (1 - t) * jax.nn.log_sigmoid(-z)).mean(),
        logits,
        np.linspace(0, 1, 63, dtype=np.float32).reshape(3, 21),
    )


def test_mean_squared_error():
    check(st.mean_squared_error, lambda a, b: ((a - b) ** 2).mean(), normal(16, 5), normal(5, 16).T.copy())


def test_custom_and_stopped_gradients():
    ours = st.custom_gradient(lambda g, y, a, b: (g * y + b, None))(lambda a, b: st.tanh(a * b))
    theirs = jax.custom_vjp(lambda a, b: jnp.tanh(a * b))
    theirs.defvjp(
        lambda a, b: (theirs(a, b), (theirs(a, b), b)), lambda kept, g: (g * kept[0] + kept[1], None)
    )
    check(
        lambda a, b: ours(a, b) * b + st.stop_gradient(a) * st.all_sum(a),
        lambda a, b: theirs(a, b) * b + jax.lax.stop_gradient(a) * a,
        normal(3, 19),
        normal(19),
    )


def test_gradient_of_a_gradient():
    def ours(x, w):
        y = ops.BatchNorm(0.1, 0.0)(st.conv(x, w, stride=2), *map(as_node, np.ones((4, 5))))
        return st.grad(st.tanh(y.op.train(y)[0]).sum(), [x])[0]

    def theirs(x, w):
        y = jax.lax.conv_general_dilated(x, w, (2,), "VALID", None, None, ("NWC", "WIO", "NWC"))
        return jnp.tanh((y - y.mean((0, 1))) / y.std((0, 1)) + 1).sum()

    check(ours, jax.grad(theirs), normal(3, 11, 2), normal(3, 2, 5))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_argmax_takes_the_first_of_equals_or_the_first_nan(axis):
    x = normal(5, 37).round()
    x[3, 20] = x[3, 30] = np.nan
    assert np.array_equal(st.argmax(x, axis), x.argmax(axis))


def test_one_hot():
    assert np.array_equal(st.one_hot(np.uint8([[2, 0]]), 3), [[[0, 0, 1], [1, 0, 0]]])


def test_activation_layers_compute_their_functions():
    layers = nn.ReLU, nn.Tanh, nn.Sigmoid, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.HardSigmoid, nn.HardSwish
    x = normal(2, 8) * 3
    expected = np.concatenate([theirs(x) for theirs in list(ACTIVATIONS.values())[:8]], -1)
    model = st.Model(nn.Branches(*(layer() for layer in layers)), (8,))
    np.testing.assert_allclose(model(x), expected, atol=2e-6, rtol=1e-5)
