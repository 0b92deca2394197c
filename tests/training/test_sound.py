"""Learning from sound files."""

import numpy as np
import onnxruntime
import pytest
import soundfile
import soxr
from command_line import striate
from sounds import NAMES, RATE, glide, save, write_glides

import striate as st
from striate import nn, zoo
from striate.training import banks
from striate.zoo import sound


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    write_glides(root / "data/train", 16)
    write_glides(root / "data/test", 8, seed=1)
    result = striate("train", root / "data", "--effort", "quick", "--out", root / "run", "--json")
    assert result.json["metrics"]["accuracy"] == 1
    return root / "run"


def test_a_clip_gets_one_answer_however_it_was_saved(run, tmp_path):
    clip = glide(1, np.random.default_rng(5), seconds=0.2)
    high = soxr.resample(clip, RATE, 44_100)
    paths = [
        save(tmp_path / "plain.wav", clip),
        save(tmp_path / "stereo.flac", np.c_[high, high / 2], 44_100),
        save(tmp_path / "quiet.wav", clip / 100, subtype="FLOAT"),
        save(tmp_path / "late.wav", np.pad(clip, (777, 0))),
        save(tmp_path / "a.mp3", high, 44_100),
        save(tmp_path / "a.ogg", clip),
    ]
    rising = st.load(run).predict_proba(paths)[:, NAMES.index("rising")]
    assert rising[2] == pytest.approx(rising[0], abs=1e-3)  # loudness plays no part unless it must
    assert rising[0] > 0.9
    np.testing.assert_allclose(rising, rising[0], atol=0.02)


def test_silence_round_a_sound_changes_nothing_and_windows_find_its_time(run, tmp_path):
    clip = glide(1, np.random.default_rng(5), seconds=0.15)
    fitted, path = st.load(run), save(tmp_path / "long.flac", np.pad(clip, (2 * RATE, RATE)))
    assert fitted.predict_proba([path])[0, NAMES.index("rising")] > 0.9
    holding = [each for each in fitted.predict_windows(path) if each["start"] <= 2 and each["end"] >= 2.15]
    assert holding and {each["label"] for each in holding} == {"rising"}


def test_silence_gets_a_finite_answer(run, tmp_path):
    assert np.isfinite(st.load(run).predict_proba([save(tmp_path / "a.wav", np.zeros(900))])).all()


def test_arrays_and_the_export_take_raw_samples(run, tmp_path):
    fitted, random = st.load(run), np.random.default_rng(6)
    assert striate("export", run, "--out", tmp_path / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for seconds in 0.05, 0.2, 1.3:
        path = save(tmp_path / "a.wav", glide(0, random, seconds=seconds))
        samples = soundfile.read(path, dtype="float32", always_2d=True)[0][None]
        expected = fitted.predict_proba([path])
        np.testing.assert_allclose(fitted.predict_proba(samples), expected, atol=1e-5)
        np.testing.assert_allclose(
            session.run(["probabilities"], {"samples": samples})[0], expected, atol=1e-4
        )


@pytest.mark.parametrize("difference", ["loudness", "side"])
def test_classes_may_differ_only_in_loudness_or_in_channel(tmp_path, difference):
    random = np.random.default_rng(0)
    for number in range(36):
        clip, label = glide(number // 2 % 2, random, seconds=0.2), number % 2
        clip = clip / 30**label if difference == "loudness" else np.outer(clip, np.roll([1, 0.3], label))
        split = "train" if number < 24 else "test"
        save(tmp_path / split / "ab"[label] / f"{number}.wav", clip, subtype="FLOAT")
    fitted = st.Classifier(effort="quick", validation=0).fit(tmp_path)
    assert fitted.scores_.accuracy == 1
    assert fitted.predict([save(tmp_path / "long.wav", np.concatenate([clip] * 5), subtype="FLOAT")]) == ["b"]


def test_a_tone_lights_its_own_band():
    model = st.Model(sound.MelPower(RATE), (2000, 1))
    tones = np.sin(2 * np.pi * np.array([[200], [1000], [3200]]) * np.arange(2000) / RATE)
    edges = np.linspace(*2595 * np.log10(1 + np.array([62.5, 3400]) / 700), 66)
    expected = [abs(edges[1:-1] - 2595 * np.log10(1 + hertz / 700)).argmin() for hertz in (200, 1000, 3200)]
    assert model(tones[..., None]).sum(1).argmax(1).tolist() == expected


def test_a_pretrained_network_lends_its_early_maps(run, monkeypatch):
    layers = [nn.Conv(4, 4, stride=4), nn.ReLU(), nn.Conv(4, 2, stride=2), nn.GlobalAvgPool(), nn.Dense(2)]
    small = st.Model(nn.Sequential(*layers), (32, 32, 3))
    monkeypatch.setattr(banks, "open_model", lambda name: st.predictor.Predictor(small, None, None))
    fitted = st.Classifier(validation=0).fit(run.parent / "data")
    assert fitted.scores_.accuracy == 1 and zoo.has_bank(fitted.model_)
    assert (4, 4, 3, 4) in [weight.shape for weight in fitted.model_.weights]


def test_without_the_weights_it_says_so_and_goes_on(run, monkeypatch):
    def offline(name):
        raise st.StriateError("cannot reach the hub")

    monkeypatch.setattr(banks, "open_model", offline)
    with pytest.warns(UserWarning, match="cannot reach the hub. Gabor filters"):
        assert st.Classifier().fit(run.parent / "data").scores_.accuracy == 1
