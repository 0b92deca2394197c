"""Files with open axes of space, and with several inputs, in both directions."""

import onnxruntime
import pytest
from numpy.testing import assert_allclose
from oracle import normal
from sized_networks import FOLLOWED, PINNED

import striate as st
from striate import nn
from striate.interop import to_onnx

BUILT, OTHER = (8, 6, 2), (15, 13, 2)
WITHOUT_OPEN_FORM = {"norms", "attention", "adaptive", "split"}


def exported(model, tmp_path):
    to_onnx(model, tmp_path / "model.onnx")
    return onnxruntime.InferenceSession(tmp_path / "model.onnx")


@pytest.mark.parametrize("name", [name for name in FOLLOWED if name not in WITHOUT_OPEN_FORM])
def test_an_export_takes_other_sizes(name, tmp_path):
    model, x = st.Model(FOLLOWED[name], BUILT).copy(), normal(1, *OTHER)
    session = exported(model, tmp_path)
    assert session.get_inputs()[0].shape == ["batch", "height", "width", 2]
    assert_allclose(session.run(None, {"samples": x})[0], model.resized(OTHER)(x), atol=1e-4)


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
