"""The references are written in PyTorch's layouts, channels first, with NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

import striate as st
from striate import nn
from striate.interop import load_torch_weights


@pytest.fixture
def saved(tmp_path):
    def saved(shapes):
        random = np.random.default_rng(0)
        tensors = {key: random.uniform(0.1, 1, shape).astype(np.float32) for key, shape in shapes.items()}
        save_file(tensors, tmp_path / "weights.safetensors")
        return tmp_path / "weights.safetensors", tensors

    return saved


def module(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def batch_norm(name, channels):
    roles = "weight", "bias", "running_mean", "running_var"
    return {f"{name}.{role}": (channels,) for role in roles} | {f"{name}.num_batches_tracked": ()}


@pytest.mark.parametrize("channels_first", [False, True])
def test_layouts_convert_even_behind_a_flatten(saved, channels_first):
    path, t = saved(module("conv", 4, 2, 3, 2) | batch_norm("norm", 48) | module("fc", 3, 48))
    flatten = nn.Flatten(channels_first=channels_first)
    model = st.Model(
        nn.Sequential(nn.Conv(4, (3, 2)), flatten, nn.BatchNorm(), nn.ReLU(), nn.Dense(3)), (6, 4, 2)
    )
    load_torch_weights(model, path)

    x = np.random.default_rng(1).standard_normal((2, 2, 6, 4))
    y = np.einsum("nchwij,fcij->nfhw", sliding_window_view(x, (3, 2), (2, 3)), t["conv.weight"])
    y = (y + t["conv.bias"][:, None, None]).reshape(2, -1)
    y = (y - t["norm.running_mean"]) / np.sqrt(t["norm.running_var"] + 1e-5) * t["norm.weight"] + t[
        "norm.bias"
    ]
    expected = np.maximum(y, 0) @ t["fc.weight"].T + t["fc.bias"]
    np.testing.assert_allclose(model(np.moveaxis(x, 1, -1)), expected, rtol=1e-5)


def test_a_transposed_convolution(saved):
    path, t = saved({"0.weight": (2, 3, 4), "0.bias": (3,)})
    model = st.Model(nn.Sequential(nn.ConvTranspose(3, 4, stride=4)), (5, 2))
    load_torch_weights(model, path)
    x = np.random.default_rng(1).standard_normal((1, 5, 2))
    expected = np.einsum("npc,cft->nptf", x, t["0.weight"]).reshape(1, 20, 3) + t["0.bias"]
    np.testing.assert_allclose(model(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    "names, keywords, order",
    [
        (["fc2", "fc10"], ["a", "b"], None),
        (["late", "early"], ["late", "early"], None),
        (["top", "bottom"], ["a", "b"], ["top", "bottom"]),
        (["top", "bottom"], ["a", "b"], ["top.weight", "top.bias", "bottom.weight", "bottom.bias"]),
    ],
    ids=["numbered", "namesakes", "ordered modules", "ordered keys"],
)
def test_modules_of_equal_shapes_find_their_layers(saved, names, keywords, order):
    path, tensors = saved(module(names[0], 3, 3) | module(names[1], 3, 3))
    model = st.Model(nn.Sequential(**{keyword: nn.Dense(3) for keyword in keywords}), (3,))
    load_torch_weights(model, path, order=order)
    for name, keyword in zip(names, keywords, strict=True):
        np.testing.assert_array_equal(model.variables[f"net.{keyword}.weight"], tensors[f"{name}.weight"].T)


@pytest.mark.parametrize(
    "shapes, message",
    [
        (
            module("top", 3, 3) | module("bottom", 3, 3) | module("fc", 2, 3),
            "could take any of .* pass order=",
        ),
        (module("up3", 3, 3) | module("up2", 3, 3) | module("up1", 2, 3), "could take any of"),
        (
            module("0", 3, 3) | module("1", 3, 3) | module("2", 4, 3),
            r"net\[2\] needs .*\(2, 3\), but '2' has",
        ),
        (module("0", 3, 3) | module("1", 3, 3) | {"2.weight": (2, 3)}, r"no tensor '2\.bias'"),
        (module("0", 3, 3) | module("1", 3, 3), r"no module is left for net\[2\]"),
        (module("0", 3, 3) | module("1", 3, 3) | module("2", 2, 3) | module("3", 7, 2), "no layer for '3'"),
    ],
)
def test_a_mismatch_is_refused_and_changes_nothing(saved, shapes, message):
    model = st.Model(nn.Sequential(nn.Dense(3), nn.Dense(3), nn.Dense(2)), (3,))
    before = model.parameters[0].numpy()
    with pytest.raises(st.StriateError, match=message):
        load_torch_weights(model, saved(shapes)[0])
    np.testing.assert_array_equal(model.parameters[0], before)


def test_a_vector_reshaped_channels_last_is_refused(saved):
    model = st.Model(nn.Sequential(nn.Dense(6), nn.Reshape((3, 2)), nn.Conv(1, 1)), (4,))
    with pytest.raises(st.StriateError, match="reshape it as PyTorch does"):
        load_torch_weights(model, saved(module("0", 6, 4) | module("2", 1, 2, 1))[0])


def test_a_pickle_is_refused(tmp_path):
    (tmp_path / "net.pt").write_bytes(b"\x80\x04N.")
    with pytest.raises(st.StriateError, match="not a safetensors file"):
        load_torch_weights(st.Model(nn.Dense(2), (3,)), tmp_path / "net.pt")
