"""Resizing, adaptive pooling, pixel shuffles and spectrograms."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator
from oracle import Draw, check, normal, seeds

import striate as st


@pytest.mark.parametrize("seed", seeds(4))
def test_resize(seed):
    draw = Draw(seed)
    mode, antialias = [("cubic", True), ("linear", False), ("nearest", False), ("linear", True)][seed % 4]
    x, size = draw.samples(), draw.space()
    shape = (len(x), *size, x.shape[-1])
    check(
        lambda x: st.resize(x, size, mode, antialias=antialias),
        lambda x: jax.image.resize(x, shape, mode, antialias),
        x,
    )


@pytest.mark.parametrize(
    ("mode", "coordinates", "rounding"),
    [
        ("nearest", "asymmetric", "floor"),
        ("nearest", "half_pixel", "round_prefer_floor"),
        ("nearest", "align_corners", "ceil"),
        ("linear", "half_pixel_symmetric", "floor"),
        ("linear", "pytorch_half_pixel", "floor"),
        ("cubic", "half_pixel", "floor"),
        ("cubic", "align_corners", "floor"),
    ],
)
def test_the_conventions_are_those_of_onnx(mode, coordinates, rounding):
    x = normal(1, 8, 6, 2)
    scales = np.float32([1, 0.5, 2.5, 1] if coordinates == "align_corners" else [1, 0.45, 1.75, 1])
    options = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    node = helper.make_node("Resize", ["x", "", "scales"], ["y"], **options)
    (expected,) = ReferenceEvaluator(node).run(None, {"x": x, "scales": scales})
    actual = st.resize(x, mode=mode, scale=scales[1:3].tolist(), coordinates=coordinates, rounding=rounding)
    assert_allclose(actual, expected, atol=1e-5)


def test_a_rounded_scale_means_the_ratio_that_it_is_near():
    def nearest(length, scale):
        x = np.arange(length).reshape(1, -1, 1)
        return st.resize(
            x, mode="nearest", scale=float(np.float32(scale)), coordinates="asymmetric", rounding="floor"
        )

    assert_array_equal(nearest(9, 1 / 3).ravel(), [0, 3, 6])
    assert nearest(10, 0.7).size == 7


def test_a_long_signal_keeps_its_precision():
    x = normal(1, 300_000, 1)
    positions = (np.arange(110_001) + 0.5) * 300_000 / 110_001 - 0.5
    assert_allclose(
        st.resize(x, 110_001).ravel(), np.interp(positions, np.arange(300_000), x.ravel()), atol=1e-5
    )


@pytest.mark.parametrize("seed", seeds(3))
def test_adaptive_pooling(seed):
    draw = Draw(seed)
    x, size = draw.samples(), draw.each_axis(1, 2, 3, 5)

    def pooled(x, reduce):
        for axis, new in enumerate(size, 1):
            old = x.shape[axis]
            windows = [np.arange(i * old // new, math.ceil((i + 1) * old / new)) for i in range(new)]
            x = jnp.stack([reduce(jnp.take(x, window, axis), axis) for window in windows], axis)
        return x

    check(
        lambda x: st.stack([st.adaptive_avg_pool(x, size), st.adaptive_max_pool(x, size)]),
        lambda x: jnp.stack([pooled(x, jnp.mean), pooled(x, jnp.max)]),
        x,
    )


def test_pixel_shuffle_has_pytorchs_order_and_an_inverse():
    def theirs(x):
        return jnp.einsum("nhwcij->nhiwjc", x.reshape(16, 4, 5, 7, 2, 3)).reshape(16, 8, 15, 7)

    check(lambda x: st.pixel_shuffle(x, (2, 3)), theirs, normal(16, 4, 5, 42))
    volume = normal(2, 3, 4, 5, 24)
    assert_array_equal(st.pixel_unshuffle(st.pixel_shuffle(volume, (2, 1, 3)), (2, 1, 3)), volume)


@pytest.mark.parametrize(("size", "hop", "power", "channels"), [(16, 5, 2, 1), (9, None, 1, 3)])
def test_spectrogram(size, hop, power, channels):
    def theirs(x):
        steps = np.arange(0, x.shape[1] - size + 1, hop or size // 4)[:, None] + np.arange(size)
        return abs(jnp.fft.rfft(x[:, steps] * np.hanning(size + 1)[:-1, None], axis=2)) ** power

    check(lambda x: st.spectrogram(x, size, hop, power=power), theirs, normal(3, 50, channels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: st.resize(x), "a size or a scale"),
        (lambda x: st.resize(x, (3, 0)), "size must be a whole number of at least 1"),
        (lambda x: st.resize(x, scale=0.01), "leaves nothing"),
        (lambda x: st.resize(x, 4, "bilinear"), "'nearest', 'linear', 'cubic'"),
        (lambda x: st.resize(x, 10**9), "GB of memory"),
        (lambda x: st.pixel_shuffle(x, 2), "a multiple of 4 channels"),
        (lambda x: st.pixel_unshuffle(x, 2), "do not tile"),
        (lambda x: st.spectrogram(x, 4), "steps"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(st.StriateError, match=message):
        call(normal(1, 5, 6, 3))
