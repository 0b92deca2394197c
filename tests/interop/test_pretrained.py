import json
import sys

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import striate as st
from striate import nn
from striate.interop import is_pretrained, load_pretrained
from striate.interop.timm import hub
from striate.interop.timm.architectures import ARCHITECTURES

RESNET18 = "timm/resnet18.a1_in1k"
# What timm 1.0.32 gives for `rings()` through its own preprocessing: the five largest logits, then the first.
TIMM_LOGITS = {506: -1.9012, 659: -2.1043, 823: -3.1116, 522: -3.9073, 646: -4.1008, 0: -12.1408}


def rings():
    rows, columns = np.mgrid[:260, :340]
    radius = np.hypot(rows - 120, columns - 180)[..., None]
    return (127.5 + 127 * np.sin(radius / [5, 7, 11])).astype(np.uint8)


@pytest.fixture(scope="module")
def resnet18():
    return st.pretrained(RESNET18)


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """The names that reach the hub, which cannot be reached."""
    names = []

    def download(name, filename, revision):
        names.append(name)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    return names


@pytest.fixture
def folder(resnet18, tmp_path):
    def folder(**changes):
        config = json.loads(hub.find(RESNET18, hub.CONFIG).read_text())
        (tmp_path / hub.CONFIG).write_text(json.dumps(config | changes))
        return tmp_path

    return folder


def test_resnet18_gives_timms_logits_before_and_after_saving(resnet18, tmp_path):
    resnet18.save(tmp_path / "model.safetensors")
    for classifier in resnet18, st.Classifier.load(tmp_path / "model.safetensors"):
        (logits,) = classifier.model_(classifier.preprocess(rings()[None]))
        np.testing.assert_allclose(logits[list(TIMM_LOGITS)], list(TIMM_LOGITS.values()), atol=1e-3)
        assert classifier.predict(rings()[None]).tolist() == ["coil"]


@pytest.mark.parametrize(
    "name, parameters",
    [
        ("resnet18", 11_689_512),
        ("resnet50", 25_557_032),
        ("inception_v3", 23_834_568),
        ("mobilenetv3_small_100", 2_542_856),
        ("efficientnet_b0", 5_288_548),
        ("convnext_atto", 3_695_520),
    ],
)
def test_each_architecture_has_timms_parameters_and_a_name_for_each_layer(name, parameters):
    backbone, modules = ARCHITECTURES[name]()
    model = st.Model(nn.Sequential(backbone, nn.Dense(1000)), (96, 96, 3))
    assert sum(variable.size for variable in model.parameters) == parameters
    assert len(set(modules)) == len({path.rpartition(".")[0] for path in model.variables})


def test_a_cached_model_needs_no_network_and_takes_another_size(resnet18, requests):
    loaded = load_pretrained(RESNET18, input_size=(64, 96))
    assert loaded.model.input_shape == loaded.preprocessing.shape == (64, 96, 3)
    assert loaded.model.until("net.backbone").output_shape == (512,)
    assert (len(set(loaded.classes)), loaded.classes[281]) == (1000, "tabby")
    assert requests == []


def test_a_default_backbone_needs_neither_its_tag_nor_timm(resnet18, requests, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    assert load_pretrained("timm/resnet18").classes[281] == "tabby"
    assert requests == []


def test_no_network_gets_a_clear_message(requests):
    for name in "timm/uncached", "hf-hub:someone/uncached":
        with pytest.raises(st.StriateError, match="not in the cache, and could not be downloaded"):
            load_pretrained(name)
    assert requests == ["timm/uncached", "someone/uncached"]


def test_a_mistyped_path_is_never_sent_to_the_hub(requests, tmp_path):
    def assert_local(path):
        assert not is_pretrained(path)
        with pytest.raises(st.StriateError, match="No such file"):
            load_pretrained(path)

    for path in "runs/modle", "model", "./timm/x", "timm/model.safetensors", "timm/a/b":
        assert_local(path)
    (tmp_path / "timm").mkdir()
    assert_local("timm/resnet81")
    assert requests == []


def test_a_folder_brings_its_own_classes_and_must_hold_every_tensor(folder):
    tensors = load_file(hub.find(RESNET18, hub.WEIGHTS))
    tensors |= {key: tensors[key][:2] for key in ("fc.weight", "fc.bias")}
    path = folder(num_classes=2, label_names=["tench", "goldfish"])
    save_file(tensors, path / hub.WEIGHTS)
    assert load_pretrained(path).classes == ["tench", "goldfish"]
    del tensors["layer3.0.bn2.running_var"]
    save_file(tensors, path / hub.WEIGHTS)
    with pytest.raises(st.StriateError, match=r"no tensor 'layer3\.0\.bn2\.running_var'"):
        load_pretrained(path)


@pytest.mark.parametrize(
    "changes, message",
    [
        (
            {"architecture": "vit_base"},
            "its architecture is 'vit_base', which Striate takes from timm.*pip install torch timm",
        ),
        ({"model_args": {"act_layer": "gelu"}}, "only timm follows.*act_layer"),
        ({"global_pool": "max"}, "only timm follows.*global_pool"),
        ({"label_names": ["one"]}, "1000 different names"),
        ({"pretrained_cfg": {}}, "not one that timm wrote"),
        ({}, "has no model.safetensors"),
    ],
)
def test_a_folder_that_cannot_be_followed_is_refused(folder, changes, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)  # as if it were not installed
    with pytest.raises(st.StriateError, match=message):
        load_pretrained(folder(**changes))
