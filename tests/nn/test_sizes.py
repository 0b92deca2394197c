"""A model at another size is the model that its layers would build for that size."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import normal
from sized_networks import FOLLOWED, PINNED, UNet, padded

import striate as st
from striate import nn

BUILT, OTHER = (8, 6, 2), (11, 13, 2)


def built_again(net, model, shape=OTHER):
    return st.Model(net, shape, values=model.variables)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return st.Model.load(tmp_path / "model")


def constants(graph):
    return [node.op.array.tolist() for node in graph.nodes if hasattr(node.op, "array")]


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_loaded_model_has_the_graph_that_its_layers_build(name, tmp_path):
    model = st.Model(FOLLOWED[name], BUILT)
    loaded = reloaded(model, tmp_path)
    for shape in OTHER, (4, 9, 2), (32, 5, 2):
        ours, theirs = loaded.resized(shape).graph, built_again(FOLLOWED[name], model, shape).graph
        assert [(type(x.op), x.shape, x.path) for x in ours.nodes] == [
            (type(x.op), x.shape, x.path) for x in theirs.nodes
        ]
        assert constants(ours) == constants(theirs)
        assert name == "custom gradient" or str(ours) == str(theirs)


@pytest.mark.parametrize("name", PINNED)
def test_python_that_reads_a_length_runs_again_or_is_refused(name, tmp_path):
    net, x = nn.Sequential(nn.ReLU(), odd=PINNED[name]), normal(1, *OTHER)
    model = st.Model(net, BUILT)
    assert_allclose(model(x), built_again(net, model)(x), atol=1e-5)
    with pytest.raises(st.ShapeError, match=r"takes \(batch, 8, 6, 2\), not \(batch, 11, 13, 2\): net\.odd"):
        reloaded(model, tmp_path)(x)


def test_a_loaded_model_takes_the_sizes_that_go_down_the_same_branch(tmp_path):
    x = normal(1, 5, 3, 2)
    assert_allclose(reloaded(st.Model(PINNED["branch"], BUILT), tmp_path)(x), x)


def test_a_layer_that_catches_an_error_keeps_its_size(tmp_path):
    def pooled_if_possible(x):
        try:
            return st.max_pool(x, 9)
        except st.ShapeError:
            return x

    model, x = st.Model(pooled_if_possible, BUILT), normal(1, *OTHER)
    assert model(x).shape == (1, 1, 1, 2)
    with pytest.raises(st.ShapeError, match="net does something that cannot be repeated"):
        reloaded(model, tmp_path)(x)


def test_every_way_of_using_a_model_takes_another_size(tmp_path):
    net, x = nn.Sequential(UNet(padded), nn.GlobalAvgPool()), normal(2, *OTHER)
    model = pickle.loads(pickle.dumps(st.Model(net, BUILT)))
    twin = built_again(net, model)
    expected = twin.activations(x)
    outer = reloaded(st.Model(nn.Sequential(model), (6, 6, 2)), tmp_path)
    for y in model(x), outer(x), model.trace(x)[0], model.after("net[0]")(expected["net[0]"]):
        assert_allclose(y, expected["net[1]"], atol=1e-5)
    assert_allclose(model.until("net[0].down")(x), expected["net[0].down"], atol=1e-5)
    assert_allclose(model.activations(x)["net[0].first"], expected["net[0].first"], atol=1e-5)
    assert str(model.summary(OTHER)) == str(twin.summary())


def test_training_at_another_size_moves_the_same_variables():
    net, x = (
        nn.Sequential(nn.Conv(2, 3, stride=2, padding="same"), nn.BatchNorm(), FOLLOWED["custom gradient"]),
        normal(2, *OTHER),
    )
    model = st.Model(net, BUILT).copy()
    twin = built_again(net, model)
    for each in model, twin:
        optimizer = st.SGD(each.parameters, 0.1)
        st.compile(lambda x, m=each, o=optimizer: o.minimize((m(x, training=True) ** 3).mean()))(x)
    for path, variable in twin.variables.items():
        assert_allclose(model.variables[path].numpy(), variable.numpy(), atol=1e-6)
    assert model.variables["net[1].mean"].numpy().any()


def test_a_dense_layer_after_a_flatten_keeps_its_size_and_what_is_before_it_does_not(tmp_path):
    model, x = st.Model(nn.Sequential(nn.Conv(2, 3), nn.Flatten(), nn.Dense(2)), BUILT), normal(1, *OTHER)
    for each in model, reloaded(model, tmp_path):
        with pytest.raises(st.ShapeError, match=r"\(batch, 8, 6, 2\).*net\[2\] \(Dense\).* 48, .* 198"):
            each(x)
        assert reloaded(each.until("net[1]"), tmp_path)(x).shape == (1, 198)


def test_a_size_that_is_too_small_names_the_layer():
    with pytest.raises(st.ShapeError, match=r"net\[1\] \(Conv\): a 3x3 window does not fit the 2x2 input"):
        st.Model(nn.Sequential(nn.MaxPool(2), nn.Conv(1, 3)), BUILT)(normal(1, 4, 4, 2))


def test_the_part_after_a_cut_cannot_know_the_lengths_before_it():
    class Scaled(nn.Layer):
        def __init__(self):
            self.pool = nn.MaxPool(2)

        def forward(self, x):
            return self.pool(x) * x.shape[1]

    rest = st.Model(Scaled(), BUILT).after("net.pool")
    assert_allclose(rest(np.ones((1, 4, 3, 2))), 8)
    with pytest.raises(st.ShapeError, match=r"lengths from across net\.pool"):
        rest(np.ones((1, 5, 3, 2)))


def test_noise_takes_the_inputs_shape(tmp_path):
    model = reloaded(st.Model(lambda x: x + st.random.normal(x.shape), BUILT), tmp_path)
    first, second = (model(np.zeros((2, 30, 40, 2))) for _ in range(2))
    assert first.std() == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.06


def test_a_file_without_a_script_keeps_its_size():
    model = st.Model.load(Path(__file__).with_name("format-1.safetensors"))
    *space, channels = model.input_shape
    larger = np.ones((1, *(2 * length for length in space), channels))
    for each in model, st.Model(model, model.input_shape):
        with pytest.raises(st.ShapeError, match="for that size alone"):
            each(larger)


class Conditioned(nn.Layer):
    def __init__(self):
        self.conv, self.dense = nn.Conv(3, 3), nn.Dense(3)

    def forward(self, image, extras, time, label):
        shift = self.dense(extras) * time[:, None] + nn.Embedding(3, 3, init=np.eye(3))(label)
        return self.conv(image) + shift[:, None, None], shift


def test_several_inputs_and_outputs(tmp_path):
    model = st.Model(Conditioned(), [BUILT, (4,), (), ()])
    assert [x.dtype for x in model.graph.inputs] == ["float32"] * 3 + ["int64"]
    assert model.output_shapes == [(6, 4, 3), (3,)]
    assert "one 8x6x2 and 4 and scalar and scalar sample" in str(model.summary())
    weights = {path: variable.numpy() for path, variable in model.variables.items()}
    image, extras, time, label = normal(3, *OTHER), normal(3, 4), normal(3), np.array([2, 0, 1])
    shift = extras @ weights["net.dense.weight"] * time[:, None] + np.eye(3)[label]
    outer = st.Model(nn.Sequential(model), model.input_shapes)
    for each in model, reloaded(outer, tmp_path):
        y, second = each(image, extras, time, label)
        assert_allclose(y, st.conv(image, weights["net.conv.weight"]) + shift[:, None, None], atol=1e-5)
        assert_allclose(second, shift, atol=1e-6)
    with pytest.raises(st.ShapeError, match="takes 4 inputs, not 1"):
        model(image)
    with pytest.raises(st.ShapeError, match=r"not \(2,\)"):
        model(image, extras, time[:2], label)
