import json

import numpy as np
import onnx
import pytest
from onnx_graphs import run

import striate as st
from striate import data, nn
from striate.data.resizing import fit_block
from striate.graph.elementwise import RULES
from striate.interop import to_onnx
from striate.interop.onnx_export import primitives


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def arithmetic(x):
    whole = st.argmax(x, -1, keepdims=True) - 2
    mask = ((x < 0) & (x >= -1)) | (x != st.floor(x))
    terms = [
        st.where(mask, st.cos(x), st.erf(-x)),
        st.log1p(abs(x)) * st.log(st.exp(x) + 1) / st.sqrt(2 + st.tanh(x)) ** 1.3,
        st.clip(x, -0.5, 0.7) + x // 0.3 + whole // 2 + st.one_hot(whole[..., 0] + 2, 3),
        st.stop_gradient(x) - x.mean((1, 2), keepdims=True) + x.min(1, keepdims=True),
    ]
    return st.concatenate(terms, -1)[:, ::-1, 5:0:-2].transpose(0, 2, 1, 3)


NETWORKS = {
    "signals": (
        (19, 2),
        [
            nn.Conv(4, 4, padding="same", stride=2, padding_mode="circular"),
            nn.BatchNorm(),
            nn.GELU(),
            nn.MaxPool(3, stride=2, ceil_mode=True),
            nn.Upsample(3, mode="linear"),
            nn.Dense(3),
            nn.GlobalMaxPool(),
        ],
    ),
    "images": (
        (9, 11, 4),
        [
            nn.Conv(6, (3, 2), dilation=(1, 2), groups=2, padding=((1, 0), 2), padding_mode="reflect"),
            nn.SiLU(),
            nn.Residual(nn.Conv(6, 3, padding=1)),
            nn.AvgPool(3, stride=2, padding=1, count_include_pad=False),
            nn.Branches(nn.HardSwish(), nn.MaxPool(2, stride=1, dilation=4, padding=2)),
            nn.Upsample((2, 1)),
            nn.ConvTranspose(4, 3, stride=(2, 3), padding=(1, 0), output_padding=(1, 2), groups=2),
            nn.Dropout(),
            nn.Flatten(),
            nn.Dense(3),
            nn.BatchNorm(),
        ],
    ),
    "volumes": (
        (4, 5, 6, 2),
        [
            nn.Conv(3, 3, padding=1, padding_mode="replicate"),
            nn.LeakyReLU(),
            nn.AvgPool(2, ceil_mode=True),
            nn.Flatten(channels_first=True),
            nn.Softmax(),
        ],
    ),
    "arithmetic": ((4, 7, 3), [arithmetic]),
    "across samples": (
        (5,),
        [lambda x: (x - x.mean(0))[:, None] * x[None], lambda x: x.reshape(-1, 5, x.shape[0])],
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_agrees_at_any_batch_size(name, path):
    shape, layers = NETWORKS[name]
    model = st.Model(nn.Sequential(*layers), shape)
    random = np.random.default_rng(0)
    for variable in model.variables.values():
        if variable.ndim == 1:
            variable.assign(random.uniform(0.5, 1.5, variable.shape))
    assert to_onnx(model, path) < 1e-5
    onnx.checker.check_model(path, full_check=True)
    x = noise(3, *shape)
    np.testing.assert_allclose(run(path, x), model(x), rtol=1e-4, atol=1e-5)


def test_every_element_wise_primitive_of_evaluation_has_a_form():
    assert RULES.keys() - primitives._ELEMENTWISE.keys() == {
        "log1p",
        "floor_divide",
        "fmod",
        "left_shift",
        "right_shift",
        "uniform",
    }


class Arithmetic(nn.Layer):
    def forward(self, x):
        n = st.round(x * 50).astype(int)
        whole = [n & 5, n | 5, n ^ 5, ~n, n << 3, n >> 2, n >> 70, n % 7, n // -7, n**9, (n > 0) ^ (n > 9)]
        return st.concatenate([*whole, x % 0.3, x // 0.3, st.sin(x), st.tan(x / 4), st.sign(x)], -1)


def test_numpy_s_arithmetic_keeps_its_meaning(path):
    model, x = st.Model(Arithmetic(), (20,)), noise(3, 20).clip(-1, 1)
    to_onnx(model, path)
    np.testing.assert_allclose(run(path, x), model(x), rtol=1e-6)


def test_transposes_cancel_and_the_file_loads_again(path):
    model = st.Model(st.zoo.network("resnet20", (8, 8, 3), 4), (8, 8, 3))
    to_onnx(model, path)
    assert [node.op_type for node in onnx.load(path).graph.node].count("Transpose") == 1
    again = st.from_onnx(path)
    assert "Transpose" not in {type(node.op).__name__ for node in again.graph.nodes}
    assert [x.shape for x in again.parameters] == [x.shape for x in model.parameters]


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(
    "shape, sizes, units, filter",
    [
        ((12, 10, 3), [(12, 10), (31, 47), (47, 23), (5, 7), (1, 1)], "bytes", "bicubic"),
        ((12, 10, 1), [(8, 6), (33, 20)], "bytes", "bilinear"),
        ((12, 10, 2), [(25, 14)], "fractions", "bilinear"),
        ((20, 2), [(16,), (53,), (7,)], "raw", "bilinear"),
        ((8, 9, 10, 1), [(11, 4, 19)], "bytes", "bicubic"),
    ],
)
def test_the_file_prepares_samples_as_the_library_does(path, resize, shape, sizes, units, filter):
    mean = tuple(np.linspace(0.3, 0.6, shape[-1]) * (255 if units == "bytes" else 1))
    preprocessing = data.Preprocessing(shape, resize, filter, 0.9, 2, units, mean, mean)
    to_onnx(st.Model(lambda x: x, shape), path, preprocessing=preprocessing)
    for size in sizes:
        raw = np.random.default_rng(0).uniform(0.25, 0.75, (2, *size, shape[-1]))
        raw = (raw * (255 if units == "bytes" else 1)).astype(preprocessing.dtype)
        # Pillow chooses which axis to resample first, which can move a pixel by one level.
        tolerance = 1.001 / mean[0] if units == "bytes" else 1e-5
        np.testing.assert_allclose(
            run(path, raw), preprocessing.scale(fit_block(raw, preprocessing)), atol=tolerance
        )


def test_a_classifier_takes_pixels_and_gives_named_probabilities(path):
    model = st.Model(nn.Sequential(nn.Conv(4, 3), nn.ReLU(), nn.Flatten(), nn.Dense(3)), (8, 8, 3))
    preprocessing = data.Preprocessing((8, 8, 3), mean=(120.0,), std=(60.0,))
    to_onnx(model, path, preprocessing=preprocessing, classes=np.array(["ant", "bée", "=1+1"]))
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert json.loads(metadata["classes"]) == ["ant", "bée", "=1+1"]
    for count in 1, 3, 7:
        pixels = np.random.default_rng(count).integers(256, size=(count, 8, 8, 3), dtype=np.uint8)
        np.testing.assert_allclose(
            run(path, pixels), st.softmax(model(preprocessing.scale(pixels))), atol=1e-5
        )


def test_signals_of_one_length_keep_it(path):
    preprocessing = data.Preprocessing((6, 1), units="raw", original=(20, 1))
    to_onnx(st.Model(nn.Flatten(), (6, 1)), path, preprocessing=preprocessing)
    x = noise(3, 20, 1)
    np.testing.assert_allclose(run(path, x), fit_block(x, preprocessing)[..., 0], atol=1e-5)
    with pytest.raises(Exception, match="Got: 21 Expected: 20"):
        run(path, noise(3, 21, 1))


def test_signals_of_unequal_length_are_repeated_and_never_cut_short(path):
    preprocessing = data.Preprocessing((10, 2), "repeat", units="raw")
    to_onnx(st.Model(lambda x: x, (10, 2)), path, preprocessing=preprocessing)
    for length in 1, 4, 10:
        x = noise(3, length, 2)
        np.testing.assert_array_equal(run(path, x), np.tile(x, (1, 10, 1))[:, :10])
    with pytest.raises(Exception, match="out of data bounds"):
        run(path, noise(3, 11, 2))


def test_an_export_that_disagrees_replaces_nothing(path, monkeypatch):
    path.write_text("an earlier export")
    monkeypatch.setitem(primitives._ELEMENTWISE, "tanh", "Sigmoid")
    with pytest.raises(st.StriateError, match="differs from the model"):
        to_onnx(st.Model(nn.Tanh(), (3,)), path)
    assert path.read_text() == "an earlier export"


def test_mistakes_are_named(path):
    model = st.Model(nn.Tanh(), (3,))
    with pytest.raises(st.StriateError, match="2 classes need as many logits"):
        to_onnx(model, path, classes="ab")
    with pytest.raises(st.StriateError, match="cannot write"):
        to_onnx(model, path / "model.onnx")
