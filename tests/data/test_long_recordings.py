"""Sound and video that is longer than a sample is cut into windows, for training and for prediction."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clips import encode
from command_line import striate
from sounds import RATE, save

import striate as st
from striate import StriateError, data

QUICK = ("--model", "mlp", "--epochs", "15", "--batch-size", "16", "--json")
SOUND = data.Preprocessing((800, 1), "silence", units="raw", rate=RATE, hop=400)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(path, levels, rate=4):
    """A frame for each grey level, with a little grain."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    grain = np.random.default_rng(len(str(path)) + len(levels)).integers(0, 12, (len(levels), 16, 16))
    return encode(Path(path), list((np.reshape(levels, (-1, 1, 1)) + grain).astype(np.uint8)), rate=rate)


def chosen(path, **window):
    samples = data.Samples([path])
    preprocessing = data.Preprocessing.choose(data.survey(samples, **window))
    return preprocessing, data.load(samples, preprocessing)


def test_video_has_one_frame_rate_whatever_the_files():
    preprocessing, slow = chosen(film("slow.mp4", np.arange(40) * 6), window=4)
    fast = data.load(data.Samples([film("fast.mkv", np.arange(120) * 2, rate=12)]), preprocessing)
    assert (preprocessing.rate, preprocessing.hop) == (4, 8)
    assert slow.spans.start.tolist() == fast.spans.start.tolist() == [0, 2, 4, 6]
    assert slow.spans.end.tolist() == [4, 6, 8, 10] and len(slow.array.steps) == 40
    lag = (slow.array[:].mean((2, 3, 4)) - fast.array[:].mean((2, 3, 4))) / 6  # in frames
    assert np.abs(lag).mean() < 0.5


def test_a_model_of_short_clips_sees_a_long_video_at_their_pace():
    preprocessing, clip = chosen(film("clip.mp4", np.arange(16) * 9, rate=16))
    long = data.load(
        data.Samples([film("long.mp4", np.arange(50), rate=16), Path("clip.mp4")]), preprocessing
    )
    assert clip.spans is None and long.kept.tolist() == [0, 0, 0, 0, 0, 0, 1]
    assert long.spans.start.tolist() == [0, 0.5, 1, 1.5, 2, 2.125, 0]
    np.testing.assert_array_equal(long.array[6], clip.array[0])


def test_long_video_trains_and_is_predicted():
    for name, level in ("dark", 40), ("light", 200):
        film(f"set/{name}/1.mp4", np.full(320, level), rate=8)
    result = striate("train", "set", *QUICK, "--size", "4x4x4", "--out", "run").json
    assert result["accuracy"] == 1 and result["samples"] > 10
    assert 'id="timeline"' in Path("run/report.html").read_text("utf-8")

    film("new.mp4", np.repeat([40, 200], [40, 160]), rate=10)
    assert striate("predict", "run", "new.mp4", "--json").json["label"] == "light"
    records = list(
        map(json.loads, striate("predict", "run", "new.mp4", "--hop", "2", "--json").out.splitlines())
    )
    assert [(x["start"], x["end"], x["label"]) for x in records[1:3]] == [(2, 4, "dark"), (4, 6, "light")]
    model = st.load("run").set_params(hop=2)
    assert model.predict_windows("new.mp4") == records and len(model.predict(["new.mp4"] * 2)) == 2
    assert striate("predict", "run", "new.mp4", "--window", "5").refused("windows of 2 s")
    assert striate("evaluate", "run", "set", "--json").json["split"] == "train"


def test_a_long_sound_is_filled_out_and_cached(tmp_path):
    values = np.random.default_rng(0).uniform(-0.5, 0.5, 1900).astype(np.float32)
    path = save(tmp_path / "a.wav", values, subtype="FLOAT")
    (tmp_path / "b.wav").write_bytes(b"no sound")
    for item, cache in (path, True), (path, True), (values[:, None], False):
        loaded = data.load(data.Samples([tmp_path / "b.wav", item]), SOUND, skip=True, cache=cache)
        assert [sample.row for sample in loaded.skipped] == [0] and loaded.kept.tolist() == [1] * 4
        assert loaded.spans.end.tolist() == [0.1, 0.15, 0.2, 0.2375]
        np.testing.assert_array_equal(loaded.array[3][:, 0], np.pad(values[1200:], (0, 100)))


def test_silence_has_no_label_and_no_say(tmp_path):
    path = save(tmp_path / "a.wav", np.r_[np.zeros(1600), np.full(400, 0.5), np.zeros(1200)])
    assert data.load(data.Samples([path], np.array(["a"])), SOUND).spans.start.tolist() == [0.15, 0.2]
    spans = data.load(data.Samples([path]), SOUND).spans
    _, pooled = spans.pooled(np.arange(7), np.arange(7.0)[:, None] ** 2)
    assert pooled.item() == pytest.approx((9 + 16) / 2)


def test_a_hop_may_pass_over_some_of_a_sound(tmp_path):
    loaded = data.load(data.Samples([save(tmp_path / "a.wav", np.ones(4900) / 2)]), replace(SOUND, hop=2000))
    assert loaded.spans.start.tolist() == [0, 0.25, 0.5] and loaded.spans.end.tolist() == [0.1, 0.35, 0.6]


def test_clips_of_a_few_windows_are_scored_by_the_file(tmp_path):
    random = np.random.default_rng(0)
    for n in range(40):
        save(
            tmp_path / ("train", "test")[n >= 30] / "ab"[n % 2] / f"{n}.wav",
            random.normal(n % 2 / 2, 0.1, 40 + n),
        )
    result = striate("train", "train", "--test", "test", *QUICK, "--window", "0.004", "--out", "run").json
    assert (result["samples"], result["accuracy"]) == (10, 1)
    assert len(Path("run/predictions.csv").read_text().splitlines()) == 1 + 40
    assert striate("evaluate", "run", "test", "--json").json["samples"] == 10
    assert "data:image/jpeg" in Path("run/report.html").read_text("utf-8")


def test_other_data_has_no_windows():
    with pytest.raises(StriateError, match="for logs, sound and video"):
        data.survey(data.Samples(np.zeros((4, 8, 8, 1), np.uint8)), window=2)
