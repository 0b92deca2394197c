"""What is particular to the XLA back end. The operator tests check its arithmetic."""

import os
import subprocess
import sys
from dataclasses import is_dataclass

import jax
import numpy as np
import pytest
from back_ends import on_device

import striate as st
from striate import nn
from striate.graph import Op
from striate.xla.rules import RULES

DEVICE = "gpu" if os.environ.get("STRIATE_DEVICE") == "gpu" else "xla"


@pytest.fixture(autouse=True)
def on_xla():
    with on_device(DEVICE):
        yield


def train(device, steps):
    st.set_device(device)
    random = np.random.default_rng(0)
    x, labels = random.standard_normal((16, 9, 8, 2), np.float32), np.arange(16) % 3
    x[:, :, :, 0] += labels[:, None, None]
    layers = [nn.Conv(5, 3, bias=False), nn.BatchNorm(), nn.ReLU(), nn.MaxPool(2), nn.Dropout(0.2)]
    model = st.Model(nn.Sequential(*layers, nn.Flatten(), nn.Dense(3)), input_shape=(9, 8, 2), seed=0)
    optimizer = st.Adam(model.parameters, 0.02)

    @st.compile
    def step(x, labels):
        loss = st.cross_entropy(model(x, training=True), labels)
        optimizer.minimize(loss)
        return loss

    return model, x, labels, [step(x, labels) for _ in range(steps)]


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def test_every_primitive_has_a_rule():
    ours = [op for op in descendants(Op) if op.__module__.startswith(("striate.graph", "striate.ops"))]
    lacking = {op.__name__ for op in filter(is_dataclass, ours) if op.expand is Op.expand and op not in RULES}
    # These are bound, cut out or rewritten before any rule is looked up.
    assert lacking == {"Input", "Read", "AllSum", "Draw", "Attention", "AttentionGradient"}


@pytest.mark.parametrize(("trained_on", "run_on"), [(DEVICE, "cpu"), ("cpu", DEVICE)])
def test_a_model_trained_on_one_back_end_predicts_the_same_on_the_other(trained_on, run_on, tmp_path):
    model, x, labels, _ = train(trained_on, 30)
    model.save(tmp_path / "model.safetensors")
    logits = model(x)
    assert (logits.argmax(1) == labels).all()
    st.set_device(run_on)
    for moved in model, st.Model.load(tmp_path / "model.safetensors"):
        np.testing.assert_allclose(moved(x), logits, atol=1e-5 * abs(logits).max())


def test_both_back_ends_take_the_same_steps_and_drop_the_same_cells():
    np.testing.assert_allclose(train(DEVICE, 4)[-1], train("cpu", 4)[-1], rtol=1e-4)


def test_state_stays_on_the_device_until_it_is_read_or_assigned(monkeypatch):
    w, uploads, put = st.Variable([1.0, 2.0]), [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda *arguments: uploads.append(1) or put(*arguments))
    double, read = st.compile(lambda: w.assign(w * 2)), st.compile(lambda: w + 0)
    double(), double()
    assert read().tolist() == [4, 8] and w._storage.tolist() == [1, 2]
    assert w.numpy().tolist() == [4, 8]
    double()
    assert len(uploads) == 1
    w.assign([5, 6])
    assert read().tolist() == [5, 6] == w.numpy().tolist()


def test_a_cpu_program_sees_what_the_device_wrote():
    w = st.Variable([1.0, 2.0])
    double = st.compile(lambda: w.assign(w * 2))
    for device in "cpu", DEVICE, "cpu", DEVICE:
        st.set_device(device)
        double()
    assert w.numpy().tolist() == [16, 32]


def test_int64_survives_and_jax_keeps_its_settings():
    before = jax.config.jax_enable_x64
    result = st.compile(lambda n: n * 3 + 1)(2**60)
    assert result.dtype == np.int64 and result == 3 * 2**60 + 1
    assert jax.config.jax_enable_x64 == before


def test_every_product_asks_for_full_float32():
    w = st.Variable(np.ones((3, 2, 4)))
    gradients = st.compile(lambda x, m: st.grad(((st.conv(x, w) @ m) ** 2).sum(), [x, w, m]))
    program, arrays = gradients.prepare(np.ones((2, 7, 2)), np.ones((4, 3)))
    lines = program.executable._run.lower(list(arrays), [w.numpy()]).as_text().splitlines()
    products = [line for line in lines if "stablehlo.convolution" in line or "dot_general" in line]
    assert len(products) == 6 and all("HIGHEST" in line for line in products)


def test_a_long_reduction_keeps_its_nan():
    x = np.ones((2, 5000), np.float32)
    x[0, 1234] = np.nan
    np.testing.assert_array_equal(st.compile(lambda x: x.max(1))(x), [np.nan, 1])


def test_max_pool_gives_ties_to_the_first_real_cell():
    @st.compile
    def pool(x):
        y = st.max_pool(x, 2, stride=1, padding=1)
        return y, *st.grad(y.sum(), [x])

    y, gradient = pool(np.reshape([-np.inf, -np.inf, 1, 1, np.nan, 2], (1, 6, 1)))
    np.testing.assert_array_equal(y.ravel(), [-np.inf, -np.inf, 1, 1, np.nan, np.nan, 2])
    assert gradient.ravel().tolist() == [2, 0, 2, 0, 2, 1]


@pytest.mark.parametrize(
    ("setup", "message"), [("pass", "no GPU was found"), ("sys.modules['jax'] = None", "needs the gpu extra")]
)
def test_a_gpu_that_cannot_be_used_is_an_error(setup, message):
    code = f"import sys; {setup}; import striate as st; st.set_device('gpu')"
    hidden = os.environ | {"JAX_PLATFORMS": "cpu"}
    result = subprocess.run([sys.executable, "-c", code], env=hidden, capture_output=True, text=True)
    assert result.returncode != 0 and message in result.stderr.splitlines()[-1]
