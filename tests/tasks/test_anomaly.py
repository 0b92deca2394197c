import csv
import json
import pickle

import numpy as np
import onnxruntime
import pytest
import sounds
from command_line import striate
from toy_data import bars, small_net
from toy_faults import cloths, hums, write, write_mvtec

import striate as st
from striate.program import compile
from striate.tasks import Anomaly, Labels
from striate.tasks.anomaly import folds, pixels
from striate.tasks.anomaly.coreset import coreset, squared_gaps
from striate.tasks.anomaly.network import squared_distances
from striate.tasks.metrics.curves import roc_auc

FAULTY, MASKS = cloths(12, seed=2, faulty=True)


@pytest.fixture(scope="module")
def mvtec(tmp_path_factory):
    return write_mvtec(tmp_path_factory.mktemp("cloth"))


@pytest.fixture(scope="module")
def run(mvtec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, striate("train", mvtec, "--out", folder, "--json").json


@pytest.fixture(scope="module")
def hum_detector():
    return st.AnomalyDetector().fit(hums(200))


def test_mvtec_trains_with_no_options(run, mvtec):
    folder, result = run
    assert (result["task"], result["split"]) == ("anomaly", "test")
    assert result["metrics"]["auroc"] == 1 and result["metrics"]["pixel_auroc"] > 0.95
    assert striate("evaluate", folder, mvtec, "--json").json["metrics"]["recall"] == 1
    assert "Faults found" in (folder / "report.html").read_text()


def test_a_summary_counts_each_memory_once(hum_detector):
    shares = hum_detector.model_.summary().shares
    assert shares["convolutional"]["parameters"] + shares["dense"]["parameters"] == pytest.approx(1)


def test_the_good_label_can_be_named(tmp_path):
    for name, pictures in {"woven": cloths(60)[0], "ok": FAULTY}.items():
        write(tmp_path / "cloth" / name, pictures)
    command = "train", tmp_path / "cloth", "--out", tmp_path / "run", "--task", "anomaly"
    assert striate(*command, "--good", "silk").refused("they have ok, woven")
    assert striate(*command, "--good", "Woven", "--json").json["metrics"]["auroc"] == 1
    assert st.load(tmp_path / "run").score(FAULTY[:2].repeat(2, 0), ["ok", "woven"] * 2) == 0.5

    signals, labels = np.concatenate([hums(60), hums(10, seed=1, spike=3)]), np.repeat([1, 0], [60, 10])
    assert st.AnomalyDetector(good=1).fit(signals, labels).scores_.metrics["auroc"] == pytest.approx(1)


def test_the_command_python_and_onnx_agree(run, mvtec, tmp_path):
    folder, detector = run[0], st.load(run[0])
    assert isinstance(detector, st.AnomalyDetector)
    records = list(
        map(json.loads, striate("predict", folder, mvtec / "test" / "spot", "--json").out.splitlines())
    )
    assert [set(record) for record in records] == [{"input", "score", "anomalous"}] * len(FAULTY)
    assert [record["score"] for record in records] == pytest.approx(detector.anomaly_score(FAULTY))

    samples = np.concatenate([FAULTY, cloths(12, seed=3)[0]])
    assert striate("export", folder, "--out", tmp_path / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    score, anomalous, maps = session.run(["score", "anomalous", "map"], {"samples": samples[..., None]})
    np.testing.assert_allclose(maps, detector.anomaly_map(samples), rtol=1e-3)
    np.testing.assert_allclose(score, detector.anomaly_score(samples), rtol=1e-3)
    assert anomalous.tolist() == detector.predict(samples).tolist()


def test_the_map_peaks_at_the_fault(run, mvtec, tmp_path):
    for scores, mask in zip(st.load(run[0]).anomaly_map(FAULTY), MASKS, strict=True):
        peak = np.unravel_index(pixels.enlarged(scores, mask.shape).argmax(), mask.shape)
        assert abs(np.argwhere(mask).mean(0) - peak).max() <= 3
    assert striate("explain", run[0], mvtec / "test" / "spot" / "000.png", "--out", tmp_path).status == 0
    assert "Anomalous" in (tmp_path / "index.html").read_text() and (tmp_path / "answer-1.png").exists()


def test_masks_in_python_give_a_pixel_score(run):
    good, blank = cloths(12, seed=3)
    scores = st.load(run[0]).evaluate(np.concatenate([FAULTY, good]), np.concatenate([MASKS, blank]))
    assert scores.metrics["auroc"] == 1 and scores.metrics["pixel_auroc"] > 0.95


def test_a_resumed_run_gives_the_same_bytes(run, mvtec, tmp_path):
    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        st.AnomalyDetector(out=tmp_path, callback=interrupt).fit(mvtec)
    assert striate("train", mvtec, "--out", tmp_path, "--resume").status == 0
    for name in "model.safetensors", "predictions.csv":
        assert (tmp_path / name).read_bytes() == (run[0] / name).read_bytes()


def test_a_plain_folder_is_scored_by_holding_its_samples_out_in_turn(tmp_path):
    pictures = write(tmp_path / "parts", np.concatenate([cloths(59)[0], FAULTY[:1]]))
    assert striate("train", pictures, "--out", tmp_path / "run").refused("--task anomaly")
    result = striate("train", pictures, "--task", "anomaly", "--out", tmp_path / "run", "--json").json
    assert result["split"] == "cross-validation" and set(result["metrics"]) == {"false_alarm_rate"}
    rows = csv.DictReader((tmp_path / "run" / "predictions.csv").read_text().splitlines())
    assert max(rows, key=lambda row: float(row["score"]))["input"] == "059.png"


def test_about_one_new_good_signal_in_twenty_raises_an_alarm(hum_detector):
    assert 0.015 < hum_detector.predict(hums(1000, seed=1)).mean() < 0.09
    assert hum_detector.predict(hums(50, seed=2, spike=1.5)).all()


def test_a_huge_fault_is_flagged_and_not_refused(hum_detector):
    assert hum_detector.predict(np.concatenate([hums(2, seed=1) * 1000, hums(2) * 0])).all()


def test_it_pickles_and_embeds(hum_detector):
    copy, signals = pickle.loads(pickle.dumps(hum_detector)), hums(5, seed=1)
    assert copy.anomaly_score(signals).tolist() == hum_detector.anomaly_score(signals).tolist()
    assert copy.embed(signals).shape == (5, 66)


def test_faulty_training_samples_are_scored_and_not_remembered():
    signals, labels = np.concatenate([hums(180), hums(20, seed=1, spike=2)]), np.arange(200) >= 180
    detector = st.AnomalyDetector(folds=2).fit(signals, labels)
    assert detector.scores_.metrics["auroc"] == pytest.approx(1)
    assert detector.predict(signals[180:]).all()


def test_groups_are_held_out_whole():
    """Each machine hums at its own level, so a new machine is stranger than a new recording."""

    def machines(count, seed):
        levels = np.random.default_rng(seed).normal(0, 0.3, (count, 64)).repeat(200 // count, axis=0)
        return hums(200, seed) + levels.astype(np.float32)

    training, new = machines(40, 0), machines(200, 1)
    grouped = st.AnomalyDetector().fit(training, groups=np.arange(200) // 5)
    assert grouped.predict(new).mean() < 0.2 < st.AnomalyDetector().fit(training).predict(new).mean()


def test_a_trained_network_gives_the_patches(tmp_path):
    st.Classifier(small_net(), epochs=1).fit(*bars()).save(tmp_path / "classifier")
    good = bars(labels=np.full(80, 2))[0]
    detector = st.AnomalyDetector(tmp_path / "classifier").fit(good[:60])
    assert detector.score(np.concatenate([good[60:], bars(30)[0][:20]]), [0] * 20 + [1] * 20) == 1
    with pytest.raises(st.StriateError, match="convnet would stay random"):
        st.AnomalyDetector("convnet").fit(good)


@pytest.mark.parametrize(
    ("training", "later", "are_faulty"),
    [
        (["good"], [0, 1], [False, True]),
        (["good"], [1, -1], [False, True]),
        (["good"], [True], [True]),
        ([0, 1], [0.0, 1.0], [False, True]),
        ([1], [0, 1], [True, False]),
        (["bottle"], ["bottle", "cracked", "OK"], [False, True, False]),
        (["no_defect", "not ok", "rust"], ["defect-free", "not ok", "rust"], [False, True, True]),
    ],
)
def test_which_labels_mean_good(training, later, are_faulty):
    task = Anomaly.of(Labels(np.array(training)))
    assert task.are_faulty(task.encode(np.array(later))).tolist() == are_faulty


def test_pictures_of_one_thing_are_held_out_together():
    random = np.random.default_rng(0)
    things = np.arange(120) % 20
    outlines = random.normal(size=(20, 50))[things] + random.normal(0, 0.3, (120, 50))
    numbers = folds.divide(np.zeros(120, bool), [], outlines, seed=0).numbers
    assert (numbers == numbers[things]).all() and np.bincount(numbers).tolist() == [12] * 10


def test_the_coreset_covers_nearly_as_well_as_choosing_one_at_a_time():
    patches = np.random.default_rng(0).standard_t(3, (3000, 8)).astype(np.float32)
    remoteness = squared_gaps(patches, patches[:1])[:, 0]
    for _ in range(159):
        remoteness = np.minimum(remoteness, squared_gaps(patches, patches[[remoteness.argmax()]])[:, 0])
    chosen = coreset(patches, 160, 20, compile(squared_distances), seed=0)
    assert squared_gaps(patches, chosen).min(1).max() < 1.2**2 * remoteness.max()


def test_the_pixel_score_is_the_area_over_all_pixels():
    maps = np.random.default_rng(0).uniform(0.5, 1.5, (12, 2, 2)).astype(np.float32)
    masks = st.data.objects((mask.astype(np.float32),) for mask in MASKS)
    counts = pixels.histograms(maps, np.ones(12, bool), masks).sum(0)
    scores = np.ravel([pixels.enlarged(each, (16, 16)) for each in maps])
    assert pixels.auroc(counts) == pytest.approx(roc_auc(MASKS.ravel(), scores), abs=1e-3)


def test_a_long_sound_answers_as_its_strangest_window(tmp_path):
    random = np.random.default_rng(0)

    def motor(steps):
        return 0.3 * np.sin(np.arange(steps) * 0.5 + random.uniform(0, 7)) + random.normal(0, 0.01, steps)

    for number in range(24):
        sounds.save(tmp_path / "good" / f"{number}.wav", motor(500))
    detector = st.AnomalyDetector(out=tmp_path / "run").fit(tmp_path / "good")
    clicking = motor(4000).astype(np.float32)
    clicking[2500] += 0.6
    (score,) = detector.anomaly_score(sounds.save(tmp_path / "long.wav", clicking, subtype="FLOAT"))
    assert score == pytest.approx(
        max(row["score"] for row in detector.predict_windows(tmp_path / "long.wav"))
    )
    assert score > 2

    assert striate("export", tmp_path / "run", "--out", tmp_path / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(["score"], {"samples": clicking[None, :, None]})[0] == pytest.approx(score, rel=1e-3)
