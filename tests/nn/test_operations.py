"""Attention, norms and resizing inside models: other sizes, the model file, and the summary."""

import pytest
from numpy.testing import assert_allclose
from oracle import normal

import striate as st
from striate import nn

TURN = [[0.8, 0.6, 0.5], [-0.6, 0.8, 0]]


def network():
    return nn.Sequential(
        nn.Conv(8, 3, padding="same"), nn.GroupNorm(2), nn.PixelShuffle(2), nn.InstanceNorm(), nn.Mish(),
        nn.Resize(scale=0.75, mode="cubic"), lambda x: st.warp(x, TURN), nn.PixelUnshuffle(3), nn.LayerNorm(),
        nn.Residual(nn.Attention(2)), lambda x: st.cumsum(st.roll(x, 1, 1), 2),
        nn.Branches(nn.AdaptiveAvgPool(3), nn.AdaptiveMaxPool(3)), lambda x: st.top_k(x, 5)[0],
        lambda x: st.einsum("nhwi,nhwj->nij", x, x),
    )  # fmt: skip


def test_a_loaded_model_runs_at_another_size(tmp_path):
    st.Model(network(), (4, 6, 3), seed=0).save(tmp_path / "model")
    x = normal(2, 10, 8, 3)
    assert_allclose(
        st.Model.load(tmp_path / "model")(x), st.Model(network(), (10, 8, 3), seed=0)(x), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("layer", "field", "stride"),
    [
        (nn.LayerNorm(), (5, 5), (1, 1)),
        (nn.GroupNorm(2), (12, 12), (1, 1)),
        (nn.PixelShuffle(2), (4, 4), (0.5, 0.5)),
        (nn.PixelUnshuffle(2), (8, 8), (2, 2)),
        (nn.Attention(2), (12, 12), None),
    ],
)
def test_receptive_fields(layer, field, stride):
    net = nn.Sequential(nn.Conv(4, 3, padding=1), layer, nn.Conv(4, 3, padding=1))
    last = st.Model(net, (12, 12, 1)).summary().layers[-1]
    assert (last.receptive_field, last.stride) == (field, stride)


def test_the_summary_counts_attention_and_stacks_of_matrices():
    net = nn.Sequential(nn.LayerNorm(), nn.Attention(2), lambda x: x @ st.swapaxes(x, 1, 2))
    norm, attention, gram = st.Model(net, (10, 6)).summary().layers
    assert (norm.weights, norm.biases, attention.weights, attention.biases) == (6, 6, 4 * 36, 4 * 6)
    assert attention.multiply_adds == 4 * 10 * 36 + 2 * 10 * 10 * 6
    assert gram.multiply_adds == 10 * 10 * 6
