"""Which precision a run's steps take."""

import json

import numpy as np
import pytest
from back_ends import on_cpu

import striate as st
from striate import cpu, nn, zoo
from striate.cpu.plan.precision import int16_pays

pytestmark = pytest.mark.skipif("avx2" not in cpu.runnable_targets(), reason="int16 gains nothing here")


@pytest.fixture(autouse=True)
def avx2():
    with on_cpu("avx2", guard=False):
        yield


def fitted(**options):
    labels = np.arange(32) % 2
    signals = np.random.default_rng(0).normal(size=(32, 40, 48)) + labels[:, None, None]
    net = nn.Sequential(nn.Conv(96, 1), nn.ReLU(), nn.GlobalAvgPool(), nn.Dense(2))
    return st.Classifier(net, batch_size=16, validation=0, layout="channels-last", **options).fit(
        signals, labels
    )


def weights(**options):
    return fitted(**options).model_.weights[0].numpy()


def saved_precision(folder):
    return json.loads((folder / "settings.json").read_text())["settings"]["precision"]


def test_a_short_run_stays_in_float32_unless_asked():
    exact, rounded = weights(epochs=2, precision="float32"), weights(epochs=2, precision="int16")
    assert 0 < np.linalg.norm(rounded - exact) < 1e-2 * np.linalg.norm(exact)
    np.testing.assert_array_equal(weights(epochs=2), exact)
    st.set_precision("int16")
    try:
        np.testing.assert_array_equal(weights(epochs=2), rounded)
    finally:
        st.set_precision(None)


def test_a_long_run_takes_int16_says_so_and_resumes_in_it(tmp_path, capsys):
    def interrupt(record):
        raise KeyboardInterrupt

    options = {"epochs": 100_000, "out": tmp_path, "verbose": True}
    with pytest.raises(KeyboardInterrupt):
        fitted(callback=interrupt, **options)
    assert "precision: int16" in capsys.readouterr().err
    assert saved_precision(tmp_path) == "int16"

    with pytest.raises(st.StriateError, match="precision was int16 and is now float32"):
        fitted(resume=True, precision="float32", **options)
    with on_cpu("neon", guard=False):  # where a new run would take float32
        fitted(resume=True, callback=lambda record: True, **options)
    assert "precision: int16" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "shape", "steps", "pays"),
    [
        ("resnet20", (32, 32, 3), 4000, True),
        ("resnet20", (32, 32, 3), 50, False),
        ("lenet5", (32, 32, 1), 4000, False),
    ],
)
def test_int16_must_repay_its_compiling(name, shape, steps, pays):
    model = st.Model(getattr(zoo, name)(shape, 10), input_shape=shape, seed=0)
    assert int16_pays(model.graph, 128, steps) == pays
