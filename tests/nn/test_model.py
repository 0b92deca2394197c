import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import normal

import striate as st
from striate import nn
from striate.graph import BATCH, Graph, Input, scope, tracing
from striate.nn import batching
from striate.program import compiled


class Gain(nn.Layer):
    def forward(self, x):
        self.parameter("unused", (2,))
        return x * self.parameter("gain", x.shape[-1:], init=nn.ones)


@pytest.fixture
def model():
    body = nn.Sequential(nn.Conv(3, 3, padding="same"), nn.BatchNorm())
    return st.Model(
        nn.Sequential(nn.Residual(body, nn.Conv(3, 1)), nn.GlobalAvgPool(), head=nn.Dense(2)), (5, 2)
    )


@pytest.fixture
def dense():
    return st.Model(nn.Dense(2), (3,), values={"net.bias": [1.0, 2.0]})


def by_hand(dense, x):
    weight, bias = (variable.numpy() for variable in dense.parameters)
    return x @ weight + bias


def snapshot(model):
    return {path: variable.numpy().tobytes() for path, variable in model.variables.items()}


def changed(model, before):
    return [path for path, value in snapshot(model).items() if value != before[path]]


def train(model, x):
    optimizer = st.SGD(model.weights, 0.1)
    st.compile(lambda x: optimizer.minimize((model(x, training=True) ** 2).mean()))(x)


def test_paths_and_order(model):
    body = ["[0].weight", "[0].bias", "[1].scale", "[1].shift", "[1].mean", "[1].variance"]
    paths = [*(f"net[0].body{name}" for name in body), "net[0].shortcut.weight", "net[0].shortcut.bias"]
    paths += ["net.head.weight", "net.head.bias"]
    assert list(model.variables) == paths
    assert [variable.name for variable in model.parameters] == paths[:4] + paths[6:]


def test_the_seed_decides_the_weights():
    net = nn.Conv(64, 3)
    first, same, other = (st.Model(net, (5, 5, 32), seed=seed).parameters[0].numpy() for seed in (1, 1, 2))
    assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    assert first.var() == pytest.approx(2 / (9 * 32), rel=0.05)


def test_a_layer_used_twice_shares_its_weights_and_an_unused_parameter_gets_zeros():
    gain = Gain()
    model = st.Model(nn.Sequential(gain, gain), (2,), values={"net[0].gain": 3.0})
    assert list(model.variables) == ["net[0].unused", "net[0].gain"]
    assert list(model.activations(np.ones((1, 2)))) == ["net[0]", "net[1]"]
    gradients = st.compile(lambda x: st.grad(model(x).sum(), model.parameters))(np.float32([[1, 2]]))
    assert_array_equal(gradients, [[0, 0], [6, 12]])


def test_any_batch_size_runs_on_a_few_programs(dense, monkeypatch):
    built, build = [], compiled.Program
    monkeypatch.setattr(
        compiled, "Program", lambda *arguments, **named: built.append(1) or build(*arguments, **named)
    )
    for count in [0, *range(1, 300, 3), 1000]:
        x = normal(count, 3)
        assert_allclose(dense(x), by_hand(dense, x), atol=1e-5)
    assert 0 < len(built) <= len(batching.BATCH_SIZES)


def test_heavy_samples_are_split_where_light_ones_are_padded():
    def plan(side):
        return batching.Batching.of(st.Model(nn.Conv(16, 3), (side, side, 3)).graph, largest_value=1).pieces

    heavy, light = plan(224), plan(4)
    assert [heavy(count) for count in (20, 50, 100)] == [[16, 4], [48, 2], [96, 4]]
    assert [light(count) for count in (20, 50, 100)] == [[32], [64], [128]]
    assert heavy(10_000) == [256] * 40


def test_large_samples_go_in_small_pieces(dense, monkeypatch):
    monkeypatch.setattr(batching, "LARGEST_VALUE_BYTES", 50)
    x = normal(11, 3)
    assert_allclose(dense(x), by_hand(dense, x), atol=1e-5)


@pytest.mark.parametrize(
    "mix", [lambda x: x - x.mean(0), lambda x: x / x.shape[0] + 1e-20, lambda x: x @ x.T]
)
def test_a_network_that_mixes_samples_is_never_padded(mix):
    x = normal(3, 2)
    assert_allclose(st.Model(mix, (2,))(x), mix(x), atol=1e-6)


def test_a_prediction_uses_the_newest_weights(dense):
    x = normal(4, 3)
    first = dense(x)
    dense.parameters[1].assign([0.0, 0.0])
    assert_allclose(dense(x), first - [1, 2], atol=1e-6)
    train(dense, x)
    assert_allclose(dense(x), by_hand(dense, x), atol=1e-6)


def test_eight_threads_share_a_model(dense):
    batches = [normal(4, 3) + number for number in range(400)]
    with ThreadPoolExecutor(8) as pool:
        assert_allclose(
            list(pool.map(dense, batches)), by_hand(dense, np.stack(batches)), rtol=1e-5, atol=1e-4
        )


def test_activations(model):
    x = normal(3, 5, 2)
    values = model.activations(x)
    assert_allclose(values["net[0]"], values["net[0].body"] + values["net[0].shortcut"], atol=1e-6)
    assert_allclose(values["net.head"], model(x), atol=1e-6)
    with pytest.raises(st.StriateError, match=r"nearest paths are net\.head"):
        model.activations(x, layers=["net.heed"])


def test_the_gradient_for_a_layers_output(model):
    @st.compile
    def gradient(x):
        logits, values = model.trace(x, layers=["net[1]"])
        return st.grad(logits[:, 1].sum(), [values["net[1]"]])[0]

    assert_allclose(gradient(normal(1, 5, 2))[0], model.variables["net.head.weight"].numpy()[:, 1])


def test_running_statistics_follow_pytorch():
    model, x = st.Model(nn.BatchNorm(momentum=0.25), (5, 2)), normal(3, 5, 2) * 2 + 1
    model(x, training=True)
    mean, variance = x.mean((0, 1)) / 4, 0.75 + x.var((0, 1), ddof=1) / 4
    assert_allclose(model.variables["net.variance"].numpy(), variance, rtol=1e-5)
    assert_allclose(model(x), (x - mean) / np.sqrt(variance + 1e-5), atol=1e-5)


def test_a_shared_batch_norm_measures_both_its_inputs():
    norm = nn.BatchNorm(momentum=0.5)
    model = st.Model(lambda x: norm(x) + norm(x + 8), (1,))
    model(np.float32([[3], [5]]), training=True)
    assert model.variables["net.BatchNorm.mean"].numpy() == 7


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_samples_leave_the_statistics_alone(count):
    model = st.Model(nn.BatchNorm(), (2,))
    before, x = snapshot(model), normal(count, 2)
    assert_allclose(model(x, training=True), x, rtol=1e-4)
    assert not changed(model, before)


@pytest.mark.parametrize("count", [33, 5])
def test_batch_norm_trains_on_any_number_of_samples_at_batch_size_32(count):
    model, x = st.Model(nn.Sequential(nn.BatchNorm(), nn.Dense(2)), (3,)), normal(count, 3)
    y, optimizer = np.int64(x[:, 0] > 0), st.SGD(model.parameters, 0.1)
    step = st.compile(lambda x, y: optimizer.minimize(st.cross_entropy(model(x, training=True), y)))
    before = st.cross_entropy(model(x), y)
    for epoch in range(30):
        for batch in st.batches(x, y, size=32, seed=epoch):
            step(*batch)
    assert st.cross_entropy(model(x), y) < before / 2


def test_a_frozen_backbone_does_not_move_until_it_is_thawed(model):
    model.until("net[1]").freeze()
    before, x = snapshot(model), normal(3, 5, 2)
    train(model, x)
    assert changed(model, before) == ["net.head.weight", "net.head.bias"]
    train(model.freeze(False), x)
    assert {"net[0].body[0].weight", "net[0].body[1].mean"} <= set(changed(model, before))


def test_dropout():
    model, x = st.Model(nn.Dropout(0.25), (1000,)), np.ones((16, 1000), np.float32)
    twin = model.copy()
    first, second = model(x, training=True), model(x, training=True)
    assert_allclose(np.unique(first), [0, 4 / 3], rtol=1e-6)
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.015)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    assert_array_equal(st.compile(lambda x: st.grad(twin(x, training=True).sum(), [x])[0])(x), first)
    assert_array_equal(model(x), x)


def test_the_two_sides_of_a_cut_make_the_whole(model):
    x = normal(4, 5, 2)
    assert_allclose(model.after("net[1]")(model.until("net[1]")(x)), model(x), atol=1e-6)
    assert model.after("net[1]").parameters == model.parameters[-2:]
    with pytest.raises(st.StriateError, match="a branch passes round it"):
        model.after("net[0].body")


def test_a_model_as_a_layer_trains_a_copy(model):
    x, before = normal(3, 5, 2), snapshot(model)
    outer = st.Model(nn.Sequential(backbone=model.until("net[1]"), head=nn.Dense(4)), (5, 2), seed=5)
    assert_allclose(outer.activations(x)["net.backbone[0]"], model.activations(x)["net[0]"], atol=1e-6)
    train(outer, x)
    assert outer.variables["net.backbone[0].body[1].mean"].numpy().any()
    assert not changed(model, before)


def test_a_model_held_in_evaluation_stays_there_inside_one_that_trains(model):
    outer = st.Model(lambda x: model(x, training=False), (5, 2))
    before = snapshot(outer)
    outer(normal(3, 5, 2), training=True)
    assert not changed(outer, before)


@pytest.mark.parametrize("duplicate", [st.Model.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_variables(model, duplicate):
    x = normal(4, 5, 2)
    expected, twin = model(x), duplicate(model)
    model.parameters[-1].assign([1.0, 1.0])
    assert_array_equal(twin(x), expected)


def test_a_model_of_a_graph_with_two_inputs_and_outputs():
    weight = st.Variable([2.0, 3.0], name="weight")
    with tracing(), scope("product"):
        a, b = Input((BATCH, 2))(), Input((BATCH, 2))()
        graph = Graph((a, b), (a * weight, a - b))
    model, x = st.Model.from_graph(graph), normal(3, 2)
    assert model.variables == {"weight": weight}
    assert_allclose(model(x, x), [x * [2, 3], x * 0], rtol=1e-6)


def test_a_layers_own_state_changes_only_in_training():
    class Tally(nn.Layer):
        def forward(self, x):
            seen = self.parameter("seen", (), init=0, trainable=False)
            seen.assign(seen + x.shape[0])
            return x

    model = st.Model(st.Model(Tally(), (1,)), (1,))
    model(np.ones((3, 1)), training=True)
    model(np.ones((5, 1)))
    assert model.variables["net.seen"].numpy() == 3


def test_flatten_orders():
    x = normal(2, 3, 4, 5)
    model = st.Model(nn.Branches(nn.Flatten(), nn.Flatten(channels_first=True)), x.shape[1:])
    assert_array_equal(model(x), np.hstack([x.reshape(2, -1), np.moveaxis(x, -1, 1).reshape(2, -1)]))


def test_debug_names_the_layer_and_updates_nothing():
    model = st.Model(nn.Sequential(nn.Dense(2, init=-1), st.log), (2,))
    before, optimizer = snapshot(model), st.SGD(model.parameters, 1.0)
    with pytest.raises(st.StriateError, match=r"net\[1\] \(log\), in the forward pass"):
        st.compile(debug=True)(lambda x: optimizer.minimize((model(x) ** 2).sum()))(np.ones((1, 2)))
    assert not changed(model, before)


def test_a_thousand_layers_are_summarised_copied_and_saved(tmp_path):
    model = st.Model(nn.Sequential(*(nn.Conv(1, 3, padding=1) for _ in range(1000))), (4, 1))
    model.copy().save(tmp_path / "deep.safetensors")
    assert st.Model.load(tmp_path / "deep.safetensors").summary().layers[-1].receptive_field == (2001,)


SHARED = nn.Dense(3)
MISTAKES = {
    r"net\[1\].body\[0\] \(Conv\): a 5x5 window does not fit the 3x3 input": lambda: st.Model(
        nn.Sequential(nn.MaxPool(2), nn.Residual(nn.Sequential(nn.Conv(1, 5)))), (6, 6, 1)
    ),
    r"the body gives \(batch, 6, 1\)": lambda: st.Model(nn.Residual(nn.Conv(1, 1)), (6, 4)),
    "used twice shares its weights": lambda: st.Model(nn.Sequential(SHARED, SHARED), (2,)),
    "ReLU is a class": lambda: nn.Sequential(nn.ReLU),
    "unpack it": lambda: nn.Sequential([nn.ReLU()]),
    "holds no weights": lambda: nn.Conv(1, 1)(np.ones((1, 2, 1))),
    "filters must be a whole number": lambda: st.Model(nn.Conv(0, 3), (6, 1)),
    "must return a traced value": lambda: st.Model(lambda x: None, (2,)),
    "cannot index the batch axis": lambda: st.Model(lambda x: x[0], (2,)),
    "with the batch size in Python": lambda: st.Model(lambda x: x / x.shape[0] ** 0.5, (2,)),
    "computes with the batch size": lambda: st.Model(lambda x: x * (1 / x.size), (2,)),
    r"net \(Lambda\): it computes with the batch": lambda: st.Model(lambda x: x / (x.shape[0] - 1), (2,)),
    "no variable 'net.wait'": lambda: st.Model(SHARED, (2,), values={"net.wait": 0}),
    r"pass x\[None\]": lambda: st.Model(SHARED, (4, 2))(np.ones((4, 2))),
    "channels come last": lambda: st.Model(SHARED, (4, 4, 2))(np.ones((1, 2, 4, 4))),
    r"needs 400,000\.\d GB": lambda: st.Model(nn.Dense(10**7), (10**7,)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(st.StriateError, match=message):
        MISTAKES[message]()
