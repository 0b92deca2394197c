"""Files with open axes of space, and with several inputs, in both directions."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from oracle import normal
from sized_networks import FOLLOWED, PINNED

import striate as st
from striate import nn
from striate.interop import to_onnx

BUILT, OTHER = (8, 6, 2), (15, 13, 2)
FIXED_ONCE_IMPORTED_AND_SAVED = {"half"}


def exported(model, tmp_path):
    to_onnx(model, tmp_path / "model.onnx")
    return onnxruntime.InferenceSession(tmp_path / "model.onnx")


@pytest.mark.parametrize("name", FOLLOWED)
def test_an_export_and_its_import_take_other_sizes(name, tmp_path):
    model, x = st.Model(FOLLOWED[name], BUILT).copy(), normal(1, *OTHER)
    session = exported(model, tmp_path)
    assert session.get_inputs()[0].shape == ["batch", "height", "width", 2]
    (expected,) = session.run(None, {"samples": x})
    assert_allclose(expected, model.resized(OTHER)(x), atol=1e-4)

    imported = st.from_onnx(tmp_path / "model.onnx")
    assert imported.input_shape == BUILT
    if name not in FIXED_ONCE_IMPORTED_AND_SAVED:
        imported = imported.copy()
    assert_allclose(imported.resized(OTHER)(x), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("net", "shape"),
    [
        (nn.Sequential(nn.Flatten(), nn.Dense(1)), ["batch", 8, 6, 2]),
        (lambda x: -x if x.shape[1] == 100 else x, ["batch", 8, "width", 2]),
        (PINNED["arange"], ["batch", "height", 6, 2]),
    ],
)
def test_an_axis_that_python_reads_stays_fixed(net, shape, tmp_path):
    assert exported(st.Model(net, BUILT), tmp_path).get_inputs()[0].shape == shape


def test_several_inputs_and_outputs_both_ways(tmp_path):
    def forward(image, mask, time, label):
        shift = nn.Dense(3)(st.one_hot(label, 4)) * time[:, None]
        return nn.Conv(3, 3, padding=1)(st.concatenate([image, mask], -1)) + shift[:, None, None], shift

    shapes, dtypes = [BUILT, (8, 6, 1), (), ()], [float, float, float, int]
    model = st.Model(forward, shapes, input_dtype=dtypes)
    inputs = normal(2, *OTHER), normal(2, 15, 13, 1), normal(2), np.array([3, 1])
    theirs = exported(model, tmp_path).run(None, {f"samples_{n}": x for n, x in enumerate(inputs)})
    imported = st.from_onnx(tmp_path / "model.onnx").copy()
    for ours, back, expected in zip(model(*inputs), imported(*inputs), theirs, strict=True):
        assert_allclose(ours, expected, atol=1e-5)
        assert_allclose(back, expected, atol=1e-5)


def test_class_probabilities_at_each_pixel_of_any_size(tmp_path):
    model, x = st.Model(nn.Conv(2, 3), BUILT), normal(1, *OTHER)
    to_onnx(model, tmp_path / "model.onnx", classes=["sea", "land"])
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"samples": x})
    assert_allclose(theirs, st.softmax(model(x)), atol=1e-5)
