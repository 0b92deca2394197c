"""The way in for timm's other architectures. A small library of one network takes timm's place."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import striate as st

torch = pytest.importorskip("torch", reason='PyTorch is not installed; pip install ".[torch]"')
nn = torch.nn
CONFIG = {
    "architecture": "tiny",
    "num_classes": 3,
    "pretrained_cfg": {
        "input_size": [3, 8, 8],
        "interpolation": "bicubic",
        "mean": [0.5] * 3,
        "std": [0.2] * 3,
    },
}


class Tiny(nn.Module):
    def __init__(self, num_classes, in_chans, gain=1):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(in_chans, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout())
        self.fc, self.gain = nn.Linear(4, num_classes), gain

    def get_classifier(self):
        return self.fc

    def reset_classifier(self, num_classes):
        self.fc = nn.Identity()

    def forward(self, x):
        return self.gain * self.fc(self.stem(x).mean((2, 3)))


@pytest.fixture
def module(monkeypatch, tmp_path):
    from safetensors.torch import save_file

    library = SimpleNamespace(is_model="tiny".__eq__, create_model=lambda name, **options: Tiny(**options))
    monkeypatch.setitem(sys.modules, "timm", library)
    torch.manual_seed(0)
    module = Tiny(3, 3).eval()
    save_file(module.state_dict(), tmp_path / "model.safetensors")
    return module


def test_it_predicts_as_timm_does_and_takes_a_new_head(module, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    photos = np.random.default_rng(0).integers(128, size=(40, 8, 8, 3), dtype=np.uint8)
    classifier = st.pretrained(tmp_path)
    x = classifier.preprocess(photos)
    np.testing.assert_allclose(
        classifier.model_(x), module(torch.tensor(x).movedim(-1, 1)).detach(), atol=1e-5
    )

    labels = np.array(["dark", "light"] * 20)
    photos[1::2] += 127
    tuned = st.Classifier(tmp_path, epochs=2, verbose=False).fit(photos, labels)
    assert next(iter(tuned.model_.variables)).endswith("backbone.stem.0.weight")
    assert (tuned.predict(photos) == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"gain": 2}, "not one dense layer"), ({"checkpoint_path": "x"}, "network alone")],
)
def test_what_it_cannot_follow_is_refused(module, tmp_path, arguments, message):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"model_args": arguments}))
    with pytest.raises(st.StriateError, match=message):
        st.pretrained(tmp_path)
