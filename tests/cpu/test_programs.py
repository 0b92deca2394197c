"""Whole training steps, which reach the fusion, slicing and layout rules that single operators do not."""

from random import Random

import numpy as np
import pytest
from back_ends import both_modes, on_cpu, on_device
from oracle import seeds

import striate as st
from striate import cpu, nn


def draw_network(seed):
    """A network, its input shape and a batch size."""
    pick = Random(seed).choice
    rank, activation = pick([1, 2, 2, 3]), pick([nn.ReLU, nn.ReLU, nn.Tanh, nn.SiLU])
    space = [pick({1: [37, 64, 150], 2: [9, 12, 17, 22], 3: [5, 6, 9]}[rank]) for _ in range(rank)]
    channels = first = pick([1, 3, 8, 16])

    def conv(filters, stride=1):
        groups = pick([g for g in (1, 1, 1, 2, channels) if channels % g == filters % g == 0])
        size, dilation = pick([1, 2, 3, 3, 3, 5]), pick([1, 1, 1, 2])
        layer = nn.Conv(filters, size, stride=stride, padding="same", dilation=dilation, groups=groups)
        return nn.Sequential(layer, *[nn.BatchNorm()] * pick([0, 1]))

    layers = [nn.Conv(channels := pick([4, 6, 16, 20]), pick([1, 2, 3])), activation()]
    for _ in range(3):
        width = pick([3, 6, 16, 24, 40, 64, 136])
        match pick(["conv", "conv", "pool", "residual", "branches", "up"]):
            case "conv":
                layers += [conv(width, pick([1, 1, 2])), activation()]
                channels = width
            case "pool":
                layers += [pick([nn.MaxPool(2, ceil_mode=True), nn.AvgPool(3, stride=2, padding=1)])]
            case "residual":
                layers += [
                    nn.Residual(nn.Sequential(conv(channels), activation(), conv(channels))),
                    activation(),
                ]
            case "branches":
                layers += [nn.Branches(conv(width), nn.MaxPool(3, stride=1, padding=1))]
                channels += width
            case "up":
                layers += [nn.MaxPool(2, ceil_mode=True), nn.ConvTranspose(width, pick([2, 3]), stride=2)]
                channels = width
    head = [pick([nn.Flatten(), nn.GlobalAvgPool()]), nn.Dropout(0.25), nn.Dense(5)]
    return nn.Sequential(*layers, *head), (*space, first), pick([1, 2, 7, 16, 24, 32])


def train_once(seed):
    """A prediction, the gradients of one step, and every variable after it."""
    net, shape, batch = draw_network(seed)
    model, random = st.Model(net, input_shape=shape, seed=seed), np.random.default_rng(seed)
    optimizer = st.SGD(model.parameters, 0.01, momentum=0.9)

    @st.compile
    def step(x, labels):
        prediction = model(x, training=False)
        loss = st.cross_entropy(model(x, training=True), labels)
        *gradients, for_input = st.grad(loss, [*model.parameters, x])
        optimizer.update(gradients)
        return prediction, for_input, st.concatenate([g.reshape(-1) for g in gradients])

    results = step(random.standard_normal((batch, *shape), np.float32), random.integers(5, size=batch))
    return *results, np.concatenate(
        [v.numpy().ravel() for v in model.variables.values() if v.dtype == "float32"]
    )


@pytest.mark.parametrize("seed", seeds(5))
def test_a_drawn_network_trains_as_on_xla(seed):
    """The targets take turns, and so do the settings for Winograd's method."""
    target, winograd = (
        ("avx512", "avx2", "sse", "neon")[seed % 4],
        ("auto", "auto", "auto", "always", "never")[seed % 5],
    )
    with on_device("xla"):
        expected = train_once(seed)
    by_mode = []
    for name, selected in both_modes(target, winograd).items():
        with selected():
            actual = train_once(seed)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max(), err_msg=name)
        by_mode.append([array.tobytes() for array in actual])
    assert by_mode[0] == by_mode[1]


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_any_number_of_threads_gives_the_same_bits(seed):
    results = []
    try:
        for threads in 1, 2, 3, 8, 40:
            cpu.configure(threads=threads)
            results.append([array.tobytes() for array in train_once(seed)])
    finally:
        cpu.configure(threads=None)
    assert results[1:] == results[:-1]


@pytest.mark.parametrize("guard", [True, False])
def test_a_layer_that_is_used_twice_transforms_its_weights_once(guard):
    a, b = np.random.default_rng(0).standard_normal((2, 8, 12, 12, 16), np.float32)
    w = st.Variable(np.random.default_rng(1).standard_normal((3, 3, 16, 16), np.float32))

    def twice(a, b):
        first, second = st.conv(a, w), st.conv(b, w)
        w.assign(w * 2)
        return first, second, st.conv(a, w)

    expected = [st.conv(x, w.numpy()) for x in (a, b, 2 * a)]
    with on_cpu(winograd="always", guard=guard):
        step = st.compile(twice)
        np.testing.assert_allclose(step(a, b), expected, atol=1e-2)
        rows = st.profile(step, a, b).rows
    assert sum(row.kernel.describe().startswith("transform 3>") for row in rows) == 2
