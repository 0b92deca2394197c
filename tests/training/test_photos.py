"""Transfer by default: the choice of backbone, bands, the cache of features, and unfreezing."""

import os

import numpy as np
import pytest
from toy_data import assert_same_values, bars

import striate as st
from striate import data, nn, predictor
from striate.tasks import Classify
from striate.training import features, networks, photos

IMAGES, LABELS = bars(48)
SIDE = 8


def pretrained():
    """It stands in for the hub's. Its first filters are blurs, which cannot tell a bar's direction."""
    body = nn.Sequential(nn.Conv(8, 3), nn.ReLU(), nn.GlobalMaxPool())
    model = st.Model(nn.Sequential(backbone=body, head=nn.Dense(2)), (SIDE, SIDE, 3))
    filters = model.weights[0].numpy()
    model.weights[0].assign(np.broadcast_to(filters.mean((0, 1)), filters.shape) / 100)
    scaling = data.Preprocessing((SIDE, SIDE, 3), mean=(128.0,), std=(64.0,))
    return predictor.Predictor(model, scaling, Classify.named(np.array(["up", "down"])))


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """Gives every run the stand-in and an empty cache of data, and lists how many features each computes."""
    counts, compute = [], features.Extractor.compute

    def counting(self, loaded, rows, count):
        counts.append(len(rows))
        return compute(self, loaded, rows, count)

    (tmp_path / "decoded").mkdir()
    monkeypatch.setattr(data.cache, "cache_folder", lambda name: tmp_path / name)
    monkeypatch.setattr(features.Extractor, "compute", counting)
    monkeypatch.setattr(networks, "SMALLEST_PHOTO", SIDE)
    monkeypatch.setattr(networks, "open_model", lambda name, size: pretrained())
    return counts


@pytest.mark.parametrize(
    "pictures, bands, effort, name, side",
    [
        (5000, 3, "normal", "convnext_tiny", 224),
        (8000, 1, "normal", "convnext_tiny", 160),
        (3000, 13, "normal", "convnext_tiny", 128),
        (50_000, 3, "normal", "efficientnet_b0", 224),
        (250, 3, "quick", "convnext_tiny", 128),
        (5000, 3, "quick", "efficientnet_b0", 128),
        (5000, 3, "best", "convnext_tiny", 288),
    ],
)
def test_the_backbone_suits_the_job(pictures, bands, effort, name, side):
    assert photos.choose(pictures, bands, effort, None) == (st.zoo.BACKBONES[name], (side, side))


def test_no_sample_has_its_features_computed_twice(computed):
    first = st.Classifier(unfreeze=0).fit(IMAGES[:40], LABELS[:40])
    again = st.Classifier(unfreeze=0).fit(IMAGES[:40], LABELS[:40])
    assert_same_values(first.model_, again.model_)
    partly_cached = st.Classifier(unfreeze=0, folds=3, seed=1).fit(IMAGES[::-1], LABELS[::-1])
    assert computed == [40, 0, 8]
    assert data.clear_cache() > 0
    afresh = st.Classifier(unfreeze=0, folds=3, seed=1).fit(IMAGES[::-1], LABELS[::-1])
    assert computed[-1] == 48
    assert_same_values(partly_cached.model_, afresh.model_)


def test_other_weights_scaling_or_precision_do_not_share_features(computed):
    loaded, trained = (
        data.load(data.read(IMAGES, LABELS).splits["train"], pretrained().preprocessing),
        pretrained(),
    )
    body = trained.model.until("net.backbone")

    def missing(preprocessing=trained.preprocessing, precision="float32"):
        return features.Extractor(body, preprocessing, precision).recall(loaded)[1]

    features.Extractor(body, trained.preprocessing, "float32").compute(loaded, missing(), int)
    assert len(missing()) == 0
    assert len(missing(precision="int16")) == len(missing(data.Preprocessing((SIDE, SIDE, 3)))) == 48
    body.weights[1].assign(np.ones(8))
    assert len(missing()) == 48


@pytest.mark.parametrize("fate", ["changed", "cut off", "emptied", "expired"])
def test_damaged_or_old_features_are_computed_again(computed, tmp_path, fate):
    first = st.Classifier(unfreeze=0).fit(IMAGES, LABELS)
    (entry,) = (tmp_path / "decoded").iterdir()
    stored = entry.read_bytes()
    changed = stored[:20] + bytes([stored[20] ^ 1]) + stored[21:]
    entry.write_bytes({"changed": changed, "cut off": stored[:-50], "emptied": b"", "expired": stored}[fate])
    if fate == "expired":
        os.utime(entry, (0, 0))
    assert_same_values(st.Classifier(unfreeze=0).fit(IMAGES, LABELS).model_, first.model_)
    assert computed == [48, 48]


def test_a_head_that_does_well_is_left_alone(computed):
    tuned = st.Classifier(validation=0.25).fit(
        IMAGES // 4 + np.uint8(90 * LABELS)[:, None, None, None], LABELS
    )
    assert [record["stage"] for record in tuned.history_] == ["head", "head refit"]
    np.testing.assert_array_equal(tuned.model_.weights[0], pretrained().model.weights[0])


def test_a_head_that_does_badly_is_unfrozen_and_resumes_to_the_same_bits(computed, tmp_path):
    def interrupt(record):
        if record["epoch"] == 1:
            raise KeyboardInterrupt

    images, labels = bars(96)
    unbroken = st.Classifier(validation=0.25, refit=False).fit(images, labels)
    head, *unfrozen = unbroken.history_
    assert {record["stage"] for record in unfrozen} == {"unfreeze"}
    assert unfrozen[-1]["validation_loss"] < head["validation_loss"]
    broken = st.Classifier(
        validation=0.25, refit=False, out=tmp_path / "run", resume=True, callback=interrupt
    )
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            broken.fit(images, labels)
    assert_same_values(broken.fit(images, labels).model_, unbroken.model_)
    assert computed == [96, 0, 0, 0]


@pytest.mark.parametrize("bands", [5, 17])
def test_the_last_band_counts(computed, bands, tmp_path):
    images = np.random.default_rng(0).integers(1000, 2000, (60, SIDE, SIDE, bands), np.uint16)
    labels = np.arange(60) % 2
    images[..., -1] += np.uint16(1000 * labels)[:, None, None]
    st.Classifier(unfreeze=0, layout="channels-last").fit(images[:40], labels[:40]).save(tmp_path / "model")
    assert st.load(tmp_path / "model").score(images[40:], labels[40:]) == 1
