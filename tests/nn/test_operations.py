"""Attention, norms and resizing inside models: other sizes, the model file, and the summary."""

import json
from itertools import product

import pytest
from numpy.testing import assert_allclose
from oracle import normal
from safetensors import safe_open
from safetensors.numpy import save_file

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
        (nn.Resize(scale=2), (5, 5), (0.5, 0.5)),
        (nn.Resize(scale=2, mode="cubic"), (7, 7), (0.5, 0.5)),
        (nn.Resize(4, "nearest"), (9, 9), (3, 3)),
        (nn.AdaptiveAvgPool(8), (7, 7), (1.5, 1.5)),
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


def test_a_file_cannot_hold_a_primitive_that_does_not_fit(tmp_path):
    """An option of each primitive is damaged, and then its operands."""
    model = st.Model(network(), (4, 6, 3), seed=0)
    model.save(tmp_path / "model")
    with safe_open(tmp_path / "model", "numpy") as file:
        tensors, header = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()["striate"]  # noqa: SIM118
    damages = {
        "Gather": {"axes": [9]},
        "Sample": {"mode": "cubic"},
        "ArgSort": {"count": 10**6},
        "CumulativeSum": {"axis": -1},
        "GroupNorm": {"groups": 0},
        "PixelShuffle": {"factors": [0, 2]},
        "PixelUnshuffle": {"factors": [5, 5]},
        "Attention": {"causal": 1},
    }
    for (name, options), in_options in product(damages.items(), (True, False)):
        document = json.loads(header)
        node = next(node for node in document["graph"]["nodes"] if node["op"] == name)
        if in_options:
            node["options"] |= options
        else:
            node["inputs"] += [0, 0]
        save_file(tensors, tmp_path / "damaged", {"striate": json.dumps(document)})
        with pytest.raises(st.StriateError):
            st.Model.load(tmp_path / "damaged")
