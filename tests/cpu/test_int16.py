"""Products of 16-bit integers: nearer to float64 than bfloat16's are, on any data."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import on_cpu, on_device
from oracle import Draw, assert_close, seeds

import striate as st
from striate import cpu, nn
from striate.codegen import TARGETS, runnable_targets

PASSES = "output", "input gradient", "weight gradient"


def passes(x, w, dy, **options):
    y = st.conv(x, w, **options)
    return y, *st.grad((y * dy).sum(), [x, w])


def in_int16(*arrays, target=None, winograd="auto", guard=False, **options):
    with on_cpu(target, winograd, guard, int16="always"):
        return st.compile(partial(passes, **options), precision="int16")(*arrays)


def in_float64(x, w, dy, *, padding, stride=None, dilation=None, groups=1):
    space = "DHW"[2 - x.ndim :]
    layout = f"N{space}C", f"{space}IO", f"N{space}C"
    stride = stride or (1,) * len(space)

    def conv(x, w):
        return jax.lax.conv_general_dilated(x, w, stride, padding, None, dilation, layout, groups)

    with jax.enable_x64(True):
        y, backward = jax.vjp(conv, x.astype(np.float64), w.astype(np.float64))
        return list(map(np.asarray, (y, *backward(dy.astype(np.float64)))))


def assert_finer_than_bfloat16(found, arrays, **options):
    """bfloat16 has every advantage: its sums are direct and exact, and only its operands are rounded."""
    truths = in_float64(*arrays, **options)
    rivals = in_float64(*(array.astype(jnp.bfloat16) for array in arrays), **options)
    for name, ours, rival, truth in zip(PASSES, found, rivals, truths, strict=True):
        assert np.linalg.norm(ours - truth) <= np.linalg.norm(rival - truth), name


def roughened(array, draw):
    """With zeros, some constant rows, some empty ones, and outliers."""
    rows = array.reshape(-1, array.shape[-1]).copy()
    rows[draw.random.random(rows.shape) < 0.3] = 0
    kinds = draw.random.integers(8, size=len(rows))
    rows[kinds == 0] = draw.normal((kinds == 0).sum(), 1)
    rows[kinds == 1] = 0
    rows[draw.random.random(rows.shape) < 0.01] *= 30
    return rows.reshape(array.shape)


def operands(draw, space, size, channels, filters, **options):
    groups = options.get("groups", 1)
    x = draw.normal(draw.batch, *space, groups * channels)
    w = draw.normal(*size, channels, groups * filters)
    with on_device("xla"):
        shape = st.compile(partial(st.conv, **options)).prepare(x, w)[0].graph.outputs[0].shape
    return x, w, draw.normal(*shape)


@pytest.mark.parametrize("seed", seeds(18))
def test_a_drawn_layer_is_finer_than_bfloat16(seed):
    draw, by_winograd = Draw(seed), seed % 2 == 1
    draw.batch = draw.one(1, 2, 3, 16, 32)
    size = draw.each_axis(2, 3, 3, 5) if by_winograd else draw.each_axis(1, 1, 2, 3)
    options = {
        "padding": draw.each_axis((0, 0), (1, 1), (2, 1)),
        "stride": draw.each_axis(1, 1, 1, 2),
        "dilation": draw.each_axis(1, 1, 1, 2),
        "groups": draw.one(1, 1, 1, 2),
    }
    space = draw.space([(taps - 1) * gap + 1 for taps, gap in zip(size, options["dilation"], strict=True)])
    widths = draw.one(1, 3, 16, 37, 64), draw.one(1, 5, 32, 43, 128)
    arrays = [roughened(array, draw) for array in operands(draw, space, size, *widths, **options)]
    target, winograd = list(TARGETS)[seed // 3 % len(TARGETS)], "always" if by_winograd else "never"
    found = in_int16(*arrays, target=target, winograd=winograd, guard=draw.one(False, False, True), **options)
    assert_finer_than_bfloat16(found, arrays, **options)


@pytest.mark.parametrize(
    ("batch", "space", "size", "channels", "filters", "winograd"),
    [
        (2, (5, 6), (3, 3), 260, 129, "always"),  # panel by panel
        (1, (3, 4), (3, 3), 1100, 32, "never"),  # sums of several runs
        (1, (5003,), (3,), 24, 32, "never"),  # and rows in several bands
        (1, (5003,), (3,), 24, 32, "always"),
        (2, (9, 14), (3, 3), 67, 20, "always"),  # rounded patch by patch
    ],
)
def test_long_sums_are_finer_than_bfloat16(batch, space, size, channels, filters, winograd):
    draw, padding = Draw(0), ((1, 1),) * len(space)
    draw.batch = batch
    arrays = operands(draw, space, size, channels, filters, padding=padding)
    assert_finer_than_bfloat16(in_int16(*arrays, winograd=winograd, padding=padding), arrays, padding=padding)


@pytest.mark.parametrize("winograd", ["never", "always"])
def test_a_small_constant_is_not_lost_beside_rare_large_gradients(winograd):
    """As under max pooling and batch norm. The constant cancels the mean of x."""
    draw, padding = Draw(0), ((1, 1), (1, 1))
    x, w, dy = 2 + draw.normal(4, 96, 96, 8), draw.normal(3, 3, 8, 16), draw.normal(4, 96, 96, 16)
    dy[draw.random.random(dy.shape) > 0.02] = 0
    arrays = x, w, dy - dy.mean((0, 1, 2))
    assert_finer_than_bfloat16(in_int16(*arrays, winograd=winograd, padding=padding), arrays, padding=padding)


def test_phases_of_unequal_length_in_slices():
    """The phases have 4, 2, 2 and 1 taps, so the input gradient's sums differ in their number of runs."""
    draw, options = Draw(0), {"padding": ((1, 1), (1, 1)), "stride": (2, 2)}
    draw.batch = 4
    arrays = operands(draw, (14, 14), (3, 3), 20, 600, **options)
    assert_finer_than_bfloat16(in_int16(*arrays, winograd="never", **options), arrays, **options)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_formula_before_a_1x1_layer_is_rounded_without_being_stored(stride):
    draw = Draw(stride)
    x, gate, w = draw.normal(4, 23, 22, 37), draw.normal(4, 1, 1, 37), draw.normal(1, 1, 37, 48)

    def gated(x, gate, w):
        y = st.conv(st.relu(x * gate + 1), w, stride=stride)
        return y, *st.grad(st.sin(y / 8).sum(), [w])

    with on_cpu(int16="always"):
        rounded = st.compile(gated, precision="int16")
        for ours, exact in zip(rounded(x, gate, w), st.compile(gated)(x, gate, w), strict=True):
            assert_close(ours, exact, tolerance=1e-3)
        forward = st.compile(lambda *arrays: gated(*arrays)[0], precision="int16")
    with on_cpu(int16="always", guard=False):
        assert not [row for row in st.profile(forward, x, gate, w).rows if row.schedule.startswith("store")]


def layer(draw):
    return draw.normal(2, 6, 7, 40), draw.normal(3, 3, 40, 24), draw.normal(2, 6, 7, 24)


@pytest.mark.parametrize("winograd", ["never", "always"])
def test_no_data_overflows(winograd, lanes):
    """Equal terms reach Cauchy and Schwarz's bound, a lone one has the whole norm, and squares overflow."""
    x, w, dy = layer(Draw(0))
    lone = np.zeros_like(x)
    lone[..., 3] = -1.7
    cases = [
        [np.full_like(array, -1.7) for array in (x, w, dy)],
        [lone, w, dy],
        [x * 1e30, w * 1e-25, dy],
        [x * 1e-30, w * 1e25, dy * 1e5],
        [x * 1e-30, w, dy],
        [x * np.logspace(-25, 25, 2, dtype=np.float32).reshape(2, 1, 1, 1), w, dy * 0],
    ]
    padding = (1, 1), (1, 1)
    with on_cpu(lanes, winograd, int16="always"):
        compiled = st.compile(partial(passes, padding=padding), precision="int16")
        for arrays in cases:
            assert_finer_than_bfloat16(compiled(*arrays), arrays, padding=padding)


@pytest.mark.parametrize("winograd", ["never", "always"])
def test_nan_and_infinity_reach_the_results(winograd):
    with on_cpu(None, winograd, int16="always"):
        exact = partial(in_float64, padding=((1, 1), (1, 1)))
        rounded = st.compile(partial(passes, padding=1), precision="int16")
        for position in range(3):
            for value in np.nan, np.inf, -np.inf:
                arrays = layer(Draw(0))
                arrays[position][1, 2, 3, 4] = value
                for ours, theirs in zip(rounded(*arrays), exact(*arrays), strict=True):
                    assert not np.isfinite(ours[~np.isfinite(theirs)]).any()
                    assert np.isfinite(ours).all() == np.isfinite(theirs).all()


def wide_model():
    body = nn.Sequential(nn.Conv(64, 3, padding=1), nn.BatchNorm(), nn.ReLU(), nn.Conv(64, 1))
    net = nn.Sequential(nn.Conv(64, 3, stride=2), nn.Residual(body), nn.GlobalAvgPool(), nn.Dense(5))
    return st.Model(net, input_shape=(25, 25, 32), seed=0)


def test_any_number_of_threads_gives_the_same_bits():
    model, x, results = wide_model(), Draw(0).normal(6, 25, 25, 32), []
    step = st.compile(
        lambda x: st.grad(st.sin(model(x, training=True)).sum(), model.parameters), precision="int16"
    )
    try:
        for threads in 1, 2, 7:
            cpu.configure(threads=threads)
            results.append([array.tobytes() for array in step(x)])
    finally:
        cpu.configure(threads=None)
    assert results[1:] == results[:-1]


@pytest.mark.skipif("avx2" not in runnable_targets(), reason="int16 gains nothing here")
def test_only_those_who_ask_get_int16():
    model, x = wide_model(), Draw(0).normal(4, 25, 25, 32)
    with on_cpu("avx2", guard=False):
        exact, rounded = model(x), st.compile(lambda x: model(x), precision="int16")(x)
        assert 0 < np.abs(rounded - exact).max() < 1e-3 * np.abs(exact).max()
        st.set_precision("int16")
        try:
            np.testing.assert_array_equal(model(x), rounded)
            np.testing.assert_array_equal(st.compile(lambda x: model(x), precision="float32")(x), exact)
            first = model.parameters[0]
            first.assign(-first.numpy())  # the rounded weights must follow
            changed = model(x)
        finally:
            st.set_precision(None)
        np.testing.assert_allclose(changed, model(x), atol=1e-3 * np.abs(exact).max())


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "target"),
    [
        (1, 8, 1, "avx512vnni"),
        (4, 8, 1, "avx2"),
        (64, 64, 64, "avx512vnni"),
        (64, 64, 1, "neon"),
        (64, 64, 1, "xla"),
    ],
)
def test_what_would_not_gain_stays_in_float32(channels, filters, groups, target):
    draw = Draw(0)
    x, w = draw.normal(2, 12, 12, channels), draw.normal(3, 3, channels // groups, filters)
    conv = partial(st.conv, groups=groups)
    with on_device("xla") if target == "xla" else on_cpu(target):
        np.testing.assert_array_equal(st.compile(conv, precision="int16")(x, w), st.compile(conv)(x, w))


def test_an_unknown_precision_is_refused():
    for ask in partial(st.compile, abs, precision="int8"), partial(st.set_precision, "int8"):
        with pytest.raises(st.StriateError, match='"float32" or "int16", not'):
            ask()
