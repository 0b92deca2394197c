"""Small inputs whose right results are known, and mistakes that must be named."""

import numpy as np
import pytest
from back_ends import back_ends
from numpy.testing import assert_allclose, assert_array_equal
from oracle import normal

import striate as st
from striate import nn

NAN, INF = np.nan, np.inf
VERTICAL = np.float32([[1, 0, -1]] * 3)
BACK_ENDS = back_ends(winograd="never")  # Winograd would round exact zeros and spread NaN


@pytest.fixture(params=BACK_ENDS)
def everywhere(request):
    with BACK_ENDS[request.param]():
        yield


def signal(*values):
    return np.float32(values).reshape(1, -1, 1)


def ones(taps):
    return np.ones((taps, 1, 1))


def gradient_of_sum(function, x):
    return st.compile(lambda x: st.grad(function(x).sum(), [x])[0])(x).ravel()


@pytest.mark.parametrize(("n", "f", "p", "s"), [(7, 3, 0, 2), (6, 3, 1, 1), (10, 4, 2, 3), (5, 5, 0, 9)])
def test_output_length(n, f, p, s):
    model = st.Model(nn.Conv(1, f, padding=p, stride=s), (n, 1))
    assert model.output_shape == ((n + 2 * p - f) // s + 1, 1)


def test_edge_detectors(everywhere):
    image = np.float32([[10, 10, 10, 0, 0, 0]] * 6)
    assert_array_equal(
        st.conv(image[None, ..., None], VERTICAL[..., None, None]).squeeze(), [[0, 30, 30, 0]] * 4
    )
    image[3:] = image[3:, ::-1]
    edges = st.conv(image[None, ..., None], VERTICAL.T[..., None, None]).squeeze()
    assert_array_equal(edges, [[0, 0, 0, 0], [30, 10, -10, -30], [30, 10, -10, -30], [0, 0, 0, 0]])


def test_a_filter_sums_over_the_channels():
    assert_array_equal(st.conv(np.ones((1, 6, 6, 3)), np.ones((3, 3, 3, 1))), np.full((1, 4, 4, 1), 27))


def test_same_puts_the_odd_cell_at_the_end(everywhere):
    x = signal(1, 2, 3, 4)
    assert_array_equal(st.conv(x, ones(3), stride=2, padding="same"), signal(6, 7))
    assert_array_equal(st.conv(x, ones(3), stride=2, padding=1), signal(3, 9))
    assert_array_equal(st.conv(x, ones(2), padding="same"), signal(3, 5, 7, 4))


def test_reflection(everywhere):
    x = np.float32([1, 2, 3])
    assert_array_equal(st.pad(x, 2, "reflect"), [3, 2, 1, 2, 3, 2, 1])
    assert_array_equal(gradient_of_sum(lambda x: st.pad(x, 2, "reflect"), x), [2, 3, 2])
    with pytest.raises(st.ShapeError, match="at most 2, not 3"):
        st.pad(x, 3, "reflect")


def test_ceil_mode(everywhere):
    assert_array_equal(st.max_pool(signal(1, 2, 3, 4, 5), 2, padding=1, ceil_mode=True), signal(1, 3, 5))
    x, options = signal(1, 2, 3, 4), {"stride": 2, "padding": 1, "ceil_mode": True}
    assert_allclose(st.avg_pool(x, 3, **options), signal(1, 3, 2), rtol=1e-6)
    assert_allclose(st.avg_pool(x, 3, count_include_pad=False, **options), signal(1.5, 3, 4), rtol=1e-6)


def test_padding_never_wins(everywhere):
    assert_array_equal(st.max_pool(signal(-3, -5), 2, stride=1, padding=1), signal(-3, -3, -5))


@pytest.mark.parametrize("value", [7, -INF])
def test_the_first_of_equals_gets_the_gradient(everywhere, value):
    x = np.full((1, 2, 2, 1), value, np.float32)
    assert st.max_pool(x, 2).item() == value
    assert_array_equal(gradient_of_sum(lambda x: st.max_pool(x, 2), x), [1, 0, 0, 0])
    assert_array_equal(gradient_of_sum(st.global_max_pool, x), [1, 0, 0, 0])


def test_padding_takes_no_gradient_from_minus_infinity(everywhere):
    assert_array_equal(gradient_of_sum(lambda x: st.max_pool(x, 2, padding=1), signal(-INF, -INF)), [1, 1])


def test_nan_passes_through(everywhere):
    assert_array_equal(st.relu([NAN, -1, 2]), [NAN, 0, 2])
    x = np.where(np.eye(4), NAN, 1).reshape(4, 2, 2, 1)
    assert np.isnan(st.max_pool(x, 2)).all()
    assert np.isnan(st.avg_pool(x, 2)).all()


@pytest.mark.parametrize("shape", [(4, 1), (1, 4, 1), (2, 2, 1)])
def test_batch_norm_of_large_values(everywhere, shape):
    y = st.Model(nn.BatchNorm(), shape[1:])(np.arange(10000.0, 10004).reshape(shape), training=True)
    assert_allclose(y.ravel(), [-1.3416, -0.4472, 0.4472, 1.3416], atol=1e-4)


def test_cross_entropy_at_the_extremes(everywhere):
    losses = st.cross_entropy(
        [[10, 0], [1000, 0], [30, 0], [0, -INF], [2, 2]], [0, 1, 0, 0, 1], reduction="none"
    )
    assert_allclose(losses, [4.539890e-5, 1000, 9.357623e-14, 0, np.log(2)], rtol=1e-5)


def test_gradients_of_a_value_used_twice_add():
    assert_array_equal(gradient_of_sum(lambda x: x * x + x, np.float32([1, 2])), [3, 5])


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_a_label_out_of_range(label):
    with pytest.raises(st.StriateError, match=f"label {label} is out of range"):
        st.cross_entropy(np.zeros((2, 3)), [0, label])


@pytest.mark.parametrize("loss", [st.mean_squared_error, st.binary_cross_entropy])
def test_losses_never_broadcast(loss):
    with pytest.raises(st.ShapeError, match=r"\(4, 1\), not \(4,\)"):
        loss(np.zeros((4, 1)), np.zeros(4))


def test_weights_of_zero_give_a_loss_of_zero():
    assert st.mean_squared_error([1.0, 2.0], [0.0, 0.0], sample_weight=[0.0, 0.0]) == 0


def test_any_kind_of_array_gives_the_same_result():
    x, w = np.arange(120, dtype=np.float32).reshape(2, 5, 4, 3), normal(2, 2, 3, 2)
    read_only = x.copy()
    read_only.flags.writeable = False
    strided = np.repeat(x, 2, axis=2)[:, :, ::2]
    for form in (
        np.float64(x),
        np.uint8(x),
        x.astype(">f4"),
        strided,
        read_only,
        np.asfortranarray(x),
        x.tolist(),
    ):
        assert_allclose(st.conv(form, w), st.conv(x, w), rtol=1e-6)
        assert_array_equal(form, x)


def test_a_kept_result_does_not_change():
    first = st.relu([1.0, 2.0])
    st.relu([3.0, 4.0])
    assert_array_equal(first, [1, 2])


def test_options_are_not_mistaken_for_one_another():
    x = signal(1, 2, 3, 4)
    assert [st.max_pool(x, 2, stride=stride).size for stride in (1, 2, [1], np.array([2]))] == [3, 2, 3, 2]


def test_the_callers_denormals_survive():
    tiny = np.full((1, 4, 1), 1e-40, np.float32)
    assert np.abs(st.conv(signal(1, 2, 3, 4), tiny.reshape(4, 1, 1))).max() < 1e-37
    assert (tiny * np.float32(0.5) > 0).all()


X = np.zeros((1, 4, 4, 2))
W = np.zeros((3, 3, 2, 2))
MISTAKES = {
    "does not fit the 4x4 input": lambda: st.conv(X, W, dilation=2),
    "take 2 channels, but the input has 1": lambda: st.conv(X[..., :1], W),
    "needs weights with 4 axes": lambda: st.conv(X, W[0]),
    "3 entries for 2 axes": lambda: st.conv(X, W, stride=(1, 1, 1)),
    "stride must be a whole number": lambda: st.conv(X, W, stride=1.5),
    "padding must be one of": lambda: st.conv(X, W, padding="full"),
    "padding must be a whole number": lambda: st.conv(X, W, padding=-1),
    "padding_mode must be one of": lambda: st.conv(X, W, padding_mode="mirrored"),
    "groups=3 must divide": lambda: st.conv(X, W, groups=3),
    "leaves nothing": lambda: st.conv_transpose(X, W, padding=3),
    "nothing to pool": lambda: st.max_pool(X, 2, padding=2),
    "1, 2 or 3 axes of space": lambda: st.avg_pool(np.zeros((4, 4)), 2),
    "all other axes must match": lambda: st.concatenate([X, W]),
    "labels must be integers": lambda: st.cross_entropy(np.zeros((2, 3)), [0.0, 1.0]),
    r"labels must have shape \(2,\)": lambda: st.cross_entropy(np.zeros((2, 3)), [[0], [1]]),
    "use binary_cross_entropy": lambda: st.cross_entropy(np.zeros((2, 1)), [0, 0]),
    "an empty batch": lambda: st.cross_entropy(np.zeros((0, 3)), np.zeros(0, int)),
    "expected real numbers": lambda: st.relu(["one"]),
    "gave 2 gradients for 1": lambda: st.custom_gradient(lambda g, y, x: (g, g))(st.relu)(X),
    "one gradient for each argument": lambda: st.custom_gradient(lambda g, y, x: g.sum())(st.relu)(X),
    "as an argument": lambda: st.compile(lambda a: st.custom_gradient(lambda g, y, x: g * a)(st.relu)(a))(X),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(st.StriateError, match=message):
        MISTAKES[message]()
