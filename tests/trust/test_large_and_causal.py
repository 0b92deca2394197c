"""Results stay right on very large inputs and long formulas, and a causal network never sees the future."""

import numpy as np
import pytest
from back_ends import back_ends, on_each_back_end
from oracle import assert_close, normal

import striate as st
from striate import nn


@pytest.mark.parametrize("space", [(128, 128, 128), (1_000_003,), (150, 150), (2, 300_000)])
@pytest.mark.parametrize("peak", [1e3, 1e6])
def test_batch_norm_of_a_peak_at_the_centre(space, peak):
    x = normal(1, *space, 1)
    x[0, *(length // 2 for length in space)] = peak
    model = st.Model(nn.BatchNorm(), input_shape=x.shape[1:])
    y = st.compile(lambda x: model(x, training=True))(x)
    assert y.std(dtype=np.float64) == pytest.approx(1, abs=1e-4)


def test_a_max_pool_finds_its_winner_among_more_cells_than_a_float_counts():
    x = np.zeros((1, 2**24 + 100, 1), np.float32)
    x[0, 2**24 + 51] = 1
    for name, selected in list(back_ends().items())[-2:]:
        with selected():
            gradient = st.compile(lambda x: st.grad(st.global_max_pool(x).sum(), [x])[0])(x)
        assert np.flatnonzero(gradient).tolist() == [2**24 + 51], name


def test_a_formula_of_many_operands():
    def choice(m, xs):
        test, yes, no = (sum(xs[first + 1 : first + 23], xs[first]) for first in (0, 23, 46))
        return m.where(test > 0, yes, no)

    xs = list(normal(69, 5, 37))
    for name, result in on_each_back_end(lambda xs: choice(st, xs), xs).items():
        assert_close(result, choice(np, xs), name)


def test_an_epilogue_of_many_operands():
    def chosen_in_turn(m, y, xs):
        for first in range(0, len(xs), 8):
            y = m.where(sum(xs[first : first + 4]) > -3, y, sum(xs[first + 4 : first + 8]))
        return y

    x, w, xs = normal(5, 3), normal(3, 37), list(normal(88, 5, 37))
    for name, result in on_each_back_end(lambda x, xs: chosen_in_turn(st, x @ w, xs), x, xs).items():
        assert_close(result, chosen_in_turn(np, x @ w, xs), name)


@pytest.mark.parametrize("mode", ["zeros", "replicate"])
@pytest.mark.parametrize(("space", "dilation"), [((512,), 32), ((512,), 1), ((320, 6), 1)])
def test_the_past_never_depends_on_the_future(space, dilation, mode):
    layer = nn.Conv(32, 3, dilation=dilation, padding="causal", padding_mode=mode)
    model, x = st.Model(layer, input_shape=(*space, 32), seed=0), normal(2, *space, 32)
    spoiled = x.copy()
    spoiled[:, 303:] = np.nan
    assert np.array_equal(model(spoiled)[:, :303], model(x)[:, :303])
    assert np.isnan(model(spoiled)[:, 303:]).all()
    assert np.isfinite(model(spoiled[:, 10:310])[:, :293]).all()  # at another length too

    gradient = st.compile(lambda x: st.grad(model(x)[:, :303].sum(), [x])[0])(x)
    assert gradient[:, :303].all()
    assert not gradient[:, 303:].any()


def test_padding_that_would_copy_the_future_is_refused():
    with pytest.raises(st.ShapeError, match="future"):
        st.conv(normal(1, 9, 1), normal(3, 1, 1), padding="causal", padding_mode="circular")
