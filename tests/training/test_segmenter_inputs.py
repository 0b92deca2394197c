"""Segmenting what is not one file a sample: logs, signals labelled by words, and a file for each channel."""

import csv
import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from command_line import striate
from toy_masks import blobs, tiny_net

import striate as st

STATES = np.array(["rest", "rise", "sink"])
BRIEFLY = {"model": tiny_net(3), "lr": 0.1, "epochs": 2, "size": 32}


def log(rows, seed):
    levels, classes = blobs((rows,), seed, count=rows // 40, radius=12)
    other = np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame(
        {"time": np.arange(rows) / 50, "x": levels / 10, "y": other, "state": STATES[classes]}
    )


@pytest.fixture(scope="module")
def of_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    log(1500, 0).to_csv(folder / "log.csv", index=False)
    return st.Segmenter(out=folder / "run", **BRIEFLY).fit(folder / "log.csv")


def test_each_row_of_a_log_gets_a_label_whatever_the_order_of_rows_and_columns(of_logs, tmp_path):
    assert of_logs.classes_.tolist() == STATES.tolist() and of_logs.scores_.metrics["iou"] > 0.85
    new = log(300, 1)
    labels = of_logs.predict(new)
    assert np.mean(labels == new.state) > 0.95 and of_logs.evaluate(new).metrics["iou"] > 0.85
    np.testing.assert_array_equal(of_logs.classes_[of_logs.predict_proba(new).argmax(1)], labels)

    new[["y", "x", "time"]][::-1].to_csv(tmp_path / "new.csv", index=False)
    record = striate("predict", of_logs.out, tmp_path / "new.csv", "--out", tmp_path / "out", "--json").json
    assert record["input"] == str(tmp_path / "new.csv")
    assert pd.read_csv(record["mask"]).label.tolist() == labels[::-1].tolist()
    with open(record["table"]) as file:  # noqa: PTH123
        episodes = [[row["class"]] * (int(row["end"]) - int(row["start"])) for row in csv.DictReader(file)]
    assert np.concatenate(episodes).tolist() == labels[::-1].tolist()


def test_a_log_may_have_another_rate_a_gap_and_a_hole(of_logs):
    new = log(300, 2)
    doubled = new.loc[new.index.repeat(2)].reset_index(drop=True).assign(time=np.arange(600) / 100)
    doubled.loc[400:, "time"] += 60
    doubled.loc[100:139, "x"] = np.nan
    labels = of_logs.predict(doubled)
    assert labels.mask[102:138].all() and labels.mask.sum() <= 42
    assert np.mean(labels == doubled.state.to_numpy(str)) > 0.9


def test_evaluate_knows_the_log_that_was_trained_on(of_logs):
    result = striate("evaluate", of_logs.out, of_logs.out.parent / "log.csv", "--json").json
    assert result["samples"] == of_logs.scores_.samples < 5


def test_an_array_with_a_label_a_row_is_one_recording():
    rows = log(1500, 0)
    steps, classes = rows[["x", "y"]].to_numpy(), 5 * np.searchsorted(STATES, rows.state.to_numpy(str))
    assert np.mean(st.Segmenter(**BRIEFLY).fit(steps, classes).predict(steps) == classes) > 0.95
    with pytest.raises(st.StriateError, match="one class a row"):
        st.Segmenter().fit(steps, steps[:, 1])


def test_array_files_hold_many_signals_or_one_recording(tmp_path):
    signals, masks = map(np.array, zip(*(blobs((64,), seed) for seed in range(20)), strict=True))
    np.savez(tmp_path / "many.npz", x=signals, y=masks)
    np.savez(tmp_path / "tags.npz", x=signals, y=np.random.default_rng(0).random(masks.shape) < 0.1)
    assert [st.data.read(tmp_path / name).label_kind for name in ("many.npz", "tags.npz")] == ["masks", None]

    np.savez(tmp_path / "one.npz", x=signals.ravel(), y=masks.ravel())
    new, truth = blobs((150,), 99)
    np.save(tmp_path / "new.npy", new)
    for name in "many.npz", "one.npz":
        segmenter = st.Segmenter(**BRIEFLY).fit(tmp_path / name)
        assert np.mean(segmenter.predict(tmp_path / "new.npy") == truth) > 0.9


def test_signals_may_be_labelled_by_words():
    logs = [log(80 + seed, seed) for seed in range(12)]
    signals, words = [each[["x", "y"]].to_numpy() for each in logs], [each.state for each in logs]
    (found,) = st.Segmenter(**BRIEFLY).fit(signals, words).predict(signals[:1])
    assert np.mean(found == words[0]) > 0.9


@pytest.mark.parametrize(
    ("blank", "names"), [(["rest"], ["rise", "sink"]), (["rest", "sink"], ["background", "rise"])]
)
def test_empty_cells_are_ignored_unless_only_one_class_is_named(blank, names):
    rows = log(1500, 0)
    dataset = st.data.read(
        rows.assign(state=rows.state.mask(rows.state.isin(blank))),
        hints=st.data.Hints(task="segment", wanted="masks"),
    )
    loaded = st.data.load(dataset.splits["train"], st.data.Tiling((32, 2), units="raw"))
    assert st.tasks.Segment.of(st.tasks.Labels(loaded.labels)).names == names


def test_a_file_for_each_channel_trains_and_predicts(tmp_path):
    """Each class shows in one channel alone, and the second file has another axis order."""
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    for folder in "imagesTr", "labelsTr":
        (tmp_path / folder).mkdir()
    for seed in range(10):
        classes = blobs((12, 14, 1), seed, radius=4)[1]
        first, second, mask = (
            nibabel.Nifti1Image(np.uint8(x), np.diag([2, 2, 2, 1.0]))
            for x in (classes == 1, classes == 2, classes)
        )
        nibabel.save(first, tmp_path / f"imagesTr/case_{seed}_0000.nii")
        nibabel.save(second.as_reoriented(turn), tmp_path / f"imagesTr/case_{seed}_0001.nii")
        nibabel.save(mask, tmp_path / f"labelsTr/case_{seed}.nii")
    segmenter = st.Segmenter(tiny_net(3), lr=0.1, epochs=2).fit(tmp_path)
    segmenter.save(model := tmp_path / "model.safetensors")

    (tmp_path / "imagesTr/case_0_0001.nii").unlink()
    result = striate("predict", model, tmp_path / "imagesTr", "--out", tmp_path / "out", "--json")
    lacking, *records = map(json.loads, result.out.splitlines())
    assert "case_0_0001.nii" in lacking["error"] and len(records) == 9
    assert records[-1]["mask"] == str(tmp_path / "out/case_9.nii")
    assert np.mean(nibabel.load(records[-1]["mask"]).get_fdata() == classes) > 0.95
    files = sorted(tmp_path.glob("imagesTr/case_9_*"))
    np.testing.assert_array_equal(segmenter.predict([files]), segmenter.predict(files[1]))
