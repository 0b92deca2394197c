"""An imported operator means what its specification says, and an imported constant stays constant."""

import json
import random
import shutil

import huggingface_hub
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from onnx_graphs import network, node, run, transformer

import striate as st
from striate.interop.timm import hub


@pytest.fixture
def load(tmp_path):
    def load(proto, **options):
        onnx.save(proto, tmp_path / "network.onnx")
        return st.from_onnx(tmp_path / "network.onnx", **options)

    return load


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def resizing(length, scale, **options):
    return network([node("Resize", "x  s", "y", **options)], [1, 1, length], s=np.float32([1, 1, scale]))


def test_aligned_corners_lie_on_the_outer_cells_whatever_the_scale(load):
    proto = resizing(5, 0.5, mode="linear", coordinate_transformation_mode="align_corners")
    assert load(proto)(ramp(1, 1, 5)).ravel().tolist() == [0, 4]


@pytest.mark.parametrize(("length", "scale"), [(9, 1 / 3), (11, 1 / 3), (10, 0.7), (23, 0.7), (100, 0.53)])
def test_a_scale_is_a_float32(load, length, scale):
    proto = resizing(length, scale, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    assert_array_equal(load(proto)(ramp(1, 1, length)), run(proto, ramp(1, 1, length)), strict=True)


COORDINATES = "half_pixel pytorch_half_pixel half_pixel_symmetric align_corners asymmetric"
ROUNDINGS = "round_prefer_floor round_prefer_ceil floor ceil"
SCALES = 1 / 3, 0.4, 0.5, 0.6, 2 / 3, 0.7, 0.9, 1.1, 1.2, 4 / 3, 1.5, 1.7, 2, 3


def drawn_resize(draw, shape):
    options = {
        "mode": draw.choice(["nearest", "nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": draw.choice(COORDINATES.split()),
        "nearest_mode": draw.choice(ROUNDINGS.split()),
    }
    if draw.random() < 0.7:
        scales = np.float32([1, 1, *draw.choices(SCALES, k=2)])
        return network([node("Resize", "x  scales", "y", **options)], shape, scales=scales)
    sizes = [*shape[:2], draw.randint(1, 25), draw.randint(1, 25)]
    return network([node("Resize", "x   sizes", "y", **options)], shape, sizes=sizes)


def drawn_slice(draw, shape):
    bounds = [-(2**63), -100, -7, -2, -1, 0, 1, 3, 100]
    starts, ends = draw.choices([*bounds, 2**63 - 1], k=2), draw.choices(bounds, k=2)
    constants = {"a": starts, "b": ends, "c": [-1, 2], "d": draw.choices([-3, -1, -1, 1, 2], k=2)}
    return network([node("Slice", "x a b c d", "y")], shape, **constants)


def drawn_grid_sample(draw, shape):
    options = {
        "mode": draw.choice(["nearest", "linear", "cubic"]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.randrange(2),
    }
    grid = np.float32([draw.uniform(-2, 2) for _ in range(40)]).reshape(1, 4, 5, 2)
    return network([node("GridSample", "x grid", "y", **options)], shape, opset=20, grid=grid)


@pytest.mark.parametrize(("drawn", "count"), [(drawn_resize, 40), (drawn_slice, 40), (drawn_grid_sample, 12)])
def test_drawn_attributes_agree_with_onnx_runtime(load, drawn, count):
    for seed in range(count):
        draw = random.Random(seed)
        shape = [1, 2, draw.randint(6, 15), draw.randint(6, 15)]
        proto, x = drawn(draw, shape), np.sin(ramp(*shape))
        assert_allclose(load(proto)(x), run(proto, x), atol=1e-4, strict=True, err_msg=f"seed {seed}")


def test_a_backward_slice_from_before_the_front_gives_the_first_cell(load):
    proto = network([node("Slice", "x a b c d", "y")], [1, 4], a=[-100], b=[-200], c=[1], d=[-1])
    assert load(proto)(ramp(1, 4) + 5).tolist() == [[5]]


def test_a_slice_may_start_where_the_input_says(load):
    nodes = [
        node("ArgMax", "x", "peak", axis=1, keepdims=0),
        node("Add", "peak three", "end"),
        node("Slice", "x peak end one", "y"),
    ]
    model = load(network(nodes, [1, 6], three=[3], one=[1]))
    assert model(np.float32([[0, 1, 9, 3, 4, 5]])).tolist() == [[9, 3, 4]]
    assert model(np.float32([[9, 1, 2, 3, 4, 5]])).tolist() == [[9, 1, 2]]


@pytest.mark.parametrize("count", [1, 3])
def test_a_squeeze_with_no_axes_drops_the_batch_of_one_sample(load, count):
    proto, x = network([node("Squeeze", "x", "y")], ["batch", 4, 1]), ramp(count, 4, 1)
    assert_array_equal(load(proto)(x), run(proto, x), strict=True)


def test_a_later_opset_is_refused(load):
    with pytest.raises(st.StriateError, match="opset 99"):
        load(network([node("Relu", "x", "y")], [1, 4], opset=99))


def test_the_operators_of_transformers(load):
    x = np.sin(ramp(3, 4, 4, 4))
    assert_allclose(load(transformer())(x), run(transformer(), x), atol=1e-3)


def detector():
    blur = numpy_helper.from_array(np.ones((2, 2, 1), np.float32))
    nodes = [
        node("Conv", "x w b", "raw", name="head"),
        node("Mul", "raw anchors", "sized"),
        node("Add", "sized offsets", "placed"),
        node("Constant", "", "blur", value=blur),
        node("Conv", "placed blur", "y"),
    ]
    del nodes[3].input[:]
    return network(nodes, [1, 3, 5], w=(2, 3, 1), b=(2,), anchors=(2, 1), offsets=(5,))


def test_anchors_offsets_and_fixed_filters_do_not_train(load):
    assert [variable.name for variable in load(detector()).parameters] == ["head.weight", "head.bias"]


def test_the_caller_or_the_file_can_say_what_trains(load):
    assert len(load(detector(), weights=["anch*"]).parameters) == 3
    with pytest.raises(st.StriateError, match="no tensor whose name matches 'ankers'"):
        load(detector(), weights=["ankers"])
    proto = detector()
    for name, kind in ("offsets", "PARAMETER"), ("w", "BUFFER"):
        proto.graph.value_info.append(helper.make_empty_tensor_value_info(name))
        proto.graph.value_info[-1].metadata_props.add(
            key="pkg.torch.export.graph_signature.InputSpec.kind", value=kind
        )
    assert [variable.shape for variable in load(proto).parameters] == [(2,), (5,)]


def test_label_names_are_found_inside_the_pretrained_configuration(tmp_path):
    weights = hub.find("timm/resnet18.a1_in1k", hub.WEIGHTS)
    shutil.copy(weights, tmp_path / "model.safetensors")
    names = [f"kind {number}" for number in range(1000)]
    inner = {"input_size": [3, 64, 64], "interpolation": "bicubic", "mean": [0.5] * 3, "std": [0.5] * 3}
    config = {
        "architecture": "resnet18",
        "num_classes": 1000,
        "pretrained_cfg": inner | {"label_names": names},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert st.interop.load_pretrained(tmp_path).classes == names


@pytest.mark.parametrize("prefix", ["", "hf-hub:"])
def test_a_hub_name_may_end_in_a_revision(prefix, monkeypatch, tmp_path):
    asked = []

    def download(name, filename, revision=None):
        asked.append((name, revision))
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(st.StriateError):
        st.pretrained(f"{prefix}timm/resnet18.a1_in1k@refs/pr/1")
    assert asked == [("timm/resnet18.a1_in1k", "refs/pr/1")]
