"""A layer does what its Python says, or its model is refused with the way to do it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import striate as st
from striate import nn

ONES = np.ones((4, 2), np.float32)


class Doubling(nn.Layer):
    def forward(self, x, training=False):
        return x * 2 if training else x


class DoublingByAttribute(nn.Layer):
    def forward(self, x):
        return x * 2 if self.training else x


class PassingOn(nn.Layer):
    def forward(self, x, training=False):
        return nn.Lambda(lambda x, **options: Doubling()(x, options["training"]))(x, training=training)


def doubling(x, *, training=False):
    return x * 2 if training else x


@pytest.mark.parametrize("layer", [Doubling(), DoublingByAttribute(), PassingOn(), doubling])
def test_a_layer_sees_the_mode(layer, tmp_path):
    model = st.Model(nn.Sequential(layer, nn.ReLU()), (2,))
    st.Model(nn.Sequential(model), (2,)).save(tmp_path / "outer")
    for each in model, model.copy(), model.until("net[0]"), st.Model.load(tmp_path / "outer"):
        assert_array_equal(each(ONES, training=True), 2 * ONES)
        assert_array_equal(each(ONES), ONES)
    assert_array_equal(model(np.ones((1, 3)), training=True), [[2, 2, 2]])
    assert_array_equal(st.Model(lambda x: model(x, training=False), (2,))(ONES, training=True), ONES)


def test_a_head_that_runs_only_in_training_has_weights_and_the_mode_can_be_passed_on():
    class Network(nn.Layer):
        def __init__(self):
            self.norm, self.held, self.head, self.aside = (
                nn.BatchNorm(),
                nn.BatchNorm(),
                nn.Dense(1),
                nn.Dense(3),
            )

        def forward(self, x, training=False):
            x = self.held(self.norm(x + 1, training=training) + 1, training=False)
            return (self.head(x), self.aside(x)) if training else self.head(x)

    model = st.Model(Network(), (2,)).copy()
    assert model(ONES).shape == (4, 1)
    assert [y.shape for y in model(ONES, training=True)] == [(4, 1), (4, 3)]
    assert model.variables["net.aside.weight"] in model.parameters
    assert_allclose(model.variables["net.norm.mean"].numpy(), 0.2)
    assert_allclose(model.variables["net.held.mean"].numpy(), 0)


def test_dropout_cannot_be_made_to_train_in_evaluation():
    with pytest.raises(st.StriateError, match=r"st\.random"):
        st.Model(lambda x: nn.Dropout(0.5)(x, training=True), (2,))


class Scaled(nn.Layer):
    def __init__(self):
        self.gain, self.offsets, self.width, self.dense = 1.0, [np.zeros(2)], 2, nn.Dense(2, init=np.eye(2))

    def forward(self, x):
        self.parameter("spare", self.width)
        return self.dense(x) * self.gain + self.offsets[0]


def test_a_changed_attribute_is_followed_everywhere(tmp_path):
    layer = Scaled()
    model = st.Model(nn.Sequential(layer, nn.ReLU()), (2,))
    step = st.compile(lambda x: model(x, training=True))
    users = model, step, model.until("net[0]"), model.after("net[0].dense"), st.Model(model, (2,))
    for gain, offset in (1.0, 0), (3.0, 0), (3.0, 4):
        layer.gain = gain
        layer.offsets[0][:] = offset
        for each in users[::-1]:
            assert_array_equal(each(ONES), ONES * gain + offset)
    layer.gain = 5.0
    model.save(tmp_path / "model")
    assert_array_equal(st.Model.load(tmp_path / "model")(ONES), ONES * 9)


def test_a_change_that_needs_other_variables_is_refused_until_it_is_undone():
    layer = Scaled()
    model = st.Model(layer, (2,))
    layer.width = 3
    for _ in range(2):
        with pytest.raises(
            st.StriateError, match=r"width changed after the model was built.*build a new model"
        ):
            model(ONES)
    layer.width = 2
    assert_array_equal(model(ONES), ONES)


class Noisy(nn.Layer):
    def __init__(self):
        self.random = np.random.default_rng(0)

    def forward(self, x, training=False):
        return x + self.random.normal() if training else x


@pytest.mark.parametrize("layer", [Noisy(), lambda x: x + np.random.randn(*x.shape[1:])])
def test_outside_randomness_is_refused(layer):
    with pytest.raises(st.StriateError, match=r"st\.random"):
        st.Model(nn.Sequential(nn.Residual(layer)), (2,))


def test_a_layer_may_draw_its_starting_weights_in_python():
    class Drawn(nn.Layer):
        def forward(self, x):
            return nn.Dense(2)(x) * self.parameter("gain", 2, init=np.random.rand(2))

    assert st.Model(Drawn(), (2,))(ONES).shape == (4, 2)


BATCH_IN_PYTHON = [
    lambda x: x * math.log(x.shape[0]),
    lambda x: x * min(x.shape[0], 64),
    lambda x: x * math.log(len(x)),
    lambda x: x * np.log2(x.size),
    lambda x: x if x.shape[0] == 1 else -x,
    lambda x: x * (x.shape[0] % 2),
    lambda x: x * {1: 2.0}.get(x.shape[0], 1.0),
    lambda x: x * x.shape[0].bit_length(),
]


@pytest.mark.parametrize("function", BATCH_IN_PYTHON)
def test_python_cannot_compute_with_the_batch_size(function):
    with pytest.raises(
        st.StriateError, match=r"net\[0\] \(Lambda\): it computes with the batch size in Python"
    ):
        st.Model(nn.Sequential(function), (2,))


def test_the_batch_size_can_join_traced_arithmetic():
    model = st.Model(lambda x: x * st.log(x.shape[0]) + st.minimum(x.shape[0], 3) + 3e-19 * x, (2,))
    assert_allclose(model(ONES), math.log(4) + 3, rtol=1e-6)


def test_a_model_cannot_be_made_inside_a_compiled_function():
    with pytest.raises(st.TraceError, match="make it outside"):
        st.compile(lambda x: st.Model(nn.Dense(2), (2,))(x))(ONES)


@pytest.mark.parametrize("index", [10, -1, 2.5, np.nan])
def test_an_embedding_refuses_what_names_no_row(index):
    model = st.Model(nn.Embedding(10, 3), (2,))
    for call in model, model.activations, st.compile(lambda x: model(x)):
        with pytest.raises(st.StriateError, match=r"out of range|takes integers"):
            call(np.full((1, 2), index))


class KerasLayer(nn.Layer):
    def call(self, x):
        return x


HABITS = {
    r"Conv\(filters, size, .*leave out the input's channels": lambda: nn.Conv(3, 16, 3),
    "leave out the input's channels.*": lambda: nn.Conv(3, 16, kernel_size=3),
    r"Dense\(units, .*leave out": lambda: nn.Dense(128, 10),
    r"BatchNorm\(momentum=.*leave out": lambda: nn.BatchNorm(16),
    "MaxPool.*stride=.*by name": lambda: nn.MaxPool(2, 2),
    "for strides=, write stride=": lambda: nn.Conv(16, 3, strides=2),
    r"nn\.ReLU\(\) after": lambda: nn.Dense(4, activation="relu"),
    "for inplace=, leave it out": lambda: nn.ReLU(inplace=True),
    r"use nn\.Conv\(filters, size\)": lambda: nn.Conv2d,
    r"use nn\.Dense": lambda: nn.Linear,
    "`forward`, not `call`": KerasLayer,
    "holds no weights; build model": lambda: nn.Dense(2).parameters(),
    "training=True": lambda: st.Model(nn.ReLU(), (2,)).train(),
    r"st\.Classifier": lambda: st.Model(nn.ReLU(), (2,)).fit(ONES),
    r"write st\.Model\(layer": lambda: st.Model(inputs=None, outputs=None),
    r"model\.freeze": lambda: setattr(st.Model(nn.ReLU(), (2,)), "trainable", False),
    "make a new layer": lambda: setattr(nn.Residual(nn.ReLU()), "body", nn.Tanh()),
    "one by one": lambda: st.Model(lambda a, b: a + b, [(2,), (1,)])([ONES, ONES[:, :1]]),
    "without None": lambda: st.Model(nn.ReLU(), (None, None, 3)),
    "model.parameters is a list": lambda: st.Model(nn.Dense(1), (2,)).parameters(),
}


@pytest.mark.parametrize("remedy", HABITS)
def test_a_habit_from_another_library_gets_its_remedy(remedy):
    with pytest.raises((st.StriateError, AttributeError), match=remedy):
        HABITS[remedy]()


def test_a_layer_prints_on_every_call(capsys):
    def loud(x):
        st.print("total", x.sum())
        return x + 1

    model = st.Model(nn.Sequential(st.Model(loud, (2,))), (2,)).copy()
    model(ONES[:3])
    model(np.ones((1, 5)))
    assert capsys.readouterr().out == "total 6.0\ntotal 5.0\n"
