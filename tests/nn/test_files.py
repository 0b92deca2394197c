"""Model files and state files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as strategy
from numpy.testing import assert_allclose, assert_array_equal
from oracle import normal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import striate as st
from striate import nn

FORMAT_1 = Path(__file__).with_name("format-1.safetensors")  # never rewritten: every release must open it


class UNet(nn.Layer):
    def __init__(self):
        self.down = [nn.Sequential(nn.Conv(n, 3, padding="same"), nn.BatchNorm(), nn.ReLU()) for n in (4, 8)]
        self.up, self.head = nn.ConvTranspose(4, 2, stride=2), nn.Conv(2, 1)

    def forward(self, x):
        skip = self.down[0](x)
        bottom = self.down[1](st.max_pool(skip, 2))
        return self.head(st.concatenate([skip, self.up(bottom)], -1))


def trainer(model):
    optimizer = st.AdamW(model.parameters, 0.03)

    @st.compile
    def step(images, masks):
        loss = st.cross_entropy(model(images, training=True), masks)
        optimizer.minimize(loss)
        return loss

    return optimizer, step


def test_a_unet_trains_and_reloads_without_its_class(tmp_path, monkeypatch):
    images = normal(33, 8, 8, 1)
    masks = np.uint8(images[..., 0] > 0)
    model = st.Model(UNet(), (8, 8, 1))
    _, step = trainer(model)
    for _ in range(40):
        step(images[:32], masks[:32])
    assert (model(images).argmax(-1) == masks).mean() > 0.95
    model.save(tmp_path / "unet.safetensors", metadata={"classes": ["é", 2]})
    monkeypatch.delattr(UNet, "forward")
    loaded, metadata = st.Model.load_with_metadata(tmp_path / "unet.safetensors")
    assert_array_equal(loaded(images), model(images))
    assert (str(loaded.summary()), metadata) == (str(model.summary()), {"classes": ["é", 2]})


def test_a_restored_run_continues_to_the_bit(tmp_path):
    net, x, y = (
        nn.Sequential(nn.Dense(4), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(2)),
        normal(6, 3),
        [0, 1] * 3,
    )
    model, other = st.Model(net, (3,), seed=0), st.Model(net, (3,), seed=1)
    (optimizer, step), (other_optimizer, other_step) = trainer(model), trainer(other)
    step(x, np.array(y))
    other_step(-x, np.array(y))
    optimizer.rate = 0.01
    st.save_state(tmp_path / "state", model=model, optimizer=optimizer, metadata={"epoch": 1})
    assert st.load_state(tmp_path / "state", model=other, optimizer=other_optimizer) == {"epoch": 1}
    assert [step(x, np.array(y)) for _ in range(3)] == [other_step(x, np.array(y)) for _ in range(3)]


def test_a_state_that_does_not_match_changes_nothing(tmp_path):
    st.save_state(tmp_path / "state", pair=[st.Variable(1.0), st.Variable([1.0])])
    pair = [st.Variable(0.0), st.Variable(0.0)]
    with pytest.raises(
        st.StriateError, match=r"'pair/1' is float32 \(1,\) in the file, and float32 \(\) here"
    ):
        st.load_state(tmp_path / "state", pair=pair)
    assert pair[0].numpy() == 0


def test_format_1_still_opens():
    """The file uses every primitive that a model can hold, and its metadata records what it computed."""
    model, record = st.Model.load_with_metadata(FORMAT_1)
    outputs = st.compile(lambda x: (model(x), st.grad(model(x).sum(), [x])[0]))(np.float32(record["input"]))
    assert_allclose(outputs[0], record["output"], atol=1e-4)
    assert_allclose(outputs[1], record["gradient"], atol=1e-4)
    assert [path for path, x in model.variables.items() if not x.trainable] == record["frozen"]


def test_a_loaded_model_saves_the_same_bytes(tmp_path):
    for source, target in (FORMAT_1, tmp_path / "first"), (tmp_path / "first", tmp_path / "second"):
        st.Model.load(source).save(target)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(TypeError):
        st.Model.load(FORMAT_1).save(tmp_path / "model", metadata=object())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def header():
    with safe_open(FORMAT_1, "numpy") as file:
        return json.loads(file.metadata()["striate"])


def write(path, document):
    save_file(load_file(FORMAT_1), path, {"striate": json.dumps(document)})


WRONG_FILES = {
    "pickle": (lambda path: path.write_bytes(pickle.dumps(Trap())), "not a model file"),
    "empty": (lambda path: path.touch(), "not a model file"),
    "cut off": (lambda path: path.write_bytes(FORMAT_1.read_bytes()[:-9]), "cut off"),
    "bare weights": (lambda path: save_file({"w": np.ones(2)}, path), "not a model file that Striate wrote"),
    "state": (st.save_state, "its kind is 'state'"),
    "newer": (lambda path: write(path, header() | {"version": 99}), "upgrade Striate"),
    "too large": (lambda path: write(path, header() | {"graph": {"nodes": [0] * 200_001}}), "200,000 nodes"),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_wrong_file_is_refused(tmp_path, kind):
    make, message = WRONG_FILES[kind]
    make(tmp_path / "model")
    with pytest.raises(st.StriateError, match=message):
        st.Model.load(tmp_path / "model")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        st.Model.load(tmp_path / "absent")


def slots(tree):
    """Every place in a JSON document, as a container and a key."""
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(item, dict | list):
            yield from slots(item)


ODD_VALUES = [None, True, -1, 0, 1, 2, 3, 7, 2**31, 2**40, 2**61 - 1, 10**30, 0.5, "", "nan", "int64", "add"]
ODD_VALUES += ["Conv", "Input", "max", "\x1b[2J", [], [0], [0, 0], [[1, 1]], {}, {"batch": 1}, {"batch": -2}]


def mutated(random, document, part=None):
    places = list(slots(document[part] if part else document))
    for _ in range(random.choice([1, 1, 2, 3])):
        (container, key), (other, other_key) = random.choices(places, k=2)
        container[key] = json.loads(json.dumps(random.choice([*ODD_VALUES, other[other_key]])))
    return document


def loaded_or_refused(path, shape=None):
    try:
        return st.Model.load(path).summary(shape).parameters >= 0
    except st.StriateError as error:
        return str(error).isprintable()


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(strategy.randoms(use_true_random=True))
def test_a_mutated_graph_loads_or_is_refused(tmp_path, random):
    write(tmp_path / "model", mutated(random, header() | {"metadata": None}))
    assert loaded_or_refused(tmp_path / "model")


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "model"
    st.Model(nn.Sequential(UNet(), lambda x: x[:, : x.shape[1] // 2] + np.ones(2)), (4, 4, 1)).save(path)
    with safe_open(path, "numpy") as file:
        return file.metadata()["striate"], load_file(path)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(strategy.randoms(use_true_random=True))
def test_a_mutated_script_runs_or_is_refused(tmp_path, scripted, random):
    document = mutated(random, json.loads(scripted[0]), "script")
    save_file(scripted[1], tmp_path / "model", {"striate": json.dumps(document)})
    assert loaded_or_refused(tmp_path / "model", (6, 8, 1))


def test_only_a_graph_for_each_mode_needs_format_2(tmp_path):
    for net, version in (nn.Dropout(), 1), (lambda x, training=False: -x if training else x, 2):
        st.Model(net, (2,)).save(tmp_path / "model")
        with safe_open(tmp_path / "model", "numpy") as file:
            assert json.loads(file.metadata()["striate"])["version"] == version


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(strategy.randoms(use_true_random=True))
def test_mutated_bytes_load_or_are_refused(tmp_path, random):
    content = bytearray(FORMAT_1.read_bytes())
    content[random.randrange(random.choice([8, len(content)]))] = random.choice(b'\0\xff"{],:-0129e')
    (tmp_path / "model").write_bytes(content)
    assert loaded_or_refused(tmp_path / "model")


def test_an_extra_array_that_could_not_be_read_back_is_refused_and_the_old_file_stays(tmp_path):
    model, path = st.Model(nn.Dense(2), (3,)), tmp_path / "model.safetensors"
    model.save(path, extras={"means": np.ones(3, np.float32)})
    with pytest.raises(st.StriateError, match="means' as float64"):
        model.save(path, extras={"means": np.zeros(3)})
    assert_array_equal(st.Model.load_with_extras(path)[2]["means"], 1)
