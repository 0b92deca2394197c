"""A converted module is an ordinary Model."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import striate as st
from striate.graph import Transpose

torch = pytest.importorskip("torch", reason='PyTorch is not installed; pip install ".[torch]"')
nn = torch.nn
X = np.random.default_rng(0).normal(size=(6, 3, 8, 10)).astype(np.float32)
Y = np.arange(6) % 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1))
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.conv, self.tied = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)
        self.tied.weight = self.conv.weight
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        x = self.stem(x - self.offset)
        x = x + self.tied(self.conv(x).tanh())
        return self.fc(x.mean((2, 3)))


@pytest.fixture
def module():
    torch.manual_seed(0)
    return Net()


def evaluated(module, x=X):
    return copy.deepcopy(module).eval()(torch.from_numpy(x)).detach().numpy()


def assert_same_state(found, wanted):
    for key, value in wanted.state_dict().items():
        if value.is_floating_point():
            np.testing.assert_allclose(found.state_dict()[key], value, atol=1e-5, err_msg=key)


def test_training_follows_pytorchs_and_leaves_the_module_alone(module):
    module.stem[0].bias.requires_grad_(False)
    untouched, trained = copy.deepcopy(module), copy.deepcopy(module)
    model = st.from_torch(module, X[:1])
    ours, theirs = st.SGD(model.parameters, 0.1), torch.optim.SGD(trained.parameters(), 0.1)
    step = st.compile(lambda x, y: ours.minimize(st.cross_entropy(model(x, training=True), y)))
    for _ in range(3):
        step(X, Y)
        theirs.zero_grad()
        nn.functional.cross_entropy(trained(torch.from_numpy(X)), torch.from_numpy(Y)).backward()
        theirs.step()
    assert module.training
    assert_same_state(module, untouched)
    st.interop.to_torch(model, module)
    assert_same_state(module, trained)


def test_it_has_the_modules_names_and_only_the_inputs_transpose(module):
    model = st.from_torch(module, X)
    assert set(model.variables) == set(module.state_dict()) - {"tied.weight", "stem.1.num_batches_tracked"}
    assert model.summary().parameters == sum(p.numel() for p in module.parameters())
    assert [row.name for row in model.summary().layers][:4] == ["stem.0", "stem.1", "stem.2", "conv"]
    assert model.variables["offset"] not in model.freeze(False).parameters
    assert model.until("stem").output_shape == (8, 10, 4)
    assert st.explain.grad_cam(model, X, layer="stem").shape == (6, 8, 10)
    for training in False, True:
        assert sum(isinstance(x.op, Transpose) for x in model.network.in_mode(training).graph.nodes) == 1


def test_it_takes_other_sizes_and_state_dicts(module):
    model, other = st.from_torch(module, X), Net()
    st.interop.load_torch_weights(model, other.state_dict())
    np.testing.assert_allclose(model(X[:1, :, :5]), evaluated(other, X[:1, :, :5]), atol=1e-5)
    with pytest.raises(st.StriateError, match=r"no tensor 'fc\.bias'"):
        st.interop.load_torch_weights(model, {k: v for k, v in module.state_dict().items() if k != "fc.bias"})


def test_it_is_saved_and_exported_for_use_without_pytorch(module, tmp_path):
    model = st.from_torch(module, X)
    model.save(tmp_path / "model.safetensors")
    assert st.interop.to_onnx(model, tmp_path / "model.onnx") < 1e-5
    np.savez(tmp_path / "arrays.npz", x=X, y=evaluated(module))
    script = """
import sys, numpy as np, striate as st
st.from_torch, st.interop.to_torch, st.Classifier, st.nn.Sequential(abs)
arrays = np.load("arrays.npz")
np.testing.assert_allclose(st.Model.load("model.safetensors")(arrays["x"]), arrays["y"], atol=1e-5)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


class DropPath(nn.Module):
    def forward(self, x):
        return x * x.new_empty(len(x), 1).bernoulli_(0.75).div_(0.75) if self.training else x


@pytest.mark.parametrize("layer", [nn.Dropout(0.25), DropPath()], ids=["dropout", "drop path"])
def test_what_drops_follows_the_mode(layer):
    ones = np.ones((2000, 2), np.float32)
    model = st.from_torch(layer.eval(), ones)
    first, second = model(ones, training=True), model(ones, training=True)
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert abs(first.mean() - 1) < 0.05
    assert (first != second).any()
    np.testing.assert_array_equal(model(ones), ones)


@pytest.mark.parametrize("hold", [nn.Module.eval, lambda norm: norm.requires_grad_(False)])
def test_a_held_or_frozen_batch_norm_trains_as_in_pytorch(module, hold):
    hold(module.stem[1])
    model = st.from_torch(module, X)
    np.testing.assert_allclose(model(X, training=True), module(torch.from_numpy(X)).detach(), atol=1e-5)
    variance = model.variables["stem.1.running_var"].numpy()
    np.testing.assert_allclose(variance, module.stem[1].running_var, atol=1e-6)


def test_a_network_written_in_striate_goes_both_ways():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.Flatten(), nn.Linear(4 * 6 * 8, 2))
    net = st.nn.Sequential(st.nn.Conv(4, 3), st.nn.GroupNorm(2), st.nn.Flatten(), st.nn.Dense(2))
    model, other = st.Model(net, (8, 10, 3)), st.Model(net, (8, 10, 3), seed=1)
    st.interop.to_torch(model, module)
    st.interop.load_torch_weights(other, module.state_dict())
    for each in model, other:
        np.testing.assert_allclose(each(np.moveaxis(X, 1, -1)), evaluated(module), atol=1e-5)


def test_an_estimator_takes_a_module(module):
    images, labels = (
        np.random.default_rng(0).normal(size=(64, 8, 10, 3)).astype(np.float32),
        np.arange(64) % 2,
    )
    images[labels == 1, ..., 0] += 2
    classifier = st.Classifier(module, epochs=15, verbose=False).fit(images, labels)
    st.interop.to_torch(classifier.model_, module)
    logits = evaluated(module, np.moveaxis(classifier.preprocess(images), -1, 1))
    assert (logits.argmax(1) == labels).mean() > 0.9


class Tokens(nn.Module):
    """An embedding tied to a linear layer, attention, two inputs, and a buffer that is given a new tensor."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 8, padding_idx=0), nn.Linear(8, 8)
        self.head.weight = self.embed.weight
        self.net = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.0, batch_first=True)
        self.register_buffer("seen", torch.zeros(8))

    def forward(self, tokens, gain):
        x = self.net(self.embed(tokens)) * gain[:, None] * torch.tensor([2.0])
        if self.training:
            self.seen = 0.9 * self.seen + 0.1 * x.detach().mean((0, 1))
        return {"logits": self.head(x)}


def test_several_inputs_attention_and_a_buffer_of_its_own():
    module, inputs = Tokens(), (np.arange(12).reshape(4, 3) % 8, X[:4, 0, :, 0])
    model, other = st.from_torch(module, inputs), Tokens()
    wanted = module(*map(torch.from_numpy, inputs))["logits"].detach()
    np.testing.assert_allclose(model(*inputs, training=True), wanted, atol=1e-4)
    st.interop.to_torch(model, other)
    assert_same_state(other, module)
