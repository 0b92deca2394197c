"""Drawn tangles of array operations, which mix layouts, slices and fused formulas in unplanned ways."""

from random import Random

import numpy as np
import pytest
from back_ends import both_modes, on_device
from oracle import seeds

import striate as st


def operate(random, x, others):
    pick, axis = random.choice, random.randrange(x.ndim)
    index = [slice(None)] * x.ndim
    index[axis] = pick([slice(None, None, -1), slice(None, None, 2), slice(x.shape[axis] // 2, None)])
    widths = [(pick([0, 1]), pick([0, 2])) if at == axis else (0, 0) for at in range(x.ndim)]
    twin = pick([y for y in others if y.shape == x.shape])
    operations = [
        lambda: st.tanh(x) * twin + 0.5,
        lambda: st.where(x > 0.1234, x, twin * 0.3),
        lambda: x - x.mean(axis, keepdims=True) / 2,
        lambda: x.sum(axis, keepdims=True) / 8,
        lambda: st.softmax(x, axis=axis),
        lambda: x.transpose(random.sample(range(x.ndim), x.ndim)),
        lambda: x.reshape(x.shape[0], -1),
        lambda: x.reshape(-1, 1, x.shape[-1]),
        lambda: x[tuple(index)],
        lambda: st.pad(x, widths),
        lambda: st.concatenate([x, twin], axis=axis),
        lambda: x @ np.random.default_rng(0).standard_normal((x.shape[-1], pick([1, 5, 19]))) / 8,
        lambda: st.avg_pool(x, 2, stride=1, padding=1) if x.ndim > 2 else -x,
        lambda: (
            st.conv(x, np.linspace(-0.1, 0.1, 3 * x.shape[-1]).reshape(*[1] * (x.ndim - 2), -1, 3))
            if x.ndim > 2
            else x * x
        ),
    ]
    return pick(operations)()


def results(seed):
    pick, numbers = Random(seed).choice, np.random.default_rng(seed)
    shape = pick([1, 3, 16, 16, 32, 40]), *pick([(9,), (70,), (6, 7), (20, 24)]), pick([1, 2, 3])
    w = st.Variable(numbers.standard_normal((*[3] * (len(shape) - 2), shape[-1], pick([2, 3, 16]))) / 3)

    @st.compile
    def function(x):
        random, values = Random(seed), [st.conv(x, w, padding="same"), x]
        for _ in range(8):
            values.append(operate(random, random.choice([values[0], *values[-2:]]), values))
        loss = sum((y * y).mean() + st.tanh(y).mean() for y in values[-4:])
        for_w, for_x = st.grad(loss, [w, x])
        w.assign(w - for_w)
        return for_x, *values[-2:]

    return *function(numbers.standard_normal(shape)), w.numpy()


@pytest.mark.parametrize("seed", seeds(4))
def test_a_drawn_graph_and_its_gradients_match_xla(seed):
    with on_device("xla"):
        expected = results(seed)
    for target in "avx512", "avx2", "sse", "neon":
        for name, selected in both_modes(target).items():
            with selected():
                actual = results(seed)
            for ours, theirs in zip(actual, expected, strict=True):
                tolerance = 5e-5 * np.abs(theirs).max() + 1e-7
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=name)
